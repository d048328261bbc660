package kubectl

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/mountsight/mountsight/pkg/api"
)

func TestWaitAddsUpDeliveries(t *testing.T) {
	c := newTestCluster(t)
	pod := c.addReplica("web-0", "n0", hopOK, hopOK)
	answers := func(deliveries ...api.Delivery) { c.answers["n0"] = answer{deliveries: deliveries} }
	to := func(container string, read api.Hop) api.Delivery {
		d := appDelivery("web-0", hopOK, read)
		d.Container = container
		return d
	}
	const wait = "wait cm/app --timeout=0"

	answers(to("main", hopOK))
	c.run(wait, exitReached)
	answers(to("main", hopMissed))
	c.run(wait, exitNotReached, "web-0/main is failed at read")
	answers(to("main", hopOK), to("uses-a-copy", hopMissed))
	c.run(wait, exitNotReached, "web-0/uses-a-copy is failed at read")
	c.run("status pod/web-0", exitReached, "web-0/uses-a-copy")
	answers(to("another", hopOK))
	c.run(wait, exitCannotTell, "does not see this volume")

	older := to("main", hopOK)
	older.ResourceVersion = "6"
	answers(older)
	c.run(wait, exitCannotTell, "about resourceVersion 6, not 7")

	exported := to("main", hopOK)
	exported.Copies = []api.Copy{{Key: "app.yaml", Path: "/etc/cni/net.d/10.conf", Writer: "main"}}
	answers(exported)
	c.run(wait, exitReached, "Not followed:", "10.conf (from app.yaml, by container main)")

	pod.Spec.Containers[0].EnvFrom = []corev1.EnvFromSource{
		{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: appRef}},
	}
	answers(to("main", hopOK))
	c.run(wait, exitCannotTell, "--ignore-env")
	variables := to("main", api.Hop{State: api.Unused})
	variables.Volume, variables.Env = "", true
	answers(to("main", hopOK), variables)
	c.run(wait, exitReached)
}

func TestStatusSaysFirstThatNothingIsKnown(t *testing.T) {
	c := newTestCluster(t)
	c.addReplica("web-0", "n0", hopOK, hopOK)
	c.answers["n0"] = answer{err: errNoAgent}
	c.run("status", exitReached, "Nothing is known")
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
			c := newTestCluster(t)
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
