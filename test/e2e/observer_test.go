//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/lab"
)

// The kubelet syncs every two or three seconds, and more slowly on a busy
// machine, so graceSync leaves it room.
const (
	graceSync   = 20 * time.Second
	graceReload = 6 * time.Second
)

var shortGraces = []string{
	"--grace.rearm=2s", "--grace.reload=" + graceReload.String(), "--grace.sync=" + graceSync.String(),
	"--grace.orphan=10s", "--grace.plugin=10s",
}

type match = agenttest.Match

// observer is an agent on a node. It fails the test if it ever raised a finding
// above info, however briefly, that no case announced.
type observer struct {
	*agenttest.Agent
	node *lab.Node

	mu        sync.Mutex
	announced []match
}

func withoutAPI(node *lab.Node) agenttest.Config {
	return agenttest.Config{Start: node.Launch, Dial: node.Dial, Args: shortGraces}
}

func canRead(group string, resources ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: resources, Verbs: []string{"list", "watch"}}
}

// leastRules are all the permissions that the agent needs by default.
func leastRules() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{
		canRead("", "pods", "namespaces", "configmaps"),
		canRead("storage.k8s.io", "csinodes"),
		{APIGroups: []string{""}, Resources: []string{"events"}, Verbs: []string{"list"}},
	}
}

// account names the service account of a test's agent.
func account(t *testing.T) string { return strings.ToLower(strings.ReplaceAll(t.Name(), "/", "-")) }

func withRules(t *testing.T, node *lab.Node, rules ...rbacv1.PolicyRule) agenttest.Config {
	t.Helper()
	node.Grant(t, account(t), rules...)
	return withoutAPI(node).With("--kubeconfig="+node.KubeconfigFor(t, account(t)), "--node.name="+lab.NodeName)
}

func withAPI(t *testing.T, node *lab.Node) agenttest.Config {
	t.Helper()
	return withRules(t, node, leastRules()...)
}

func withSecrets(t *testing.T, node *lab.Node, more ...rbacv1.PolicyRule) agenttest.Config {
	t.Helper()
	return withRules(
		t,
		node,
		append(append(leastRules(), canRead("", "secrets")), more...)...).With("--secrets.compare")
}

func observe(t *testing.T, node *lab.Node, config agenttest.Config) *observer {
	t.Helper()
	o := &observer{Agent: agenttest.Start(t, config), node: node}
	o.Patience = lab.Patience
	if !o.Traced(t) {
		t.Fatalf("the agent runs without BPF:\n%s", o.Tail())
	}
	t.Cleanup(func() {
		for _, line := range o.Alarms() {
			if !slices.ContainsFunc(o.announced, func(m match) bool { return m.MatchesLog(line) }) {
				t.Errorf("false alarm: %s", line)
			}
		}
	})
	return o
}

// announce permits findings that a case causes on purpose.
func (o *observer) announce(matches ...match) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.announced = append(o.announced, matches...)
}

// expect waits until the findings within scope are one for each of want and no
// other, and returns them in that order.
func (o *observer) expect(t *testing.T, scope match, want ...match) agenttest.Findings {
	t.Helper()
	o.announce(want...)
	var found agenttest.Findings
	agenttest.Within(t, o.Patience, func() (err error) {
		found, err = exactly(o.Findings(t).Matching(scope), want...)
		return err
	})
	// The check for false alarms reads the log, so the true ones must show there.
	for _, f := range found.AboveInfo() {
		o.WaitAlarm(t, match{Reason: f.Reason, PodUID: f.PodUID})
	}
	return found
}

func exactly(all agenttest.Findings, want ...match) (agenttest.Findings, error) {
	var found agenttest.Findings
	for _, m := range want {
		if matching := all.Matching(m); len(matching) == 1 {
			found = append(found, matching[0])
		}
	}
	if len(found) != len(want) || len(all) != len(want) {
		return nil, fmt.Errorf("want exactly %v, have:\n%v", want, all)
	}
	for _, f := range found {
		if f.Message == "" || f.Remedy == "" || f.Since.IsZero() {
			return nil, fmt.Errorf("a finding lacks its message, remedy or time: %+v", f)
		}
	}
	return found, nil
}

// awaitSyncAfter waits until the agent has seen the kubelet check a volume
// after a moment. The agent has then also seen all that happened before it.
func (o *observer) awaitSyncAfter(t *testing.T, pod, volume string, moment time.Time) api.Volume {
	t.Helper()
	return o.WaitVolume(t, pod, volume, func(v api.Volume) error {
		if !v.LastSync.After(moment) {
			return fmt.Errorf("want a sync after %v", moment)
		}
		return nil
	})
}

// cases are parallel subtests, each with a namespace of its own.
type cases map[string]func(*scene)

func (o *observer) run(t *testing.T, all cases) {
	for name, play := range all {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			play(o.scene(t))
		})
	}
}

func requireContains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}
