package cluster

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// PodsByNode keeps pods in their wire form, which is a fifth of the size, until their node's turn comes.
// Pods without a node are under "".
type PodsByNode map[string][][]byte

// Add first strips the pod, in place, of what the plugin never reads.
func (p PodsByNode) Add(pod *corev1.Pod) {
	pod.ManagedFields, pod.Status.Conditions = nil, nil
	pod.Spec.Affinity, pod.Spec.Tolerations = nil, nil
	maps.DeleteFunc(pod.Annotations, func(name, _ string) bool { return name != corev1.MirrorPodAnnotationKey })
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i, c := range containers {
			containers[i] = corev1.Container{
				Name: c.Name, VolumeMounts: c.VolumeMounts, EnvFrom: c.EnvFrom, RestartPolicy: c.RestartPolicy,
				RestartPolicyRules: c.RestartPolicyRules,
				Env:                slices.DeleteFunc(c.Env, func(v corev1.EnvVar) bool { return v.ValueFrom == nil }),
			}
		}
	}
	packed, _ := pod.Marshal() // it came in this form
	p[pod.Spec.NodeName] = append(p[pod.Spec.NodeName], packed)
}

// On unpacks the pods of one node.
func (p PodsByNode) On(node string) []*corev1.Pod {
	pods := make([]*corev1.Pod, len(p[node]))
	for i, packed := range p[node] {
		pods[i] = &corev1.Pod{}
		_ = pods[i].Unmarshal(packed) // Add made it
	}
	return pods
}

// Nodes leaves out "".
func (p PodsByNode) Nodes() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(p)), func(node string) bool { return node == "" })
}

// DirectoryUID is the name of a pod's directory. A static pod's has the UID of the manifest, not of its mirror.
func DirectoryUID(pod *corev1.Pod) string {
	return cmp.Or(pod.Annotations[corev1.MirrorPodAnnotationKey], string(pod.UID))
}
