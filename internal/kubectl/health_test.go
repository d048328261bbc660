package kubectl

import (
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountsight/mountsight/internal/kubectl/gate"
	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/fake"
)

const (
	waits = "timed out"
	fails = "failed:"
)

func ago(seconds int) metav1.Time {
	return metav1.NewTime(time.Now().Add(-time.Duration(seconds) * time.Second))
}

func running(seconds int) corev1.ContainerState {
	return corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: ago(seconds)}}
}

func exited(code int32, from, to int) corev1.ContainerState {
	return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
		ExitCode: code, StartedAt: ago(from), FinishedAt: ago(to), Message: "canary",
	}}
}

func waiting(reason, message string) corev1.ContainerState {
	return corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}}
}

// scene is deployment/web with one pod that its agent calls current, and a ConfigMap that changed 100 s ago.
type scene struct {
	*fake.Cluster
	web      *appsv1.Deployment
	pod      *corev1.Pod
	main     *corev1.ContainerStatus
	delivery *api.Delivery
}

func newScene(t *testing.T) scene {
	s := scene{Cluster: fake.NewCluster(t, Run)}
	s.web = s.AddWeb(fake.RolledOut)
	s.pod, s.delivery = s.AddWebPod("web-a", "new", fake.OK)
	s.main = &s.pod.Status.ContainerStatuses[0]
	s.changed(100)
	return s
}

func (s scene) changed(seconds int) {
	s.ConfigMap.ManagedFields = []metav1.ManagedFieldsEntry{
		{Time: new(ago(seconds)), FieldsV1: metav1.NewFieldsV1(`{"f:data":{}}`)},
	}
}

func (s scene) crashed(restarts int32) {
	s.main.State, s.main.LastTerminationState = waiting("CrashLoopBackOff", ""), exited(7, 8, 2)
	s.main.RestartCount = restarts
}

func (s scene) unschedulable(seconds int) {
	s.pod.Spec.NodeName, s.pod.Status = "", corev1.PodStatus{Phase: corev1.PodPending}
	s.pod.Status.Conditions = []corev1.PodCondition{{
		Type: corev1.PodScheduled, Reason: corev1.PodReasonUnschedulable, Message: "Insufficient cpu",
		LastTransitionTime: ago(seconds),
	}}
}

func (s scene) needsKey(optional bool) {
	s.pod.Status.Phase, s.main.State = corev1.PodPending, waiting("ContainerCreating", "")
	source := s.pod.Spec.Volumes[0].ConfigMap
	source.Items, source.Optional = []corev1.KeyToPath{{Key: "gone"}}, &optional
}

func (s scene) unready(seconds int) {
	s.main.State, s.pod.Spec.Containers[0].ReadinessProbe = running(seconds), &corev1.Probe{}
}

// situation is played on a new scene. With nothing to want, the gate passes.
type situation struct {
	play  func(scene)
	flags string
	want  []string
}

func (c situation) run(t *testing.T, target string) {
	t.Helper()
	s := newScene(t)
	c.play(s)
	code := gate.ExitNotReached
	if len(c.want) == 0 {
		code = gate.ExitReached
	}
	if out := s.Run("wait --timeout=0 "+target+" "+c.flags, code, c.want...); strings.Contains(out, "canary") {
		t.Errorf("it prints what a container said:\n%s", out)
	}
}

func is(play func(scene), want ...string) situation { return situation{play: play, want: want} }

func (c situation) with(flags string) situation {
	c.flags = flags
	return c
}

func TestContainersMustStartAndStayUp(t *testing.T) {
	unused := func(seconds int) func(scene) {
		return func(s scene) { s.main.State, s.delivery.Hops.Read.State = running(seconds), api.Unused }
	}
	for name, c := range map[string]situation{
		"new and unused":       is(unused(5), waits, "has only just started, and has not opened"),
		"unused for long":      is(unused(40)),
		"a slow starter":       is(unused(40), waits).with("--settle=1m"),
		"believed at once":     is(unused(5)).with("--settle=0"),
		"only its mount":       is(unused(5)).with("--for=container"),
		"new, and has read":    is(func(s scene) { s.main.State = running(2) }, waits, "must stay up"),
		"has stayed up":        is(func(s scene) { s.main.State = running(12) }),
		"has outlived an edit": is(func(s scene) { s.main.State = running(5); s.changed(1) }),
		"has only just read": is(func(s scene) {
			s.main.State, s.delivery.Readers = running(12), []api.Reader{{Current: true, ReadAt: time.Now()}}
		}, waits, "must stay up"),
		"the API lags": is(func(s scene) { s.main.State = waiting("ContainerCreating", "") }, waits, "is starting"),
		"between crashes": is(func(s scene) {
			s.main.State, s.main.LastTerminationState = running(12), exited(7, 40, 20)
		}, waits, "exited with code 7"),
		"has recovered": is(func(s scene) {
			s.main.State, s.main.LastTerminationState = running(12), exited(7, 22, 20)
		}),
		"one crash": is(func(s scene) { s.crashed(1) }, waits, "exited with code 7, after 1 restart"),
		"a crash loop": is(func(s scene) { s.crashed(2) }, fails, "web-a/main exited with code 7, after 2 restarts",
			"Run: kubectl -n shop logs web-a -c main"),
		"a loop in a rollout": is(func(s scene) {
			s.crashed(2)
			s.web.Status = fake.RollingOut
		}, fails, "crash loop"),
		"the edit may repair it": is(func(s scene) { s.crashed(9); s.changed(1) }, waits),
		"a rollback replaces it": is(func(s scene) {
			s.crashed(9)
			s.delivery.Hops.Container, s.web.Status = api.Hop{State: api.Pending, Unsettled: true}, fake.RollingOut
			s.web.Name, s.web.Status.Conditions = "web", []appsv1.DeploymentCondition{
				{Type: appsv1.DeploymentProgressing, Message: `ReplicaSet "web-good" is progressing.`},
			}
		}, waits),
		"ended by its own policy": is(func(s scene) {
			s.main.State = exited(1, 3, 1)
			s.pod.Spec.Containers[0].RestartPolicy = new(corev1.ContainerRestartPolicyNever)
		}),
		"not Ready yet": is(func(s scene) { s.unready(50) }, waits, "web-a/main is not Ready"),
		"Ready":         is(func(s scene) { s.unready(50); s.main.Ready = true }),
		"a standby":     is(func(s scene) { s.unready(3600); s.changed(7200) }),
		"never Ready": is(func(s scene) {
			s.unready(3600)
			s.changed(7200)
			s.web.Status.AvailableReplicas, s.web.Status.Conditions = 0, []appsv1.DeploymentCondition{
				{Type: appsv1.DeploymentProgressing, Reason: "ProgressDeadlineExceeded"},
			}
		}, fails, "progress deadline"),
		"no node":       is(func(s scene) { s.unschedulable(40) }, fails, "cannot be scheduled: Insufficient cpu"),
		"no node yet":   is(func(s scene) { s.unschedulable(5) }, waits, "Insufficient cpu"),
		"until when":    is(func(s scene) { s.unschedulable(0) }, waits, "waiting until").with("--timeout=300ms"),
		"an autoscaler": is(func(s scene) { s.unschedulable(40) }, waits).with("--grace=5m"),
		"a missing key": is(func(s scene) { s.needsKey(false) }, fails,
			`needs the key "gone", which configmap/app lacks`),
		"an optional key": is(func(s scene) { s.needsKey(true) }, waits),
		"no image": is(func(s scene) {
			s.main.State = waiting("ImagePullBackOff", "canary")
		}, fails, "ImagePull"),
		"another's absent": is(func(s scene) {
			s.main.State = waiting("CreateContainerConfigError", `secret "db" not found`)
		}, fails, `secret "db" not found`),
	} {
		t.Run(name, func(t *testing.T) {
			c.run(t, "cm/app")
			c.run(t, "deploy/web")
		})
	}
}
