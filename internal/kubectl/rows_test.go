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
