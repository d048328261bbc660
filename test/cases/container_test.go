//go:build linux

package cases

import (
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/sim"
)

// freezesSubPath is a fault that needs no tracer and no history.
func (s *scene) freezesSubPath(kind sim.VolumeType) *sim.Container {
	s.Helper()
	v := s.volume(kind, k("one"))
	c := s.subPath("watch-once", v)
	v.Update(s, k("two"))
	s.allow(api.SubPathStale)
	return c
}

func TestContainerFaults(t *testing.T) {
	t.Parallel()
	n := startNode(t)

	for _, kind := range []sim.VolumeType{sim.ConfigMap, sim.Secret, sim.CSI} {
		n.each(t, "a subPath of "+string(kind), func(s *scene) {
			c := s.freezesSubPath(kind)
			f := s.opens(api.SubPathStale, api.Frozen, api.Warning)
			if f.Key != "k" || f.Container != "app" || strings.Contains(f.Remedy, "SIGHUP") {
				s.Errorf("want key k, container app and no advice to signal in %+v", f)
			}
			c.Reload(s)
			s.outwait() // It hides the dead watch and the missed reload.
			s.hop(api.HopContainer, api.Failed)
			c.Restart(s).WaitRead(s, "two")
			s.clears(api.SubPathStale)
		})
	}
	n.each(t, "a subPath whose key is renamed", func(s *scene) {
		v := s.volume(sim.ConfigMap, k("one"))
		s.subPath("read-once", v)
		s.swap(v, sim.Files{"renamed": "one"})
		s.opens(api.SubPathStale, api.Frozen, api.Warning)
		s.consumer("k", "app", api.HopContainer, api.Failed)
	})
	n.each(t, "a subPath directory", func(s *scene) {
		v := s.volume(sim.ConfigMap, sim.Files{"dir/k": "one"})
		c := s.pod.Start(
			s,
			sim.ContainerSpec{
				Command: sim.App("read-once", "/config/k"),
				Mounts:  []sim.Mount{v.SubPathAt("dir", "/config")},
			},
		)
		s.swap(v, sim.Files{"dir/k": "one", "other": "x"})
		s.opens(api.SubPathStale, api.Emptied, api.Critical)
		c.Reload(s)
		c.WaitLine(s, "read-failed", "ENOENT")
		c.Restart(s)
		s.clears(api.SubPathStale)
	})
	n.each(t, "only one container has a subPath", func(s *scene) {
		v := s.volume(sim.ConfigMap, k("one"))
		s.subPath("read-once", v)
		s.start("whole", v, sim.App("watch-dir", "/config/k")...)
		s.swap(v, k("two"))
		s.opens(api.SubPathStale, api.Frozen, api.Warning)
		s.consumer("k", "app", api.HopContainer, api.Failed)
		s.consumer("k", "whole", api.HopContainer, api.OK)
		s.consumer("k", "whole", api.HopRead, api.OK)
	})
	n.each(t, "a CSI republish fails", func(s *scene) {
		v := s.volume(sim.CSI, k("one"))
		c := s.pod.Run(s, "watch-dir", v)
		s.hop(api.HopRead, api.OK)
		agenttest.Must(s, v.TearDown())
		v.Update(s, k("two"))
		s.opens(api.MountDetached, api.Frozen, api.Critical)
		c.Restart(s).WaitRead(s, "two")
		s.clears(api.MountDetached)
	})
	n.each(t, "a CSI driver swaps outside the kubelet root", func(s *scene) {
		// cert-manager writes in a tmpfs of its own and binds a part of it.
		store := sim.TempDir(s)
		sim.MountTmpfs(s, store, "1m")
		writer := sim.Writer{Dir: store + "/volume/data"}
		agenttest.Must(s, os.MkdirAll(writer.Dir, 0o755))
		agenttest.Must(s, writer.Write(k("one")))
		v := s.pod.AddEmptyVolume(s, sim.CSI, "config")
		// Any open file makes it busy, so retry as the kubelet does.
		agenttest.Eventually(s, func() error { return unix.Unmount(v.Dir, 0) })
		agenttest.Must(s, unix.Mount(writer.Dir, v.Dir, "", unix.MS_BIND, ""))
		c := s.pod.Run(s, "watch-dir-key", v)
		s.hop(api.HopRead, api.OK)
		agenttest.Must(s, writer.Write(k("two")))
		s.opens(api.ReloadMissed, api.Notified, api.Warning)
		c.Reload(s)
		s.clears(api.ReloadMissed)
	})
}

// gVisor's processes are all named "exe", and only their command lines tell what they are.
func TestASandboxIsUnknown(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	s := n.scene(t)
	v := s.volume(sim.ConfigMap, k("one"))
	const likeRunsc = `exec -a runsc-sandbox /proc/self/exe -c 'echo ready; sleep infinity; exit'`
	s.pod.Start(t, sim.ContainerSpec{
		Command: []string{agenttest.NeedProgram(t, "bash"), "-c", likeRunsc}, Mounts: []sim.Mount{v.At("/v")},
	}).WaitLine(t, "ready")
	mentions(t, s.delivered("app", api.Unknown).Hops.Read.Reason, "in a sandbox")
}
