//go:build e2e

package e2e

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/mountsight/mountsight/pkg/api"
)

func TestSourcesWithAPI(t *testing.T) {
	node := sharedNode(t)
	observe(t, node, withAPI(t, node)).run(t, cases{
		"dropped items key":          droppedItemsKey,
		"recreated immutable object": recreatedImmutable,
		"deleted required source":    func(s *scene) { deletedSource(s, "required", api.Frozen) },
		"deleted optional source":    func(s *scene) { deletedSource(s, "optional", api.Emptied) },
		"terminating pod":            terminatingPod,
		"drain after a failed probe": drainAfterFailedProbe,
		"changed envFrom source":     changedEnvFrom,
		"edits that are no rollout":  editsThatAreNoRollout,
		"Secret not compared":        secretNotCompared,
		"ignore annotation":          ignoreAnnotation,
	})
}

func droppedItemsKey(s *scene) {
	pod := podWith("items", fromConfigMap("items", item("key"), item("dropped")), app("watch-dir"))
	s.Apply(configMap(pod.Name, data{"key": "old", "dropped": "old"}))
	s.Start(pod)
	s.Apply(configMap(pod.Name, data{"key": "new"}))
	s.expect(match{
		Reason: api.VolumeStale, Cause: api.MissingKey, Pod: pod.Name, Volume: "config", Object: "configmap/items",
		Mentions: "references non-existent config key: dropped", // the kubelet's own words
	})
	s.requireSees(pod, "cat "+keyFile, "old")

	s.awaitObject(pod, s.Apply(configMap(pod.Name, data{"key": "new", "dropped": "back"})), api.OK)
	s.expect()
}

func recreatedImmutable(s *scene) {
	immutable := func(value string) *corev1.ConfigMap {
		object := configMap("immutable", data{"key": value})
		object.Immutable = new(true)
		return object
	}
	pod := configMapPod("immutable", app("watch-dir"))
	first := s.Apply(immutable("old"))
	s.Start(pod)
	s.awaitObject(pod, first, api.OK)
	s.deleteConfigMap(pod.Name)
	second := s.Apply(immutable("new"))
	s.expect(
		match{Reason: api.VolumeStale, Cause: api.ImmutableRecreated, Pod: pod.Name, Object: "configmap/immutable"})
	s.requireSees(pod, "cat "+keyFile, "old")

	s.deletePod(pod)
	pod = configMapPod("immutable", app("watch-dir"))
	s.Start(pod)
	s.awaitObject(pod, second, api.OK)
	s.expect()
}

func drainAfterFailedProbe(s *scene) {
	witness := s.deploy(configMapPod("witness", app("watch-dir")))
	pod := drainer("unhealthy")
	pod.Spec.Containers[0].LivenessProbe = &corev1.Probe{
		ProbeHandler:        corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: shell("exit 1")}},
		InitialDelaySeconds: 5, PeriodSeconds: 1, FailureThreshold: 1,
	}
	s.awaitLog(s.deploy(pod), "draining")
	s.requireUnsynced(pod, graceSync)
	s.outlast(witness, 0)
	s.expect()
	s.Node.Run(s.t, "kubectl", "-n", s.Name, "delete", "pod", pod.Name, "--wait=false", "--grace-period=1")
	s.signal(pod, "SIGKILL")
}

func terminatingPod(s *scene) {
	pod := s.drainingPod("terminating")
	s.Apply(configMap(pod.Name, data{"key": "new"}))
	s.expect(
		match{Reason: api.VolumeStale, Cause: api.PodTerminating, Severity: api.Info, Pod: pod.Name, Volume: "config"})
	s.requireSees(pod, "cat "+keyFile, "old")

	s.signal(pod, "SIGKILL")
	s.expect()
}

func deletedSource(s *scene, name string, cause api.Cause) {
	pod := configMapPod(name, app("watch-dir"))
	pod.Spec.Volumes[0].ConfigMap.Optional = new(cause == api.Emptied)
	s.awaitHop(s.deploy(pod), api.HopDisk, api.OK)
	s.deleteConfigMap(name)
	s.expect(match{Reason: api.SourceMissing, Cause: cause, Pod: name, Volume: "config", Object: "configmap/" + name})
	if cause == api.Emptied {
		s.outlast(pod, graceReload)
		s.requireSees(pod, "ls "+configDir, "")
	} else {
		s.requireSees(pod, "cat "+keyFile, "old")
	}

	s.awaitObject(pod, s.Apply(configMap(name, data{"key": "back"})), api.OK)
	s.expect()
}

func changedEnvFrom(s *scene) {
	pod := configMapPod("env", app("idle"))
	pod.Spec.Containers[0].EnvFrom = []corev1.EnvFromSource{
		{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: ref("settings")}},
	}
	s.Apply(configMap("settings", data{"LEVEL": "old", "STEADY": "same"}))
	s.outlast(s.deploy(pod), 0)
	s.Apply(configMap("settings", data{"LEVEL": "new", "STEADY": "same"}))
	found := s.expect(match{
		Reason:    api.EnvStale,
		Severity:  api.Info,
		Pod:       pod.Name,
		Container: "app",
		Object:    "configmap/settings",
		Mentions:  "LEVEL",
	})
	if strings.Contains(found[0].Message, "STEADY") {
		s.t.Errorf("an unchanged key is named: %s", found[0].Message)
	}
	s.requireSees(pod, "printf $LEVEL", "old")

	s.restartContainer(pod)
	s.requireSees(pod, "printf $LEVEL", "new")
	s.expect()
}

func editsThatAreNoRollout(s *scene) {
	pod := podWith("no-rollout", fromConfigMap("no-rollout", item("key")), app("read-once"))
	absent := fromConfigMap("never-existed")
	absent.ConfigMap.Optional = new(true)
	addVolume(pod, "absent", absent)
	s.deploy(pod)
	edit := configMap(pod.Name, data{"key": "old"})
	edit.Labels = data{"edited": "yes"}
	s.awaitObject(pod, s.Apply(edit), api.OK)
	edit.Data["unmounted"] = "added"
	s.awaitObject(pod, s.Apply(edit), api.OK)
	if v := s.outlast(pod, graceSync); len(v.Rollouts) > 0 {
		s.t.Errorf("want no rollout, have %+v", v.Rollouts)
	}
	s.expect()
}

func secretNotCompared(s *scene) {
	pod := podWith("uncompared", fromSecret("uncompared"), app("watch-dir"))
	s.Apply(secret(pod.Name, data{"key": "old"}))
	s.Start(pod)
	s.Apply(secret(pod.Name, data{"key": "new"}))
	s.awaitLog(pod, `"new"`)
	v := s.awaitHop(pod, api.HopRead, api.OK)
	if v.Hops.Disk.State != api.Unknown || len(v.Rollouts) != 1 {
		s.t.Errorf("want one rollout and an unknown disk hop, have %+v", v)
	}
	requireContains(s.t, v.Hops.Disk.Reason, "not compared")
}

func ignoreAnnotation(s *scene) {
	pod := withSubPath(configMapPod("ignored", app("read-once")))
	pod.Annotations = data{api.IgnoreAnnotation: "WatchLost,SubPathStale/config"}
	s.update(s.deploy(pod), "new")
	s.expect(match{Reason: api.SubPathStale, Severity: api.Info, Object: "configmap/ignored"})
	if alarms := s.agent.Alarms("namespace=" + s.Name); len(alarms) > 0 {
		s.t.Errorf("an ignored finding alerted: %q", alarms)
	}

	s.Node.Run(s.t, "kubectl", "-n", s.Name, "annotate", "--overwrite", "pod", pod.Name,
		api.IgnoreAnnotation+"=SubPathStale/another")
	s.expect(match{Reason: api.SubPathStale, Severity: api.Warning},
		match{Reason: api.IgnoreUnknown, Severity: api.Info, Mentions: "SubPathStale/another"})
}
