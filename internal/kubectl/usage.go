package kubectl

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/mountsight/mountsight/internal/fact/layout"
)

// use is one way in which a container takes in an object, by the pod's spec.
type use struct {
	container corev1.Container
	init      bool
	// volume is nil for environment variables.
	volume *corev1.Volume
}

// usesOf leaves out what no agent could speak of: the variables of a finished container
// other than an init container, and a volume that nothing mounts, which the kubelet never writes.
func usesOf(pod *corev1.Pod, t target) []use {
	var uses []use
	for i, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		u := use{container: container, init: i < len(pod.Spec.InitContainers)}
		if names(environmentSources(container), t) && (u.init || u.lifecycle(pod) != ended) {
			uses = append(uses, u)
		}
		for _, volume := range pod.Spec.Volumes {
			u.volume = &volume
			if names(volumeSources(volume), t) && len(u.mounts()) > 0 {
				uses = append(uses, u)
			}
		}
	}
	return uses
}

// source is an object that a pod's spec names.
type source struct {
	target
	optional bool
}

func newSource(k kind, name string, optional *bool) source {
	return source{target{k, name}, optional != nil && *optional}
}

func volumeSources(volume corev1.Volume) (sources []source) {
	switch {
	case volume.ConfigMap != nil:
		return []source{newSource(configMapKind, volume.ConfigMap.Name, volume.ConfigMap.Optional)}
	case volume.Secret != nil:
		return []source{newSource(secretKind, volume.Secret.SecretName, volume.Secret.Optional)}
	case volume.Projected == nil:
		return nil
	}
	for _, from := range volume.Projected.Sources {
		if from.ConfigMap != nil {
			sources = append(sources, newSource(configMapKind, from.ConfigMap.Name, from.ConfigMap.Optional))
		} else if from.Secret != nil {
			sources = append(sources, newSource(secretKind, from.Secret.Name, from.Secret.Optional))
		}
	}
	return sources
}

func environmentSources(container corev1.Container) (sources []source) {
	for _, from := range container.EnvFrom {
		if from.ConfigMapRef != nil {
			sources = append(sources, newSource(configMapKind, from.ConfigMapRef.Name, from.ConfigMapRef.Optional))
		} else if from.SecretRef != nil {
			sources = append(sources, newSource(secretKind, from.SecretRef.Name, from.SecretRef.Optional))
		}
	}
	for _, variable := range container.Env {
		if from := variable.ValueFrom; from != nil && from.ConfigMapKeyRef != nil {
			sources = append(sources,
				newSource(configMapKind, from.ConfigMapKeyRef.Name, from.ConfigMapKeyRef.Optional))
		} else if from != nil && from.SecretKeyRef != nil {
			sources = append(sources, newSource(secretKind, from.SecretKeyRef.Name, from.SecretKeyRef.Optional))
		}
	}
	return sources
}

// sourcesOf lists what a pod's containers mount or take as variables, but for the cluster's own CA.
func sourcesOf(spec *corev1.PodSpec) (sources []source) {
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		sources = append(sources, environmentSources(container)...)
		for _, volume := range spec.Volumes {
			if len(use{container: container, volume: &volume}.mounts()) > 0 &&
				!layout.IsServiceAccountVolume(volume.Name) {
				sources = append(sources, volumeSources(volume)...)
			}
		}
	}
	return sources
}

func names(sources []source, t target) bool {
	return slices.ContainsFunc(sources, func(s source) bool { return s.target == t })
}

func (u use) mounts() []corev1.VolumeMount {
	return slices.DeleteFunc(slices.Clone(u.container.VolumeMounts), func(mount corev1.VolumeMount) bool {
		return mount.Name != u.volume.Name
	})
}

// mayMount reports whether the container can have the file. A subPathExpr can
// expand to any.
func (u use) mayMount(file string) bool {
	return slices.ContainsFunc(u.mounts(), func(mount corev1.VolumeMount) bool {
		subPath := path.Clean(mount.SubPath)
		return subPath == "." || strings.HasPrefix(file+"/", subPath+"/")
	})
}

// lifecycle says whether a container has a process, or will have one.
type lifecycle int

const (
	running lifecycle = iota
	awaited
	ended
)

func (u use) lifecycle(pod *corev1.Pod) lifecycle {
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		switch exit := status.State.Terminated; {
		case status.Name != u.container.Name:
		case status.State.Running != nil:
			return running
		case exit != nil && !u.restarts(pod, exit.ExitCode):
			return ended
		}
	}
	return awaited
}

func (u use) restarts(pod *corev1.Pod, exitCode int32) bool {
	policy := pod.Spec.RestartPolicy
	if own := u.container.RestartPolicy; own != nil {
		policy = corev1.RestartPolicy(*own)
	} else if u.init && policy != corev1.RestartPolicyNever {
		policy = corev1.RestartPolicyOnFailure
	}
	return policy != corev1.RestartPolicyNever && (policy != corev1.RestartPolicyOnFailure || exitCode != 0)
}
