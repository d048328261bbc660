package kube

import (
	"cmp"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/model/accept"
	"github.com/mountsight/mountsight/internal/view/workload"
	"github.com/mountsight/mountsight/pkg/api"
)

// staticHash, on a mirror pod, names the static pod's directory.
const staticHash = "kubernetes.io/config.hash"

// SpecOf keeps what the model needs of a pod. That includes no literal value of a variable.
func SpecOf(pod *corev1.Pod) *fact.PodSpec {
	spec := &fact.PodSpec{
		Dir: string(pod.UID), UID: string(pod.UID), Namespace: pod.Namespace, Name: pod.Name,
		Workload: workload.Of(pod), ResourceVersion: pod.ResourceVersion, WrittenAt: workload.WrittenAt(pod.ObjectMeta),
		Running:  pod.Status.Phase == corev1.PodRunning,
		Finished: pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed,
		Ignore:   accept.Of(pod.Annotations), Volumes: map[string][]fact.Projection{},
	}
	spec.Follow = strings.Fields(strings.ReplaceAll(pod.Annotations[api.FollowAnnotation], ",", " "))
	if _, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]; mirror {
		// Deleting a mirror pod does nothing to the static pod.
		spec.Dir = cmp.Or(pod.Annotations[staticHash], spec.Dir)
	} else if pod.DeletionTimestamp != nil {
		spec.Deadline = pod.DeletionTimestamp.Time
	}
	if class := pod.Spec.RuntimeClassName; class != nil {
		spec.Sandboxed = slices.ContainsFunc([]string{"kata", "gvisor", "runsc", "firecracker"},
			func(name string) bool { return strings.Contains(*class, name) })
	}
	for i := range pod.Spec.Volumes {
		if projections := projectionsOf(pod.Namespace, &pod.Spec.Volumes[i].VolumeSource); projections != nil {
			spec.Volumes[pod.Spec.Volumes[i].Name] = projections
		} else if claim := pod.Spec.Volumes[i].PersistentVolumeClaim; claim != nil {
			if spec.Claims == nil {
				spec.Claims = map[string]string{}
			}
			spec.Claims[pod.Spec.Volumes[i].Name] = claim.ClaimName
		}
	}
	for i := range pod.Spec.InitContainers {
		container := &pod.Spec.InitContainers[i]
		sidecar := container.RestartPolicy != nil && *container.RestartPolicy == corev1.ContainerRestartPolicyAlways
		init := containerOf(pod, container, pod.Status.InitContainerStatuses, !sidecar)
		init.Init = !sidecar
		spec.Containers = append(spec.Containers, init)
	}
	for i := range pod.Spec.Containers {
		spec.Containers = append(spec.Containers,
			containerOf(pod, &pod.Spec.Containers[i], pod.Status.ContainerStatuses, false))
	}
	for _, status := range pod.Status.EphemeralContainerStatuses {
		_, id, _ := strings.Cut(status.ContainerID, "://")
		spec.Debuggers = append(spec.Debuggers, id)
	}
	spec.StopHook = stopHookOf(pod)
	return spec
}

// stopHookOf is the grace period of a pod that has a preStop hook.
func stopHookOf(pod *corev1.Pod) time.Duration {
	hooked := func(c corev1.Container) bool { return c.Lifecycle != nil && c.Lifecycle.PreStop != nil }
	if !slices.ContainsFunc(pod.Spec.Containers, hooked) && !slices.ContainsFunc(pod.Spec.InitContainers, hooked) {
		return 0
	}
	const longest = 7 * 24 * 60 * 60
	seconds := cmp.Or(pod.Spec.TerminationGracePeriodSeconds, new(int64(corev1.DefaultTerminationGracePeriodSeconds)))
	return time.Duration(min(*seconds, longest)) * time.Second
}

func isTrue(flag *bool) bool { return flag != nil && *flag }

func projectionsOf(namespace string, volume *corev1.VolumeSource) []fact.Projection {
	object := func(kind, name string, optional *bool, items []corev1.KeyToPath) fact.Projection {
		p := fact.Projection{Ref: fact.Ref{Kind: kind, Namespace: namespace, Name: name}, Optional: isTrue(optional)}
		for _, item := range items {
			p.Items = append(p.Items, fact.Item{Key: item.Key, Path: item.Path})
		}
		return p
	}
	switch {
	case volume.ConfigMap != nil:
		return []fact.Projection{
			object(fact.ConfigMap, volume.ConfigMap.Name, volume.ConfigMap.Optional, volume.ConfigMap.Items),
		}
	case volume.Secret != nil:
		return []fact.Projection{
			object(fact.Secret, volume.Secret.SecretName, volume.Secret.Optional, volume.Secret.Items),
		}
	case volume.DownwardAPI != nil:
		return downward([]fact.Projection{}, volume.DownwardAPI.Items)
	case volume.Projected == nil:
		return nil
	}
	projections := []fact.Projection{}
	for _, source := range volume.Projected.Sources {
		switch {
		case source.ConfigMap != nil:
			projections = append(projections,
				object(fact.ConfigMap, source.ConfigMap.Name, source.ConfigMap.Optional, source.ConfigMap.Items))
		case source.Secret != nil:
			projections = append(projections,
				object(fact.Secret, source.Secret.Name, source.Secret.Optional, source.Secret.Items))
		case source.DownwardAPI != nil:
			projections = downward(projections, source.DownwardAPI.Items)
		case source.ServiceAccountToken != nil:
			projections = append(projections, made(fact.FromToken, source.ServiceAccountToken.Path))
		case source.ClusterTrustBundle != nil:
			projections = append(projections, made(fact.FromTrustBundle, source.ClusterTrustBundle.Path))
		case source.PodCertificate != nil:
			c := source.PodCertificate
			projections = append(projections,
				made(fact.FromCertificate, c.CredentialBundlePath, c.KeyPath, c.CertificateChainPath))
		default:
			projections = append(projections, fact.Projection{}) // a kind newer than this code: it may write anything
		}
	}
	return projections
}

func made(from fact.Made, paths ...string) fact.Projection {
	p := fact.Projection{Made: from}
	for _, path := range paths {
		if path != "" {
			p.Items = append(p.Items, fact.Item{Path: path})
		}
	}
	return p
}

var fixedFields = []string{"metadata.name", "metadata.namespace", "metadata.uid"}

func downward(projections []fact.Projection, files []corev1.DownwardAPIVolumeFile) []fact.Projection {
	for _, file := range files {
		from := fact.FromField
		if file.FieldRef != nil && slices.Contains(fixedFields, file.FieldRef.FieldPath) {
			from = fact.FromFixedField
		}
		projections = append(projections, made(from, file.Path))
	}
	return projections
}

// containerOf is told with init whether it is an init container that runs to its end.
func containerOf(
	pod *corev1.Pod, container *corev1.Container, statuses []corev1.ContainerStatus, init bool,
) fact.ContainerSpec {
	spec := fact.ContainerSpec{Name: container.Name}
	spec.StartHook = container.Lifecycle != nil && container.Lifecycle.PostStart != nil
	for i := range statuses {
		if status := &statuses[i]; status.Name == container.Name {
			_, spec.ID, _ = strings.Cut(status.ContainerID, "://")
			ended := status.State.Terminated
			spec.Running, spec.Restarts = status.State.Running != nil, int(status.RestartCount)
			if ended != nil {
				spec.StartedAt = ended.StartedAt.Time
			}
			spec.Done = ended != nil &&
				(workload.StaysEnded(pod, container, ended.ExitCode, init) || pod.DeletionTimestamp != nil)
		}
	}
	for _, mount := range container.VolumeMounts {
		spec.Mounts = append(
			spec.Mounts,
			fact.MountHint{
				Container: container.Name,
				Path:      path.Clean(mount.MountPath),
				Volume:    mount.Name,
				ReadOnly:  mount.ReadOnly,
			},
		)
	}
	spec.Env = envOf(pod.Namespace, container)
	return spec
}
