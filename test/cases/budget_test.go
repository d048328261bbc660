//go:build linux

package cases

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/sim"
)

// neighbours are a healthy pod and a deaf one, whose answers nothing else on the node may cost them.
type neighbours struct {
	healthy, deaf             *scene
	healthyVolume, deafVolume *sim.Volume
	reader                    *sim.Container
}

func (n *node) neighbours(t *testing.T) *neighbours {
	b := &neighbours{healthy: n.scene(t), deaf: n.scene(t)}
	b.healthyVolume, b.reader = b.healthy.run("rearm")
	b.deafVolume, _ = b.deaf.run("watch-dir-key")
	return b
}

func (b *neighbours) change(value string) {
	b.healthyVolume.Update(b.healthy, k(value))
	b.deafVolume.Update(b.deaf, k(value))
	b.reader.WaitRead(b.healthy, value)
}

func (b *neighbours) keepTheirAnswers() {
	b.healthy.Helper()
	b.healthy.seen(b.healthyVolume)
	b.healthy.delivered("app", api.OK)
	if f := b.deaf.opens(api.ReloadMissed, api.Notified, api.Warning); f.Unconfirmed {
		b.deaf.Errorf("the deaf pod is in doubt: %s", f.Message)
	}
	b.deaf.delivered("app", api.Failed)
}

func TestMemoryLimitCostsOnlyTheCostliest(t *testing.T) {
	n := newNode(t)
	config := n.runConfig(newStateDir(t).flag())
	config.Prefix = sim.MemoryLimit(t, 128<<20)
	n.startWith(t, config)
	beside := n.neighbours(t)

	// Nothing is shared, and every key is read: about 3 MiB for each.
	var hogs []*scene
	for i := 0; i < 32 && len(n.agent.Lines("short of memory")) == 0; i++ {
		s := n.scene(t)
		var mounts []sim.Mount
		for j := range 2 {
			v := s.pod.AddVolume(t, sim.Secret, "config"+strings.Repeat("x", j),
				sim.ManyFiles(4000, "one", fmt.Sprint(i, j)))
			mounts = append(mounts, v.At(fmt.Sprint("/v/", j)))
		}
		c := s.pod.Start(t, sim.ContainerSpec{Command: sim.App("open-all", "/v/*/..data/*"), Mounts: mounts})
		c.WaitLine(t, "opened 8000")
		c.Pause(t)
		hogs = append(hogs, s)
	}
	shed := n.agent.WaitLine(t, "level=WARN", "short of memory")
	n.agent.WaitMetricAbove(t, 0, "mountsight_tracked", "kind=shed_pods")
	for _, s := range hogs {
		if strings.Contains(shed, s.pod.Name) {
			mentions(t, s.delivered("app", api.Unknown).Hops.Read.Reason, fact.Shed)
			shed = ""
		}
	}
	if shed != "" {
		t.Errorf("it shed another pod: %s", shed)
	}
	beside.change("two")
	beside.keepTheirAnswers()
}

func TestManyContainersBurstTogether(t *testing.T) {
	n := startNode(t)
	beside := n.neighbours(t)
	var volumes []*sim.Volume
	var readers []*sim.Container
	for range 12 {
		s := n.scene(t)
		v := s.volume(sim.Secret, sim.ManyFiles(1500, "one", "x"))
		volumes, readers = append(volumes, v), append(readers, s.pod.Run(t, "read-all", v))
	}
	// This one makes the kubelet's calls, in its own filesystem and by a long path.
	fake := n.Root + "/pods/" + strings.Repeat("long/", 150) + "..data_tmp"
	n.scene(t).
		pod.Start(t, sim.ContainerSpec{Command: sim.App("rename-flood", fake, "--rate=20000")}).
		WaitLine(t, "calls")

	// A stopped agent is the slowest reader that the ring can have.
	n.agent.Signal(t, unix.SIGSTOP)
	t.Cleanup(func() { n.agent.Signal(t, unix.SIGCONT) })
	for i, v := range volumes {
		v.Update(t, sim.ManyFiles(1500, "two", "x"))
		readers[i].WaitRead(t, "two")
	}
	beside.change("two")
	n.agent.Signal(t, unix.SIGCONT)
	n.agent.WaitMetricAbove(t, 10_000, "mountsight_events_dropped_total", "source=bpf")
	beside.keepTheirAnswers()
}

func TestALongAnswerIsWhole(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	const pods, keys = 3, 3000
	for range pods {
		n.scene(t).volume(sim.Secret, sim.ManyFiles(keys, "one", "x"))
	}
	agenttest.Eventually(t, func() error {
		body, err := n.agent.Get(n.agent.APIAddress, api.VolumesPath)
		agenttest.Must(t, err)
		var list api.VolumeList
		agenttest.Must(t, json.Unmarshal(body, &list))
		if len(list.Items) != pods || len(list.Items[pods-1].Keys) != keys {
			return fmt.Errorf("%d volumes in %d bytes", len(list.Items), len(body))
		}
		return nil
	})
	n.agent.WaitMetric(t, pods, "mountsight_volumes")
}

func TestKilledAtRandomMoments(t *testing.T) {
	t.Parallel()
	n, state := newNode(t), newStateDir(t)
	n.start(t, state.flag())
	b := n.neighbours(t)
	b.deaf.allow(api.ReloadMissed)
	n.waitSaved(t, state) // or the pods could be older than every later agent
	for round := range 6 {
		// The moment is the test's input, and no wait for anything.
		moment := rand.N(5 * time.Second >> round)
		t.Logf("round %d: kill after %v", round, moment)
		killed := make(chan struct{})
		time.AfterFunc(moment, func() { n.agent.Kill(); close(killed) })
		b.change(strconv.Itoa(round))
		<-killed
		n.start(t, state.flag())
		b.healthy.seen(b.healthyVolume)
		b.deaf.seen(b.deafVolume)
		for s, untrue := range map[*scene]api.State{b.healthy: api.Failed, b.deaf: api.OK} {
			anyAnswer := func(api.Delivery) error { return nil }
			if hop := n.agent.WaitDelivery(t, s.pod.Name, "config", "app", anyAnswer).Hops.Read; hop.State == untrue {
				t.Errorf("round %d: %+v", round, hop)
			}
		}
		n.agent.WaitMetric(t, 0, "mountsight_checkpoint_errors_total")
	}
	b.change("last")
	// The finding can open on an earlier agent's word, and is confirmed once this change has had its grace.
	agenttest.Eventually(t, func() error {
		if f := b.deaf.opens(api.ReloadMissed, api.Notified, api.Warning); f.Unconfirmed {
			return errors.New(f.Message)
		}
		return nil
	})
	b.keepTheirAnswers()
}

func TestFullStateDirectory(t *testing.T) {
	t.Parallel()
	n, state := newNode(t), newStateDir(t)
	sim.MountTmpfs(t, string(state), "64k")
	filler := string(state) + "/filler"
	agenttest.Must(t, os.WriteFile(filler, make([]byte, 64<<10), 0o600))
	n.start(t, state.flag())
	b := n.neighbours(t)
	n.agent.WaitLine(t, "checkpoint", "no space left")
	b.change("two")
	b.keepTheirAnswers()
	agenttest.Must(t, os.Remove(filler))
	n.waitSaved(t, state)
}

// One job of the first scan has room for ten of these.
func TestLargePodsAreAllSeenBeforeReady(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	const pods = 14
	for range pods {
		n.scene(t).volume(sim.Secret, sim.ManyFiles(4000, "one", ""))
	}
	n.startWith(t, n.runConfig())
	if got := n.agent.Metric(t, "mountsight_tracked", "kind=volumes"); got != pods {
		t.Errorf("it was ready with %v of %d volumes", got, pods)
	}
}
