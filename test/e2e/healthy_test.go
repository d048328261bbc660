//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/lab"
)

// healthyPod is the i-th of a series of pods that follow the ConfigMap or the
// Secret called source, each in another correct way.
func healthyPod(i int, source string) *corev1.Pod {
	commands := [][]string{
		app("watch-dir"), app("rearm"), app("poll"), app("per-request"),
		shell("trap exit TERM; while :; do cat " + keyFile + "; sleep 1; done"),
	}
	volumes := []corev1.VolumeSource{
		fromConfigMap(source),
		fromSecret(source),
		{Projected: &corev1.ProjectedVolumeSource{Sources: []corev1.VolumeProjection{
			{ConfigMap: &corev1.ConfigMapProjection{LocalObjectReference: ref(source)}},
			{
				Secret: &corev1.SecretProjection{
					LocalObjectReference: ref(source),
					Items:                []corev1.KeyToPath{{Key: "key", Path: "nested/key"}},
				},
			},
		}}},
	}
	pod := podWith(fmt.Sprint("healthy-", i), volumes[i%len(volumes)], commands[i%len(commands)])
	if i%4 == 0 {
		pod.Spec.InitContainers = []corev1.Container{container("init", []string{"cat", keyFile})}
	}
	return pod
}

// setSource gives the ConfigMap and the Secret of a name the same "key".
func (s *scene) setSource(name, value string) {
	s.t.Helper()
	s.Apply(configMap(name, data{"key": value}), secret(name, data{"key": value}))
}

func seriesCount(metrics agenttest.Metrics) (count int) {
	for _, family := range metrics {
		count += len(family.GetMetric())
	}
	return count
}

// requireNoState waits until the agent holds nothing about any pod.
func (s *scene) requireNoState() {
	s.t.Helper()
	awaitNoPodDirs(s.t, s.Node)
	for _, gauge := range []string{"pods", "volumes", "hops", "findings", "tracked"} {
		s.agent.WaitMetric(s.t, 0, "mountsight_"+gauge)
	}
	if volumes := s.agent.Volumes(s.t, ""); len(volumes) > 0 {
		s.t.Errorf("volumes remain: %+v", volumes)
	}
}

// inotifyWatches counts the agent's watches as the kernel does.
func (o *observer) inotifyWatches(t *testing.T) (count int) {
	infos, err := filepath.Glob(fmt.Sprintf("/proc/%d/fdinfo/*", o.PID()))
	agenttest.Must(t, err)
	for _, name := range infos {
		info, _ := os.ReadFile(name) // a descriptor may have closed since
		count += strings.Count(string(info), "inotify wd:")
	}
	return count
}

// requireNothingWasBusy reads the kubelet's log from an offset. It then holds a
// file open as a careless agent would, to show that the log would have told.
func (s *scene) requireNothingWasBusy(offset int) {
	s.t.Helper()
	busy := func() string {
		return regexp.MustCompile(`.*(target is|resource) busy.*`).FindString(s.Node.Log(s.t, lab.Kubelet)[offset:])
	}
	if line := busy(); line != "" {
		s.t.Errorf("an unmount or a removal failed: %s", line)
	}
	s.setSource("held", "old")
	pod := podWith("held", fromSecret("held"), app("idle"))
	s.Start(pod)
	held, err := os.Open(s.Node.Path(s.t, volumeDir(pod, "config")+"/key"))
	agenttest.Must(s.t, err)
	defer held.Close()
	s.kubectl("delete", "pod", pod.Name, "--wait=false")
	agenttest.Within(s.t, lab.Patience, func() error {
		if busy() == "" {
			return errors.New("the log does not show a mount that is held")
		}
		return nil
	})
}

func TestThirtyHealthyPodsLeaveNothing(t *testing.T) {
	const count = 30
	node := sharedNode(t)
	awaitNoPodDirs(t, node)
	// Starting 30 pods at once keeps two cores busy for longer than the usual graces.
	s := observe(t, node, withoutAPI(node).With("--grace.sync=1m", "--grace.orphan=1m")).scene(t)
	watchesAtStart, logAtStart := s.agent.inotifyWatches(t), len(node.Log(t, lab.Kubelet))

	var pods []*corev1.Pod
	for i := range count {
		pods = append(pods, healthyPod(i, "source"))
	}
	s.setSource("source", "old")
	s.Start(pods...)
	s.agent.WaitMetric(t, count, "mountsight_pods")
	s.agent.WaitMetric(t, 2*count, "mountsight_volumes") // each also has a token
	s.setSource("source", "new")
	for _, pod := range pods {
		s.awaitDisk(pod, "key", "new")
	}
	s.outlast(pods[0], graceReload)
	// A projected volume swaps twice if the kubelet syncs between the two edits.
	s.agent.WaitMetricAbove(t, count-1, "mountsight_swaps_total")
	s.DeletePods()

	s.requireNoState()
	agenttest.Eventually(t, func() error {
		if watches := s.agent.inotifyWatches(t); watches != watchesAtStart {
			return fmt.Errorf("the agent has %d inotify watches, and had %d at its start", watches, watchesAtStart)
		}
		return nil
	})
	if opened := s.agent.Lines(`msg="finding opened"`); len(opened) > 0 {
		t.Errorf("healthy pods were flagged:\n%s", strings.Join(opened, "\n"))
	}
	s.requireNothingWasBusy(logAtStart)
}
