//go:build linux && bench

package bench

import (
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/sim"
)

// BenchmarkSaturated gives the agent only what its CPU request earns. Other pods have requested the
// rest of the node and use it, and twenty reread 4,000 keys. It times a bystander's answers.
func BenchmarkSaturated(b *testing.B) {
	for _, request := range []int{10, 50, 100} {
		b.Run(fmt.Sprint(request, "m"), func(b *testing.B) { measureSaturated(b, request) })
	}
}

func measureSaturated(b *testing.B, request int) {
	const storming = 20
	node := sim.NewNode(b, sim.Options{SyncPeriod: time.Minute})
	config := node.Config("--state.dir=" + sim.TempDir(b))
	config.Prefix = sim.CPURequest(b, request).Prefix()
	others := sim.CPURequest(b, 1000*runtime.NumCPU()-request)
	agent := agenttest.Start(b, config)
	agent.Patience = 5 * time.Minute
	var large []*sim.Volume
	for i := range storming {
		pod := node.AddPod(b, fmt.Sprint("large-", i))
		v := pod.AddVolume(b, sim.Secret, "v", sim.ManyFiles(manyKeys, "one", ""))
		spec := sim.ContainerSpec{Command: sim.App("read-all", "/v/k"), Mounts: []sim.Mount{v.At("/v")}}
		spec.UID = uint32(100_000 + i)
		pod.Start(b, spec).WaitLine(b, "ready")
		agent.WaitGeneration(b, pod.Name, "v", v.Generation(b))
		large = append(large, v)
	}
	bystander := node.AddPod(b, "bystander")
	v := bystander.AddVolume(b, sim.ConfigMap, "config", sim.Files{"k": "one"})
	bystander.Run(b, "watch-dir", v)
	agent.WaitHop(b, bystander.Name, "config", api.HopRead, api.OK)
	for range 2 * runtime.NumCPU() {
		spin := append(others.Prefix(), "sh", "-c", "while :; do :; done")
		agenttest.StartProcess(b, exec.Command(spin[0], spin[1:]...))
	}

	var gates, scrapes []time.Duration
	for i, storm := range large {
		storm.Update(b, sim.ManyFiles(manyKeys, "two", ""))
		start := time.Now()
		v.Update(b, sim.Files{"k": strconv.Itoa(i)})
		agent.WaitGeneration(b, bystander.Name, "config", v.Generation(b))
		agent.WaitDelivery(b, bystander.Name, "config", "app", func(d api.Delivery) error {
			if d.Hops.Read.State != api.OK {
				return errors.New("it has not passed")
			}
			return nil
		})
		gates, start = append(gates, time.Since(start)), time.Now()
		agent.Metrics(b)
		scrapes = append(scrapes, time.Since(start))
	}
	gate, scrape := slices.Max(gates), slices.Max(scrapes)
	report(fmt.Sprintf("Slowest of %d answers on a saturated node, request %dm", storming, request),
		fmt.Sprintf("gate %.1f s, scrape %.1f s", gate.Seconds(), scrape.Seconds()), "within 5 s",
		max(gate, scrape) <= 5*time.Second)
}
