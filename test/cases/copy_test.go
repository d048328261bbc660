//go:build linux

package cases

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/sim"
)

// copies starts a container that writes /shared/k from the key, and an application that has only that file.
func (s *scene) copies(v *sim.Volume, writer string, command []string) (copier, app *sim.Container) {
	s.Helper()
	shared := s.pod.AddEmptyDir(s, "shared").At("/shared")
	copier = s.pod.Start(s,
		sim.ContainerSpec{Name: writer, Command: command, Mounts: []sim.Mount{v.At("/config"), shared}})
	copier.WaitLine(s, "done 1")
	app = s.pod.Start(s, sim.ContainerSpec{Command: sim.App("read-once", "/shared/k"), Mounts: []sim.Mount{shared}})
	return copier, app
}

func TestCopies(t *testing.T) {
	t.Parallel()
	n := startNode(t)

	for name, command := range map[string]string{
		"in place":     "sed s/e/E/ /config/k >/shared/k",
		"by a rename":  "cp /config/k /shared/.new && mv /shared/.new /shared/k",
		"line by line": "echo a >/shared/k; echo b >>/shared/k; v=$(cat /config/k); echo $v >>/shared/k",
		// PostgreSQL's initdb makes about as many.
		"after many files": "[ $n -gt 0 ] || for i in $(seq 1500); do : >/shared/$i; done; cp /config/k /shared/k",
	} {
		n.each(t, "a sidecar writes a copy "+name, func(s *scene) {
			v := s.volume(sim.ConfigMap, k("one"))
			sidecar, app := s.copies(v, "sidecar", onHangup(command))
			s.delivered("app", api.OK)
			s.swap(v, k("two"))
			sidecar.Signal(s, unix.SIGHUP)
			blames(s, s.opens(api.CopyStale, api.NotRead, api.Warning), app)
			if copies := s.delivered("app", api.Failed).Copies; len(copies) != 1 || copies[0].Writer != "sidecar" {
				s.Errorf("want the sidecar's one copy, have %+v", copies)
			}
			app.Reload(s)
			s.delivered("app", api.OK)
			s.clears(api.CopyStale)
		})
	}
	n.each(t, "an init container copies a certificate", func(s *scene) {
		old, _ := certificate(s, 0.95)
		renewed, _ := certificate(s, 0)
		v := s.volume(sim.Secret, k(old))
		init, _ := s.copies(v, "init", onHangup("cp /config/k /shared/k"))
		init.Stop(s)
		s.delivered("app", api.OK)
		s.swap(v, k(renewed))
		s.opens(api.CopyStale, api.InitContainer, api.Info)
		s.opens(api.CredentialExpiring, api.NotReloaded, api.Warning)
		s.delivered("app", api.Failed)
	})
	n.each(t, "a sidecar appends to the file that the application loaded", func(s *scene) {
		v := s.volume(sim.ConfigMap, k("one"))
		sidecar, app := s.copies(v, "sidecar", onHangup("cat /config/k >>/shared/k"))
		s.delivered("app", api.OK)
		s.swap(v, k("two"))
		sidecar.Signal(s, unix.SIGHUP)
		blames(s, s.opens(api.CopyStale, api.NotRead, api.Warning), app)
		s.delivered("sidecar", api.OK)
		app.Reload(s)
		mentions(s, s.delivered("app", api.Unknown).Hops.Read.Reason, "may have an older k")
		s.clears(api.CopyStale)
	})
	for name, reader := range map[string]struct {
		start string
		want  api.State
	}{
		"a server loads it":      {"listen tcp; ", api.Unknown},
		"it is read as a log is": {"", api.OK},
	} {
		n.each(t, "one process keeps appending to a file, and "+name, func(s *scene) {
			s.allow(api.CopyStale)
			h := s.holding()
			const add = "read /config/k; append /shared/conf; put; say "
			sidecar := h.launch(sim.ContainerSpec{Name: "sidecar",
				Command: actor("trap; " + add + "first; hangup; " + add + "second; idle")})
			sidecar.WaitLine(s, "first")
			const load = "read /shared/conf; serve; "
			app := h.serve(actor("trap; " + reader.start + load + "hangup; " + load + "say reloaded; idle"))
			h.change()
			sidecar.Signal(s, unix.SIGHUP)
			sidecar.WaitLine(s, "second")
			s.delivered("sidecar", api.OK)
			app.Signal(s, unix.SIGHUP)
			app.WaitLine(s, "reloaded")
			s.delivered("app", reader.want)
		})
	}
}
