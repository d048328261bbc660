//go:build linux

package cases

import (
	"testing"

	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/sim"
)

func TestReloadFaults(t *testing.T) {
	t.Parallel()
	n := startNode(t)

	n.each(t, "reads once by design", func(s *scene) {
		v, c := s.run("read-once")
		s.swap(v, k("two"))
		s.opens(api.ReloadMissed, api.ReadOnce, api.Info)
		s.hop(api.HopRead, api.Failed)
		c.Reload(s)
		s.clears(api.ReloadMissed)
		s.hop(api.HopRead, api.OK)
	})
	n.each(t, "a shell runs a script from the volume", func(s *scene) {
		script := "while :; do echo running; sleep 1; done\n"
		v := s.volume(sim.ConfigMap, k(script))
		s.start("app", v, sim.Shell("exec sh /config/k")...).WaitLine(s, "running")
		s.hop(api.HopRead, api.OK)
		s.swap(v, k("# edited\n"+script))
		s.opens(api.ReloadMissed, api.ReadOnce, api.Info)
	})
	n.each(t, "polls the link's mtime", func(s *scene) {
		v, c := s.run("poll-link")
		s.swap(v, k("two"))
		s.opens(api.ReloadMissed, "", "")
		c.Reload(s)
		s.clears(api.ReloadMissed)
	})
	n.each(t, "stops polling", func(s *scene) {
		v, c := s.run("poll")
		c.WaitLines(s, 13, "read ") // enough to be a timer's, even if a busy machine makes one late
		c.Pause(s)
		s.swap(v, k("two"))
		s.opens(api.ReloadMissed, api.StoppedPolling, api.Warning)
		c.Reload(s)
		s.clears(api.ReloadMissed)
	})
	n.each(t, "is denied the new file", func(s *scene) {
		v := s.volume(sim.Secret, k("one"))
		c := s.pod.Start(
			s,
			sim.ContainerSpec{
				Command: sim.App("watch-dir", "/config/k"),
				Mounts:  []sim.Mount{v.At("/config")},
				UID:     1000,
			},
		)
		s.hop(api.HopRead, api.OK)
		v.SetMode(0o400)
		s.swap(v, k("two"))
		c.WaitLine(s, "read-failed", "EACCES")
		s.opens(api.ReloadMissed, api.ReadDenied, api.Warning)
		v.SetMode(0o644)
		s.swap(v, k("three"))
		s.clears(api.ReloadMissed)
	})
	n.each(t, "others read the change", func(s *scene) {
		v, c := s.run("watch-dir-key")
		sidecar := s.start("sidecar", v, sim.App("watch-dir", "/config/k")...)
		s.swap(v, k("two"))
		// The kubelet's sync, a host process, reads it as well.
		sidecar.WaitRead(s, "two")
		c.Exec(s, "cat", "/config/k").WaitExit(s)
		c.Exec(s, sim.Shell("cat /config/k; echo; echo probed")...).WaitLine(s, "probed")
		c.Exec(s, sim.App("poll", "/config/k")...).WaitLine(s, `"two"`)
		blames(s, s.opens(api.ReloadMissed, api.Notified, api.Warning), c)
		s.consumer("k", "sidecar", api.HopRead, api.OK)
	})
	n.each(t, "reads in its first millisecond and never again", func(s *scene) {
		// Nothing waits for the agent to learn of the pod, and cat is gone at once.
		v := s.pod.AddVolume(s, sim.Secret, "config", k("one\n"))
		s.start("app", v, sim.Shell("cat /config/k; exec sleep 1000")...).WaitLine(s, "one")
		s.hop(api.HopRead, api.OK)
		s.swap(v, k("two\n"))
		s.opens(api.ReloadMissed, api.ReadOnce, api.Info)
	})
	n.each(t, "one of two nested keys changes", func(s *scene) {
		v := s.volume(sim.Projected, sim.Files{"a/b/changed": "one", "a/same": "one"})
		s.start("app", v, sim.Shell("cat /config/a/b/changed /config/a/same; exec sleep 1000")...)
		s.consumer("a/same", "app", api.HopRead, api.OK)
		s.swap(v, sim.Files{"a/b/changed": "two", "a/same": "one"})
		if f := s.opens(api.ReloadMissed, api.ReadOnce, api.Info); f.Key != "a/b/changed" {
			s.Errorf("the finding is about key %q", f.Key)
		}
		s.consumer("a/same", "app", api.HopRead, api.OK)
	})
	n.each(t, "a change is undone", func(s *scene) {
		v, _ := s.run("watch-dir-key")
		s.swap(v, k("two"))
		s.opens(api.ReloadMissed, api.Notified, api.Warning)
		s.swap(v, k("one"))
		s.clears(api.ReloadMissed)
		s.hop(api.HopRead, api.OK)
	})
	n.each(t, "runs inside a virtual machine", func(s *scene) {
		// The node sees only the hypervisor, which has no mount of the volume.
		v := s.volume(sim.ConfigMap, k("one"))
		s.pod.Start(s, sim.ContainerSpec{
			Command: sim.Shell("exec /qemu-system-x86_64 --mode=idle"),
			Mounts:  []sim.Mount{{HostPath: agenttest.App(s), Path: "/qemu-system-x86_64"}},
		}).WaitLine(s, "ready")
		s.swap(v, k("two"))
		s.hop(api.HopRead, api.Unknown)
	})
}

func TestRolloutIsMeasuredAndTraced(t *testing.T) {
	t.Parallel()
	n, collector := newNode(t), agenttest.StartCollector(t)
	config := n.runConfig()
	config.Env = collector.Env
	n.startWith(t, config)
	s := n.scene(t)
	v, c := s.run("rearm")
	traceID := s.swap(v, k("two")).Rollouts[0].TraceID
	c.WaitRead(t, "two")

	collector.WaitTrace(t, traceID, "rollout", "write", "rearm", "read")
	n.agent.WaitMetric(t, 1, "mountsight_swaps_total", "volume_type=configmap")
	n.agent.WaitMetric(t, 1, "mountsight_watch_rearms_total", "result=ok")
	n.agent.WaitMetric(t, 1, "mountsight_rollout_duration_seconds", "hop=read")
	n.agent.WaitMetric(t, 1, "mountsight_hops", "hop=read", "state=ok")
}
