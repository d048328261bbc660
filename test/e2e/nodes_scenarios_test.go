//go:build e2e

package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/chart"
	"github.com/mountsight/mountsight/test/lab"
)

// sitePatience is enough for a node under emulation.
const sitePatience = 8 * time.Minute

// site is an environment with the chart installed. It reaches the node only as a user can, through the API.
type site struct {
	*kubectlPlugin
	environment
	// node is the name of the node under test.
	node string
}

func (s *site) kubeletRoot() string { return cmp.Or(s.root, lab.KubeletRoot) }

// place starts pods on the node under test, each with a ConfigMap of its own.
func (s *site) place(pods ...*corev1.Pod) {
	s.t.Helper()
	for _, pod := range pods {
		pod.Spec.NodeName = s.node
		if s.name == "user-namespace" && pod.Spec.Containers[0].SecurityContext == nil {
			pod.Spec.HostUsers = new(false)
		}
		s.Apply(configMap(pod.Name, data{"key": "old"}))
	}
	s.Start(pods...)
	for _, pod := range pods {
		s.awaitLog(pod, "ready")
	}
}

// newToolbox is a privileged pod with the node's root at /host.
func newToolbox() *corev1.Pod {
	pod := configMapPod("toolbox", app("watch-dir"))
	pod.Spec.HostPID = true
	pod.Spec.Containers[0].SecurityContext = &corev1.SecurityContext{Privileged: new(true)}
	addVolume(pod, "host", fromHostPath("/"))
	return pod
}

func (s *site) onNode(command string) {
	s.t.Helper()
	s.Exec("toolbox", "PATH=/bin:/usr/bin chroot /host sh -c '"+command+"'")
}

// awaitFindings waits until the cluster's findings above info are exactly these, as "POD REASON/CAUSE".
func (s *site) awaitFindings(want ...string) {
	s.t.Helper()
	slices.Sort(want)
	agents := 1
	if s.second {
		agents = 2
	}
	agenttest.Within(s.t, sitePatience, func() error {
		var list struct {
			Items         []api.Finding
			BlindNodes    []json.RawMessage
			NodesAnswered int
		}
		_, out := s.run("status -A -o json")
		err := json.Unmarshal([]byte(out), &list)
		var got []string
		for _, f := range agenttest.Findings(list.Items).AboveInfo() {
			got = append(got, fmt.Sprintf("%s %s/%s", f.Pod, f.Reason, f.Cause))
		}
		slices.Sort(got)
		if err != nil || !slices.Equal(got, want) || list.NodesAnswered != agents || len(list.BlindNodes) > 0 {
			return fmt.Errorf("want %q, have %s", want, out)
		}
		return nil
	})
}

func (s *site) agentPod() string {
	s.t.Helper()
	return s.inAgents("get", "pods", "-l", agentLabel, "--field-selector=spec.nodeName="+s.node,
		"-o=jsonpath={.items[0].metadata.name}")
}

func (s *site) inAgents(args ...string) string {
	s.t.Helper()
	return s.Node.Run(s.t, "kubectl", append([]string{"-n", agentNamespace}, args...)...)
}

// doctor returns what it printed, whatever its exit code.
func (s *site) doctor(root string) string {
	out, _ := s.Node.Output(s.Node.Command("kubectl", "-n", agentNamespace, "exec", s.agentPod(), "--", "mountsight",
		"doctor", "--kubelet.root="+root, "--path.etc=/host/etc", "--path.logs=/host/var/log/pods"))
	s.t.Log(out)
	return out
}

func (s *site) upgrade(set string) {
	s.t.Helper()
	s.Node.Run(s.t, chart.Helm(s.t), "upgrade", "mountsight", chart.Dir(s.t), "-n", agentNamespace, "--reuse-values",
		"--set="+set)
	awaitAgents(s.t, s.Node)
}

// requireNoOtherAlarm reads the log, which also has the findings that came and went.
func (s *site) requireNoOtherAlarm(faulty ...string) {
	s.t.Helper()
	log := s.inAgents("logs", s.agentPod())
	s.t.Log(log)
	for line := range strings.Lines(log) {
		if strings.Contains(line, "level=WARN") && !slices.Contains(faulty, agenttest.LoggedFinding(line).Pod) {
			s.t.Errorf("false alarm: %s", line)
		}
	}
}

// playScenarios is what must work on every node.
func (s *site) playScenarios() {
	healthy, once := configMapPod("healthy", app("rearm")), configMapPod("once", app("watch-once"))
	frozen, unwritable := withSubPath(configMapPod("frozen", app("read-once"))), configMapPod("unwritable", app("idle"))
	s.place(healthy, once, frozen, unwritable, newToolbox())
	s.awaitFindings()

	dir := s.kubeletRoot() + strings.TrimPrefix(volumeDir(unwritable, "config"), lab.KubeletRoot)
	s.onNode("chattr +i " + dir)
	for _, name := range []string{"healthy", "once", "frozen", "unwritable", "toolbox"} {
		s.Apply(configMap(name, data{"key": "new"}))
	}
	s.expect(0, "wait configmap/healthy configmap/toolbox", "ok: 2 of 2 reached read")
	requireContains(s.t, s.Logs("healthy", "app"), `"new"`)
	s.expect(1, "wait configmap/frozen", "failed:")
	s.requireSees(frozen, "cat "+keyFile, "old")
	lasting := []string{"once WatchLost/NotRearmed", "frozen SubPathStale/Frozen"}
	s.awaitFindings(append(lasting, "unwritable WriteFailed/EPERM")...)
	s.onNode("chattr -i " + dir)
	s.requireNoOtherAlarm("once", "frozen", "unwritable")

	s.t.Log("a new agent keeps the findings, and the gate goes on working")
	s.inAgents("delete", "pod", s.agentPod())
	awaitAgents(s.t, s.Node)
	// A failed write can leave the mount on a deleted directory, which is a fault of its own.
	s.deletePod(unwritable)
	s.awaitFindings(lasting...)
	s.Apply(configMap("healthy", data{"key": "third"}), configMap("once", data{"key": "third"}))
	s.expect(0, "wait configmap/healthy", "reached read in 1 pod")
	requireContains(s.t, s.Logs("healthy", "app"), `"third"`)
	s.expect(1, "wait configmap/once", "failed:", "ReloadMissed")
	if log := s.Logs("once", "app"); strings.Contains(log, `"third"`) {
		s.t.Errorf("the gate failed a process that has the change:\n%s", log)
	}
	s.requireNoOtherAlarm("once", "frozen", "unwritable")
	s.deletePod(once)
	s.deletePod(frozen)
}
