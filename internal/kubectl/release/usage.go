package release

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/internal/kubectl/cluster"
	"github.com/mountsight/mountsight/internal/view/workload"
)

// Use is one way in which a container takes in an object, by the pod's spec.
type Use struct {
	Container string
	// Volume is nil for environment variables.
	Volume *corev1.Volume
}

// UsesOf leaves out what no agent could speak of: the variables of a finished container
// other than an init container, and a volume that nothing mounts, which the kubelet never writes.
func UsesOf(pod *corev1.Pod, t cluster.Target) []Use {
	var uses []Use
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		u := Use{Container: container.Name}
		if names(environmentSources(container), t) && !ended(pod, container) {
			uses = append(uses, u)
		}
		for _, volume := range pod.Spec.Volumes {
			u.Volume = &volume
			if names(VolumeSources(volume), t) && mounts(container, volume) {
				uses = append(uses, u)
			}
		}
	}
	return uses
}

// Source is an object that a pod's spec names.
type Source struct {
	cluster.Target
	Optional bool
}

func newSource(k cluster.Kind, name string, optional *bool) Source {
	return Source{cluster.Target{Kind: k, Name: name}, optional != nil && *optional}
}

// VolumeSources lists the objects that a volume is made of.
func VolumeSources(volume corev1.Volume) (sources []Source) {
	switch {
	case volume.ConfigMap != nil:
		return []Source{newSource(cluster.ConfigMap, volume.ConfigMap.Name, volume.ConfigMap.Optional)}
	case volume.Secret != nil:
		return []Source{newSource(cluster.Secret, volume.Secret.SecretName, volume.Secret.Optional)}
	case volume.Projected == nil:
		return nil
	}
	for _, from := range volume.Projected.Sources {
		if from.ConfigMap != nil {
			sources = append(sources, newSource(cluster.ConfigMap, from.ConfigMap.Name, from.ConfigMap.Optional))
		} else if from.Secret != nil {
			sources = append(sources, newSource(cluster.Secret, from.Secret.Name, from.Secret.Optional))
		}
	}
	return sources
}

func environmentSources(container corev1.Container) (sources []Source) {
	for _, from := range container.EnvFrom {
		if from.ConfigMapRef != nil {
			sources = append(sources, newSource(cluster.ConfigMap, from.ConfigMapRef.Name, from.ConfigMapRef.Optional))
		} else if from.SecretRef != nil {
			sources = append(sources, newSource(cluster.Secret, from.SecretRef.Name, from.SecretRef.Optional))
		}
	}
	for _, variable := range container.Env {
		if from := variable.ValueFrom; from != nil && from.ConfigMapKeyRef != nil {
			sources = append(sources,
				newSource(cluster.ConfigMap, from.ConfigMapKeyRef.Name, from.ConfigMapKeyRef.Optional))
		} else if from != nil && from.SecretKeyRef != nil {
			sources = append(sources, newSource(cluster.Secret, from.SecretKeyRef.Name, from.SecretKeyRef.Optional))
		}
	}
	return sources
}

// SourcesOf lists what a pod's containers mount or take as variables, but for the cluster's own CA.
func SourcesOf(spec *corev1.PodSpec) (sources []Source) {
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		sources = append(sources, environmentSources(container)...)
		for _, volume := range spec.Volumes {
			if mounts(container, volume) && !layout.IsServiceAccountVolume(volume.Name) {
				sources = append(sources, VolumeSources(volume)...)
			}
		}
	}
	return sources
}

func names(sources []Source, t cluster.Target) bool {
	return slices.ContainsFunc(sources, func(s Source) bool { return s.Target == t })
}

func mounts(container corev1.Container, volume corev1.Volume) bool {
	return slices.ContainsFunc(container.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == volume.Name })
}

// ended says whether a container has exited for good. An init container never counts.
func ended(pod *corev1.Pod, container corev1.Container) bool {
	return slices.ContainsFunc(pod.Status.ContainerStatuses, func(status corev1.ContainerStatus) bool {
		exit := status.State.Terminated
		return status.Name == container.Name && exit != nil &&
			workload.StaysEnded(pod, &container, exit.ExitCode, false)
	})
}
