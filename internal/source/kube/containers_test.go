package kube

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestAContainersOwnPolicySaysWhetherItIsDone(t *testing.T) {
	never, always := new(corev1.ContainerRestartPolicyNever), new(corev1.ContainerRestartPolicyAlways)
	retry := []corev1.ContainerRestartRule{{ExitCodes: &corev1.ContainerRestartRuleOnExitCodes{
		Operator: corev1.ContainerRestartRuleOnExitCodesOpIn, Values: []int32{42},
	}}}
	for name, c := range map[string]struct {
		pod       corev1.RestartPolicy
		container corev1.Container
		exit      int32
		done      bool
	}{
		"the pod's Always":    {corev1.RestartPolicyAlways, corev1.Container{}, 0, false},
		"the pod's OnFailure": {corev1.RestartPolicyOnFailure, corev1.Container{}, 0, true},
		"its own Never":       {corev1.RestartPolicyAlways, corev1.Container{RestartPolicy: never}, 1, true},
		"its own Always":      {corev1.RestartPolicyNever, corev1.Container{RestartPolicy: always}, 0, false},
		"a rule restarts it":  {"", corev1.Container{RestartPolicy: never, RestartPolicyRules: retry}, 42, false},
		"no rule applies":     {"", corev1.Container{RestartPolicy: never, RestartPolicyRules: retry}, 1, true},
	} {
		pod := &corev1.Pod{Spec: corev1.PodSpec{RestartPolicy: c.pod, Containers: []corev1.Container{c.container}}}
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{
			{State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: c.exit}}},
		}
		if got := SpecOf(pod).Containers[0].Done; got != c.done {
			t.Errorf("%s: done is %v", name, got)
		}
	}
}

func TestEphemeralContainersAreDebuggers(t *testing.T) {
	var pod corev1.Pod
	pod.Status.EphemeralContainerStatuses = []corev1.ContainerStatus{{ContainerID: "containerd://abc"}}
	if spec := SpecOf(&pod); !slices.Equal(spec.Debuggers, []string{"abc"}) || len(spec.Containers) > 0 {
		t.Errorf("got %+v", spec)
	}
}
