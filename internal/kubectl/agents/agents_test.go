package agents_test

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

	"github.com/mountsight/mountsight/internal/kubectl"
	"github.com/mountsight/mountsight/internal/kubectl/agents"
	"github.com/mountsight/mountsight/internal/kubectl/gate"
	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/fake"
)

func TestAgentsAreAskedInParallelWithABound(t *testing.T) {
	c := fake.NewCluster(t, kubectl.Run)
	for i := range 3 * agents.MaxParallel {
		c.AddNode(fmt.Sprint("n", i), agents.Answer{})
	}
	var open, most atomic.Int32
	full := make(chan struct{})
	c.OnForward = func() {
		now := open.Add(1)
		defer open.Add(-1)
		if now > agents.MaxParallel {
			t.Errorf("%d port-forwards at once", now)
		}
		if now == agents.MaxParallel && most.Swap(now) == 0 {
			close(full)
		}
		select {
		case <-full:
		case <-t.Context().Done():
		}
	}
	c.Run("status -A", 0, fmt.Sprintf("No findings from %d nodes.", len(c.Nodes)))
}

func TestFindingTheAgents(t *testing.T) {
	c := fake.NewCluster(t, kubectl.Run)
	c.AddReplica("web-0", "n0", fake.OK, fake.OK)
	impostor := fake.Pod("impostor", "n0")
	impostor.Namespace, impostor.Labels = "other", c.Pods[0].Labels
	c.Pods = append(c.Pods, impostor)
	c.Run("wait cm/app", gate.ExitError, "several namespaces (agents, other)")
	c.Run("wait cm/app --agent-namespace=agents", gate.ExitReached)

	c.Forbidden = []string{"/api/v1/pods"}
	c.Run("wait cm/app", gate.ExitError, "name their namespace with --agent-namespace")
	c.Run("wait cm/app --agent-namespace=agents", gate.ExitReached)
}

func TestDigestsGoOnlyToTheInstalledAgent(t *testing.T) {
	const secretPath = "/api/v1/namespaces/shop/secrets/db"
	const setPath = "/apis/apps/v1/namespaces/agents/daemonsets/mountsight"
	for name, test := range map[string]struct {
		spoil func(c *fake.Cluster, agent *corev1.Pod, d *api.Delivery)
		says  string
	}{
		"installed": {func(*fake.Cluster, *corev1.Pod, *api.Delivery) {}, ""},
		"a bare pod": {
			func(_ *fake.Cluster, a *corev1.Pod, _ *api.Delivery) { a.OwnerReferences = nil }, "no DaemonSet's pod",
		},
		"without hostPID": {
			func(_ *fake.Cluster, a *corev1.Pod, _ *api.Delivery) { a.Spec.HostPID = false }, "no DaemonSet's pod",
		},
		"of another UID": {
			func(_ *fake.Cluster, a *corev1.Pod, _ *api.Delivery) { a.OwnerReferences[0].UID = "x" }, "not a pod of",
		},
		"get is denied": {
			func(c *fake.Cluster, _ *corev1.Pod, _ *api.Delivery) { c.Forbidden = []string{setPath} },
			"get daemonset/mountsight",
		},
		"turned off": {
			func(_ *fake.Cluster, _ *corev1.Pod, d *api.Delivery) { d.WantsDigests = false }, "not compared",
		},
		"asks about a pod elsewhere": {
			func(_ *fake.Cluster, _ *corev1.Pod, d *api.Delivery) { d.PodUID = "other" }, "does not see",
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := fake.NewCluster(t, kubectl.Run)
			pod, d := c.AddWebPod("web-a", "new", fake.OK)
			pod.Spec.Volumes[0].VolumeSource = corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "db"}}
			d.ObjectVersion, d.WantsDigests = api.ObjectVersion{Object: "secret/db"}, true
			d.Hops.Disk = api.Hop{State: api.Unknown, Reason: "not compared"}
			agent, set := c.Pods[0], &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Name: "mountsight", UID: "set"}}
			agent.Spec.HostPID, set.Spec.Template.Labels = true, agent.Labels
			agent.OwnerReferences = []metav1.OwnerReference{
				{Kind: "DaemonSet", Name: set.Name, UID: set.UID, Controller: new(true)},
			}
			c.Others[setPath], c.Others[secretPath] = set, &corev1.Secret{
				Data: map[string][]byte{"password": []byte("canary")},
			}
			test.spoil(c, agent, d)

			out := strings.Join(strings.Fields(c.Run("wait secret/db --timeout=0", gate.ExitCannotTell)), " ")
			hash, body := sha256.Sum256([]byte("canary")), c.Posted[pod.Spec.NodeName]
			sent := strings.Contains(body, base64.StdEncoding.EncodeToString(hash[:]))
			if sent != (test.says == "") || !strings.Contains(out, test.says) || strings.Contains(body+out, "canary") {
				t.Errorf("sent %q, and printed: %s", body, out)
			}
		})
	}
}

func TestNoCommandTakesSilenceForHealth(t *testing.T) {
	c := fake.NewCluster(t, kubectl.Run)
	c.AddReplica("web-0", "n0", fake.OK, fake.OK)
	c.AddWeb(fake.RolledOut)
	c.AddWebPod("web-a", "new", fake.OK)
	for node := range c.Answers {
		c.Answers[node] = agents.Answer{Err: agents.ErrTooOld}
	}
	const upgrade = "upgrade the agents"
	for _, command := range []string{
		"audit", "certs", "certs --stale", "status", "status -A", "status cm/app", "status pod/web-0",
		"status pod/gone", "status deploy/web",
	} {
		if out := c.Run(command, 0, "unknown on node", upgrade); !strings.HasPrefix(out, "Nothing is known") {
			t.Errorf("%s:\n%s", command, out)
		}
		c.Run(command+" -o json", 0, `"unknownNodes"`, upgrade)
	}
	c.Run("wait cm/app --timeout=0", gate.ExitCannotTell, upgrade)
	c.Run("wait deploy/web --timeout=0 -o json", gate.ExitCannotTell, "unknown at disk ("+upgrade)
	c.Forbidden = []string{"/api/v1/namespaces/shop/pods"}
	c.Run("certs", gate.ExitError, "list pods in namespace shop")
}
