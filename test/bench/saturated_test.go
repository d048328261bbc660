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
	"github.com/mountsight/mountsight/pkg/client"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/sim"
)

// BenchmarkSaturated gives the agent only what its CPU request earns. Other pods have requested the
// rest of the node and use it, and twenty reread 4,000 keys. It times a bystander's answers.
func BenchmarkSaturated(b *testing.B) {
	for _, request := range []int{50, 100} {
		b.Run(fmt.Sprint(request, "m"), func(b *testing.B) { measureSaturated(b, request) })
	}
}

func measureSaturated(b *testing.B, request int) {
	const storming, rounds = 20, 10
	node := sim.NewNode(b, sim.Options{SyncPeriod: time.Minute})
	config := node.Config("--state.dir=" + sim.TempDir(b))
	config.Prefix = sim.CPURequest(b, request).Prefix()
	others := sim.CPURequest(b, 1000*runtime.NumCPU()-request)
	agent := agenttest.Start(b, config)
	agent.Patience = time.Minute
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

	// An agent that is too slow answers 503, and the plugin and Prometheus ask again.
	timed := func(ask func() error) time.Duration {
		start := time.Now()
		agenttest.Within(b, agent.Patience, ask)
		return time.Since(start)
	}
	agentAPI, filter := client.New("http://"+agent.APIAddress, nil), client.Filter{Pod: bystander.Name}
	var gates, scrapes []time.Duration
	for i, storm := range large[:rounds] {
		storm.Update(b, sim.ManyFiles(manyKeys, "two", ""))
		changed := time.Now()
		v.Update(b, sim.Files{"k": strconv.Itoa(i)})
		gates = append(gates, timed(func() error {
			list, err := agentAPI.Deliveries(b.Context(), filter, "")
			if err == nil && !slices.ContainsFunc(list.Items, func(d api.Delivery) bool {
				return d.Hops.Read.State == api.OK && len(d.Readers) > 0 && d.Readers[0].ReadAt.After(changed)
			}) {
				return errors.New("it has not passed")
			}
			return err
		}))
		scrapes = append(scrapes, timed(func() error {
			_, err := agent.Get(agent.WebAddress, "/metrics")
			return err
		}))
	}
	for name, took := range map[string][]time.Duration{"Gate": gates, "Scrape": scrapes} {
		slices.Sort(took)
		median, slowest := took[rounds/2], took[rounds-1]
		report(fmt.Sprintf("%s on a saturated node, request %dm", name, request),
			fmt.Sprintf("%.1f s at worst (median %.1f)", slowest.Seconds(), median.Seconds()),
			"within 5 s", slowest <= 5*time.Second)
	}
}
