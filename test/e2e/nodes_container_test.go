//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/lab"
	"github.com/mountsight/mountsight/test/sim"
)

// TestNodesInContainers has the shape of kind, k3d and minikube: the kubelet and all its pods are inside
// the cgroup of another container, and a restart of the node keeps the kernel and its boot ID.
func TestNodesInContainers(t *testing.T) {
	t.Run("container", func(t *testing.T) {
		scope := "docker-" + sim.RandomHex(64) + ".scope"
		enterCgroup(t, scope)
		node := ownNode(t, lab.Config{SmallDisk: true})
		s := &scene{Namespace: node.Namespace(t), t: t}

		// This is what kind load image-archive runs on a node.
		node.Run(t, "ctr", "--namespace=k8s.io", "images", "import", "--all-platforms", "--digests", buildImage(t))
		installImported(t, node, gateValues)
		plugin := newKubectlPlugin(s)
		healthy, deaf := s.deploy(
			configMapPod("healthy", app("rearm")),
		), s.deploy(
			configMapPod("deaf", app("watch-dir-key")),
		)
		requireInside(t, scope)

		change := func(value string) {
			s.Apply(configMap("healthy", data{"key": value}), configMap("deaf", data{"key": value}))
			plugin.expect(0, "wait configmap/healthy --timeout=2m", "reached read in 1 pod")
			requireContains(t, s.Logs(healthy.Name, "app"), strconv.Quote(value))
			// Its cause depends on whether the pod or the agent started first.
			plugin.expect(1, "wait configmap/deaf --timeout=2m", "failed at read (ReloadMissed)")
			plugin.expect(0, "status pod/healthy", "wrote configmap/healthy", "set a new watch", "read key")
		}
		change("second")

		t.Log("a restart of the node ends the finding with its process, though the boot ID stays")
		node.PowerCut(t)
		plugin.awaitOutput("wait configmap/healthy configmap/deaf --timeout=10s", "ok: 2 of 2 reached read")
		s.awaitLog(deaf, `"second"`)
		requireContains(t, node.Run(t, "kubectl", "-n", agentNamespace, "logs", "daemonset/mountsight"),
			"restored the checkpoint", "rebooted=false")
		plugin.awaitOutput("audit", "Stale now: 0 of 2")
		change("third")

		t.Log("only BPF sees an errno, and only if it does not take the kubelet for a pod's process")
		dir := volumeDir(healthy, "config")
		node.Run(t, "chattr", "+i", dir)
		s.Apply(configMap("healthy", data{"key": "fourth"}))
		plugin.awaitOutput("status pod/healthy", "WriteFailed/EPERM")
		node.Run(t, "chattr", "-i", dir)
	})
}

// nestable are the hierarchies in which the tracer looks for a container's cgroup first.
var nestable = map[string]string{"pids": "/sys/fs/cgroup/pids", "": "/sys/fs/cgroup/unified"}

// enterCgroup moves this process into a new cgroup, and with it the labs that it starts.
func enterCgroup(t *testing.T, name string) {
	own, err := os.ReadFile("/proc/self/cgroup")
	agenttest.Must(t, err)
	join := func(dir string) {
		agenttest.Must(t, os.WriteFile(filepath.Join(dir, "cgroup.procs"), []byte(strconv.Itoa(os.Getpid())), 0))
	}
	for controller, mount := range nestable {
		path := regexp.MustCompile(`(?m)^\d+:` + controller + `:(.*)`).FindSubmatch(own)
		if _, err := os.Stat(mount); err != nil || path == nil {
			t.Skip("needs hybrid cgroups: under v2 alone the lab starts from the root cgroup")
		}
		parent := filepath.Join(mount, string(path[1]))
		dir := filepath.Join(parent, name)
		agenttest.Must(t, os.Mkdir(dir, 0o755))
		t.Cleanup(func() {
			join(parent)
			agenttest.Eventually(t, func() error { return os.Remove(dir) })
		})
		join(dir)
	}
}

// requireInside looks from outside the lab, whose cgroup namespace hides the name.
func requireInside(t *testing.T, scope string) {
	processes, err := filepath.Glob("/proc/[0-9]*/cgroup")
	agenttest.Must(t, err)
	inPod := regexp.MustCompile(`:pids:.*/` + scope + `/.*/kubepods/`)
	for _, file := range processes {
		if cgroups, _ := os.ReadFile(file); inPod.Match(cgroups) { // a process may have ended
			return
		}
	}
	t.Fatalf("no pod runs inside %s", scope)
}
