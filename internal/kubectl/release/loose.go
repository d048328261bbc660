package release

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/mountsight/mountsight/pkg/api"
)

// IsFollowed says whether a pod uses an object, or may have files that the kubelet does not write.
func IsFollowed(pod *corev1.Pod) bool {
	_, static := pod.Annotations[corev1.MirrorPodAnnotationKey]
	mayHaveFiles := func(v corev1.Volume) bool { return v.EmptyDir != nil || v.CSI != nil || static && v.HostPath != nil }
	return len(SourcesOf(&pod.Spec)) > 0 || pod.Annotations[api.FollowAnnotation] != "" ||
		slices.ContainsFunc(pod.Spec.Volumes, mayHaveFiles)
}
