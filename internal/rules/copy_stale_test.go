package rules_test

import (
	"testing"
	"time"

	"github.com/mountsight/mountsight/internal/engine/enginetest"
	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/credential"
	"github.com/mountsight/mountsight/pkg/api"
)

// render writes a file from k, as a shell does with a short-lived sed.
func (s scene) render(c *enginetest.Container, name string) {
	sed := c.Fork("sed")
	sed.Read(s.v, "k")
	sed.WriteFile(name)
	sed.Exit()
}

// initCopies restarts the pod with an init container that no scan ever finds.
func (s scene) initCopies(name string) *enginetest.Container {
	s.c.Stop()
	init := s.pod.Start("init")
	s.render(init, name)
	init.Stop()
	app := s.pod.Start("app")
	app.Mounts = nil
	s.Wait(time.Minute)
	return app
}

// sidecar renders k, and the application has only the result.
func (s scene) sidecar(name string) *enginetest.Container {
	sidecar := s.pod.Start("renderer")
	s.c.Mounts = nil
	s.render(sidecar, name)
	s.Wait(time.Minute)
	return sidecar
}

func TestCopyStale(t *testing.T) {
	rendered := func(name string, before, after func(scene)) func(scene) {
		return func(s scene) {
			sidecar := s.sidecar(name)
			before(s)
			s.swap(second)
			s.render(sidecar, name)
			after(s)
		}
	}
	opens, idle := func(s scene) { s.c.ReadFile("app.conf") }, func(scene) {}
	run(t, []row{
		{
			name:    "an init container's",
			play:    func(s scene) { s.initCopies("app.conf").ReadFile("app.conf"); s.swap(second) },
			want:    "CopyStale/InitContainer info",
			says:    "Replace the pod",
			verdict: api.Failed,
		},
		{name: "of a certificate", play: func(s scene) {
			now := s.Now()
			s.v.Lives = map[string]*credential.Life{
				"2": {Kind: credential.Certificate, Start: now.AddDate(0, 0, -95), End: now.AddDate(0, 0, 5)},
			}
			s.swap(second)
			s.initCopies("tls.crt").ReadFile("tls.crt")
			s.swap(third)
		}, want: "CopyStale/InitContainer info, CredentialExpiring/NotReloaded", verdict: api.Failed},
		{name: "by a writer that ends while its calls wait for a scan", play: func(s scene) {
			s.c.Mounts = nil
			sidecar := s.pod.Start("renderer")
			sed := sidecar.Fork("sed")
			sed.Read(s.v, "k")
			s.Look()
			s.Node.Query(s.pod.UID)
			slow := s.pod.ScanWithout(sed)
			sidecar.Read(s.pod.AddVolume("late", first), "k")
			sed.WriteFile("app.conf")
			sed.Exit()
			s.Deliver(slow)
			s.Deliver(fact.CaughtUp{At: s.Now()})
			s.Engine.Update()
			s.c.ReadFile("app.conf")
			s.Wait(time.Minute)
			s.swap(second)
			s.render(sidecar, "app.conf")
		}, want: "CopyStale/NotRead", verdict: api.Failed},
		{name: "of a key that did not change", play: func(s scene) {
			s.initCopies("app.conf").ReadFile("app.conf")
			s.swap(files{"k": "1", "other": "2"})
		}, verdict: api.OK},
		{
			name:    "a marker that nothing opens",
			play:    func(s scene) { s.initCopies("done"); s.swap(second) },
			verdict: api.Unused,
		},
		{name: "rendered and not opened again", play: rendered("app.conf", opens, idle),
			want: "CopyStale/NotRead", says: "Container renderer wrote app.conf", verdict: api.Failed},
		{name: "rendered and never opened", play: rendered("app.conf", idle, idle), verdict: api.OK},
		{name: "rendered and opened", play: rendered("app.conf", opens, opens), verdict: api.OK},
		{name: "a PID file", play: rendered("app.pid", idle, idle), verdict: api.OK},
		{name: "the sidecar is deaf", play: func(s scene) { s.sidecar("app.conf"); opens(s); s.swap(second) },
			want: readOnce, verdict: api.Failed},
		{name: "the sidecar reads and does not write", play: func(s scene) {
			sidecar := s.sidecar("k.conf")
			s.c.ReadFile("k.conf")
			s.swap(second)
			sidecar.Cat(s.v, "k")
		}, want: "CopyStale/NotRead info", says: "did not rewrite k.conf", verdict: api.Unknown},
		{name: "across a restart of the agent", play: func(s scene) {
			sidecar := s.sidecar("app.conf")
			opens(s)
			s.Unseen(s.Save(), func() {})
			s.swap(second)
			s.render(sidecar, "app.conf")
		}, want: "CopyStale/NotRead", verdict: api.Failed},
	})
	ranUnseen := func(edit files) func(scene) {
		return func(s scene) {
			s.pod.Declare(func(spec *fact.PodSpec) {
				spec.Containers[0].Mounts = []fact.MountHint{{Volume: "shared"}}
				mounts := []fact.MountHint{{Volume: "conf"}, {Volume: "shared"}}
				spec.Containers = append(spec.Containers,
					fact.ContainerSpec{Name: "init", Init: true, Done: true, Mounts: mounts})
			})
			s.older(func() { s.c.Mounts = []fact.Mount{{Volume: "token", Path: "/token"}} })
			s.Object("conf", "one", false, edit)
			s.swap(edit)
		}
	}
	const onlyInit = "only init container init mounts it"
	run(t, []row{
		{
			name:    "an init container that ran before the agent",
			play:    ranUnseen(second),
			says:    onlyInit,
			verdict: api.Failed,
		},
		{name: "and a key that is removed", play: ranUnseen(files{"k": "1"}), says: onlyInit, verdict: api.Failed},
	}, enginetest.WithAPI)
}

func TestCopyThatLeavesThePodIsStated(t *testing.T) {
	s := newScene()
	s.render(s.c, "exported")
	s.Wait(time.Minute)
	d := s.Snapshot().Deliveries[0]
	if len(d.Copies) != 1 || d.Copies[0].Followed || d.Copies[0].Key != "k" || d.Hops.Read.State != api.OK {
		t.Errorf("got %+v", d)
	}
}
