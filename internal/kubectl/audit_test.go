package kubectl

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/mountsight/mountsight/internal/kubectl/agents"
	"github.com/mountsight/mountsight/internal/kubectl/gate"
	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/fake"
)

func TestAuditGroupsReplicasWorstFirst(t *testing.T) {
	c := fake.NewCluster(t, Run)
	c.AddWebPod("web-a", "new", fake.OK)
	_, stale := c.AddWebPod("web-b", "new", fake.Stale)
	stale.OnChange, stale.OnChangeReason = api.NeedsRestart, "main (pid 7) read it once"
	once, d := c.AddWebPod("once", "new", fake.OK)
	once.OwnerReferences, d.OnChange = nil, api.NeedsRestart
	silent, _ := c.AddWebPod("silent", "new", fake.OK)
	silent.OwnerReferences, c.Answers["node-silent"] = nil, agents.Answer{Err: errors.New("connection refused")}
	expectOutput(t, c.Run("audit", 0), `
unknown on node node-silent: no answer from its agent
  agent agents/agent-node-silent: connection refused
  Run: kubectl get pods -A -o wide -l app.kubernetes.io/name=mountsight

Stale now: 1 of 3 workloads. Would miss the next change: 1 more. Cannot tell: 1.

WORKLOAD        CONTAINER  OBJECT         PODS  CURRENT  ON CHANGE
deployment/web  main       configmap/app  2     no       restart
pod/silent      main       configmap/app  1     unknown  unknown
pod/once        main       configmap/app  1     yes      restart

stale: configmap/app in deployment/web, container main, in 1 of 2 pods
  main (pid 7) has not opened the new app.yaml.
  Next change: main (pid 7) read it once.
  Run: kubectl -n shop rollout restart deployment/web

unknown: configmap/app in pod/silent, container main
  the node's agent did not answer.

restart: pod/once
  These are current, and take a change only when their pods are replaced.
  Fix: Put a checksum of the object in the pod template's annotations, or make the program reload.
`)
	c.Run("audit -n empty -o json", 0, `"items": []`)
	c.Run("audit -n empty", 0, "No running pod in namespace empty uses")
}

func TestTheCommandsAgree(t *testing.T) {
	const why, cannotTell = "for this reason", "cannot tell for 1"
	for name, test := range map[string]struct {
		read         api.Hop
		wait         int
		audit, tally string
	}{
		"ok":       {api.Hop{State: api.OK}, gate.ExitReached, "yes", "1 of 1 mount."},
		"in doubt": {api.Hop{State: api.OK, Reason: "unchanged", Doubt: why}, gate.ExitReached, "unknown", cannotTell},
		"unsettled": {
			api.Hop{State: api.Pending, Reason: why, Unsettled: true}, gate.ExitNotReached, "unknown", cannotTell,
		},
		"unknown": {api.Hop{State: api.Unknown, Reason: why}, gate.ExitCannotTell, "unknown", cannotTell},
		"behind":  {api.Hop{State: api.Pending, Reason: why}, gate.ExitNotReached, "no", "0 of 1 mount."},
	} {
		t.Run(name, func(t *testing.T) {
			c := fake.NewCluster(t, Run)
			c.AddReplica("web-0", "n0", fake.OK, test.read)
			// A current file of the same volume must not hide it.
			labels := fake.Delivery("web-0", fake.OK, fake.OK)
			labels.ObjectVersion = api.ObjectVersion{}
			c.Answers["n0"] = agents.Answer{Deliveries: append([]api.Delivery{labels}, c.Answers["n0"].Deliveries...)}
			reason := why
			if test.audit == "yes" {
				reason = ""
			}
			c.Run("wait cm/app --timeout=0", test.wait)
			c.Run("audit -o json", 0, `"current": "`+test.audit+`"`, `"reason": "`+reason+`"`)
			c.Run("status pod/web-0", 0, test.tally, reason)
		})
	}
}

func TestAuditKnowsProtection(t *testing.T) {
	const sum, atRisk, protected = "9f86d081884c7d65", "change: 1 more.", "change: 0 more. Fine: 1."
	for annotation, want := range map[string]string{
		"checksum/config": protected, "example.com/hash": protected,
		"checksum/secret": atRisk, "git-sha": atRisk, "owner": atRisk,
	} {
		c := fake.NewCluster(t, Run)
		pod, d := c.AddWebPod("web-a", "new", fake.OK)
		pod.Annotations, d.OnChange = map[string]string{annotation: sum}, api.NeedsRestart
		if out := c.Run("audit --exit-code", 0, want); strings.Contains(out, "Put a checksum") != (want == atRisk) {
			t.Errorf("with %s:\n%s", annotation, out)
		}
	}
	for name, want := range map[string]string{
		"app-7g2m9hk4bd": protected, "app-production": atRisk, "app-20260101": atRisk,
	} {
		c := fake.NewCluster(t, Run)
		pod, d := c.AddWebPod("web-a", "new", fake.OK)
		pod.Spec.Volumes[0].ConfigMap.Name, d.Object, d.OnChange = name, "configmap/"+name, api.NeedsRestart
		c.Run("audit", 0, want)
	}
}

func TestAuditTakesTargetsAndAddsUp(t *testing.T) {
	c := fake.NewCluster(t, Run)
	c.AddWebPod("web-a", "new", fake.Stale)
	c.AddReplica("good", "n1", fake.OK, fake.OK)
	c.AddReplica("idle", "n2", fake.OK, api.Hop{State: api.Unknown, Reason: "it is idle; wait with --for=container"})
	c.Answers["n2"].Deliveries[0].OnChange = api.NeedsRestart
	c.Run(
		"audit cm/app --exit-code",
		1,
		"1 of 3 workloads. Would miss the next change: 0 more. Cannot tell: 1. Fine: 1.",
	)
	c.Run("audit deploy/web --exit-code", 1, "1 of 1 workload")
	c.Run("audit pod/good --exit-code", 0)
	c.Run("audit pod/idle --exit-code", 3)
	c.Run("audit deploy/nothing", 2)
	for _, command := range []string{"audit", "audit -o json", "fix", "status cm/app"} {
		if out := c.Run(command, 0, "it is idle"); strings.Contains(out, "--for") {
			t.Errorf("%s offers a flag of wait:\n%s", command, out)
		}
	}
	c.Run("wait cm/app --timeout=0", 1, "--for=container")
}

func TestACrashingAgentIsSaidOnce(t *testing.T) {
	c := fake.NewCluster(t, Run)
	c.AddNode("n0", agents.Answer{})
	c.Pods[0].Status.ContainerStatuses[0].State = corev1.ContainerState{
		Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"},
	}
	for i := range 20 {
		c.Pods = append(c.Pods, fake.Pod(fmt.Sprint("web-", i), "n0"))
	}
	for _, command := range []string{"audit", "fix", "status cm/app", "certs"} {
		out := c.Run(command, 0, "kubectl -n agents logs --previous agent-n0")
		if strings.Count(out, "CrashLoopBackOff") != 1 || strings.Count(out, "did not answer") > 1 || len(c.Asked) > 0 {
			t.Errorf("%s, with %d forwards:\n%s", command, len(c.Asked), out)
		}
	}
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, syscall.ENOSPC }

func TestALostAnswerIsAnError(t *testing.T) {
	c := fake.NewCluster(t, func(ctx context.Context, args []string, _, stderr io.Writer) int {
		return Run(ctx, args, fullDisk{}, stderr)
	})
	c.AddReplica("web-0", "n0", fake.OK, fake.OK)
	for _, command := range []string{"audit", "audit -o json", "fix", "certs", "status", "wait cm/app", "fix --help"} {
		c.Run(command, gate.ExitError, "no space left")
	}
}

func TestNoRestartOntoAnotherObjectsInvalidCertificate(t *testing.T) {
	for _, command := range []string{"audit cm/app", "status cm/app", "status deployment/web"} {
		for _, accepted := range []bool{false, true} {
			c := fake.NewCluster(t, Run)
			for _, name := range []string{"web-a", "web-b"} {
				c.AddWebPod(name, "new", api.Hop{State: api.Pending, Reason: "it has a copy", Stuck: true})
			}
			f, answer := fake.MissedReload("web-b"), c.Answers["node-web-b"]
			f.Reason, f.Cause, f.Volume, f.Object, f.Accepted = api.CredentialInvalid, api.Empty, "tls", "secret/tls", accepted
			answer.Findings = []api.Finding{f}
			c.Answers["node-web-b"] = answer
			if out := c.Run(command, 0); strings.Contains(out, "rollout restart") != accepted {
				t.Errorf("%s, with accepted=%t:\n%s", command, accepted, out)
			}
		}
	}
}
