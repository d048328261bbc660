package kubectl

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/mountsight/mountsight/internal/kubectl/agents"
	"github.com/mountsight/mountsight/internal/kubectl/gate"
	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/fake"
)

func TestWaitForOneContainer(t *testing.T) {
	s := newScene(t)
	side, deaf := s.pod.Spec.Containers[0], *s.delivery
	side.Name, deaf.Container, deaf.Hops.Read = "side", "side", fake.Missed
	s.pod.Spec.Containers = append(s.pod.Spec.Containers, side)
	s.Answers["node-web-a"] = agents.Answer{Deliveries: []api.Delivery{*s.delivery, deaf}}
	const wait = "wait cm/app --timeout=0 "
	s.Run(wait, gate.ExitNotReached, "web-a/side")
	s.Run(wait+"--container main", gate.ExitReached, "ok: 1 of 1")
	s.Run(wait+"--container main --container side", gate.ExitNotReached)
	s.Run(wait+"--container typo", gate.ExitError, `there is no container "typo"`)
}

func TestWaitInAllNamespaces(t *testing.T) {
	s := newScene(t)
	s.AddReplica("teller", "n1", fake.OK, fake.Missed).Namespace = "bank"
	s.Others["/api/v1/namespaces/bank/configmaps/app"] = &corev1.ConfigMap{ObjectMeta: s.ConfigMap.ObjectMeta}
	s.Run("wait cm/app --timeout=0", gate.ExitReached)
	s.Run("wait deploy/web -A --timeout=0", gate.ExitReached)
	s.Run("wait cm/app -A --timeout=0", gate.ExitNotReached, "configmap/app in bank")
	s.Answers["n1"].Deliveries[0].Hops.Read = fake.OK
	s.Run("wait cm/app -A --timeout=0", gate.ExitReached, "1 pod of namespace bank", "1 pod of namespace shop")
}

func TestHowLongAProcessHasToRead(t *testing.T) {
	behind := func(state api.State, seconds float64, once bool) func(scene) {
		return func(s scene) {
			s.delivery.Hops.Read = api.Hop{State: state, Since: time.Now(), WaitedSeconds: seconds}
			s.delivery.ReadsOnce = once
		}
	}
	for name, c := range map[string]situation{
		"it may poll":          is(behind(api.Pending, 200, false), waits),
		"it reads once":        is(behind(api.Pending, 8, true), fails, "only at its start", "rollout restart"),
		"it has just arrived":  is(behind(api.Pending, 2, true), waits),
		"an operator signals":  is(behind(api.Pending, 8, true), waits).with("--grace=1m"),
		"a short grace":        is(behind(api.Pending, 20, false), fails, "--grace gave it 10s").with("--grace=10s"),
		"a long grace":         is(behind(api.Failed, 400, false), waits).with("--grace=10m"),
		"past a long grace":    is(behind(api.Failed, 700, false), fails).with("--grace=10m"),
		"no grace can mend it": is(func(s scene) { s.delivery.Hops.Read = fake.Stale }, fails).with("--grace=10m"),
		"it is being replaced": is(func(s scene) {
			behind(api.Pending, 8, true)(s)
			s.web.Status = fake.RollingOut
		}, waits),
	} {
		t.Run(name, func(t *testing.T) { c.run(t, "cm/app") })
	}
}

func TestSyncAnnotatesOnlyTheWaitingPods(t *testing.T) {
	c := fake.NewCluster(t, Run)
	c.AddReplica("current", "n0", fake.OK, fake.OK)
	c.AddReplica("waiting", "n1", fake.Pending, fake.OK)
	c.Run("wait cm/app --timeout=100ms", gate.ExitNotReached, "--sync would deliver it now")
	c.Forbidden = []string{"/api/v1/namespaces/shop/pods/waiting"}
	c.Run("wait cm/app --sync", gate.ExitError, "needs the right to patch pods in namespace shop")
	c.Forbidden = nil
	// The kubelet's own copy of the object is old at the first sync.
	c.BeforeGet = func() {
		if len(c.Patched) > 1 {
			c.Answers["n1"].Deliveries[0] = fake.Delivery("waiting", fake.OK, fake.OK)
		}
	}
	c.Run("wait cm/app --sync", gate.ExitReached, "asked the kubelet to sync 1 pod")
	for _, patch := range c.Patched {
		if len(c.Patched) != 2 || patch[0] != "waiting" ||
			!strings.HasPrefix(patch[1], `{"metadata":{"annotations":{"mountsight.io/sync":"2`) {
			t.Errorf("patched %v", c.Patched)
		}
	}
}

func TestSyncKeepsToItsRate(t *testing.T) {
	t.Parallel()
	c := fake.NewCluster(t, Run)
	var deliveries []api.Delivery
	for i := range 50 {
		c.Pods = append(c.Pods, fake.Pod(fmt.Sprint("web-", i), "n0"))
		deliveries = append(deliveries, fake.Delivery(fmt.Sprint("web-", i), fake.Pending, fake.OK))
	}
	c.AddNode("n0", agents.Answer{Deliveries: deliveries})
	start := time.Now()
	c.BeforeGet = func() {
		if len(c.Patched) > 0 {
			if took := time.Since(start); len(c.Patched) != 50 || took < time.Second {
				t.Errorf("%d patches in %s", len(c.Patched), took)
			}
			c.ConfigMap.UID = "ends the wait"
		}
	}
	c.Run("wait cm/app --sync", gate.ExitCannotTell)
}

func TestWaitOutlastsAnOutage(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Outage = 1
	s.Run("wait cm/app --timeout=0", gate.ExitError)
	s.Outage = 1
	s.Run("wait cm/app", gate.ExitReached, "retrying")
}
