//go:build e2e

package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/chart"
	"github.com/mountsight/mountsight/test/lab"
)

var restarts = flag.Int("restarts", 0, "how many times TestRestarts ends the agent; without it the test is skipped")

// TestRestarts ends the chart's agent at random moments of a change, in every way
// that a cluster does. The gate must say what it says without: 0 and 1.
func TestRestarts(t *testing.T) {
	if *restarts == 0 {
		t.Skip("run it with make e2e-restarts")
	}
	node := ownNode(t, lab.Config{})
	s := &scene{Namespace: node.Namespace(t), t: t}
	installChart(t, node, gateValues)
	awaitKeepers(t, node)
	plugin := newKubectlPlugin(s)
	healthy := s.deploy(configMapPod("healthy", app("rearm")))
	deaf := s.deploy(configMapPod("deaf", app("watch-dir-key")))
	upgrade := func(values string) {
		node.Run(t, chart.Helm(t), "upgrade", "mountsight", chart.Dir(t), "-n", agentNamespace, "--reuse-values",
			"--set-string="+values)
	}
	ways := []struct {
		name string
		end  func(round int)
	}{
		{"kill -9", func(int) { node.Run(t, "kill", "-9", pidOf(t, node, "mountsight")) }},
		{"an upgrade of both pods", func(round int) { upgrade(fmt.Sprint("podAnnotations.round=", round)) }},
		{"the pod's deletion", func(int) {
			node.Run(t, "kubectl", "-n", agentNamespace, "delete", "pods", "--wait=false", "-l", agentLabel)
		}},
		{"an upgrade whose pods cannot start at first", func(round int) {
			upgrade("image.tag=missing")
			agenttest.Within(t, lab.Patience, func() error { return requireNoProcess(node, "mountsight") })
			s.awaitDisk(deaf, "key", fmt.Sprint(round))
			upgrade("image.tag=dev")
		}},
	}
	for round := range *restarts {
		way, value := ways[round%len(ways)], fmt.Sprint(round)
		before := pidOf(t, node, "mountsight")
		s.Apply(configMap("healthy", data{"key": value}), configMap("deaf", data{"key": value}))
		pause := rand.N(3 * time.Second) // the kubelet syncs every 2 s
		time.Sleep(pause)
		t.Logf("round %d: %s, %v after the change", round, way.name, pause)
		way.end(round)
		agenttest.Within(t, lab.Patience, func() error {
			log, err := node.Output(node.Command("kubectl", "-n", agentNamespace, "logs", "daemonset/mountsight"))
			now, _ := node.Output(node.Command("busybox", "pidof", "mountsight"))
			if err != nil || strings.TrimSpace(now) == before || !strings.Contains(log, "msg=ready") ||
				!strings.Contains(log, "no event was missed") {
				return fmt.Errorf("no new agent has taken over: %s", log)
			}
			return nil
		})
		awaitAgents(t, node)
		plugin.expect(0, "wait configmap/healthy --timeout=2m --settle=0", "reached read in 1 pod")
		s.awaitLog(healthy, `"`+value+`"`)
		plugin.expect(1, "wait configmap/deaf --timeout=2m", "ReloadMissed/Notified")
		s.signal(deaf, "SIGHUP")
		plugin.expect(0, "wait configmap/deaf --timeout=2m --settle=0", "reached read in 1 pod")
		awaitKeepers(t, node)
	}
	requireCleanUninstall(t, node)
}

func pidOf(t *testing.T, node *lab.Node, name string) string {
	t.Helper()
	return strings.TrimSpace(node.Run(t, "busybox", "pidof", name))
}

func requireNoProcess(node *lab.Node, name string) error {
	if pids, _ := node.Output(node.Command("busybox", "pidof", name)); strings.TrimSpace(pids) != "" {
		return fmt.Errorf("%s is running as %s", name, pids)
	}
	return nil
}

func awaitKeepers(t *testing.T, node *lab.Node) {
	t.Helper()
	node.Run(t, "kubectl", "-n", agentNamespace, "rollout", "status", "daemonset/mountsight-keeper", "--timeout=10m")
}
