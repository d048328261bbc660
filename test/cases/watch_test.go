//go:build linux

package cases

import (
	"fmt"
	"testing"

	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/sim"
)

// losesWatch is the plainest fault: one reload, and then deafness.
func (s *scene) losesWatch(kind sim.VolumeType) (*sim.Volume, *sim.Container) {
	s.Helper()
	v := s.volume(kind, k("one"))
	c := s.pod.Run(s, "watch-once", v)
	s.hop(api.HopRead, api.OK)
	s.swap(v, k("two"))
	c.WaitRead(s, "two")
	blames(s, s.opens(api.WatchLost, api.NotRearmed, api.Warning), c)
	return v, c
}

func TestWatchFaults(t *testing.T) {
	t.Parallel()
	n := startNode(t)

	for _, kind := range []sim.VolumeType{sim.ConfigMap, sim.Secret, sim.Projected, sim.DownwardAPI, sim.CSI} {
		n.each(t, "reloads once from "+string(kind), func(s *scene) {
			_, c := s.losesWatch(kind)
			s.hop(api.HopRead, api.OK) // It is current now.
			c.Mend(s)
			s.clears(api.WatchLost)
		})
	}
	n.each(t, "misses the second change", func(s *scene) {
		v, c := s.losesWatch(sim.ConfigMap)
		s.swap(v, k("three"))
		s.opens(api.ReloadMissed, api.Notified, api.Warning)
		c.Restart(s).WaitRead(s, "three")
		s.clears(api.WatchLost, api.ReloadMissed)
	})
	n.each(t, "acts only on writes", func(s *scene) {
		v, c := s.run("watch-writes")
		s.swap(v, k("two"))
		s.opens(api.WatchLost, api.NotRearmed, api.Warning)
		if f := s.opens(api.ReloadMissed, api.Notified, api.Warning); f.Key != "k" || f.Volume != "config" {
			s.Errorf("want key k of volume config in %+v", f)
		}
		s.hop(api.HopRead, api.Failed)
		c.Reload(s)
		s.clears(api.ReloadMissed)
		s.opens(api.WatchLost, api.NotRearmed, "") // A signal cures this change only.
		c.Mend(s)
		s.clears(api.WatchLost)
	})
	n.each(t, "ignores events not named after its key", func(s *scene) {
		v, c := s.run("watch-dir-key")
		s.swap(v, k("two"))
		s.opens(api.ReloadMissed, api.Notified, api.Warning)
		s.lacks(api.WatchLost)
		c.Reload(s)
		s.clears(api.ReloadMissed)
		s.hop(api.HopRead, api.OK)
	})
	n.each(t, "keeps the file open", func(s *scene) {
		v, c := s.run("hold")
		s.swap(v, k("two"))
		blames(s, s.opens(api.WatchIneffective, api.DeletedInode, api.Warning), c)
		s.opens(api.ReloadMissed, api.HoldsOldFile, api.Warning)
		c.Mend(s)
		s.clears(api.WatchIneffective, api.ReloadMissed)
	})
	for mode, cause := range map[string]api.Cause{"watch-link": api.OnKeyLink, "watch-dir-writes": api.WrongEvents} {
		n.each(t, mode+" before any swap", func(s *scene) {
			_, c := s.run(mode)
			blames(s, s.opens(api.WatchIneffective, cause, api.Warning), c)
			c.Mend(s)
			s.clears(api.WatchIneffective)
		})
	}
	n.each(t, "re-adds once while the key is absent", func(s *scene) {
		v, c := s.run("rearm-once")
		s.swap(v, sim.Files{"other": "x"})
		c.WaitLine(s, "watch-failed", "ENOENT")
		s.swap(v, k("two"))
		s.allow(api.ReloadMissed)
		mentions(s, s.opens(api.WatchLost, api.RearmFailed, api.Warning).Message, "ENOENT")
		c.Mend(s)
		s.clears(api.WatchLost, api.ReloadMissed)
	})
}

func TestWatchLimits(t *testing.T) {
	// It is not parallel, because other tests' agents would be the largest holders.
	n := startNode(t)
	for _, limit := range []struct {
		cause      api.Cause
		hog, errno string
		setting    string
	}{
		{api.WatchLimit, "hog-watches", "ENOSPC", "max_user_watches"},
		{api.InstanceLimit, "hog-instances", "EMFILE", "max_user_instances"},
	} {
		n.each(t, string(limit.cause), func(s *scene) {
			v := s.volume(sim.ConfigMap, k("one"))
			// The hog shares the container, and so the user namespace with its limits.
			c := s.pod.Start(s, sim.ContainerSpec{
				Command: sim.Shell(fmt.Sprintf(
					`mkfifo /out; /hog --mode=%s --file=/usr/bin --pid-file=/hog.pid >/out &
					exec 3</out; grep -qx ready <&3; exec /app --mode=watch-dir --file=/config/k`, limit.hog)),
				Mounts:  []sim.Mount{v.At("/config"), {HostPath: agenttest.App(s), Path: "/hog"}},
				Inotify: sim.InotifyLimits{Watches: 40, Instances: 8},
			})
			c.WaitLine(s, "watch-failed /config", limit.errno)
			s.allow(api.WatchFailed)
			var refused api.Finding
			agenttest.Eventually(s, func() error {
				found := s.agent.Findings(s).
					Matching(agenttest.Match{PodUID: s.pod.UID, Reason: api.WatchFailed, Cause: limit.cause})
				for _, refused = range found {
					if refused.Process != nil && refused.Process.PID == c.PID() {
						return nil
					}
				}
				return fmt.Errorf("no WatchFailed names process %d:\n%v", c.PID(), found)
			})
			mentions(s, refused.Message+refused.Remedy, limit.setting)
			mentions(s, refused.Message, "hog (pid")

			c.Exec(s, sim.Shell("kill $(cat /hog.pid)")...).WaitExit(s)
			agenttest.Eventually(s, func() error {
				c.Mend(s)
				if len(c.Lines("watch /config")) == 0 {
					return fmt.Errorf("still refused:\n%s", c.Tail())
				}
				return nil
			})
			s.clears(api.WatchFailed)
		})
	}
	n.each(t, "thousands of refusals", func(s *scene) {
		v := s.volume(sim.ConfigMap, k("one"))
		s.pod.Start(s, sim.ContainerSpec{
			Command: sim.Shell(
				"mkdir /tree; cd /tree; seq 3000 | xargs mkdir; exec /app --mode=hog-watches --file=/tree"),
			Mounts:  []sim.Mount{v.At("/config")},
			Inotify: sim.InotifyLimits{Watches: 40, Instances: 8},
		})
		s.opens(api.WatchFailed, api.WatchLimit, api.Warning)
	})
	// It ends before the others start, or their findings would name its pod among the holders.
	t.Run("takes the last watch and instance", func(t *testing.T) {
		s := n.scene(t)
		v := s.volume(sim.ConfigMap, k("one"))
		c := s.pod.Start(s, sim.ContainerSpec{
			Command: sim.App("watch-dir", "/config/k"),
			Mounts:  []sim.Mount{v.At("/config")}, Inotify: sim.InotifyLimits{Watches: 1, Instances: 1},
		})
		c.WaitLine(s, "watch /config")
		s.follows(v, c)
		s.outwait()
		s.lacks(api.WatchFailed)
		s.end()
	})
}

func TestCgroupLayouts(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	for name, spec := range map[string]sim.PodSpec{
		"cgroupfs v1":        {CgroupV1: true},
		"cgroupfs CRI-O":     {Cgroups: sim.CgroupfsCRIO},
		"systemd containerd": {Cgroups: sim.Systemd},
		"systemd CRI-O v1":   {Cgroups: sim.SystemdCRIO, CgroupV1: true},
		"static pod":         {UID: sim.RandomHex(32)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n.sceneWith(t, spec).losesWatch(sim.ConfigMap)
		})
	}
}

func TestWatchesFromBeforeTheAgent(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	deaf, link, healthy := n.scene(t), n.scene(t), n.scene(t)
	deafVolume, healthyVolume := deaf.volume(sim.Secret, k("one")), healthy.volume(sim.ConfigMap, k("one"))
	c := deaf.pod.Run(t, "watch-once", deafVolume)
	healthy.pod.Run(t, "rearm", healthyVolume)
	link.pod.Run(t, "watch-link", link.volume(sim.ConfigMap, k("one")))
	n.start(t)

	healthy.hop(api.HopRead, api.OK) // Its read came before the agent, and nothing has changed since.
	healthy.swap(healthyVolume, k("two"))
	healthy.hop(api.HopRead, api.OK)
	deaf.swap(deafVolume, k("two"))
	blames(t, deaf.opens(api.WatchLost, api.NotRearmed, api.Warning), c)
	link.opens(api.WatchIneffective, api.OnKeyLink, api.Warning)
}

func TestWithoutTracer(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--tracer=none", "--grace.sync=1s")
	n.agent.WaitMetric(t, 1, "mountsight_tracer_info", "tracer=none")

	deaf, healthy, frozen := n.scene(t), n.scene(t), n.scene(t)
	deafVolume, healthyVolume := deaf.volume(sim.ConfigMap, k("one")), healthy.volume(sim.Secret, k("one"))
	frozenVolume := frozen.volume(sim.ConfigMap, k("one"))
	c := deaf.pod.Run(t, "watch-once", deafVolume)
	rearming := healthy.pod.Run(t, "rearm", healthyVolume)
	frozen.subPath("read-once", frozenVolume)
	for _, s := range []*scene{deaf, healthy, frozen} {
		s.hop(api.HopContainer, api.OK)
	}
	deaf.onChange(api.Watches, "watches the file")

	healthy.swap(healthyVolume, k("two"))
	rearming.WaitRead(t, "two")
	frozen.swap(frozenVolume, k("two"))
	deaf.swap(deafVolume, k("two"))
	frozen.opens(api.SubPathStale, api.Frozen, api.Warning)
	blames(t, deaf.opens(api.WatchLost, api.NotRearmed, ""), c)
	healthy.lacks(api.WatchLost)
	healthy.lacks(api.SyncStalled) // It sees no heartbeats, which is not their absence.
	healthy.hop(api.HopRead, api.Unknown)
	n.agent.WaitMetric(t, 3, "mountsight_swaps_total")
	c.Mend(t)
	deaf.clears(api.WatchLost)
}
