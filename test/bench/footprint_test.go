//go:build linux && bench

package bench

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/sim"
)

var idlePeriod = flag.Duration("idle", 2*time.Minute, "how long to measure an idle agent")

const chartMemoryLimit = 256 << 20

type footprint struct {
	percent float64
	// resident includes the keeper's, and peak does not.
	resident, keeper, peak float64
	// kernel is the memory of the BPF maps and programs.
	kernel float64
}

// measureFootprint runs an agent as the chart does, with its memory limit, the API and a
// checkpoint, and scrapes it every 30 seconds.
func measureFootprint(b *testing.B, size size, flags ...string) footprint {
	b.Helper()
	f := newFleet(b, size)
	state := sim.TempDir(b)
	keeper := agenttest.StartKeeper(b, state)
	config := f.Config(f.serve(b)...).With("--state.dir=" + state).With(flags...)
	config.Prefix = sim.MemoryLimit(b, chartMemoryLimit)

	var result footprint
	agent := agenttest.Start(b, config)
	agent.Patience = 10 * time.Minute // Its requests to the API are rate-limited.
	if len(flags) == 0 {
		f.awaitCompared(b, agent)
	}
	time.Sleep(15 * time.Second) // Start-up's second looks and first checkpoint are not idling.

	const scrapePeriod = 30 * time.Second
	before, start := cpuTime(b, agent.PID()), time.Now()
	for range max(*idlePeriod/scrapePeriod, 1) {
		agent.Metrics(b)
		for range scrapePeriod / time.Second {
			time.Sleep(time.Second)
			now, _ := residentMiB(b, agent.PID())
			result.keeper, _ = residentMiB(b, keeper.PID())
			result.resident = max(result.resident, now+result.keeper)
		}
	}
	result.percent = 100 * float64(cpuTime(b, agent.PID())-before) / float64(time.Since(start))
	_, result.peak = residentMiB(b, agent.PID())
	result.kernel = bpfMiB(b, keeper.PID())
	f.requireHealthy(b, agent)
	return result
}

// awaitCompared returns once every ConfigMap's volume is as the API has it.
func (f *fleet) awaitCompared(b *testing.B, agent *agenttest.Agent) {
	b.Helper()
	for deadline := time.Now().Add(agent.Patience); ; time.Sleep(5 * time.Second) {
		compared := 0
		for _, v := range agent.Volumes(b, "") {
			if (v.Name == "v0" || v.Name == "v1") && v.Hops.Disk.State == api.OK {
				compared++
			}
		}
		if compared == len(f.configMaps) {
			return
		} else if time.Now().After(deadline) {
			b.Fatalf("only %d of %d ConfigMaps are ok on disk", compared, len(f.configMaps))
		}
	}
}

func (f footprint) memory() string {
	// The kernel's own peak lags a little.
	return fmt.Sprintf("%.1f MiB, of which the keeper %.1f (%.0f at the peak since start)", f.resident, f.keeper,
		max(f.resident, f.peak+f.keeper))
}

func BenchmarkFootprint(b *testing.B) {
	var one footprint
	b.Run("110", func(b *testing.B) {
		one = measureFootprint(b, fullNode)
		report("RSS, 110 pods, API on", one.memory(), "at most 40 MiB", one.resident <= 40)
		report("The kernel's memory for BPF", fmt.Sprintf("%.1f MiB", one.kernel), "none", true)
		report("Idle CPU, 110 pods, 2,000 processes", fmt.Sprintf("%.2f%% of a core", one.percent), "at most 0.2%",
			one.percent <= 0.2)
	})
	for name, flags := range map[string][]string{"watched": nil, "unwatched": {"--configmaps.watch=false"}} {
		b.Run("1100-"+name, func(b *testing.B) {
			if one == (footprint{}) {
				b.Skip("it is compared with 110 pods: select both")
			}
			ten := measureFootprint(b, size{10 * fullNodePods, 10 * fullNodePods, 10 * fullNodeProcesses}, flags...)
			node := "1,100 pods, 2,200 ConfigMaps " + name
			report("RSS, "+node, ten.memory(), "at most 90 MiB", ten.resident <= 90)
			report("Idle CPU, "+node, fmt.Sprintf("%.2f%% of a core, %.1f ×", ten.percent, ten.percent/one.percent),
				"at most 10 ×", ten.percent <= 10*one.percent)
		})
	}
}

func BenchmarkStartUp(b *testing.B) {
	var one, ten time.Duration
	b.Run("110", func(b *testing.B) { one = measureStartUp(b, fullNode) })
	b.Run("1100", func(b *testing.B) {
		ten = measureStartUp(b, size{10 * fullNodePods, 10 * fullNodePods, 10 * fullNodeProcesses})
	})
	if one > 0 && ten > 0 {
		report("Start-up, 1,100 pods",
			fmt.Sprintf("%.1f s, %.1f × that of 110 pods", ten.Seconds(), float64(ten)/float64(one)), "at most 10 ×",
			ten <= 10*one)
	}
}

func measureStartUp(b *testing.B, size size) time.Duration {
	f := newFleet(b, size)
	config := f.Config(f.serve(b)...)
	agenttest.Binary(b)
	var took []time.Duration
	for range 7 {
		start := time.Now()
		agent := agenttest.Start(b, config.With("--state.dir="+sim.TempDir(b)))
		took = append(took, time.Since(start))
		agent.Kill()
	}
	slices.Sort(took)
	return took[len(took)/2]
}

func BenchmarkScan(b *testing.B) {
	for _, processes := range []int{3 * fullNodePods, fullNodeProcesses} {
		b.Run(fmt.Sprint(processes), func(b *testing.B) { measureScan(b, size{fullNodePods, fullNodePods, processes}) })
	}
}

func measureScan(b *testing.B, size size) {
	f := newFleet(b, size)
	agenttest.Binary(b)
	var took []time.Duration
	for range 11 {
		start := time.Now()
		if found := agenttest.Scan(b, f.Config()); len(found) > 0 {
			b.Fatalf("the node is healthy, yet:\n%v", found)
		}
		took = append(took, time.Since(start))
	}
	slices.Sort(took)
	median := took[len(took)/2]
	report(fmt.Sprintf("scan of %d pods, %d processes", size.pods, size.processes),
		fmt.Sprintf("%d ms (median of %d)", median.Milliseconds(), len(took)), "within 200 ms",
		median <= 200*time.Millisecond)
}

func BenchmarkOpenLoop(b *testing.B) {
	const period = 20 * time.Second
	node := sim.NewNode(b, sim.Options{SyncPeriod: time.Minute})
	agent := agenttest.Start(b, node.Config())
	pod := node.AddPod(b, "web")
	c := pod.Run(b, "open-loop", pod.AddVolume(b, sim.ConfigMap, "config", sim.Files{"k": "one"}), "--rate=100000")
	agent.WaitHop(b, pod.Name, "config", api.HopRead, api.OK)
	time.Sleep(10 * time.Second) // The agent takes second looks at a new pod.

	// The application prints a line for each 100,000 opens.
	before := len(c.Lines("calls "))
	busy := percentOfCore(b, agent.PID(), period)
	rate := float64(len(c.Lines("calls "))-before) * 100_000 / period.Seconds()
	c.Pause(b)
	quiet := percentOfCore(b, agent.PID(), period)
	report(fmt.Sprintf("CPU under %.0f opens a second", rate),
		fmt.Sprintf("%.2f%% of a core; %.2f%% without them", busy, quiet), "no rise (0.05 points)",
		busy <= quiet+0.05 && rate >= 95_000)
}
