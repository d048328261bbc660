package workload

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// StaysEnded says whether the kubelet leaves a container alone after an exit.
// The container's own rules come first, then its own policy, and then the pod's.
func StaysEnded(pod *corev1.Pod, container *corev1.Container, exitCode int32, init bool) bool {
	if init && exitCode == 0 && !isSidecar(container) {
		return true
	}
	if slices.ContainsFunc(container.RestartPolicyRules, func(rule corev1.ContainerRestartRule) bool {
		codes := rule.ExitCodes
		return codes != nil &&
			slices.Contains(codes.Values, exitCode) == (codes.Operator == corev1.ContainerRestartRuleOnExitCodesOpIn)
	}) {
		return false
	}
	policy := pod.Spec.RestartPolicy
	if own := container.RestartPolicy; own != nil {
		policy = corev1.RestartPolicy(*own)
	}
	return policy == corev1.RestartPolicyNever || policy == corev1.RestartPolicyOnFailure && exitCode == 0
}

func isSidecar(container *corev1.Container) bool {
	return container.RestartPolicy != nil && *container.RestartPolicy == corev1.ContainerRestartPolicyAlways
}
