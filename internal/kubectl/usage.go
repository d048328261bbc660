package kubectl

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// use is one way in which a container takes in an object, by the pod's spec.
type use struct {
	container corev1.Container
	init      bool
	// volume is nil for environment variables.
	volume *corev1.Volume
}

// usesOf leaves out what no agent could speak of: a finished container's
// variables, and a volume that nothing mounts, which the kubelet never writes.
func usesOf(pod *corev1.Pod, t target) []use {
	var uses []use
	for i, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		u := use{container: container, init: i < len(pod.Spec.InitContainers)}
		if inEnvironment(container, t) && u.lifecycle(pod) != ended {
			uses = append(uses, u)
		}
		for _, volume := range pod.Spec.Volumes {
			u.volume = &volume
			if holds(volume, t) && len(u.mounts()) > 0 {
				uses = append(uses, u)
			}
		}
	}
	return uses
}

func holds(volume corev1.Volume, t target) bool {
	switch {
	case volume.ConfigMap != nil:
		return t.is(configMapKind, volume.ConfigMap.Name)
	case volume.Secret != nil:
		return t.is(secretKind, volume.Secret.SecretName)
	case volume.Projected != nil:
		return slices.ContainsFunc(volume.Projected.Sources, func(source corev1.VolumeProjection) bool {
			return source.ConfigMap != nil && t.is(configMapKind, source.ConfigMap.Name) ||
				source.Secret != nil && t.is(secretKind, source.Secret.Name)
		})
	}
	return false
}

func inEnvironment(container corev1.Container, t target) bool {
	whole := slices.ContainsFunc(container.EnvFrom, func(from corev1.EnvFromSource) bool {
		return from.ConfigMapRef != nil && t.is(configMapKind, from.ConfigMapRef.Name) ||
			from.SecretRef != nil && t.is(secretKind, from.SecretRef.Name)
	})
	return whole || slices.ContainsFunc(container.Env, func(variable corev1.EnvVar) bool {
		from := variable.ValueFrom
		return from != nil && (from.ConfigMapKeyRef != nil && t.is(configMapKind, from.ConfigMapKeyRef.Name) ||
			from.SecretKeyRef != nil && t.is(secretKind, from.SecretKeyRef.Name))
	})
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
