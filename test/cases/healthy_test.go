//go:build linux

package cases

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/sim"
)

// follows makes two changes, each of which the container must be seen to read.
func (s *scene) follows(v *sim.Volume, c *sim.Container) {
	s.Helper()
	for _, content := range []string{"two", "three"} {
		s.swap(v, k(content))
		c.WaitLine(s, content)
		s.consumer("k", c.Name, api.HopRead, api.OK)
	}
}

func TestHealthy(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	healthy := func(name string, play func(*scene)) {
		n.each(t, name, func(s *scene) {
			play(s)
			s.outwait()
		})
	}

	for _, mode := range []string{"watch-dir", "rearm", "poll"} {
		healthy(mode, func(s *scene) { s.follows(s.run(mode)) })
	}
	healthy("loses its watch but polls", func(s *scene) {
		v, c := s.run("watch-and-poll")
		s.follows(v, c)
		s.opens(api.WatchLost, api.NotRearmed, api.Info)
	})
	healthy("re-adds its watch when the key returns", func(s *scene) {
		v, c := s.run("rearm", "--interval=200ms")
		s.swap(v, sim.Files{"other": "x"})
		c.WaitLine(s, "watch-failed", "ENOENT")
		s.follows(v, c)
	})
	healthy("a shell loop of cat", func(s *scene) {
		v := s.volume(sim.Secret, k("one"))
		s.follows(v, s.start("app", v, sim.Shell("while :; do cat /config/k; echo; sleep 1; done")...))
	})
	healthy("opens the file on each request and is idle", func(s *scene) {
		v := s.volume(sim.ConfigMap, k("one"))
		c := s.pod.Run(s, "per-request", v)
		// Requests come at no regular pace: here a burst, then none.
		for range 5 {
			c.Reload(s)
		}
		s.hop(api.HopRead, api.OK)
		s.swap(v, k("two"))
	})
	healthy("a sidecar signals the application", func(s *scene) {
		v := s.volume(sim.ConfigMap, k("one"))
		mounts := []sim.Mount{v.At("/config"), {HostPath: sim.TempDir(s), Path: "/run"}}
		start := func(name, mode string) *sim.Container {
			command := sim.App(mode, "/config/k", "--pid-file=/run/pid")
			return s.pod.Start(s, sim.ContainerSpec{Name: name, Command: command, Mounts: mounts, HostPID: true})
		}
		c := start("app", "read-once")
		start("sidecar", "sidecar")
		s.follows(v, c)
		s.consumer("k", "sidecar", api.HopRead, api.Unused)
	})
	healthy("never reads its token", func(s *scene) {
		v := s.volume(sim.Projected, k(token(0.99)))
		s.pod.Run(s, "idle", v)
		s.swap(v, k(token(0.01)))
		s.hop(api.HopRead, api.Unused)
	})
	healthy("only another key changes", func(s *scene) {
		v, _ := s.run("watch-dir-key")
		s.swap(v, sim.Files{"k": "one", "other": "x"})
		s.outwait()
		s.lacks(api.ReloadMissed)
		s.hop(api.HopRead, api.OK)
	})
	healthy("a sync changes nothing", func(s *scene) {
		v, _ := s.run("watch-writes")
		before := len(s.seen(v).Rollouts)
		synced := time.Now()
		v.Update(s, k("one"))
		s.agent.WaitVolume(s, s.pod.Name, v.Name, func(seen api.Volume) error {
			if !seen.LastSync.After(synced) {
				return fmt.Errorf("want a sync after %v", synced)
			}
			return nil
		})
		s.outwait()
		if after := s.seen(v).Rollouts; len(after) != before {
			s.Errorf("it counted as a rollout: %+v", after)
		}
	})
	healthy("a subPath's bytes stay the same", func(s *scene) {
		v := s.volume(sim.ConfigMap, k("one"))
		s.subPath("read-once", v)
		s.swap(v, sim.Files{"k": "one", "other": "x"})
		s.hop(api.HopContainer, api.OK)
	})
	healthy("an init container has finished", func(s *scene) {
		v := s.volume(sim.ConfigMap, k("one"))
		s.start("init", v, sim.App("watch-writes", "/config/k")...).Stop(s)
		s.follows(v, s.pod.Run(s, "watch-dir", v))
	})
	healthy("an optional source never existed", func(s *scene) {
		v := s.volume(sim.ConfigMap, sim.Files{})
		c := s.pod.Run(s, "watch-dir", v)
		c.WaitLine(s, "read-failed", "ENOENT")
		s.outwait()
		if found := s.agent.Findings(s).Matching(agenttest.Match{PodUID: s.pod.UID}); len(found) > 0 {
			s.Errorf("want no finding of any severity, have:\n%v", found)
		}
		if keys := s.hop(api.HopRead, api.Unused).Keys; len(keys) > 0 {
			s.Errorf("an empty volume has the keys %+v", keys)
		}
		// The source appears, which shows that the agent was following this container.
		// A new key is linked only after ..data, so the application's own read may come too early.
		s.swap(v, k("one"))
		c.Reload(s)
		s.follows(v, c)
	})
	healthy("the documented reloader rejects a change", func(s *scene) {
		v := s.volume(sim.ConfigMap, k(`{"greeting": "one"}`))
		c := s.pod.Start(s, sim.ContainerSpec{
			Command: []string{"/reloader", "/config/k"},
			Mounts:  []sim.Mount{v.At("/config"), {HostPath: agenttest.Build(s, "test/reloader"), Path: "/reloader"}},
		})
		c.WaitLine(s, `using "one"`)
		s.swap(v, k("not JSON"))
		c.WaitLine(s, "keeping the old configuration")
		// The hop means read, not applied: the open of the rejected file crosses it.
		s.hop(api.HopRead, api.OK)
		s.agent.WaitVolume(s, s.pod.Name, v.Name, func(seen api.Volume) error {
			byReloader := func(r api.Reaction) bool { return r.Key == "k" && r.Process.PID == c.PID() }
			if len(seen.Rollouts) != 1 || !slices.ContainsFunc(seen.Rollouts[0].Reads, byReloader) {
				return errors.New("want one rollout, with the reloader's read of the rejected file")
			}
			return nil
		})
		s.swap(v, k(`{"greeting": "two"}`))
		c.WaitLine(s, `using "two"`)
		s.hop(api.HopRead, api.OK)
	})
}

func TestDocumentedReloaderIsTheTestedOne(t *testing.T) {
	program, err := os.ReadFile("../reloader/main.go")
	agenttest.Must(t, err)
	page, err := os.ReadFile("../../docs/reloading.md")
	agenttest.Must(t, err)
	_, follow, found := strings.Cut(string(program), "\nfunc follow(")
	if !found || !strings.Contains(string(page), "```go\nfunc follow("+follow+"```") {
		t.Error("docs/reloading.md does not show func follow as test/reloader/main.go has it")
	}
}

func TestLogShipperIsNoConsumer(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	owner, shipper := n.scene(t), n.scene(t)
	v, c := owner.run("watch-dir")
	file := filepath.Join("/host", strings.TrimPrefix(v.Dir, n.Root), "k")
	mounts := []sim.Mount{{HostPath: n.Root, Path: "/host"}}
	ship := func(name, mode, content string) {
		spec := sim.ContainerSpec{Name: name, Command: sim.App(mode, file), Mounts: mounts}
		shipper.pod.Start(t, spec).WaitRead(t, content)
	}
	ship("watcher", "watch-writes", "one")
	owner.follows(v, c)
	ship("holder", "hold", "three")
	owner.swap(v, k("four"))
	owner.outwait()
	keys := owner.hop(api.HopRead, api.OK).Keys
	if len(keys) != 1 || len(keys[0].Containers) != 1 || keys[0].Containers[0].Name != c.Name {
		t.Errorf("want one key, with the owner's container alone: %+v", keys)
	}
}

func TestPodsComeAndGoWithoutTrace(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--grace.sync=4s")
	creating, finished := n.scene(t), n.scene(t)
	creating.pod.AddEmptyVolume(t, sim.Secret, "config")
	v, job := finished.run("read-once")
	job.Stop(t)
	v.Stall() // The kubelet stops syncing a finished pod.

	for range 30 {
		s := n.scene(t)
		for _, kind := range []sim.VolumeType{sim.ConfigMap, sim.Secret} {
			v := s.pod.AddVolume(t, kind, string(kind), k("one"))
			c := s.start(string(kind), v, sim.App("rearm", "/config/k")...)
			v.Update(t, k("two"))
			c.WaitRead(t, "two")
		}
		s.pod.Delete(t)
	}
	n.agent.WaitMetricAbove(t, 0, "mountsight_swaps_total", "volume_type=secret") // Only those pods make one.
	creating.outwait()
	creating.end()
	finished.end()
	if alarms := n.agent.Alarms(); len(alarms) != 1 {
		t.Errorf("want only the faulty twin's finding, have:\n%s", strings.Join(alarms, "\n"))
	}
	n.agent.WaitMetric(t, 0, "mountsight_write_errors_total")
	n.agent.WaitMetric(t, 0, "mountsight_pods")
	// Events of containers that were gone before it looked expire on a slow timer.
	agenttest.Eventually(t, func() error {
		metrics := n.agent.Metrics(t)
		if metrics.Sum(t, "mountsight_tracked") > metrics.Sum(t, "mountsight_tracked", "kind=held_events") {
			return fmt.Errorf("state is left: %v", metrics["mountsight_tracked"])
		}
		return nil
	})
}

func TestSlowTerminationIsNoStall(t *testing.T) {
	t.Parallel()
	n, state := newNode(t), newStateDir(t)
	n.start(t, "--grace.sync=4s", state.flag())
	n.scene(t).run("watch-dir") // shows that the kubelet is alive
	s := n.scene(t)
	v := s.volume(sim.ConfigMap, k("one"))
	c := s.start("app", v, sim.Shell("trap '' TERM; cat /config/k; exec sleep 1000")...)
	s.hop(api.HopRead, api.OK)
	v.Stall()
	c.SignalAs(t, "runc", unix.SIGTERM)
	// A pod that stalls later, and was not asked to stop, is reported later.
	outlast := func() {
		witness := s.beside()
		stalled, _ := witness.run("watch-dir")
		stalled.Stall()
		witness.opens(api.SyncStalled, api.CauseUnknown, api.Warning)
		s.lacks(api.SyncStalled)
		witness.end()
	}
	outlast()

	n.waitSaved(t, state)
	n.agent.Kill()
	n.start(t, "--grace.sync=4s", state.flag())
	outlast()
}

func TestBootingNode(t *testing.T) {
	t.Parallel()
	// After a boot the directories are there, but no tmpfs, process or heartbeat.
	n := newNode(t)
	s := n.scene(t)
	v := s.volume(sim.ConfigMap, k("one"))
	v.Stall()
	agenttest.Must(t, os.MkdirAll(s.pod.Dir+"/volumes/kubernetes.io~secret/tls", 0o755))
	sim.Touch(t, s.pod.Dir+"/volume-subpaths/config/app/0")
	sim.Touch(t, s.pod.LogDir+"/app/0.log")
	n.start(t, "--grace.sync=4s")
	s.outwait()

	v.Update(t, k("one"))
	s.pod.AddVolume(t, sim.Secret, "tls", k("one"))
	s.follows(v, s.pod.Run(t, "watch-dir", v))
	s.outwait()
}
