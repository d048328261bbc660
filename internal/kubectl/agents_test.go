package kubectl

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountsight/mountsight/pkg/api"
)

func TestAgentsAreAskedInParallelWithABound(t *testing.T) {
	c := newTestCluster(t, Run)
	for i := range 3 * maxParallelAsks {
		c.addNode(fmt.Sprint("n", i), answer{})
	}
	var open, most atomic.Int32
	full := make(chan struct{})
	c.onForward = func() {
		now := open.Add(1)
		defer open.Add(-1)
		if now > maxParallelAsks {
			t.Errorf("%d port-forwards at once", now)
		}
		if now == maxParallelAsks && most.Swap(now) == 0 {
			close(full)
		}
		select {
		case <-full:
		case <-t.Context().Done():
		}
	}
	c.run("status -A", 0, fmt.Sprintf("No findings from %d nodes.", len(c.nodes)))
}

func TestFindingTheAgents(t *testing.T) {
	c := newTestCluster(t, Run)
	c.addReplica("web-0", "n0", hopOK, hopOK)
	impostor := appPod("impostor", "n0")
	impostor.Namespace, impostor.Labels = "other", c.pods[0].Labels
	c.pods = append(c.pods, impostor)
	c.run("wait cm/app", exitError, "several namespaces (agents, other)")
	c.run("wait cm/app --agent-namespace=agents", exitReached)

	c.forbidden = []string{"/api/v1/pods"}
	c.run("wait cm/app", exitError, "name their namespace with --agent-namespace")
	c.run("wait cm/app --agent-namespace=agents", exitReached)
}

func TestDigestsGoOnlyToTheInstalledAgent(t *testing.T) {
	const secretPath, setPath = "/api/v1/namespaces/shop/secrets/db", "/apis/apps/v1/namespaces/agents/daemonsets/mountsight"
	for name, test := range map[string]struct {
		spoil func(c *testCluster, agent *corev1.Pod, d *api.Delivery)
		says  string
	}{
		"installed":                  {func(*testCluster, *corev1.Pod, *api.Delivery) {}, ""},
		"a bare pod":                 {func(_ *testCluster, a *corev1.Pod, _ *api.Delivery) { a.OwnerReferences = nil }, "no DaemonSet's pod"},
		"without hostPID":            {func(_ *testCluster, a *corev1.Pod, _ *api.Delivery) { a.Spec.HostPID = false }, "no DaemonSet's pod"},
		"of another UID":             {func(_ *testCluster, a *corev1.Pod, _ *api.Delivery) { a.OwnerReferences[0].UID = "x" }, "not a pod of"},
		"get is denied":              {func(c *testCluster, _ *corev1.Pod, _ *api.Delivery) { c.forbidden = []string{setPath} }, "get daemonset/mountsight"},
		"turned off":                 {func(_ *testCluster, _ *corev1.Pod, d *api.Delivery) { d.WantsDigests = false }, "not compared"},
		"asks about a pod elsewhere": {func(_ *testCluster, _ *corev1.Pod, d *api.Delivery) { d.PodUID = "other" }, "does not see"},
	} {
		t.Run(name, func(t *testing.T) {
			c := newTestCluster(t, Run)
			pod, d := c.addWebPod("web-a", "new", hopOK)
			pod.Spec.Volumes[0].VolumeSource = corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "db"}}
			d.ObjectVersion, d.WantsDigests = api.ObjectVersion{Object: "secret/db"}, true
			d.Hops.Disk = api.Hop{State: api.Unknown, Reason: "not compared"}
			agent, set := c.pods[0], &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Name: "mountsight", UID: "set"}}
			agent.Spec.HostPID, set.Spec.Template.Labels = true, agent.Labels
			agent.OwnerReferences = []metav1.OwnerReference{
				{Kind: "DaemonSet", Name: set.Name, UID: set.UID, Controller: new(true)},
			}
			c.others[setPath], c.others[secretPath] = set, &corev1.Secret{
				Data: map[string][]byte{"password": []byte("canary")},
			}
			test.spoil(c, agent, d)

			out := strings.Join(strings.Fields(c.run("wait secret/db --timeout=0", exitCannotTell)), " ")
			hash, body := sha256.Sum256([]byte("canary")), c.posted[pod.Spec.NodeName]
			sent := strings.Contains(body, base64.StdEncoding.EncodeToString(hash[:]))
			if sent != (test.says == "") || !strings.Contains(out, test.says) || strings.Contains(body+out, "canary") {
				t.Errorf("sent %q, and printed: %s", body, out)
			}
		})
	}
}

func TestNoCommandTakesSilenceForHealth(t *testing.T) {
	c := newTestCluster(t, Run)
	c.addReplica("web-0", "n0", hopOK, hopOK)
	c.addWeb(rolledOut)
	c.addWebPod("web-a", "new", hopOK)
	for node := range c.answers {
		c.answers[node] = answer{err: errOldAgent}
	}
	const upgrade = "upgrade the agents"
	for _, command := range []string{
		"audit", "certs", "certs --stale", "status", "status -A", "status cm/app", "status pod/web-0",
		"status pod/gone", "status deploy/web",
	} {
		if out := c.run(command, 0, "unknown on node", upgrade); !strings.HasPrefix(out, "Nothing is known") {
			t.Errorf("%s:\n%s", command, out)
		}
		c.run(command+" -o json", 0, `"unknownNodes"`, upgrade)
	}
	c.run("wait cm/app --timeout=0", exitCannotTell, upgrade)
	c.run("wait deploy/web --timeout=0 -o json", exitCannotTell, "unknown at disk ("+upgrade)
	c.forbidden = []string{"/api/v1/namespaces/shop/pods"}
	c.run("certs", exitError, "list pods in namespace shop")
}
