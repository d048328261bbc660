//go:build linux

package cases

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mountsight/mountsight/internal/engine/checkpoint"
	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/sim"
)

// stateDir is an agent's --state.dir.
type stateDir string

func newStateDir(t *testing.T) stateDir { return stateDir(sim.TempDir(t)) }

func (d stateDir) flag() string { return "--state.dir=" + string(d) }

func (d stateDir) checkpoint() string { return filepath.Join(string(d), checkpoint.FileName) }

// waitSaved waits for a checkpoint that holds all that the agent knows now: one
// that knows a pod made now.
func (n *node) waitSaved(t *testing.T, d stateDir) {
	t.Helper()
	marker := n.scene(t)
	marker.run("watch-dir")
	agenttest.Eventually(t, func() error {
		content, err := os.ReadFile(d.checkpoint())
		if err == nil && !bytes.Contains(content, []byte(marker.pod.UID)) {
			err = errors.New("the checkpoint is old")
		}
		return err
	})
}

// keeps requires that some other file in the directory has this content.
func (d stateDir) keeps(t *testing.T, content []byte) {
	t.Helper()
	paths, err := filepath.Glob(string(d) + "/*")
	agenttest.Must(t, err)
	for _, path := range paths {
		if kept, err := os.ReadFile(path); err == nil && path != d.checkpoint() && bytes.Equal(kept, content) {
			return
		}
	}
	t.Errorf("the checkpoint was not kept aside among %q", paths)
}

func TestKnowledgeSurvivesKill(t *testing.T) {
	t.Parallel()
	n, state := newNode(t), newStateDir(t)
	n.start(t, state.flag())
	deaf, expiring, healthy := n.scene(t), n.scene(t), n.scene(t)
	expiring.keepsOldCertificate(0.95)
	const canary = "canary-3f9c1b"
	v := healthy.volume(sim.Secret, k(canary))
	reader := healthy.pod.Run(t, "watch-dir", v)
	_, c := deaf.losesWatch(sim.ConfigMap)
	before := deaf.opens(api.WatchLost, api.NotRearmed, api.Warning)
	n.waitSaved(t, state)
	n.agent.Kill()

	info, err := os.Stat(state.checkpoint())
	agenttest.Must(t, err)
	content, err := os.ReadFile(state.checkpoint())
	agenttest.Must(t, err)
	if info.Mode() != 0o600 || bytes.Contains(content, []byte(canary)) {
		t.Errorf("the checkpoint has mode %v, or holds a Secret's value", info.Mode())
	}

	n.start(t, state.flag())
	after := deaf.opens(api.WatchLost, api.NotRearmed, api.Warning)
	blames(t, after, c)
	if after.Since.Sub(before.Since).Abs() > time.Second {
		t.Errorf("the finding dates from %v, and before the restart from %v", after.Since, before.Since)
	}
	expiring.opens(api.CredentialExpiring, api.NotReloaded, api.Warning)
	healthy.follows(v, reader)
	c.Mend(t)
	deaf.clears(api.WatchLost)
}

func TestALagSurvivesKill(t *testing.T) {
	t.Parallel()
	n, state := newNode(t), newStateDir(t)
	n.start(t, state.flag(), "--grace.reload=1h")
	s := n.scene(t)
	c, _, _ := s.keepsOldCertificate(0.5)
	before := s.hop(api.HopRead, api.Pending).Hops.Read
	n.waitSaved(t, state)
	n.waitSaved(t, state) // The first may come before the events that follow the swap.
	n.agent.Kill()

	n.start(t, state.flag(), "--grace.reload=1h")
	after := s.hop(api.HopRead, api.Pending).Hops.Read
	mentions(t, after.Reason, "unconfirmed")
	if after.Since.Sub(before.Since).Abs() > time.Second {
		t.Errorf("it is behind since %v, and before the restart since %v", after.Since, before.Since)
	}
	n.agent.WaitMetric(t, 1, "mountsight_certificates", "stale=true")
	c.Reload(t)
	s.hop(api.HopRead, api.OK)
}

func TestTheGapIsUnknown(t *testing.T) {
	t.Parallel()
	n, state := newNode(t), newStateDir(t)
	n.start(t, state.flag())
	rearming, watching, mended, replaced := n.scene(t), n.scene(t), n.scene(t), n.scene(t)
	rearmingVolume, rearmer := rearming.run("rearm")
	watchingVolume, watcher := watching.run("watch-dir")
	_, mendedContainer := mended.losesWatch(sim.ConfigMap)
	_, replacedContainer := replaced.losesWatch(sim.ConfigMap)
	n.agent.Stop(t)

	rearmingVolume.Update(t, k("two"))
	watchingVolume.Update(t, k("two"))
	rearmer.WaitRead(t, "two")
	watcher.WaitRead(t, "two")
	mendedContainer.Mend(t)
	replacedContainer.Restart(t)
	mended.expectNothingMore()
	replaced.expectNothingMore()

	n.start(t, state.flag())
	watching.outwait()
	rearming.hop(api.HopRead, api.Unknown)
	watching.hop(api.HopRead, api.Unknown)
	watching.swap(watchingVolume, k("three"))
	watching.hop(api.HopRead, api.OK)
}

func TestAChangeAfterARestart(t *testing.T) {
	t.Parallel()
	n, state := newNode(t), newStateDir(t)
	n.start(t, state.flag())
	s := n.scene(t)
	v, reader := s.run("watch-dir")
	s.start("idle", v, "sleep", "1000")
	s.outwait() // A scan must find it at rest.
	n.agent.Stop(t)

	n.start(t, state.flag())
	s.swap(v, k("two"))
	reader.WaitRead(t, "two")
	s.consumer("k", "idle", api.HopRead, api.Unused)
	s.hop(api.HopRead, api.OK)
}

func TestBadCheckpointIsKeptAside(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func([]byte) []byte{
		"cut short": func(good []byte) []byte { return good[:len(good)/2] },
		"empty":     func([]byte) []byte { return nil },
		"newer": func(good []byte) []byte {
			return regexp.MustCompile(`(?i)("version":\s*)\d+`).ReplaceAll(good, []byte("${1}999"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n, state := newNode(t), newStateDir(t)
			n.start(t, state.flag())
			s := n.scene(t)
			v, c := s.run("watch-dir")
			n.agent.Stop(t)
			good, err := os.ReadFile(state.checkpoint())
			agenttest.Must(t, err)
			bad := spoil(good)
			agenttest.Must(t, os.WriteFile(state.checkpoint(), bad, 0o600))

			n.start(t, state.flag())
			n.agent.WaitLine(t, "checkpoint", string(state))
			n.agent.WaitMetric(t, 1, "mountsight_checkpoint_errors_total")
			state.keeps(t, bad)
			s.hop(api.HopRead, api.OK) // Nothing has changed since the container started.
			s.follows(v, c)
			n.waitSaved(t, state)
		})
	}
}

func TestUnwritableCheckpoint(t *testing.T) {
	t.Parallel()
	n, state := newNode(t), newStateDir(t)
	sim.MountTmpfs(t, string(state), "1m")
	remount := func(flags uintptr) {
		if err := unix.Mount("", string(state), "", unix.MS_REMOUNT|flags, ""); err != nil {
			t.Fatal(fmt.Errorf("remount: %w", err))
		}
	}
	remount(unix.MS_RDONLY)
	n.start(t, state.flag())
	n.scene(t).losesWatch(sim.ConfigMap)
	n.agent.WaitMetricAbove(t, 0, "mountsight_checkpoint_errors_total")
	n.agent.WaitLine(t, "checkpoint", "read-only")
	remount(0)
	n.waitSaved(t, state)
}

func TestRebootDiscardsProcessState(t *testing.T) {
	t.Parallel()
	n, state := newNode(t), newStateDir(t)
	n.start(t, state.flag())
	s := n.scene(t)
	s.losesWatch(sim.ConfigMap)
	n.agent.Stop(t)
	s.expectNothingMore()

	// Even the same PID, start time and container are not believed after a boot.
	bootID := filepath.Join(sim.TempDir(t), "boot_id")
	agenttest.Must(t, os.WriteFile(bootID, []byte("0e1f2a3b-0000-4000-8000-000000000000\n"), 0o644))
	config := n.runConfig(state.flag())
	config.Prefix = []string{
		agenttest.NeedProgram(t, "unshare"), "--mount",
		"sh", "-c", `mount --bind "$0" /proc/sys/kernel/random/boot_id && exec "$@"`, bootID,
	}
	n.startWith(t, config)
	s.hop(api.HopRead, api.Unknown)
	s.outwait() // A restored finding would have opened by now.
	s.lacks(api.WatchLost)
}
