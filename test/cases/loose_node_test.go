//go:build linux

package cases

import (
	"testing"

	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/sim"
)

func TestFilesThatTheNodeWrites(t *testing.T) {
	t.Parallel()
	sim.NeedIsolation(t)
	n := startNode(t)

	n.each(t, "a CSI provider renames a file into place", func(s *scene) {
		v := s.pod.AddEmptyVolume(s, sim.CSI, "config")
		writeFile(s, v.Dir+"/k", "one")
		app := s.pod.Run(s, "read-once", v)
		if d := s.delivered("app", api.OK); d.Object != "file/config" || d.Hops.Disk.State != api.OK {
			s.Errorf("have %+v", d)
		}
		replaceFile(s, v.Dir+"/k", "two")
		mentions(s, s.opens(api.ReloadMissed, api.ReadOnce, api.Info).Message, "CSI driver")
		app.Reload(s)
		s.delivered("app", api.OK)
	})
	for name, cgroups := range map[string]sim.CgroupLayout{"cgroupfs": sim.Cgroupfs, "systemd": sim.Systemd} {
		t.Run("a static pod under "+name, func(t *testing.T) {
			t.Parallel()
			s, pki := n.sceneWith(t, sim.PodSpec{UID: sim.RandomHex(32), Cgroups: cgroups}), sim.TempDir(t)
			old, _ := certificate(s, 0.5)
			renewed, _ := certificate(s, 0)
			for file, content := range map[string]string{"own.crt": old, "other.crt": old, "ca.key": "key", "one": old} {
				writeFile(s, pki+"/"+file, content)
			}
			check := unopened(s, pki+"/ca.key", pki+"/other.crt")
			app := s.reader("read-once", "own.crt", sim.Mount{HostPath: pki, Path: "/config", ReadOnly: true})
			s.delivered("app", api.OK)
			s.hasKeys("config/own.crt")
			writeFile(s, pki+"/own.crt", renewed)
			mentions(s, s.opens(api.ReloadMissed, api.ReadOnce, api.Info).Remedy, "move its manifest")
			app.Restart(s)
			s.clears(api.ReloadMissed)
			s.delivered("app", api.OK)
			check()
		})
	}
	// So it is with any process that a scan meets in the middle of an exec, or as it ends.
	t.Run("a static pod's command line is empty", func(t *testing.T) {
		t.Parallel()
		s, pki := n.sceneWith(t, sim.PodSpec{UID: sim.RandomHex(32)}), sim.TempDir(t)
		text, _ := certificate(s, 0.5)
		writeFile(s, pki+"/own.crt", text)
		writeFile(s, pki+"/other.crt", text)
		check := unopened(s, pki+"/other.crt")
		const script = `exec -a "" /bin/sh <<<'read x < /config/own.crt ; echo ready; sleep 1000; :'`
		s.pod.Start(s, sim.ContainerSpec{
			Command: []string{"/bin/bash", "-c", script},
			Mounts:  []sim.Mount{{HostPath: pki, Path: "/config", ReadOnly: true}},
		}).WaitLine(s, "ready")
		s.delivered("app", api.OK)
		s.hasKeys("config/own.crt")
		check()
	})
	t.Run("a static pod has a single file", func(t *testing.T) {
		t.Parallel()
		s, file := n.sceneWith(t, sim.PodSpec{UID: sim.RandomHex(32)}), sim.TempDir(t)+"/scheduler.conf"
		first, _ := certificate(s, 0.5)
		second, _ := certificate(s, 0.2)
		writeFile(s, file, first)
		app := s.pod.Start(s, sim.ContainerSpec{
			Command: sim.App(
				"read-once",
				"/config",
			),
			Mounts: []sim.Mount{{HostPath: file, Path: "/config", ReadOnly: true}},
		})
		s.delivered("app", api.OK)
		writeFile(s, file, second)
		s.opens(api.ReloadMissed, api.ReadOnce, api.Info)
		app.Reload(s)
		s.delivered("app", api.OK)
		replaceFile(s, file, first)
		s.opens(api.SubPathStale, api.Frozen, api.Warning)
	})
	n.each(t, "another pod's hostPath is left alone", func(s *scene) {
		dir := sim.TempDir(s)
		text, _ := certificate(s, 0.99)
		writeFile(s, dir+"/tls.crt", text)
		v := s.pod.AddVolume(s, sim.ConfigMap, "own", k("x"))
		s.reader("read-once", "tls.crt", sim.Mount{HostPath: dir, Path: "/config", ReadOnly: true}, v.At("/own"))
		s.consumerOf("own", "app")
		s.hasKeys("own/k")
	})
}

func (s *scene) consumerOf(volume, container string) {
	s.Helper()
	s.agent.WaitDelivery(s, s.pod.Name, volume, container, func(api.Delivery) error { return nil })
}
