//go:build e2e

package e2e

import (
	"fmt"
	"os"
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

// scene is one case's namespace and the agent that watches it. The agent's
// volumes are looked up by pod name, so parallel cases use different names.
type scene struct {
	*lab.Namespace
	t     *testing.T
	agent *observer
}

func (o *observer) scene(t *testing.T) *scene {
	return &scene{Namespace: o.node.Namespace(t), t: t, agent: o}
}

// expect waits until the namespace has exactly these findings.
func (s *scene) expect(want ...match) agenttest.Findings {
	s.t.Helper()
	for i := range want {
		want[i].Namespace = s.Name
	}
	return s.agent.expect(s.t, match{Namespace: s.Name}, want...)
}

// deploy starts a pod after its ConfigMap, in which "key" is "old".
func (s *scene) deploy(pod *corev1.Pod) *corev1.Pod {
	s.t.Helper()
	s.Apply(configMap(pod.Name, data{"key": "old"}))
	s.Start(pod)
	// A pod is Ready before its programs have set their watches, and a sidecar would miss an update.
	for _, c := range pod.Spec.Containers {
		if c.Command[0] == "app" {
			s.awaitLogOf(pod, c.Name, "ready")
		}
	}
	return pod
}

// update changes "key" in a deployed pod's ConfigMap, and waits for the kubelet.
func (s *scene) update(pod *corev1.Pod, value string) {
	s.t.Helper()
	s.Apply(configMap(pod.Name, data{"key": value}))
	s.awaitDisk(pod, "key", value)
}

// awaitDisk waits until the node's copy of a key has a value.
func (s *scene) awaitDisk(pod *corev1.Pod, key, want string) {
	s.t.Helper()
	agenttest.Within(s.t, lab.Patience, func() error {
		got, err := os.ReadFile(s.Node.Path(s.t, path.Join(volumeDir(pod, "config"), key)))
		if err == nil && string(got) != want {
			err = fmt.Errorf("key %s of pod %s is %.40q on disk, want %.40q", key, pod.Name, got, want)
		}
		return err
	})
}

// awaitLog waits until the pod's "app" container has printed text.
func (s *scene) awaitLog(pod *corev1.Pod, text string) {
	s.t.Helper()
	s.awaitLogOf(pod, "app", text)
}

func (s *scene) awaitLogOf(pod *corev1.Pod, container, text string) {
	s.t.Helper()
	agenttest.Within(s.t, lab.Patience, func() error {
		if log := s.Logs(pod.Name, container); !strings.Contains(log, text) {
			return fmt.Errorf("%s/%s has not printed %q:\n%s", pod.Name, container, text, log)
		}
		return nil
	})
}

// requireSees checks what a command prints inside the container.
func (s *scene) requireSees(pod *corev1.Pod, command, want string) {
	s.t.Helper()
	if got := s.Exec(pod.Name, command); got != want {
		s.t.Fatalf("%s in pod %s printed %.80q, want %q", command, pod.Name, got, want)
	}
}

// signal sends a signal, such as "SIGHUP", to the container's first process.
func (s *scene) signal(pod *corev1.Pod, name string) {
	s.t.Helper()
	s.Node.Run(s.t, "ctr", "-n", "k8s.io", "tasks", "kill", "--signal", name, containerID(pod))
}

func (s *scene) restartContainer(pod *corev1.Pod) {
	s.t.Helper()
	old := containerID(pod)
	s.signal(pod, "SIGKILL")
	s.AwaitPod(pod, "restart", func() bool { return containerID(pod) != old && pod.Status.ContainerStatuses[0].Ready })
}

func (s *scene) deletePod(pod *corev1.Pod) {
	s.t.Helper()
	s.Node.Run(s.t, "kubectl", "-n", s.Name, "delete", "pod", pod.Name)
}

// drainingPod returns a deleted pod that has two minutes left to end.
func (s *scene) drainingPod(name string) *corev1.Pod {
	s.t.Helper()
	pod := drainer(name)
	s.awaitLog(s.deploy(pod), "ready")
	s.outlast(pod, 0)
	s.Node.Run(s.t, "kubectl", "-n", s.Name, "delete", "pod", pod.Name, "--wait=false")
	s.awaitLog(pod, "draining")
	return pod
}

func (s *scene) deleteConfigMap(name string) {
	s.t.Helper()
	agenttest.Must(s.t, s.Node.Client.CoreV1().ConfigMaps(s.Name).Delete(s.t.Context(), name, metav1.DeleteOptions{}))
}

// awaitHop waits for a state of the generation that is on disk now.
func (s *scene) awaitHop(pod *corev1.Pod, hop api.HopName, want api.State) api.Volume {
	s.t.Helper()
	generation, err := os.Readlink(s.Node.Path(s.t, path.Join(volumeDir(pod, "config"), "..data")))
	agenttest.Must(s.t, err)
	s.agent.WaitGeneration(s.t, pod.Name, "config", generation)
	return s.agent.WaitHop(s.t, pod.Name, "config", hop, want)
}

// awaitObject waits until the agent's answer about this very version of an
// object is that its disk hop has a state.
func (s *scene) awaitObject(pod *corev1.Pod, object metav1.Object, want api.State) api.Volume {
	s.t.Helper()
	return s.agent.WaitVolume(s.t, pod.Name, "config", func(v api.Volume) error {
		for _, o := range v.Objects {
			if o.UID == string(object.GetUID()) && o.ResourceVersion == object.GetResourceVersion() &&
				o.Disk.State == want {
				return nil
			}
		}
		return fmt.Errorf("want %s at version %s to be %s", object.GetName(), object.GetResourceVersion(), want)
	})
}

// outlast returns once the agent has followed the pod for a further period, so
// that any finding with that grace would have opened.
func (s *scene) outlast(pod *corev1.Pod, grace time.Duration) api.Volume {
	s.t.Helper()
	const secondLook = 2 * time.Second
	return s.agent.awaitSyncAfter(s.t, pod.Name, "config", time.Now().Add(grace+secondLook))
}

// requireUnsynced checks that the agent follows a pod that the kubelet has not
// synced for a period. Only then does its silence about a stall mean anything.
func (s *scene) requireUnsynced(pod *corev1.Pod, period time.Duration) {
	s.t.Helper()
	s.agent.WaitVolume(s.t, pod.Name, "config", func(v api.Volume) error {
		if v.LastSync.IsZero() || time.Since(v.LastSync) < period {
			return fmt.Errorf("want the last sync to be %v ago", period)
		}
		return nil
	})
}

// requireQuiet checks that a pod reads two successive updates and gets no
// finding of any severity.
func (s *scene) requireQuiet(pod *corev1.Pod) {
	s.t.Helper()
	for _, value := range []string{"second", "third"} {
		s.update(pod, value)
		s.awaitLog(pod, value)
		s.awaitHop(pod, api.HopRead, api.OK)
	}
	s.outlast(pod, graceReload)
	s.expect()
}

// requireProcess checks that a finding names a process of the pod's container
// by the PID that the node knows it by.
func (s *scene) requireProcess(f api.Finding, pod *corev1.Pod, name string) {
	s.t.Helper()
	if f.Process == nil || f.Process.Name != name {
		s.t.Fatalf("%s names the process %+v, want %s", f.Reason, f.Process, name)
	}
	requireContains(s.t, s.Node.Run(s.t, "cat", fmt.Sprintf("/proc/%d/cgroup", f.Process.PID)), containerID(pod))
}
