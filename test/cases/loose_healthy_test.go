//go:build linux

package cases

import (
	"fmt"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/pki"
	"github.com/mountsight/mountsight/test/sim"
)

func TestHealthyPodsWithASharedEmptyDir(t *testing.T) {
	t.Parallel()
	sim.NeedIsolation(t)
	n := startNode(t)

	for file, severity := range map[string]api.Severity{"status": api.Info, "token": api.Warning} {
		n.each(t, "a program that watches the directory has once read "+file, func(s *scene) {
			r := s.renewer(s.pod.AddEmptyDir(s, "config"), byRename, file, "one")
			s.reader("watch-dir", file, r.dir.At("/config"))
			s.delivered("app", api.OK)
			r.write("two")
			s.opens(api.ReloadMissed, api.Notified, severity)
		})
	}
	n.each(t, "a status file is passed on", func(s *scene) {
		dir := s.pod.AddEmptyDir(s, "config")
		r, out := s.renewer(dir, inPlace, "status", "one"), s.pod.AddEmptyDir(s, "out").At("/out")
		relay := s.pod.Start(s, sim.ContainerSpec{
			Name: "relay", Command: onHangup("cat /config/status >/out/k"), Mounts: []sim.Mount{dir.At("/config"), out},
		})
		relay.WaitLine(s, "done 1")
		s.pod.Start(s, sim.ContainerSpec{Command: sim.App("read-once", "/out/k"), Mounts: []sim.Mount{out}})
		s.delivered("app", api.OK)
		r.write("two")
		s.changed(1)
		relay.Signal(s, unix.SIGHUP)
		s.opens(api.CopyStale, api.NotRead, api.Info)
	})
	n.each(t, "a log shipper watches the directory of a program that reads a ConfigMap once", func(s *scene) {
		v, dir := s.volume(sim.ConfigMap, k("one")), s.pod.AddEmptyDir(s, "work")
		writeFile(s, dir.Dir+"/ca.crt", "x")
		s.pod.Start(s, sim.ContainerSpec{
			Name: "shipper", Command: sim.App("sidecar", "/work/log", "--pid-file=/none"),
			Mounts: []sim.Mount{dir.At("/work")},
		})
		s.pod.Start(s, sim.ContainerSpec{
			Command: onHangup("read -r a </config/k; read -r b </work/ca.crt"),
			Mounts:  []sim.Mount{v.At("/config"), dir.At("/work")},
		})
		s.consumerOf("work", "app")
		s.delivered("app", api.OK)
		s.swap(v, k("two"))
		s.opens(api.ReloadMissed, api.ReadOnce, api.Info)
	})
	for left, severity := range map[time.Duration]api.Severity{5 * time.Minute: api.Info, -time.Minute: api.Critical} {
		n.each(t, fmt.Sprint("a sidecar's token has ", left, " left"), func(s *scene) {
			end := time.Now().Add(left)
			r := s.renewer(s.pod.AddEmptyDir(s, "config"), byRename, "token", tokenFor(end.Add(-time.Hour), end))
			s.reader("poll", "token", r.dir.At("/config"))
			s.opens(api.CredentialExpiring, api.NotRenewed, severity)
		})
	}
}

// Vault's injector mounts its volume in every container, the mesh's proxy too.
func TestABystanderThatIsOlderThanTheAgent(t *testing.T) {
	t.Parallel()
	sim.NeedIsolation(t)
	n := newNode(t)
	s := n.scene(t)
	old, _ := certificate(s, 0.5)
	renewed, _ := certificate(s, 0)
	r := s.renewer(s.pod.AddEmptyDir(s, "config"), byRename, "tls.crt", old)
	app := s.reader("watch-dir-key", "tls.crt", r.dir.At("/config"))
	s.pod.Start(s, sim.ContainerSpec{
		Name: "proxy", Command: sim.App("idle", "/"), Mounts: []sim.Mount{r.dir.At("/config")},
	})
	n.start(t)
	s.delivered("app", api.OK)
	r.write(renewed)
	s.changed(1)
	s.delivered(app.Name, api.OK)
	s.opens(api.ReloadMissed, api.NotOpened, api.Info)
	s.delivered("proxy", api.Unknown)
}

func TestANewKeyWaitsForItsCertificate(t *testing.T) {
	t.Parallel()
	sim.NeedIsolation(t)
	s := startNode(t, "--grace.reload=1h").scene(t)
	root := pki.Root(s, "root", 900)
	old, next := root.Leaf(s, "web", 30), root.Leaf(s, "web", 90)
	dir := s.pod.AddEmptyDir(s, "config")
	writeFile(s, dir.Dir+"/tls.key", old.KeyPEM)
	r := s.renewer(dir, inPlace, "k", old.PEM)
	s.reader("poll", "k", dir.At("/config"))
	s.hasKeys("config/k", "config/tls.key")
	s.has(old, false, "")
	writeFile(s, dir.Dir+"/tls.key", next.KeyPEM)
	mentions(s, s.opens(api.CredentialInvalid, api.KeyMismatch, api.Info).Remedy, "Do not restart")
	r.write(next.PEM)
	s.clears(api.CredentialInvalid)
	s.has(next, false, "")
}
