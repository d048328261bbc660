package fake

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/mountsight/mountsight/internal/kubectl/cluster"
	"github.com/mountsight/mountsight/pkg/api"
)

// The ConfigMap that every Pod mounts, and some hops.
var (
	Target  = cluster.Target{Kind: cluster.ConfigMap, Name: "app"}
	Ref     = corev1.LocalObjectReference{Name: "app"}
	Version = api.ObjectVersion{Object: "configmap/app", UID: "uid-app", ResourceVersion: "7"}

	OK      = api.Hop{State: api.OK}
	Pending = api.Hop{State: api.Pending, Reason: "the kubelet has not synced yet"}
	Missed  = api.Hop{State: api.Failed, Finding: api.ReloadMissed}

	runningState = corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
)

// Pod is running, and its container "main" mounts configmap/app as "config".
func Pod(name, node string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, UID: types.UID("uid-" + name)},
		Spec: corev1.PodSpec{
			NodeName:   node,
			Containers: []corev1.Container{{Name: "main", VolumeMounts: []corev1.VolumeMount{{Name: "config"}}}},
			Volumes: []corev1.Volume{{Name: "config", VolumeSource: corev1.VolumeSource{
				ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: Ref},
			}}},
		},
		Status: corev1.PodStatus{
			Phase:             corev1.PodRunning,
			ContainerStatuses: []corev1.ContainerStatus{{Name: "main", State: runningState}},
		},
	}
}

// Delivery is an agent's answer about Pod. As there, no hop is ok after one that is behind.
func Delivery(pod string, disk, read api.Hop) api.Delivery {
	hops := api.Hops{Disk: disk, Container: OK, Read: read}
	if disk.Behind() {
		hops.Container, hops.Read = api.Hop{State: api.Pending}, api.Hop{State: api.Pending}
	}
	return api.Delivery{
		Namespace: "shop", Pod: pod, PodUID: "uid-" + pod, Container: "main", Volume: "config",
		ObjectVersion: Version, Hops: hops, OnChange: api.Watches,
	}
}

// MissedReload is the finding behind the hop Missed.
func MissedReload(pod string) api.Finding {
	return api.Finding{
		Reason:    api.ReloadMissed,
		Cause:     api.Notified,
		Severity:  api.Warning,
		Since:     time.Now().Add(-2*time.Hour - time.Second),
		Message:   "It has not opened the new app.yaml.",
		Remedy:    "Reload it.",
		Namespace: "shop",
		Pod:       pod,
		PodUID:    "uid-" + pod,
		Container: "main",
		Volume:    "config",
		Object:    Version.Object,
	}
}
