package kubectl

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/mountsight/mountsight/internal/fact/blind"
	"github.com/mountsight/mountsight/internal/kubectl/agents"
	"github.com/mountsight/mountsight/internal/kubectl/cluster"
	"github.com/mountsight/mountsight/internal/kubectl/gate"
	"github.com/mountsight/mountsight/internal/kubectl/status"
	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/fake"
)

func expectOutput(t *testing.T, got, want string) {
	t.Helper()
	want = strings.TrimPrefix(want, "\n")
	if got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestStatusOfAnObject(t *testing.T) {
	c := fake.NewCluster(t, Run)
	otherVolume := fake.MissedReload("web-0")
	otherVolume.Volume, otherVolume.Object = "tls", ""
	c.AddReplica("web-0", "n0", fake.OK, fake.OK, otherVolume)
	c.AddReplica("web-1", "n1", fake.OK, fake.Missed, fake.MissedReload("web-1"))
	c.AddReplica("web-2", "n2", fake.OK, fake.Missed, fake.MissedReload("web-2"))
	c.AddReplica("web-3", "n3", fake.Pending, fake.OK)
	c.AddReplica("web-4", "n4", api.Hop{State: api.Failed, Finding: api.SyncStalled}, fake.OK, api.Finding{
		Reason: api.SyncStalled, Cause: api.KubeletDown, Severity: api.Warning, Since: time.Now().Add(-72 * time.Hour),
		Message: "No volume was synced.", Remedy: "Start the kubelet.",
	})
	c.Pods = append(c.Pods, fake.Pod("web-5", "bare"), fake.Pod("web-6", ""))
	expectOutput(t, c.Run("status configmap/app", 0), `
unknown on node bare: no answer from its agent
  no running pod there has the label app.kubernetes.io/name=mountsight
  Run: kubectl get pods -A -o wide -l app.kubernetes.io/name=mountsight

configmap/app in shop (resourceVersion 7) has reached 1 of 7 containers; cannot tell for 2.

POD/CONTAINER  NODE  VOLUME  DISK     CONTAINER  READ
web-0/main     n0    config  ok       ok         ok
web-1/main     n1    config  ok       ok         failed
web-2/main     n2    config  ok       ok         failed
web-3/main     n3    config  pending  pending    pending
web-4/main     n4    config  failed   pending    pending
web-5/main     bare  config  unknown  unknown    unknown
web-6/main     -     config  pending  pending    pending

pending at disk: web-3/main
  the kubelet has not synced yet

pending at disk: web-6/main
  the pod is not scheduled yet

warning SyncStalled/KubeletDown: node n4, for 3 days
  No volume was synced.
  Fix: Start the kubelet.
  Run: kubectl describe node n4

warning ReloadMissed/Notified: web-1/main, for 2h00m
  It has not opened the new app.yaml.
  And 1 like it: web-2/main
  Fix: Reload it.
`)
}

func TestStatusListsFindingsWorstFirst(t *testing.T) {
	c := fake.NewCluster(t, Run)
	detached := fake.MissedReload("db-0")
	detached.Namespace, detached.Severity = "bank", api.Critical
	detached.Reason, detached.Cause = api.MountDetached, api.Emptied
	c.AddReplica("web-0", "n0", fake.OK, fake.Missed, fake.MissedReload("web-0"), detached,
		api.Finding{Reason: api.CSINodeStale, Severity: api.Info})
	c.AddNode("n1", agents.Answer{Findings: []api.Finding{detached}})
	c.Nodes = append(c.Nodes, "bare")

	for commandLine, want := range map[string]string{
		"status -A -o json": "n0:MountDetached n1:MountDetached n0:ReloadMissed n0:CSINodeStale bare:unknown",
		"status -o json":    "n0:ReloadMissed n0:CSINodeStale",
	} {
		var r status.Report
		if err := json.Unmarshal([]byte(c.Run(commandLine, 0)), &r); err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, f := range r.Findings {
			got = append(got, f.Node+":"+string(f.Reason))
		}
		for _, n := range r.UnknownNodes {
			got = append(got, n.Node+":unknown")
		}
		expectOutput(t, strings.Join(got, " "), want)
	}
	c.Run("status -A", 0, "critical  MountDetached/Emptied  bank       db-0   n0    config  2h00m\n")
	c.Run("status -n empty -o json", 0, `"items": []`)

	c.Forbidden = []string{"/api/v1/nodes"}
	c.Run("status -A", 0, "ReloadMissed", "may not list nodes")
}

func TestStatusOfAPodHasItsTimeline(t *testing.T) {
	c := fake.NewCluster(t, Run)
	mirror := c.AddReplica("web-0", "n0", fake.OK, fake.OK)
	mirror.Annotations, mirror.UID = map[string]string{corev1.MirrorPodAnnotationKey: string(mirror.UID)}, "mirror"
	at := func(ms time.Duration) time.Time {
		return time.Date(2020, 1, 1, 8, 0, 0, 0, time.UTC).Add(ms * time.Millisecond)
	}
	reaction := api.Reaction{
		At:        at(40020),
		Container: "main",
		Key:       "app.yaml",
		Process:   api.Process{PID: 42, Name: "server"},
	}
	rollouts := []api.Rollout{
		{
			TraceID:     "abc",
			Objects:     []api.ObjectVersion{fake.Version},
			RequestedAt: at(0),
			StartedAt:   at(40000),
			SwappedAt:   at(40002),
			ChangedKeys: []string{"app.yaml"},
			Rearms:      []api.Reaction{reaction},
			Reads:       []api.Reaction{reaction},
		},
		{StartedAt: at(-5000), Error: "mkdir: ENOSPC"},
	}
	a := c.Answers["n0"]
	for i := range rollouts {
		a.History = append(a.History, api.Record{Pod: "web-0", Volume: "config", Rollout: &rollouts[i]})
	}
	c.Answers["n0"] = a
	expectOutput(t, regexp.MustCompile(`\d+ days`).ReplaceAllString(c.Run("status pod/web-0", 0), "long"), `
pod/web-0 (namespace shop) is current in 1 of 1 mount.

POD/CONTAINER  NODE  VOLUME  DISK  CONTAINER  READ
web-0/main     n0    config  ok    ok         ok

Rollout of volume config, long ago
  07:59:55.000Z  +0s  the kubelet began to write
  07:59:55.000Z  +0s  the write failed: mkdir: ENOSPC

Rollout of volume config, long ago, trace abc
  08:00:00.000Z  +0s   changed in the API: configmap/app@7
  08:00:40.000Z  +40s  the kubelet began to write
  08:00:40.002Z  +40s  on disk; changed keys: app.yaml
  08:00:40.020Z  +40s  server (pid 42) in container main set a new watch
  08:00:40.020Z  +40s  server (pid 42) in container main read app.yaml
`)
}

func TestNamesStayText(t *testing.T) {
	f := fake.MissedReload("web\x1b[2J")
	f.Message = "one\nline\a"
	var piped strings.Builder
	newPrinter(&piped).status(status.Report{Findings: []status.Finding{{Node: "n0", Finding: f}}}, cluster.Target{})
	if out := piped.String(); strings.ContainsAny(out, "\x1b\a") || !strings.Contains(out, `one\nline`) {
		t.Errorf("the output is %q", out)
	}
}

func TestCompletion(t *testing.T) {
	c := fake.NewCluster(t, Run)
	t.Setenv("KUBECONFIG", c.Kubeconfig)
	for commandLine, want := range map[string]string{
		"status p":            "pod/\n:6\n",
		"wait p":              ":6\n",
		"wait cm/a":           "cm/app\n:4\n",
		"wait cm/app --for=c": "disk\ncontainer\nread\n:4\n",
	} {
		var out, errOut strings.Builder
		Run(t.Context(), strings.Fields("__complete "+commandLine), &out, &errOut)
		expectOutput(t, out.String(), want)
	}
}

func TestABlindAgentIsNoCleanNode(t *testing.T) {
	c := fake.NewCluster(t, Run)
	c.AddNode("n1", agents.Answer{Blind: []api.BlindSpot{blind.WrongRoot}})
	if out := c.Run("status -A", gate.ExitReached, "Nothing is known", "n1", "kubeletRoot"); strings.Contains(
		out, "No findings",
	) {
		t.Error(out)
	}
}

func TestStatusSaysFirstThatNothingIsKnown(t *testing.T) {
	c := fake.NewCluster(t, Run)
	c.AddReplica("web-0", "n0", fake.OK, fake.OK)
	c.Answers["n0"] = agents.Answer{Err: agents.ErrNoAgent}
	c.Run("status", gate.ExitReached, "Nothing is known")
}
