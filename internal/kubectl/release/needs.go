package release

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/mountsight/mountsight/internal/kubectl/cluster"
)

// MissingKey names a key that the object lacks, and without which the kubelet cannot start a pod. Or it is "".
func MissingKey(spec *corev1.PodSpec, o cluster.Object) string {
	var needed []string
	need := func(k cluster.Kind, name string, optional *bool, items ...corev1.KeyToPath) {
		if s := newSource(k, name, optional); s.Target == o.Target && !s.Optional {
			for _, item := range items {
				needed = append(needed, item.Key)
			}
		}
	}
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		for _, variable := range container.Env {
			if from := variable.ValueFrom; from != nil && from.ConfigMapKeyRef != nil {
				ref := from.ConfigMapKeyRef
				need(cluster.ConfigMap, ref.Name, ref.Optional, corev1.KeyToPath{Key: ref.Key})
			} else if from != nil && from.SecretKeyRef != nil {
				ref := from.SecretKeyRef
				need(cluster.Secret, ref.Name, ref.Optional, corev1.KeyToPath{Key: ref.Key})
			}
		}
		for _, v := range spec.Volumes {
			switch {
			case !mounts(container, v):
			case v.ConfigMap != nil:
				need(cluster.ConfigMap, v.ConfigMap.Name, v.ConfigMap.Optional, v.ConfigMap.Items...)
			case v.Secret != nil:
				need(cluster.Secret, v.Secret.SecretName, v.Secret.Optional, v.Secret.Items...)
			case v.Projected != nil:
				for _, from := range v.Projected.Sources {
					if from.ConfigMap != nil {
						need(cluster.ConfigMap, from.ConfigMap.Name, from.ConfigMap.Optional, from.ConfigMap.Items...)
					} else if from.Secret != nil {
						need(cluster.Secret, from.Secret.Name, from.Secret.Optional, from.Secret.Items...)
					}
				}
			}
		}
	}
	if at := slices.IndexFunc(needed, func(key string) bool { return !o.Has(key) }); at >= 0 {
		return needed[at]
	}
	return ""
}

// Slots has the objects of a pod by where they go: a volume's name, or a container's variables.
func Slots(spec *corev1.PodSpec) map[string][]Source {
	slots := map[string][]Source{}
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		slots["env/"+container.Name] = environmentSources(container)
	}
	for _, volume := range spec.Volumes {
		slots[volume.Name] = VolumeSources(volume)
	}
	return slots
}
