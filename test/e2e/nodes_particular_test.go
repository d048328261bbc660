//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/mountsight/mountsight/internal/fact/blind"
	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/lab"
)

// requireBlind looks for the cause and its fix in the plugin, the log, the metrics and doctor.
func (s *site) requireBlind(spot api.BlindSpot, root string) {
	s.t.Helper()
	s.awaitOutput("status -A", "on node "+s.node+": its agent", spot.Message, spot.Fix)
	requireContains(s.t, s.inAgents("logs", s.agentPod()), spot.Message, spot.Fix)
	requireContains(s.t, s.agentMetrics(), fmt.Sprintf("mountsight_blind{cause=%q,fix=%q", spot.Cause, spot.Fix))
	requireContains(s.t, s.doctor(root), spot.Message, spot.Fix)
}

func (s *site) agentMetrics() string {
	return s.inAgents("get", "--raw", "/api/v1/namespaces/"+agentNamespace+"/pods/"+s.agentPod()+":9753/proxy/metrics")
}

// requireUsualNode asks the kernel whether the node is what it is meant to be.
func (s *site) requireUsualNode() {
	requireContains(s.t, s.Exec("healthy", "cat /proc/self/attr/current /proc/self/cgroup"), "(enforce)", "0::/\n")
	requireContains(s.t, s.Exec("toolbox", "cat /proc/1/comm /proc/$(pidof mountsight)/cgroup"), "systemd",
		".slice/cri-containerd-")
	requireContains(s.t, s.agentMetrics(), `mountsight_tracer_info{tracer="fentry"} 1`)
	// The agent's own pod is the one that its cgroup namespace hides.
	own := *s.kubectlPlugin
	own.scene = &scene{Namespace: &lab.Namespace{Name: agentNamespace, Node: s.Node}, t: s.t}
	if out := own.expect(0, "status pod/"+s.agentPod()); strings.Contains(out, "no process") {
		s.t.Error("the agent misses its own container")
	}

	s.requirePrograms()

	s.upgrade("podSecurityContext.appArmorProfile.type=RuntimeDefault")
	s.requireBlind(blind.AppArmor, s.kubeletRoot())
}

// requireQuietStop has a container outlast its stop signal, during which the kubelet syncs none of its volumes.
func (s *site) requireQuietStop() {
	requireContains(s.t, s.Exec("toolbox", "ls /host/run/containerd/runc/k8s.io/*/"), "status") // runc has state.json
	pod := drainer("draining")
	// The API shows no stop that the kubelet begins itself.
	pod.Spec.TerminationGracePeriodSeconds = new(int64(600))
	pod.Spec.Containers[0].LivenessProbe = &corev1.Probe{
		ProbeHandler:        corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt(1)}},
		InitialDelaySeconds: 20, FailureThreshold: 1,
	}
	s.place(pod)
	s.awaitLog(pod, "draining")
	agenttest.Within(s.t, sitePatience, func() error {
		var status struct{ Volumes []api.Volume }
		_, out := s.run("status pod/draining -o json")
		if json.Unmarshal([]byte(out), &status) != nil || len(status.Volumes) == 0 ||
			status.Volumes[0].LastSync.IsZero() ||
			time.Since(status.Volumes[0].LastSync) < 100*time.Second {
			return fmt.Errorf("want the last sync to be well over the grace ago: %s", out)
		}
		return nil
	})
	s.requireNoOtherAlarm("once", "frozen", "unwritable")
	s.kubectl("delete", "pod", pod.Name, "--force", "--grace-period=0") // or it waits for the stop that has begun
}

func (s *site) requireMemlockNamed() {
	requireContains(s.t, s.Exec("healthy", "uname -r; grep locked /proc/self/limits"), "5.10.", "65536")
	s.upgrade("raiseMemlock=false")
	s.requireBlind(blind.Memlock, s.kubeletRoot())
	s.Apply(configMap("healthy", data{"key": "unseen"}))
	s.expect(3, "wait configmap/healthy", "cannot tell", blind.Memlock.Fix)
}

func (s *site) requireBothNodes() {
	current, stale := configMapPod(
		"both", app("watch-dir")), podWith("stale", fromConfigMap("both"), app("watch-dir-key"))
	s.deploy(current)
	s.place(stale)
	s.Apply(configMap("both", data{"key": "new"}))
	s.expect(1, "wait configmap/both", "failed: 1 of 2 reached read", "stale/app")
	s.Exec(stale.Name, "kill -HUP 1")
	s.expect(0, "wait configmap/both", "reached read in 2 pods")

	s.t.Log("with one agent down, the other's pass is not the release's")
	s.upgrade(`nodeSelector.kubernetes\.io/hostname=` + lab.NodeName)
	s.awaitOutput("status -A", "unknown on node second: no answer", "from 1 node")
	s.expect(3, "wait configmap/both --timeout=0", "unknown on node second", "cannot tell: 1 of 2")
}

func (s *site) requireSandboxUnknown() {
	// The class's name gives nothing away.
	s.Node.Apply(s.t, &nodev1.RuntimeClass{ObjectMeta: named("isolated"), Handler: "other"})
	pod := configMapPod("sandboxed", app("poll"))
	pod.Spec.RuntimeClassName = new("isolated")
	// runc's shim gets neither the output nor the exit of a container in the sandbox.
	s.Apply(configMap(pod.Name, data{"key": "old"}))
	s.Start(pod)
	defer s.kubectl("delete", "pod", pod.Name, "--force", "--grace-period=0")
	requireContains(s.t, s.Exec("toolbox", "cat /proc/[0-9]*/cmdline || :"), "runsc-sandbox")
	s.Apply(configMap(pod.Name, data{"key": "new"}))
	s.expect(0, "wait configmap/sandboxed --for=disk", "reached disk in 1 pod")
	s.expect(3, "wait configmap/sandboxed", "cannot tell", "runs in a sandbox")
	s.requireNoOtherAlarm("once", "frozen", "unwritable")
}

// requireWrongRootNamed points the agent at what an earlier kubelet left behind.
func (s *site) requireWrongRootNamed() {
	s.onNode("mkdir -p " + lab.KubeletRoot + "/pods/00000000-0000-4000-8000-000000000000/volumes")
	s.upgrade("kubeletRoot=" + lab.KubeletRoot)
	s.requireBlind(blind.WrongRoot, lab.KubeletRoot)
	if out := s.expect(0, "status -A", "Nothing is known"); strings.Contains(out, "No findings") {
		s.t.Error("a wrong root passes for a clean node")
	}
	s.expect(3, "wait configmap/healthy --timeout=0", "cannot tell", blind.WrongRoot.Fix)
}
