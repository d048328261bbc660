//go:build linux && bench

package bench

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/sim"
)

func BenchmarkLatency(b *testing.B) {
	b.Run("quiet", func(b *testing.B) { measureLatency(b, "", nil) })
	for name, command := range map[string][]string{
		"opens":   sim.App("open-all", "/flood/..data/*"),
		"watches": sim.App("watch-flood", "/flood/k"),
		"forks":   sim.Shell("while :; do cat /flood/k >/dev/null; done"),
	} {
		b.Run(name, func(b *testing.B) { measureLatency(b, ", beside a flood of "+name, command) })
	}
}

func measureLatency(b *testing.B, beside string, flood []string) {
	f := newFleet(b, fullNode)
	agent := agenttest.Start(b, f.Config())
	f.requireHealthy(b, agent)
	if flood != nil {
		pod := f.AddPod(b, "flood")
		v := pod.AddVolume(b, sim.Secret, "flood", sim.ManyFiles(4000, "one", "x"))
		pod.Start(b, sim.ContainerSpec{Command: flood, Mounts: []sim.Mount{v.At("/flood")}})
	}
	took := make([]time.Duration, 500)
	for i := range took {
		time.Sleep(rand.N(20 * time.Millisecond)) // Out of step with any timer of the agent.
		v := f.volumes[rand.N(len(f.volumes))]
		start := time.Now()
		v.Update(b, sim.Files{"k": strconv.Itoa(i)})
		generation := v.Generation(b)
		for !slices.ContainsFunc(agent.Volumes(b, f.podOf[v]), func(seen api.Volume) bool { return seen.Generation == generation }) {
			if time.Since(start) > agenttest.Patience {
				b.Fatalf("the agent never showed %s of %s", generation, v.Dir)
			}
			time.Sleep(time.Millisecond)
		}
		took[i] = time.Since(start)
	}
	slices.Sort(took)
	median, p99 := took[len(took)/2], took[len(took)*99/100]
	report("Swap to visible in the API"+beside,
		fmt.Sprintf("p99 %.1f ms (median %.1f)", 1000*p99.Seconds(), 1000*median.Seconds()), "p99 within 50 ms",
		p99 <= 50*time.Millisecond)
}

func BenchmarkThroughput(b *testing.B) {
	const (
		rate    = 10_000
		swaps   = 6 * rate
		writers = 5
	)
	f := newFleet(b, fullNode)
	agent := agenttest.Start(b, f.Config())
	f.requireHealthy(b, agent)

	before, start := cpuTime(b, agent.PID()), time.Now()
	var group sync.WaitGroup
	for first := range writers {
		group.Go(func() {
			for i := first; i < swaps; i += writers {
				time.Sleep(time.Until(start.Add(time.Duration(i) * time.Second / rate)))
				if err := f.volumes[i%len(f.volumes)].TryUpdate(sim.Files{"k": strconv.Itoa(i)}); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	group.Wait()
	elapsed := time.Since(start)
	percent := 100 * float64(cpuTime(b, agent.PID())-before) / float64(elapsed)

	for _, v := range f.volumes {
		agent.WaitGeneration(b, f.podOf[v], v.Name, v.Generation(b))
	}
	time.Sleep(5 * time.Second) // Time for a late event to be counted twice.
	metrics := agent.Metrics(b)
	counted, reached := metrics.Sum(b, "mountsight_swaps_total"), swaps/elapsed.Seconds()
	lost := metrics.Sum(b, "mountsight_events_dropped_total")
	report(fmt.Sprintf("%.0f swaps a second for %.0f s", reached, elapsed.Seconds()),
		fmt.Sprintf("%.0f of %d counted, %.0f events lost, %.0f%% of a core", counted, swaps, lost, percent),
		"10,000 a second, or all that can be made; none lost", counted == swaps && lost == 0)
}
