package kubectl

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/mountsight/mountsight/pkg/api"
)

func appDelivery(container string, read api.Hop) api.Delivery {
	return api.Delivery{
		Namespace: "shop", Pod: "web-0", PodUID: "uid-web-0", Container: container, Volume: "config",
		ObjectVersion: appVersion, Hops: api.Hops{Disk: hopOK, Container: hopOK, Read: read},
	}
}

func TestWaitAddsUpDeliveries(t *testing.T) {
	c := newTestCluster(t)
	// The volumes say that all is well, so only a plugin that uses the deliveries can fail.
	pod := c.addReplica("web-0", "n0", hopOK, hopOK)
	answers := func(deliveries ...api.Delivery) {
		c.answers["n0"] = answer{volumes: c.answers["n0"].volumes, deliveries: deliveries}
	}
	const wait = "wait cm/app --timeout=0"

	answers(appDelivery("main", hopOK))
	c.run(wait, exitReached)
	answers(appDelivery("main", hopMissed))
	c.run(wait, exitNotReached, "web-0/main is failed at read")
	answers(appDelivery("main", hopOK), appDelivery("uses-a-copy", hopMissed))
	c.run(wait, exitNotReached, "web-0/uses-a-copy is failed at read")
	c.run("status pod/web-0", exitReached, "web-0/uses-a-copy")
	answers(appDelivery("another", hopOK))
	c.run(wait, exitCannotTell, "does not see this volume")

	older := appDelivery("main", hopOK)
	older.ResourceVersion = "6"
	answers(older)
	c.run(wait, exitCannotTell, "about resourceVersion 6, not 7")

	exported := appDelivery("main", hopOK)
	exported.Copies = []api.Copy{{Key: "app.yaml", Path: "/etc/cni/net.d/10.conf", Writer: "main"}}
	answers(exported)
	c.run(wait, exitReached, "Not followed:", "10.conf (from app.yaml, by container main)")

	pod.Spec.Containers[0].EnvFrom = []corev1.EnvFromSource{
		{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: appRef}},
	}
	answers(appDelivery("main", hopOK))
	c.run(wait, exitCannotTell, "--ignore-env")
	variables := appDelivery("main", api.Hop{State: api.Unused})
	variables.Volume, variables.Env = "", true
	answers(appDelivery("main", hopOK), variables)
	c.run(wait, exitReached)
}

func TestStatusSaysFirstThatNothingIsKnown(t *testing.T) {
	c := newTestCluster(t)
	c.addReplica("web-0", "n0", hopOK, hopOK)
	c.answers["n0"] = answer{err: errNoAgent}
	c.run("status", exitReached, "Nothing is known")
}
