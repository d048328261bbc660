//go:build linux

package cases

import (
	"fmt"
	"os"
	"os/exec"
	"testing"

	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/sim"
)

func TestMounts(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	nest := func(s *scene, files sim.Files, prepare func(outer *sim.Volume)) *sim.Volume {
		outer, inner := s.pod.AddVolume(s, sim.ConfigMap, "outer", files), s.volume(sim.Secret, k("one"))
		prepare(outer)
		s.pod.Start(s, sim.ContainerSpec{
			Command: sim.App("read-once", "/a/b/k"), Mounts: []sim.Mount{outer.At("/a"), inner.At("/a/b")},
		})
		s.delivered("app", api.OK)
		return outer
	}
	n.each(t, "nested under a key", func(s *scene) {
		s.swap(nest(s, sim.Files{"b/x": "1"}, func(*sim.Volume) {}), sim.Files{"b/x": "2"})
		mentions(s, s.opens(api.MountDetached, api.Nested, api.Critical).Message, "/a/b was nested in the volume at /a")
		s.hop(api.HopContainer, api.Failed)
	})
	n.each(t, "nested beside the keys", func(s *scene) {
		s.swap(nest(s, k("1"), func(outer *sim.Volume) { agenttest.Must(s, os.Mkdir(outer.Dir+"/b", 0o755)) }), k("2"))
		s.outwait()
		s.delivered("app", api.OK)
	})
	n.each(t, "a process keeps a dead pod's tmpfs busy", func(s *scene) {
		v := s.volume(sim.Secret, k("one"))
		keeper := exec.Command("sleep", "infinity")
		keeper.Dir = v.Dir
		pid := agenttest.StartProcess(s, keeper).PID()
		s.allow(api.OrphanedPod)
		s.pod.Die(s)
		f := n.agent.WaitFinding(s, agenttest.Match{PodUID: s.pod.UID, Cause: api.StillMounted, Mentions: "kept busy"})
		mentions(s, f.Message, fmt.Sprintf("sleep (pid %d)", pid))
	})
	n.each(t, "exits at each update", func(s *scene) {
		v, c := s.run("exit-on-swap")
		for round, cause := range []api.Cause{api.Exited, api.Exited, api.Looping} {
			s.allow(api.RestartedOnUpdate)
			v.Update(s, k(fmt.Sprint(round)))
			c.WaitExit(s)
			c = c.Restart(s)
			s.agent.WaitDelivery(s, s.pod.Name, "config", "app", func(d api.Delivery) error {
				if len(d.Readers) == 0 || d.Readers[0].Process.PID != c.PID() {
					return fmt.Errorf("want the read of pid %d", c.PID())
				}
				return nil
			})
			s.opens(api.RestartedOnUpdate, cause, "")
		}
	})
}

func TestLocalVolumesShareAProjectID(t *testing.T) {
	t.Parallel()
	n, disk := startNode(t), sim.Disk(t, "xfs", false)
	provision := func(dir string, id int) {
		agenttest.Must(t, os.Mkdir(disk+dir, 0o755))
		if id != 0 {
			setProject(t, project{id, disk + dir})
		}
	}
	use := func(dir, name string) *scene {
		s := n.scene(t)
		mount := s.pod.Dir + "/volumes/kubernetes.io~local-volume/" + name
		agenttest.Must(t, os.MkdirAll(mount, 0o755))
		sim.Command(t, "mount", "--bind", disk+dir, mount)
		s.run("watch-dir")
		return s
	}
	// One volume in two pods, and two that inherit the ID of the directory above.
	provision("/a", 7)
	provision("/pool", 8)
	provision("/pool/b", 0)
	provision("/pool/c", 0)
	owners := []*scene{use("/a", "pv-a"), use("/a", "pv-a")}
	use("/pool/b", "pv-b")
	use("/pool/c", "pv-c").outwait()
	if found := n.agent.Findings(t).Matching(agenttest.Match{Reason: api.QuotaOwnerConflict}); len(found) > 0 {
		t.Fatalf("false alarm: %v", found)
	}

	provision("/d", 7)
	second := use("/d", "pv-d")
	for _, s := range append(owners, second) {
		s.allow(api.QuotaOwnerConflict)
	}
	mentions(t, n.agent.WaitFinding(t, agenttest.Match{Cause: api.SharedProjectID}).Message, "ID 7", "pv-a", "pv-d")
	second.end()
	n.agent.WaitCleared(t, agenttest.Match{Reason: api.QuotaOwnerConflict})
}
