//go:build linux

package cases

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/sim"
)

// keptNode has an agent whose programs a keeper holds, and whose first checkpoint is saved.
func keptNode(t *testing.T) (*node, stateDir, *agenttest.Process) {
	t.Helper()
	n, state := newNode(t), newStateDir(t)
	keeper := agenttest.StartKeeper(t, string(state))
	n.start(t, state.flag())
	n.agent.WaitMetric(t, 1, "mountsight_tracer_kept")
	n.agent.WaitMetricAbove(t, 0, "mountsight_checkpoint_timestamp_seconds")
	return n, state, keeper
}

func (n *node) takeOver(t *testing.T, flags ...string) {
	t.Helper()
	n.start(t, flags...)
	mentions(t, n.agent.Output(), "no event was missed")
}

func TestKeptKillCostsNoAnswer(t *testing.T) {
	t.Parallel()
	n, state, _ := keptNode(t)
	healthy, deaf, copying, late := n.scene(t), n.scene(t), n.scene(t), n.scene(t)
	healthyVolume, reloader := healthy.run("rearm")
	deafVolume, _ := deaf.run("watch-dir-key")
	n.agent.Kill() // most likely before those reads were saved

	healthyVolume.Update(t, k("two"))
	deafVolume.Update(t, k("two"))
	reloader.WaitRead(t, "two")
	copied := copying.pod.AddVolume(t, sim.ConfigMap, "config", k("one\n"))
	copying.start("app", copied, sim.Shell("cp /config/k /conf; exec "+readsOnce("/conf"))...).WaitRead(t, "one\n")
	late.pod.Run(t, "read-once", late.pod.AddVolume(t, sim.ConfigMap, "config", k("one")))

	n.takeOver(t, state.flag())
	n.agent.Kill()
	n.takeOver(t, state.flag())
	copying.swap(copied, k("two\n"))
	healthy.hop(api.HopRead, api.OK)
	late.hop(api.HopRead, api.OK)
	deaf.opens(api.ReloadMissed, api.Notified, api.Warning)
	deaf.hop(api.HopRead, api.Failed)
	copying.opens(api.ReloadMissed, api.ReadOnce, api.Info)
	healthy.follows(healthyVolume, reloader)
}

func TestKeptFloodCostsOnlyItsContainer(t *testing.T) {
	t.Parallel()
	n, state, _ := keptNode(t)
	healthy, flooding := n.scene(t), n.scene(t)
	v, reloader := healthy.run("watch-dir")
	flooded := flooding.volume(sim.Secret, sim.ManyFiles(4000, "one", ""))
	n.agent.Stop(t)

	flooding.start("app", flooded, sim.App("read-all", "/config/k")...).WaitLine(t, "ready")
	v.Update(t, k("two"))
	flooded.Update(t, sim.ManyFiles(4000, "two", ""))
	reloader.WaitRead(t, "two")

	// The second agent must learn of the loss too, though the first has taken it from the kernel.
	for range 2 {
		n.takeOver(t, state.flag())
		healthy.hop(api.HopRead, api.OK)
		flooding.hop(api.HopRead, api.Unknown)
		n.agent.Kill()
	}
}

var linkID = regexp.MustCompile(`link_id:\s+(\d+)`)

// linksOf lists the attached programs that a process keeps alive.
func linksOf(t *testing.T, pid string) (ids []string) {
	t.Helper()
	files, err := filepath.Glob("/proc/" + pid + "/fdinfo/*")
	agenttest.Must(t, err)
	for _, file := range files {
		info, _ := os.ReadFile(file) // it may have been closed since
		if match := linkID.FindSubmatch(info); match != nil {
			ids = append(ids, string(match[1]))
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

func (n *node) waitKeptBy(t *testing.T, keeper *agenttest.Process) {
	t.Helper()
	agenttest.Eventually(t, func() error {
		own, kept := linksOf(t, fmt.Sprint(n.agent.PID())), linksOf(t, fmt.Sprint(keeper.PID()))
		if len(own) == 0 || !slices.Equal(own, kept) {
			return fmt.Errorf("the agent has the links %v, and the keeper %v", own, kept)
		}
		return nil
	})
}

func TestKeptByOneKeeperAfterAnother(t *testing.T) {
	t.Parallel()
	n, state, first := keptNode(t)
	s := n.scene(t)
	v, c := s.run("watch-dir")

	t.Log("an upgrade replaces the keeper while no agent runs")
	n.agent.Stop(t)
	second := agenttest.StartKeeper(t, string(state))
	if left := linksOf(t, fmt.Sprint(first.PID())); len(left) > 0 {
		t.Errorf("the old keeper still has the links %v", left)
	}
	first.Kill()
	v.Update(t, k("two"))
	c.WaitRead(t, "two")
	n.takeOver(t, state.flag())
	s.hop(api.HopRead, api.OK)
	n.waitKeptBy(t, second)

	t.Log("a keeper that is killed gets the programs again")
	second.Kill()
	n.agent.WaitMetric(t, 0, "mountsight_tracer_kept")
	doctor := n.Config(state.flag())
	mentions(t, agenttest.Run(t, doctor, "doctor").Stdout, "no keeper is running")
	third := agenttest.StartKeeper(t, string(state))
	n.waitKeptBy(t, third)
	mentions(t, agenttest.Run(t, doctor, "doctor").Stdout, "a restart misses no event")

	t.Log("an agent without a tracer ends the last one's programs")
	n.agent.Stop(t)
	n.start(t, state.flag(), "--tracer=none")
	agenttest.Eventually(t, func() error {
		if len(linksOf(t, fmt.Sprint(third.PID()))) > 0 {
			return errors.New("the keeper still has links")
		}
		return nil
	})
}

func TestKeptInstallsLeaveEachOtherAlone(t *testing.T) {
	t.Parallel()
	n, state := newNode(t), newStateDir(t)
	var agents []*agenttest.Agent
	for _, name := range []string{"a", "b"} {
		agenttest.StartKeeper(t, filepath.Join(string(state), name))
		n.start(t, state.flag(), "--state.name="+name)
		n.agent.WaitMetricAbove(t, 0, "mountsight_checkpoint_timestamp_seconds")
		agents = append(agents, n.agent)
	}
	s := n.scene(t)
	v, c := s.run("watch-dir")
	agents[0].Kill()
	v.Update(t, k("two"))
	c.WaitRead(t, "two")
	n.takeOver(t, state.flag(), "--state.name=a")
	s.hop(api.HopRead, api.OK)

	t.Log("an agent that overlaps another of its install takes nothing from it")
	n.start(t, state.flag(), "--state.name=b")
	mentions(t, n.agent.Output(), "still running")
	n.agent = agents[1]
	s.follows(v, c)
}
