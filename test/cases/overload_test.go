//go:build linux

package cases

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/sim"
)

// The tests that make load are not parallel: every agent would feel it.

func inotifyQueueLength(t *testing.T) int {
	t.Helper()
	content, err := os.ReadFile("/proc/sys/fs/inotify/max_queued_events")
	agenttest.Must(t, err)
	length, err := strconv.Atoi(strings.TrimSpace(string(content)))
	agenttest.Must(t, err)
	return length
}

func TestBothQueuesOverflow(t *testing.T) {
	n := startNode(t)
	busy, healthy, frozen, deleted := n.scene(t), n.scene(t), n.scene(t), n.scene(t)
	busyVolume := busy.volume(sim.Secret, k("one"))
	v, c := healthy.run("rearm")
	frozenVolume := frozen.volume(sim.ConfigMap, k("one"))
	frozen.subPath("read-once", frozenVolume)
	deleted.run("watch-dir")

	n.agent.Signal(t, unix.SIGSTOP)
	for i := range inotifyQueueLength(t) / 2 { // A swap is at least five events.
		busyVolume.Update(t, k(strconv.Itoa(i)))
	}
	// The agent hears none of what follows.
	v.Update(t, k("unheard"))
	c.WaitRead(t, "unheard")
	frozenVolume.Update(t, k("two"))
	deleted.pod.Delete(t)
	added := n.scene(t)
	addedVolume := added.pod.AddVolume(t, sim.Secret, "config", k("one"))
	addedContainer := added.pod.Run(t, "watch-dir", addedVolume)
	n.agent.Signal(t, unix.SIGCONT)

	n.agent.WaitMetricAbove(t, 0, "mountsight_events_dropped_total", "source=bpf")
	n.agent.WaitMetricAbove(t, 0, "mountsight_events_dropped_total", "source=inotify")
	busy.seen(busyVolume)
	healthy.seen(v)
	frozen.opens(api.SubPathStale, api.Frozen, api.Warning)
	n.agent.WaitMetric(t, 4, "mountsight_pods")
	healthy.outwait()
	healthy.hop(api.HopRead, api.Unknown)
	healthy.follows(v, c)
	added.follows(addedVolume, addedContainer)
}

func TestFloodsDoNotBlindTheAgent(t *testing.T) {
	n := startNode(t)
	for _, mode := range []string{"open-loop", "watch-flood"} {
		s := n.scene(t)
		v := s.volume(sim.ConfigMap, k("one"))
		s.pod.Run(t, mode, v, "--rate=50000").WaitLine(t, "calls ")
		s.swap(v, sim.Files{"k": "one", "other": "x"})
	}
	// Each cat is a new process, which no cache of one process's opens absorbs.
	forks := n.scene(t)
	loop := sim.Shell("cat /config/k; while :; do cat /config/k >/dev/null; done")
	forks.start("app", forks.volume(sim.ConfigMap, k("one\n")), loop...).WaitLine(t, "one")

	healthy := n.scene(t)
	healthy.follows(healthy.run("rearm"))
	n.scene(t).losesWatch(sim.ConfigMap)
	healthy.outwait()
}

func TestAContainerThatForksOrWritesWithoutEndCostsOnlyItself(t *testing.T) {
	n := startNode(t)
	for _, flood := range []string{"( : )", `i=$((i+1)); : >/flood$((i%5000))`} {
		s := n.scene(t)
		script := "cat /config/k; while :; do " + flood + "; done"
		s.start("app", s.volume(sim.ConfigMap, k("one\n")), sim.Shell(script)...).WaitLine(t, "one")
	}
	agenttest.Eventually(t, func() error {
		if n.agent.Metric(t, "mountsight_events_dropped_total", "source=busy") == 0 {
			return errors.New("no container has passed its limit")
		}
		return nil
	})
	healthy, stale := n.scene(t), n.scene(t)
	healthy.follows(healthy.run("watch-dir"))
	v := stale.volume(sim.ConfigMap, k("one\n"))
	stale.start("app", v, sim.Shell("cp /config/k /conf; exec "+readsOnce("/conf"))...).WaitLine(t, "one")
	stale.swap(v, k("two\n"))
	stale.opens(api.ReloadMissed, api.ReadOnce, api.Info)
	if lost := n.agent.Metric(t, "mountsight_events_dropped_total", "source=bpf"); lost > 0 {
		t.Errorf("%v events were lost that would raise an alert", lost)
	}
}

func TestRepeatedOpensStayInTheKernel(t *testing.T) {
	n := startNode(t)
	s := n.scene(t)
	v, c := s.run("open-loop")
	v.Stall() // Heartbeats are events too.
	before := n.agent.Metric(t, "mountsight_events_total", "source=bpf")
	if before == 0 {
		t.Fatal("the first open was not counted, so the counter shows nothing")
	}
	// It prints a line for each 100,000 opens, and is somewhere between two lines now.
	c.WaitLines(t, len(c.Lines("calls "))+3, "calls ")
	if events := n.agent.Metric(t, "mountsight_events_total", "source=bpf") - before; events > 20 {
		t.Errorf("200,000 opens made %v events", events)
	}
	s.swap(v, k("two"))
	s.hop(api.HopRead, api.OK)
}

// churn creates, updates and deletes pods until stop is called.
func (n *node) churn(t *testing.T) (stop func()) {
	quit, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		t.Run("churn", func(t *testing.T) {
			for i := 0; ; i++ {
				select {
				case <-quit:
					return
				default:
				}
				pod := n.AddPod(t, fmt.Sprint("churn-", i))
				pod.AddVolume(t, sim.Secret, "tls", k("one")).Update(t, k("two"))
				v := pod.AddVolume(t, sim.ConfigMap, "config", k("one"))
				pod.Run(t, "watch-dir", v)
				v.Update(t, sim.Files{"k": "two", "added": "x"})
				pod.Delete(t)
			}
		})
	}()
	return func() {
		close(quit)
		<-done
	}
}

func TestPodsVanishDuringScans(t *testing.T) {
	n := newNode(t)
	stop := n.churn(t)
	defer stop()
	for range 10 {
		if found := agenttest.Scan(t, n.Config()); len(found) > 0 {
			t.Errorf("scan found:\n%v", found)
		}
	}
	n.start(t)
	n.scene(t).outwait()
	n.requireQuietChurn(t)
}

// requireQuietChurn requires that the current agent has seen the churn, and that none raised an alarm about it.
func (n *node) requireQuietChurn(t *testing.T) {
	t.Helper()
	n.agent.WaitMetricAbove(t, 0, "mountsight_swaps_total", "volume_type=secret") // No other pod has a Secret.
	for _, agent := range n.agents {
		if alarms := agent.Alarms("churn-"); len(alarms) > 0 {
			t.Errorf("false alarms: %q", alarms)
		}
	}
}

func TestTerminationUnderLoad(t *testing.T) {
	n, state := newNode(t), newStateDir(t)
	n.start(t, state.flag())
	deaf, flooding := n.scene(t), n.scene(t)
	deaf.losesWatch(sim.ConfigMap)
	flooding.run("watch-flood", "--rate=20000")
	stop := n.churn(t)
	defer stop()
	n.agent.WaitMetricAbove(t, 50, "mountsight_swaps_total")
	n.agent.Stop(t)

	n.start(t, state.flag())
	deaf.opens(api.WatchLost, api.NotRearmed, api.Warning)
	n.agent.WaitMetric(t, 0, "mountsight_checkpoint_errors_total")
	deaf.outwait()
	n.requireQuietChurn(t)
}

func TestStuckCollectorAndScrapers(t *testing.T) {
	// The kernel accepts connections for it, and nothing ever answers.
	collector, err := net.Listen("tcp", "127.0.0.1:0")
	agenttest.Must(t, err)
	t.Cleanup(func() { collector.Close() })
	n := newNode(t)
	config := n.runConfig()
	config.Env = []string{
		"OTEL_EXPORTER_OTLP_ENDPOINT=http://" + collector.Addr().String(),
		"OTEL_BSP_SCHEDULE_DELAY=100",
		"OTEL_BSP_EXPORT_TIMEOUT=2000",
		"OTEL_BSP_MAX_QUEUE_SIZE=16",
		"OTEL_BSP_MAX_EXPORT_BATCH_SIZE=4",
	}
	n.startWith(t, config)

	// These ask for more than their sockets hold, and read nothing.
	for address, path := range map[string]string{n.agent.WebAddress: "/metrics", n.agent.APIAddress: api.VolumesPath} {
		scraper, err := net.Dial("tcp", address)
		agenttest.Must(t, err)
		defer scraper.Close()
		_, err = scraper.Write([]byte(strings.Repeat("GET "+path+" HTTP/1.1\r\nHost: agent\r\n\r\n", 1000)))
		agenttest.Must(t, err)
	}

	s := n.scene(t)
	v, c := s.run("rearm")
	for i := range 30 {
		s.swap(v, k(strconv.Itoa(i)))
		c.WaitRead(t, strconv.Itoa(i))
	}
	n.scene(t).losesWatch(sim.ConfigMap)
	n.agent.WaitMetricAbove(t, 0, "mountsight_events_dropped_total", "source=trace")
	n.agent.Stop(t)
}

func TestAgentRunsOutOfWatches(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	// The limit is that of the agent's own user namespace, where it has no BPF.
	config := n.runConfig("--tracer=none")
	config.Prefix = []string{
		agenttest.NeedProgram(t, "unshare"), "--user", "--map-root-user",
		"sh", "-c", `echo 8 >/proc/sys/user/max_inotify_watches && exec "$@"`, "sh",
	}
	n.startWith(t, config)
	var last *scene
	var v *sim.Volume
	for range 8 {
		last = n.scene(t)
		v = last.pod.AddVolume(t, sim.ConfigMap, "config", k("one"))
	}
	n.agent.WaitLine(t, "max_user_watches")
	n.agent.WaitMetricAbove(t, 0, "mountsight_events_dropped_total", "source=inotify")
	last.seen(v)
	last.swap(v, k("two"))
	v.Interrupt(t, k("three"), sim.AfterTmpLink)
	last.opens(api.SwapIncomplete, api.LeftoverTmpLink, api.Warning)
}
