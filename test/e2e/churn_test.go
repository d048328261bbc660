//go:build e2e

package e2e

import (
	"flag"
	"fmt"
	"testing"
	"text/tabwriter"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/lab"
)

var churnTime = flag.Duration("churn", 0, "how long TestChurn runs; without it the test is skipped")

// TestChurn keeps 20 healthy pods on the node. Each round replaces a quarter of
// them, with their objects, and edits every object. It reports the agent's
// footprint, and fails on an alarm or on state that outlives the pods.
func TestChurn(t *testing.T) {
	if *churnTime == 0 {
		t.Skip("run it with make e2e-churn")
	}
	const groups, groupSize = 4, 5
	node := sharedNode(t)
	config := withSecrets(t,
		node).With("--grace.sync=1m", "--grace.orphan=1m", "--grace.reload=15s", "--state.dir="+t.TempDir())
	s := observe(t, node, config).scene(t)
	source := func(round int) string { return fmt.Sprint("source-", round) }

	table := tabwriter.NewWriter(t.Output(), 0, 0, 2, ' ', tabwriter.AlignRight)
	defer table.Flush()
	fmt.Fprintln(table,
		"time\tpods made\tswaps\tRSS MiB\theap MiB\tgoroutines\tdescriptors\twatches\tseries\ttracked\t")
	start, logAtStart := time.Now(), len(node.Log(t, lab.Kubelet))
	report := func(podsMade int) {
		m := s.agent.Metrics(t)
		const mib = 1 << 20
		fmt.Fprintf(table, "%v\t%d\t%.0f\t%.1f\t%.1f\t%.0f\t%.0f\t%d\t%d\t%.0f\t\n",
			time.Since(start).Round(time.Second), podsMade, m.Sum(t, "mountsight_swaps_total"),
			m.Sum(t, "process_resident_memory_bytes")/mib, m.Sum(t, "go_memstats_heap_inuse_bytes")/mib,
			m.Sum(t, "go_goroutines"), m.Sum(t, "process_open_fds"), s.agent.inotifyWatches(t), seriesCount(m),
			m.Sum(t, "mountsight_tracked"))
	}
	report(0)

	var pods []*corev1.Pod
	round := 0
	for reported := start; time.Since(start) < *churnTime; round++ {
		if old := round - groups; old >= 0 {
			node.Run(t, "kubectl", "-n", s.Name, "delete", "pods", "-l", "source="+source(old))
			node.Run(t, "kubectl", "-n", s.Name, "delete", "configmap,secret", source(old))
			pods = pods[groupSize:]
		}
		s.setSource(source(round), "first")
		for i := range groupSize {
			pod := healthyPod(round*groupSize+i, source(round))
			pod.Labels = data{"source": source(round)}
			pods = append(pods, pod)
		}
		s.Start(pods[len(pods)-groupSize:]...)

		value := fmt.Sprint("round ", round)
		for live := max(0, round-groups+1); live <= round; live++ {
			s.setSource(source(live), value)
		}
		for _, pod := range pods {
			s.awaitDisk(pod, "key", value)
			s.agent.WaitHop(t, pod.Name, "config", api.HopDisk, api.OK)
		}
		if time.Since(reported) >= time.Minute {
			reported = time.Now()
			report((round + 1) * groupSize)
		}
	}
	s.DeletePods()
	s.requireNoState()
	report(round * groupSize)
	t.Logf("findings opened: %d, above info: %d; events dropped: %.0f; CPU: %.1f%% of a core",
		len(s.agent.Lines(`msg="finding opened"`)), len(s.agent.Alarms()),
		s.agent.Metric(t, "mountsight_events_dropped_total"),
		100*s.agent.Metric(t, "process_cpu_seconds_total")/time.Since(start).Seconds())
	t.Logf("API requests: %v", tally(agentRequests(t, node)))
	s.requireNothingWasBusy(logAtStart)
}
