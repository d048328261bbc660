package status

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/mountsight/mountsight/internal/kubectl/agents"
	"github.com/mountsight/mountsight/internal/kubectl/release"
	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/fake"
)

// situation starts as a healthy pod and a healthy answer.
type situation struct {
	pod      *corev1.Pod
	main     *corev1.Container
	delivery *api.Delivery
	answer   *agents.Answer
}

func exited(code int32) corev1.ContainerState {
	return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: code}}
}

// also makes the agent give a second delivery.
func (s situation) also(change func(*api.Delivery)) {
	d := *s.delivery
	change(&d)
	s.answer.Deliveries = append(s.answer.Deliveries, d)
}

func (s situation) addInit() {
	s.pod.Spec.InitContainers = []corev1.Container{{Name: "init", VolumeMounts: s.main.VolumeMounts}}
	s.pod.Status.InitContainerStatuses = []corev1.ContainerStatus{{Name: "init", State: exited(0)}}
}

// project adds secret/app to the volume.
func (s situation) project(other api.Hop) {
	s.pod.Spec.Volumes[0].VolumeSource = corev1.VolumeSource{
		Projected: &corev1.ProjectedVolumeSource{Sources: []corev1.VolumeProjection{
			{Secret: &corev1.SecretProjection{LocalObjectReference: fake.Ref}},
			{ConfigMap: &corev1.ConfigMapProjection{LocalObjectReference: fake.Ref}},
		}},
	}
	s.also(func(d *api.Delivery) { d.Object, d.Hops = "secret/app", EveryHop(other.State, "") })
}

func (s situation) useEnvOnly() {
	s.main.VolumeMounts = nil
	s.main.EnvFrom = []corev1.EnvFromSource{{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: fake.Ref}}}
}

func (s situation) staleEnv() {
	s.useEnvOnly()
	s.delivery.Volume, s.delivery.Env, s.delivery.Hops = "", true, EveryHop(api.Unused, "")
	s.delivery.Hops.Container.State = api.Failed
}

func (s situation) envOfExited(policy corev1.RestartPolicy, code int32) {
	s.useEnvOnly()
	s.pod.Spec.RestartPolicy, s.pod.Status.ContainerStatuses[0].State = policy, exited(code)
	s.answer.Deliveries = nil
}

func TestRowsOfAPod(t *testing.T) {
	const (
		allOK      = "main ok ok ok"
		allUnknown = "main unknown unknown unknown"
		allPending = "main pending pending pending"
	)
	for name, c := range map[string]struct {
		change func(situation)
		want   string
	}{
		"healthy":     {func(situation) {}, allOK},
		"deaf":        {func(s situation) { s.delivery.Hops.Read = fake.Missed }, "main ok ok failed"},
		"never read":  {func(s situation) { s.delivery.Hops.Read.State = api.Unused }, "main ok ok unused"},
		"an old disk": {func(s situation) { *s.delivery = fake.Delivery("web", fake.Pending, fake.OK) }, allPending},

		"another resourceVersion": {func(s situation) { s.delivery.ResourceVersion = "6" }, allUnknown},
		"another object UID":      {func(s situation) { s.delivery.UID = "older" }, allUnknown},
		"a failure of another version": {func(s situation) {
			s.delivery.ResourceVersion, s.delivery.Hops.Disk.State = "", api.Failed
		}, allUnknown},
		"not compared": {func(s situation) {
			s.delivery.UID, s.delivery.ResourceVersion, s.delivery.Hops.Disk.State = "", "", api.Unknown
		}, "main unknown ok ok"},
		"files that are not known to be its": {func(s situation) {
			s.delivery.ObjectVersion, s.delivery.Hops.Disk.State = api.ObjectVersion{}, api.Unknown
		}, allUnknown},
		"an earlier pod of the name": {func(s situation) { s.delivery.PodUID = "older" }, allUnknown},
		"a silent agent":             {func(s situation) { s.answer.Err = errors.New("refused") }, allUnknown},
		"an agent that is too old":   {func(s situation) { s.answer.Err = agents.ErrTooOld }, allUnknown},
		"an unseen container":        {func(s situation) { s.delivery.Container = "" }, allUnknown},

		"not scheduled": {func(s situation) { s.pod.Spec.NodeName = "" }, allPending},
		"not yet mounted": {func(s situation) {
			s.pod.Status.Phase, s.answer.Deliveries = corev1.PodPending, nil
		}, allPending},
		"an unseen init container": {situation.addInit, "init unknown unknown unknown; " + allOK},
		"a finished init container": {func(s situation) {
			s.addInit()
			s.also(func(d *api.Delivery) {
				d.Container, d.Hops.Container.State, d.Hops.Read.State = "init", api.Unused, api.Unused
			})
		}, "init ok unused unused; " + allOK},

		"another source of the volume fails": {func(s situation) { s.project(fake.Missed) }, allOK},
		"this source of the volume fails": {func(s situation) {
			s.delivery.Hops.Read = fake.Missed
			s.project(fake.OK)
		}, "main ok ok failed"},
		"a volume that nobody mounts": {func(s situation) { s.main.VolumeMounts, s.delivery.Container = nil, "" }, ""},
		"a Secret of the same name": {func(s situation) {
			secret := &corev1.SecretVolumeSource{SecretName: "app"}
			s.pod.Spec.Volumes[0].VolumeSource = corev1.VolumeSource{Secret: secret}
			s.delivery.Object = "secret/app"
		}, ""},

		"unseen variables": {func(s situation) { s.useEnvOnly(); s.answer.Deliveries = nil }, allUnknown},
		"stale variables":  {situation.staleEnv, "main unused failed unused"},
		"stale variables of another object": {func(s situation) {
			s.staleEnv()
			s.delivery.Object = "secret/app"
		}, allUnknown},
		"variables of a finished container": {func(s situation) { s.envOfExited(corev1.RestartPolicyNever, 1) }, ""},
		"variables of one that is done": {
			func(s situation) { s.envOfExited(corev1.RestartPolicyOnFailure, 0) }, "",
		},
		"variables of one that failed": {
			func(s situation) { s.envOfExited(corev1.RestartPolicyOnFailure, 1) }, allUnknown,
		},
		"variables of one that restarts": {
			func(s situation) { s.envOfExited(corev1.RestartPolicyAlways, 0) }, allUnknown,
		},
		"one variable and a mount": {func(s situation) {
			from := &corev1.EnvVarSource{ConfigMapKeyRef: &corev1.ConfigMapKeySelector{LocalObjectReference: fake.Ref}}
			s.main.Env = []corev1.EnvVar{{}, {ValueFrom: from}}
		}, allUnknown + "; " + allOK},
	} {
		t.Run(name, func(t *testing.T) {
			pod, a := fake.Pod("web", "n1"), agents.Answer{
				Deliveries: []api.Delivery{fake.Delivery("web", fake.OK, fake.OK)},
			}
			c.change(situation{pod, &pod.Spec.Containers[0], &a.Deliveries[0], &a})
			var got []string
			for _, r := range objectRows(fake.Version, pod, release.UsesOf(pod, fake.Target), a) {
				h := r.Hops
				got = append(got,
					fmt.Sprintf("%s %s %s %s", r.Container, h.Disk.State, h.Container.State, h.Read.State))
			}
			if got := strings.Join(got, "; "); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}
