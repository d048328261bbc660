//go:build linux

package cases

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/sim"
)

// nodeOnDisk returns a node, without an agent yet, whose kubelet root is a small
// file system of its own.
func nodeOnDisk(t *testing.T, fsType string, quotas bool) *node {
	t.Helper()
	return &node{Node: sim.NewNode(t, sim.Options{Root: sim.Disk(t, fsType, quotas)})}
}

func (s *scene) failsToWrite(v *sim.Volume, errno unix.Errno) api.Finding {
	s.Helper()
	if err := v.TryUpdate(k("two")); !errors.Is(err, errno) {
		s.Fatalf("the write ended with %v, want %v", err, errno)
	}
	return s.opens(api.WriteFailed, api.Cause(unix.ErrnoName(errno)), api.Warning)
}

func TestFullDiskLeavesContainerEmpty(t *testing.T) {
	t.Parallel()
	n := nodeOnDisk(t, "ext4", false)
	n.start(t)
	s := n.scene(t)
	v, c := s.run("watch-dir")

	free := sim.Fill(t, n.Root)
	s.failsToWrite(v, unix.ENOSPC)
	s.hop(api.HopDisk, api.Failed)
	n.agent.WaitMetric(t, 1, "mountsight_write_errors_total", "errno=ENOSPC")
	agenttest.Must(t, v.TearDown())
	free()
	s.swap(v, k("two"))
	s.clears(api.WriteFailed)

	mentions(t, s.opens(api.MountDetached, api.Emptied, api.Critical).Remedy, "estart")
	s.swap(v, k("three"))
	s.hop(api.HopContainer, api.Failed)
	s.outwait() // The container's finding hides its dead watch and missed reload.
	c.Restart(t).WaitRead(t, "three")
	s.clears(api.MountDetached)
	s.hop(api.HopContainer, api.OK)
}

func TestImmutableVolume(t *testing.T) {
	t.Parallel()
	n := nodeOnDisk(t, "ext4", false)
	n.start(t)
	s := n.scene(t)
	v, c := s.run("watch-dir")

	sim.Command(t, "chattr", "+i", v.Dir)
	mentions(t, s.failsToWrite(v, unix.EPERM).Message, "mkdir")
	if v.TearDown() == nil {
		t.Fatal("the teardown removed an immutable directory")
	}
	s.outwait() // The dangling links that it leaves are the same fault.
	sim.Command(t, "chattr", "-i", v.Dir)
	s.swap(v, k("two"))
	c.WaitRead(t, "two")
	s.clears(api.WriteFailed)
}

func TestDiskFaults(t *testing.T) {
	t.Parallel()
	n := startNode(t)

	n.each(t, "a Secret's tmpfs is full", func(s *scene) {
		v := s.volume(sim.Secret, k("one"))
		c := s.pod.Run(s, "poll", v)
		sim.Fill(s, v.Dir)
		// Only write(2) fails here. fentry does not see that call, and knows of it by the teardown.
		if err := v.TryUpdate(k("two")); !errors.Is(err, unix.ENOSPC) {
			s.Fatalf("the write ended with %v", err)
		}
		agenttest.Must(s, v.TearDown())
		s.opens(api.WriteFailed, "ENOSPC", api.Warning)
		s.swap(v, k("two"))
		s.opens(api.MountDetached, api.Frozen, api.Critical)
		s.clears(api.WriteFailed)
		c.Restart(s).WaitRead(s, "two")
		s.clears(api.MountDetached)
	})
	n.each(t, "the kubelet dies before the key links", func(s *scene) {
		v, _ := s.run("watch-dir")
		files := sim.Files{"k": "one", "added": "x"}
		v.Interrupt(s, files, sim.AfterCommit)
		mentions(s, s.opens(api.SwapIncomplete, api.KeyLinkMissing, api.Warning).Message, "added")
		v.Update(s, files)
		s.clears(api.SwapIncomplete)
	})
	n.each(t, "the kubelet dies before the rename", func(s *scene) {
		v, _ := s.run("watch-dir")
		v.Interrupt(s, k("two"), sim.AfterTmpLink)
		s.opens(api.SwapIncomplete, api.LeftoverTmpLink, api.Warning)
		s.failsToWrite(v, unix.EEXIST)
		s.clears(api.SwapIncomplete) // One fault, one finding.
		agenttest.Must(s, os.Remove(v.Dir+"/..data_tmp"))
		s.swap(v, k("two"))
		s.clears(api.WriteFailed, api.SwapIncomplete)
	})
	n.each(t, "the current generation is deleted", func(s *scene) {
		v, _ := s.run("watch-dir")
		v.Stall()
		agenttest.Must(s, os.RemoveAll(filepath.Join(v.Dir, v.Generation(s))))
		s.opens(api.SwapIncomplete, api.DanglingData, api.Warning)
		s.swap(v, k("two"))
		s.clears(api.SwapIncomplete)
	})
}

func TestOneVolumeStalls(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--grace.sync=4s")
	s, sibling := n.scene(t), n.scene(t)
	sibling.run("watch-dir")
	v, _ := s.run("watch-dir")
	v.Stall()
	s.opens(api.SyncStalled, api.CauseUnknown, api.Warning)
	s.hop(api.HopDisk, api.Failed)
	v.Update(t, k("one"))
	s.clears(api.SyncStalled)
}

func TestStoppedKubeletIsOneFinding(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--grace.sync=4s")
	for range 3 {
		n.scene(t).run("watch-dir")
	}
	resume := n.StopKubelet()
	n.agent.WaitFinding(t, agenttest.Match{Reason: api.SyncStalled, Cause: api.KubeletDown})
	if all := n.agent.Findings(t); len(all) != 1 {
		t.Errorf("want one finding, have:\n%v", all)
	}
	resume()
	n.agent.WaitCleared(t, agenttest.Match{})
}

func TestOnlyTheKubeletSpeaksForTheKubelet(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	victim, impostor := n.scene(t), n.scene(t)
	v, c := victim.run("watch-writes")

	// In its own filesystem it makes the victim's path, and goes through a swap and a failed write there.
	script := fmt.Sprintf(`d=%s; g=..2030_01_01_00_00_00.1; mkdir -p $d/$g && ln -s $g $d/..data_tmp &&
mv -T $d/..data_tmp $d/..data && echo swapped; mkdir $d/$g; ln -s $g $d/..data/none/..data_tmp; echo done; exec sleep 1000`, v.Dir)
	mounts := []sim.Mount{impostor.pod.AddEmptyDir(t, "fake").At(n.Root)}
	fake := impostor.pod.Start(t, sim.ContainerSpec{Command: sim.Shell(script), Mounts: mounts})
	fake.WaitLine(t, "swapped")
	fake.WaitLine(t, "done")
	victim.outwait()
	if seen := victim.hop(api.HopRead, api.OK); len(seen.Rollouts) > 0 || seen.Generation != v.Generation(t) {
		t.Errorf("the impostor's swap counted: %+v", seen)
	}
	n.agent.WaitMetric(t, 0, "mountsight_write_errors_total")

	victim.swap(v, k("two"))
	victim.allow(api.ReloadMissed)
	blames(t, victim.opens(api.WatchLost, api.NotRearmed, api.Warning), c)
}
