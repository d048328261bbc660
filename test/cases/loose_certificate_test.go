//go:build linux

package cases

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/pki"
	"github.com/mountsight/mountsight/test/sim"
)

// A sidecar writes a certificate, and only later its key.
func TestLoosePairIsSpoiltAndMended(t *testing.T) {
	t.Parallel()
	s, root := startNode(t).scene(t), pki.Root(t, "root", 900)
	old, next := root.Leaf(t, "web", 30), pki.Root(t, "new root", 900).Leaf(t, "web", 90)
	dir := s.pod.AddEmptyDir(t, "config")
	writeFile(t, dir.Dir+"/tls.key", old.KeyPEM)
	r := s.renewer(dir, inPlace, "k", old.PEM)
	c := s.pod.Start(t, sim.ContainerSpec{
		Command: onHangup("read -r a </config/k; read -r b </config/tls.key"), Mounts: []sim.Mount{dir.At("/config")},
	})
	s.hasKeys("config/k", "config/tls.key")
	s.has(old, false, "")
	r.write(next.PEM)
	c.Signal(t, unix.SIGHUP)
	c.WaitLine(t, "done 2")
	s.opens(api.CredentialInvalid, api.KeyMismatch, api.Warning)
	s.has(old, true, api.KeyMismatch)
	s.certs("--issued-by "+root.File(t), 1)
	writeFile(t, dir.Dir+"/tls.key", next.KeyPEM)
	s.clears(api.CredentialInvalid)
	s.has(old, true, "")
	c.Signal(t, unix.SIGHUP)
	s.has(next, false, "")
	s.certs("", 0)
}
