package kubectl

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/mountsight/mountsight/pkg/api"
)

// situation starts as a healthy pod and a healthy answer.
type situation struct {
	pod    *corev1.Pod
	main   *corev1.Container
	volume *api.Volume
	answer *answer
}

func (s situation) consumer() *api.Consumer { return &s.volume.Keys[0].Containers[0] }

func (s situation) exit(code int32) corev1.ContainerState {
	return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: code}}
}

func (s situation) addInit(state corev1.ContainerState) *corev1.Container {
	s.pod.Spec.InitContainers = []corev1.Container{{Name: "init", VolumeMounts: s.main.VolumeMounts}}
	s.pod.Status.InitContainerStatuses = []corev1.ContainerStatus{{Name: "init", State: state}}
	return &s.pod.Spec.InitContainers[0]
}

func (s situation) project(other api.Hop) {
	s.pod.Spec.Volumes[0].VolumeSource = corev1.VolumeSource{
		Projected: &corev1.ProjectedVolumeSource{Sources: []corev1.VolumeProjection{
			{Secret: &corev1.SecretProjection{LocalObjectReference: appRef}},
			{ConfigMap: &corev1.ConfigMapProjection{LocalObjectReference: appRef}},
		}},
	}
	s.volume.Objects = append(
		[]api.Object{{ObjectVersion: api.ObjectVersion{Object: "secret/app"}, Disk: other}},
		s.volume.Objects...)
	s.volume.Keys = append(s.volume.Keys, api.Key{Name: "password", Object: "secret/app", Disk: other,
		Containers: []api.Consumer{{Name: "main", Container: other, Read: other}}})
}

func (s situation) useEnvOnly() {
	s.main.VolumeMounts = nil
	s.main.EnvFrom = []corev1.EnvFromSource{{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: appRef}}}
}

func TestJudgePod(t *testing.T) {
	const allOK, allUnknown, allPending = "main ok ok ok", "main unknown unknown unknown", "main pending pending pending"
	envStale := api.Finding{Reason: api.EnvStale, PodUID: "uid-web", Container: "main", Object: appVersion.Object}
	for name, c := range map[string]struct {
		change func(situation)
		want   string
	}{
		"healthy":                  {func(situation) {}, allOK},
		"deaf":                     {func(s situation) { s.consumer().Read = hopMissed }, "main ok ok failed"},
		"never read":               {func(s situation) { s.consumer().Read.State = api.Unused }, "main ok ok unused"},
		"current with an old disk": {func(s situation) { s.volume.Objects[0].Disk = hopPending }, allPending},
		"one key not on disk":      {func(s situation) { s.volume.Keys[0].Disk = hopPending }, allPending},
		"current with a frozen mount": {func(s situation) { s.consumer().Container.State = api.Failed },
			"main ok failed pending"},

		"another resourceVersion": {func(s situation) { s.volume.Objects[0].ResourceVersion = "6" }, allUnknown},
		"another object UID":      {func(s situation) { s.volume.Objects[0].UID = "older" }, allUnknown},
		"a failure of another version": {func(s situation) {
			s.volume.Objects[0] = api.Object{ObjectVersion: api.ObjectVersion{Object: appVersion.Object}, Disk: api.Hop{State: api.Failed}}
		}, allUnknown},
		"not compared": {func(s situation) {
			s.volume.Objects[0] = api.Object{ObjectVersion: api.ObjectVersion{Object: appVersion.Object}, Disk: api.Hop{State: api.Unknown}}
		}, "main unknown ok ok"},
		"an agent without the API":   {func(s situation) { s.volume.Objects = nil }, "main unknown ok ok"},
		"an earlier pod of the name": {func(s situation) { s.volume.PodUID = "older" }, allUnknown},
		"a silent agent":             {func(s situation) { s.answer.err = errors.New("refused") }, allUnknown},
		"an unseen container":        {func(s situation) { s.volume.Keys[0].Containers = nil }, "main ok unknown unknown"},

		"not scheduled":   {func(s situation) { s.pod.Spec.NodeName = "" }, allPending},
		"not yet mounted": {func(s situation) { s.pod.Status.Phase, s.answer.volumes = corev1.PodPending, nil }, allPending},
		"not yet started": {func(s situation) { s.pod.Status.ContainerStatuses = nil }, "main ok pending pending"},
		"about to restart": {func(s situation) { s.pod.Status.ContainerStatuses[0].State = s.exit(0) },
			"main ok pending pending"},
		"done for good": {func(s situation) {
			s.pod.Spec.RestartPolicy, s.pod.Status.ContainerStatuses[0].State = corev1.RestartPolicyOnFailure, s.exit(0)
		}, "main ok unused unused"},
		"a finished init container": {func(s situation) { s.addInit(s.exit(0)) }, "init ok unused unused; " + allOK},
		"a failed init container":   {func(s situation) { s.addInit(s.exit(1)) }, "init ok pending pending; " + allOK},
		"a sidecar between runs": {func(s situation) { s.addInit(s.exit(0)).RestartPolicy = new(corev1.ContainerRestartPolicyAlways) },
			"init ok pending pending; " + allOK},

		"another source of the volume fails": {func(s situation) { s.project(hopMissed) }, allOK},
		"this source of the volume fails":    {func(s situation) { s.project(hopOK); s.consumer().Read = hopMissed }, "main ok ok failed"},
		"files that are not known to be its": {func(s situation) {
			s.project(hopOK)
			s.volume.Objects[1].Disk.State, s.volume.Keys[0].Object = api.Unknown, ""
		}, allUnknown},
		"a subPath of a key that some source dropped": {func(s situation) {
			s.project(hopMissed)
			s.volume.Keys[1].Object = ""
		}, "main ok unknown unknown"},
		"an override that it dropped": {func(s situation) {
			s.project(hopOK)
			s.volume.Keys[1].FormerObject, s.volume.Keys[1].Containers[0].Read = appVersion.Object, hopMissed
		}, "main ok ok failed"},
		"a current file of no object": {func(s situation) { s.project(hopOK); s.volume.Keys[1].Object = "" }, allOK},
		"a subPath of the other source": {func(s situation) {
			s.project(hopOK)
			s.main.VolumeMounts[0].SubPath, s.volume.Keys[0].Containers = "password", nil
		}, "main ok unused unused"},
		"a subPath that is no key": {func(s situation) { s.main.VolumeMounts[0].SubPath, s.volume.Keys[0].Containers = "app", nil },
			"main ok unused unused"},
		"an unseen subPath": {func(s situation) { s.main.VolumeMounts[0].SubPath, s.volume.Keys[0].Containers = "app.yaml", nil },
			"main ok unknown unknown"},
		"no keys": {func(s situation) { s.volume.Keys = nil }, "main ok unused unused"},
		"no keys, and a detached mount": {func(s situation) { s.volume.Keys, s.volume.Hops.Container.State = nil, api.Failed },
			"main ok failed failed"},
		"a volume that nobody mounts": {func(s situation) { s.main.VolumeMounts = nil }, ""},
		"a Secret of the same name": {func(s situation) {
			s.pod.Spec.Volumes[0].VolumeSource = corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "app"}}
		}, ""},

		"envFrom": {situation.useEnvOnly, "main unused unknown unused"},
		"stale envFrom": {func(s situation) { s.useEnvOnly(); s.answer.findings = []api.Finding{envStale} },
			"main unused failed unused"},
		"variables of a finished container": {func(s situation) {
			s.useEnvOnly()
			s.pod.Spec.RestartPolicy, s.pod.Status.ContainerStatuses[0].State = corev1.RestartPolicyNever, s.exit(0)
		}, ""},
		"stale variables of another object": {func(s situation) {
			s.useEnvOnly()
			s.answer.findings = []api.Finding{envStale}
			s.answer.findings[0].Object = "secret/app"
		}, "main unused unknown unused"},
		"one variable and a mount": {func(s situation) {
			s.main.Env = []corev1.EnvVar{{}, {ValueFrom: &corev1.EnvVarSource{ConfigMapKeyRef: &corev1.ConfigMapKeySelector{LocalObjectReference: appRef}}}}
		}, "main unused unknown unused; " + allOK},
	} {
		t.Run(name, func(t *testing.T) {
			pod, a := appPod("web", "n1"), answer{old: true, volumes: []api.Volume{appVolume("web", hopOK, hopOK)}}
			c.change(situation{pod, &pod.Spec.Containers[0], &a.volumes[0], &a})
			var got []string
			for _, r := range objectRows(appVersion, pod, usesOf(pod, appTarget), a) {
				got = append(
					got,
					fmt.Sprint(r.Container, " ", r.Hops.Disk.State, " ", r.Hops.Container.State, " ",
						r.Hops.Read.State),
				)
			}
			if got := strings.Join(got, "; "); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}
