//go:build linux && bench

package bench

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/sim"
)

const (
	fullNodePods      = 110
	fullNodeProcesses = 2000
)

// size counts a node's pods, the workloads that they are replicas of, and their processes.
type size struct{ pods, workloads, processes int }

var fullNode = size{fullNodePods, fullNodePods, fullNodeProcesses}

// fleet is a full node, or a multiple of one. Each pod has its workload's two
// ConfigMaps, a Secret, a projected and a downwardAPI volume, each with three keys
// of 1 KiB, and one container whose application watches the first ConfigMap.
type fleet struct {
	*sim.Node
	cluster
	volumes []*sim.Volume
	// podOf names the pod of each volume.
	podOf map[*sim.Volume]string
}

func newFleet(b *testing.B, size size) *fleet {
	b.Helper()
	f := &fleet{
		Node:    sim.NewNode(b, sim.Options{SyncPeriod: time.Minute}),
		cluster: cluster{configMaps: map[string]corev1.ConfigMap{}},
		podOf:   map[*sim.Volume]string{},
	}
	for i := range size.pods {
		processes := (i+1)*size.processes/size.pods - i*size.processes/size.pods
		f.addPod(b, i, i%size.workloads, processes)
	}
	return f
}

func (f *fleet) addPod(b *testing.B, index, workload, processes int) {
	b.Helper()
	pod := f.AddPod(b, fmt.Sprint("web-", index))
	spec := corev1.PodSpec{NodeName: nodeName, Containers: []corev1.Container{{Name: "app", Image: "app"}}}
	var mounts []sim.Mount
	for i, kind := range []sim.VolumeType{sim.ConfigMap, sim.ConfigMap, sim.Secret, sim.Projected, sim.DownwardAPI} {
		name := fmt.Sprint("v", i)
		files := sim.Files{"k": sim.RandomHex(1024), "l": sim.RandomHex(1024), "m": sim.RandomHex(1024)}
		object := fmt.Sprint("web-", workload, "-", name)
		if shared, ok := f.configMaps[object]; ok {
			files = shared.Data
		}
		v := pod.AddVolume(b, kind, name, files)
		f.volumes, f.podOf[v] = append(f.volumes, v), pod.Name
		mounts = append(mounts, v.At("/"+name))
		spec.Volumes = append(spec.Volumes, corev1.Volume{Name: name, VolumeSource: f.source(kind, object, files)})
		spec.Containers[0].VolumeMounts = append(spec.Containers[0].VolumeMounts,
			corev1.VolumeMount{Name: name, MountPath: "/" + name})
	}
	script := fmt.Sprintf(
		`i=1; while [ $i -lt %d ]; do sleep infinity & i=$((i+1)); done; exec /app --mode=watch-dir --file=/v0/k`,
		processes)
	// One user may have only 128 inotify instances.
	c := pod.Start(b, sim.ContainerSpec{Command: sim.Shell(script), Mounts: mounts, UID: uint32(100_000 + index)})
	c.WaitLine(b, "ready")
	f.declare(pod, c, spec)
}

// declare gives the API a running pod.
func (f *fleet) declare(pod *sim.Pod, c *sim.Container, spec corev1.PodSpec) {
	f.pods = append(f.pods, corev1.Pod{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: objectMeta(pod.Name, pod.UID),
		Spec:       spec,
		Status: corev1.PodStatus{Phase: corev1.PodRunning, ContainerStatuses: []corev1.ContainerStatus{{
			Name: "app", ContainerID: "containerd://" + c.ID,
			State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Now()}},
		}}},
	})
}

func objectMeta(name, uid string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace:         "default",
		Name:              name,
		UID:               types.UID(uid),
		ResourceVersion:   "1",
		CreationTimestamp: metav1.Now(),
	}
}

func (f *fleet) source(kind sim.VolumeType, object string, files sim.Files) corev1.VolumeSource {
	var fields []corev1.DownwardAPIVolumeFile
	for key := range files {
		fields = append(
			fields,
			corev1.DownwardAPIVolumeFile{
				Path:     key,
				FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.annotations"},
			},
		)
	}
	switch kind {
	case sim.ConfigMap:
		f.configMaps[object] = corev1.ConfigMap{
			TypeMeta: metav1.TypeMeta{
				APIVersion: "v1",
				Kind:       "ConfigMap",
			},
			ObjectMeta: objectMeta(object, sim.RandomHex(32)),
			Data:       files,
		}
		return corev1.VolumeSource{
			ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: object}},
		}
	case sim.Secret:
		return corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: object}}
	case sim.Projected:
		sources := []corev1.VolumeProjection{{DownwardAPI: &corev1.DownwardAPIProjection{Items: fields}}}
		return corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{Sources: sources}}
	default:
		return corev1.VolumeSource{DownwardAPI: &corev1.DownwardAPIVolumeSource{Items: fields}}
	}
}

// requireHealthy keeps a figure from coming from an agent that is not at work.
func (f *fleet) requireHealthy(b *testing.B, agent *agenttest.Agent) {
	b.Helper()
	agent.WaitMetric(b, float64(len(f.volumes)), "mountsight_volumes")
	agent.WaitMetric(b, 0, "mountsight_tracer_degraded")
	if alarms := agent.Alarms(); len(alarms) > 0 {
		b.Errorf("%d false alarms, the first: %s", len(alarms), alarms[0])
	}
}
