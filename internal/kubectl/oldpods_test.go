package kubectl

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/mountsight/mountsight/test/fake"
)

func TestNoRolloutPassesWithAPodOnTheOldObject(t *testing.T) {
	// owned gives both pods to a controller, and the second one an object.
	owned := func(s scene, object string, change func(pod *corev1.Pod, revision string)) {
		old, _ := s.AddWebPod("web-0", "old", fake.OK)
		old.Spec.Volumes[0].ConfigMap.Name = object
		change(old, "old")
		change(s.pod, "new")
	}
	by := func(kind, name, label string) func(*corev1.Pod, string) {
		return func(pod *corev1.Pod, revision string) {
			pod.Labels = map[string]string{label: revision}
			pod.OwnerReferences[0].Kind, pod.OwnerReferences[0].Name = kind, strings.Replace(name, "*", revision, 1)
		}
	}
	set := func(s scene, strategy appsv1.StatefulSetUpdateStrategy) func(*corev1.Pod, string) {
		s.Others["/apis/apps/v1/namespaces/shop/statefulsets/web"] = &appsv1.StatefulSet{
			Spec: appsv1.StatefulSetSpec{
				Template:       s.web.Spec.Template,
				Replicas:       new(int32(2)),
				UpdateStrategy: strategy,
			},
			Status: appsv1.StatefulSetStatus{ObservedGeneration: 1, ReadyReplicas: 2, UpdatedReplicas: 1},
		}
		return by("StatefulSet", "web", appsv1.ControllerRevisionHashLabelKey)
	}
	for name, c := range map[string]struct {
		owner        func(scene) func(*corev1.Pod, string)
		target, want string
	}{
		"paused": {func(s scene) func(*corev1.Pod, string) {
			s.web.Spec.Paused = true
			return func(*corev1.Pod, string) {}
		}, "deploy/web", "it is paused"},
		"OnDelete": {func(s scene) func(*corev1.Pod, string) {
			return set(s, appsv1.StatefulSetUpdateStrategy{Type: appsv1.OnDeleteStatefulSetStrategyType})
		}, "sts/web", "OnDelete"},
		"partitioned": {func(s scene) func(*corev1.Pod, string) {
			return set(s, appsv1.StatefulSetUpdateStrategy{
				Type:          appsv1.RollingUpdateStatefulSetStrategyType,
				RollingUpdate: &appsv1.RollingUpdateStatefulSetStrategy{Partition: new(int32(1))},
			})
		}, "sts/web", "its partition is 1"},
		"an Argo canary": {func(scene) func(*corev1.Pod, string) {
			return by("ReplicaSet", "web-*", "rollouts-pod-template-hash")
		}, "cm/app", "rollout/web"},
		"unknown ReplicaSets": {func(scene) func(*corev1.Pod, string) {
			return by("ReplicaSet", "web-*", "x")
		}, "cm/app", ""},
		"an operator": {func(scene) func(*corev1.Pod, string) {
			return by("Database", "web", "x")
		}, "cm/app", ""},
	} {
		t.Run(name, func(t *testing.T) {
			for _, target := range []string{c.target, "cm/app"} {
				is(func(s scene) { owned(s, "app-old", c.owner(s)) }, "pod web-0 of", c.want).run(t, target)
				is(func(s scene) { owned(s, "app", c.owner(s)) }).run(t, target)
			}
		})
	}
	is(func(s scene) { owned(s, "own", by("Database", "web", "x")); s.pod.Name = "app" }).run(t, "cm/app")
	is(
		func(s scene) { s.web.Status.AvailableReplicas = 0 },
		"0 of 1 updated replicas are available",
	).run(t, "deploy/web")
}
