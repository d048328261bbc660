package kubectl

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// podsByNode keeps pods in their wire form, which is a fifth of the size, until their node's turn comes.
// Pods without a node are under "".
type podsByNode map[string][][]byte

func (p podsByNode) add(pod *corev1.Pod) {
	pod.ManagedFields, pod.Status.Conditions = nil, nil
	pod.Spec.Affinity, pod.Spec.Tolerations = nil, nil
	maps.DeleteFunc(pod.Annotations, func(name, _ string) bool { return name != corev1.MirrorPodAnnotationKey })
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i, c := range containers {
			containers[i] = corev1.Container{
				Name: c.Name, VolumeMounts: c.VolumeMounts, EnvFrom: c.EnvFrom, RestartPolicy: c.RestartPolicy,
				Env: slices.DeleteFunc(c.Env, func(v corev1.EnvVar) bool { return v.ValueFrom == nil }),
			}
		}
	}
	packed, _ := pod.Marshal() // it came in this form
	p[pod.Spec.NodeName] = append(p[pod.Spec.NodeName], packed)
}

func (p podsByNode) on(node string) []*corev1.Pod {
	pods := make([]*corev1.Pod, len(p[node]))
	for i, packed := range p[node] {
		pods[i] = &corev1.Pod{}
		_ = pods[i].Unmarshal(packed) // add made it
	}
	return pods
}

// nodes leaves out "".
func (p podsByNode) nodes() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(p)), func(node string) bool { return node == "" })
}

// directoryUID is the name of a pod's directory. A static pod's has the UID of the manifest, not of its mirror.
func directoryUID(pod *corev1.Pod) string {
	return cmp.Or(pod.Annotations[corev1.MirrorPodAnnotationKey], string(pod.UID))
}
