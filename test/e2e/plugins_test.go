//go:build e2e

package e2e

import (
	"fmt"
	"path"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/lab"
)

// plugin is a CSI node plugin. Its driver and registrar are separate pods, so
// that a case can replace either; they see the sockets under other paths, and in
// other network namespaces, than the kubelet and the agent do.
type plugin struct {
	*scene
	name              string
	driver, registrar *corev1.Pod
	started           int
}

func (s *scene) startPlugin(name string) *plugin {
	p := &plugin{scene: s, name: name + ".csi.example.com"}
	s.Node.Run(s.t, "mkdir", "-p", p.socketDir())
	p.startDriver(256)
	p.startRegistrar()
	p.awaitLimit(256)
	return p
}

func (p *plugin) socketDir() string { return path.Join(lab.KubeletRoot, "plugins", p.name) }

func (p *plugin) start(role, hostDir string, flags ...string) *corev1.Pod {
	p.started++
	command := append([]string{"csidriver", role, "--name", p.name}, flags...)
	pod := podWith(fmt.Sprint(role, "-", p.started), fromHostPath(hostDir), command)
	pod.Spec.Containers[0].Image = "localhost/csidriver:lab"
	p.Start(pod)
	p.awaitLog(pod, "listening")
	return pod
}

func (p *plugin) startDriver(limit int, flags ...string) {
	p.driver = p.start(
		"driver",
		p.socketDir(),
		append(flags, "--socket", configDir+"/csi.sock", "--max-volumes", fmt.Sprint(limit))...)
}

func (p *plugin) startRegistrar() {
	p.registrar = p.start("registrar", path.Join(lab.KubeletRoot, "plugins_registry"),
		"--socket", configDir+"/"+p.name+"-reg.sock", "--endpoint", p.socketDir()+"/csi.sock")
	p.awaitLog(p.registrar, "NotifyRegistrationStatus")
}

func (p *plugin) restartDriver(limit int, flags ...string) {
	p.deletePod(p.driver)
	p.startDriver(limit, flags...)
}

func (p *plugin) restartRegistrar() {
	p.deletePod(p.registrar)
	p.startRegistrar()
}

// awaitLimit waits until CSINode has an attach limit for the driver. Zero
// stands for no entry.
func (p *plugin) awaitLimit(want int32) {
	p.t.Helper()
	agenttest.Eventually(p.t, func() error {
		csiNode, err := p.Node.Client.StorageV1().CSINodes().Get(p.t.Context(), lab.NodeName, metav1.GetOptions{})
		if err != nil {
			return err
		}
		var got int32
		for _, driver := range csiNode.Spec.Drivers {
			if driver.Name == p.name {
				got = *driver.Allocatable.Count
			}
		}
		if got != want {
			return fmt.Errorf("CSINode has the limit %d for %s, want %d", got, p.name, want)
		}
		return nil
	})
}

// expect waits until the driver has exactly these findings.
func (p *plugin) expect(want ...match) agenttest.Findings {
	p.t.Helper()
	for i := range want {
		want[i].Object = "csidriver/" + p.name
	}
	return p.agent.expect(p.t, match{Object: "csidriver/" + p.name}, want...)
}

func (p *plugin) requireCalls(pod *corev1.Pod, method string, want int) {
	p.t.Helper()
	if got := strings.Count(p.Logs(pod.Name, "app"), method); got != want {
		p.t.Errorf("%s served %s %d times, want %d", pod.Name, method, got, want)
	}
}

// pluginGrace leaves room for a pod's replacement on a busy machine.
const pluginGrace = 20 * time.Second

func TestPluginRegistration(t *testing.T) {
	node := sharedNode(t)
	node.AddImage(t, "csidriver", agenttest.Build(t, "test/csidriver"))
	t.Run("passive", func(t *testing.T) {
		p := observe(t, node, withAPI(t, node)).scene(t).startPlugin("passive")
		p.restartDriver(10)
		p.expect(match{Reason: api.CSINodeStale, Cause: api.DriverRestarted, Severity: api.Info})
		p.requireCalls(p.driver, "NodeGetInfo", 0)
		p.requireCalls(p.registrar, "GetInfo", 1)
	})
	t.Run("probing", func(t *testing.T) {
		observe(t, node, withAPI(t, node).With("--csi.probe", "--grace.plugin="+pluginGrace.String())).run(t, cases{
			"new limit":              newAttachLimit,
			"new node ID":            newNodeID,
			"dropped from CSINode":   droppedFromCSINode,
			"overlapping registrars": overlappingRegistrars,
			"ordinary restart":       ordinaryPluginRestart,
		})
	})
}

func newAttachLimit(s *scene) {
	p := s.startPlugin("limit")
	p.restartDriver(10)
	found := p.expect(match{Reason: api.CSINodeStale, Cause: api.AllocatableCount, Severity: api.Warning})
	requireContains(s.t, found[0].Message, "256", "10")
	p.awaitLimit(256)
	p.requireCalls(p.registrar, "NotifyRegistrationStatus", 1)

	p.restartRegistrar()
	p.awaitLimit(10)
	p.expect()
}

func newNodeID(s *scene) {
	p := s.startPlugin("renamed")
	p.restartDriver(256, "--node-id", "second-node")
	found := p.expect(match{Reason: api.CSINodeStale, Cause: api.NodeID, Severity: api.Warning})
	requireContains(s.t, found[0].Message, "first-node", "second-node")

	p.restartRegistrar()
	p.awaitLimit(256)
	p.expect()
}

func droppedFromCSINode(s *scene) {
	p := s.startPlugin("dropped")
	s.Node.Run(s.t, "kubectl", "patch", "csinode", lab.NodeName, "-p",
		fmt.Sprintf(`{"spec": {"drivers": [{"name": %q, "$patch": "delete"}]}}`, p.name))
	p.awaitLimit(0)
	p.expect(match{Reason: api.PluginNotRegistered, Cause: api.MissingFromCSINode, Severity: api.Warning})

	p.restartRegistrar()
	p.awaitLimit(256)
	p.expect()
}

func overlappingRegistrars(s *scene) {
	p := s.startPlugin("overlap")
	old := p.registrar
	p.startRegistrar()
	p.deletePod(old)
	p.awaitLimit(0)
	p.expect(match{Reason: api.PluginNotRegistered, Cause: api.SocketUnlinked, Severity: api.Warning})

	p.restartRegistrar()
	p.awaitLimit(256)
	p.expect()
}

func ordinaryPluginRestart(s *scene) {
	clock := s.deploy(configMapPod("clock", app("idle")))
	p := s.startPlugin("ordinary")
	p.deletePod(p.registrar)
	p.restartDriver(10)
	p.startRegistrar()
	p.awaitLimit(10)
	// The kubelet makes one call. A second shows that the agent noticed the restart.
	agenttest.Eventually(s.t, func() error {
		if log := p.Logs(p.driver.Name, "app"); strings.Count(log, "NodeGetInfo") < 2 {
			return fmt.Errorf("the agent has not probed the new driver:\n%s", log)
		}
		return nil
	})
	s.outlast(clock, pluginGrace)
	if opened := s.agent.Lines(`msg="finding opened"`, p.name); len(opened) > 0 {
		s.t.Errorf("an ordinary restart was flagged:\n%s", strings.Join(opened, "\n"))
	}
}
