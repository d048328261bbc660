package kubectl

import (
	"errors"
	"testing"

	"github.com/mountsight/mountsight/pkg/api"
)

func TestAuditGroupsReplicasWorstFirst(t *testing.T) {
	c := newTestCluster(t, Run)
	c.addWebPod("web-a", "new", hopOK)
	_, stale := c.addWebPod("web-b", "new", hopStale)
	stale.OnChange, stale.OnChangeReason = api.NeedsRestart, "main (pid 7) read it once"
	once, d := c.addWebPod("once", "new", hopOK)
	once.OwnerReferences, d.OnChange = nil, api.NeedsRestart
	silent, _ := c.addWebPod("silent", "new", hopOK)
	silent.OwnerReferences, c.answers["node-silent"] = nil, answer{err: errors.New("connection refused")}
	expectOutput(t, c.run("audit", 0), `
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
	c.run("audit -n empty -o json", 0, `"items": []`)
	c.run("audit -n empty", 0, "No running pod in namespace empty uses")
}

func TestTheCommandsAgree(t *testing.T) {
	const why, cannotTell = "for this reason", "cannot tell for 1"
	for name, test := range map[string]struct {
		read         api.Hop
		wait         int
		audit, tally string
	}{
		"ok":        {api.Hop{State: api.OK}, exitReached, "yes", "1 of 1 mount."},
		"in doubt":  {api.Hop{State: api.OK, Reason: "unchanged", Doubt: why}, exitReached, "unknown", cannotTell},
		"unsettled": {api.Hop{State: api.Pending, Reason: why, Unsettled: true}, exitNotReached, "unknown", cannotTell},
		"unknown":   {api.Hop{State: api.Unknown, Reason: why}, exitCannotTell, "unknown", cannotTell},
		"behind":    {api.Hop{State: api.Pending, Reason: why}, exitNotReached, "no", "0 of 1 mount."},
	} {
		t.Run(name, func(t *testing.T) {
			c := newTestCluster(t, Run)
			c.addReplica("web-0", "n0", hopOK, test.read)
			// A current file of the same volume must not hide it.
			labels := appDelivery("web-0", hopOK, hopOK)
			labels.ObjectVersion = api.ObjectVersion{}
			c.answers["n0"] = answer{deliveries: append([]api.Delivery{labels}, c.answers["n0"].deliveries...)}
			reason := why
			if test.audit == "yes" {
				reason = ""
			}
			c.run("wait cm/app --timeout=0", test.wait)
			c.run("audit -o json", 0, `"current": "`+test.audit+`"`, `"reason": "`+reason+`"`)
			c.run("status pod/web-0", 0, test.tally, reason)
		})
	}
}
