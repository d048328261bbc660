//go:build linux && bench

package bench

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/sim"
)

var soakTime = flag.Duration("soak", 0, "how long BenchmarkSoak runs; without it that is skipped")

// BenchmarkSoak keeps 20 healthy pods on a node. It updates a volume each second, and replaces a pod every five.
func BenchmarkSoak(b *testing.B) {
	if *soakTime == 0 {
		b.Skip("give it a time, as in BENCH_FLAGS='-soak 2h'")
	}
	node := sim.NewNode(b, sim.Options{SyncPeriod: time.Minute})
	agent := agenttest.Start(b, node.Config("--state.dir="+sim.TempDir(b)))
	var pods []*sim.Pod
	var volumes []*sim.Volume
	var resident, descriptors []float64
	for start, second := time.Now(), 0; time.Since(start) < *soakTime; second++ {
		if second%5 == 0 || len(pods) < 20 {
			pod := node.AddPod(b, fmt.Sprint("web-", second))
			v := pod.AddVolume(b, []sim.VolumeType{sim.ConfigMap, sim.Secret}[rand.N(2)], "config", sim.Files{"k": ""})
			pod.Run(b, []string{"watch-dir", "rearm", "poll"}[rand.N(3)], v)
			pods, volumes = append(pods, pod), append(volumes, v)
		}
		if len(pods) > 20 {
			pods[0].Delete(b)
			pods, volumes = pods[1:], volumes[1:]
		}
		volumes[rand.N(len(volumes))].Update(b, sim.Files{"k": fmt.Sprint(second)})
		if second%30 == 0 {
			_, err := agent.Get(agent.APIAddress, api.DeliveriesPath)
			agenttest.Must(b, err)
			now, _ := residentMiB(b, agent.PID())
			resident, descriptors = append(resident, now), append(descriptors, agent.Metric(b, "process_open_fds"))
		}
		time.Sleep(time.Until(start.Add(time.Duration(second+1) * time.Second)))
	}
	// The history takes about 35 minutes to fill, so the last two quarters are compared.
	for name, samples := range map[string][]float64{"RSS in MiB": resident, "descriptors": descriptors} {
		var medians []float64
		for quarter := range slices.Chunk(samples, (len(samples)+3)/4) {
			medians = append(medians, slices.Sorted(slices.Values(quarter))[len(quarter)/2])
		}
		report(fmt.Sprintf("Soak of %v: %s", *soakTime, name), fmt.Sprintf("%.1f, by quarter", medians),
			"level within 5%", medians[3] <= 1.05*medians[2])
	}
	findings := agent.Lines(`msg="finding opened"`)
	report("Soak: findings", fmt.Sprintf("%d, of which %d above info; %.0f swaps, %.0f events lost", len(findings),
		len(agent.Alarms()), agent.Metric(b, "mountsight_swaps_total"),
		agent.Metric(b, "mountsight_events_dropped_total")),
		"none", len(findings) == 0)
	for _, line := range findings[:min(len(findings), 10)] {
		b.Log(line)
	}
}
