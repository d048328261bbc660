package delivery_test

import (
	"testing"
	"time"

	"github.com/mountsight/mountsight/internal/delivery"
	"github.com/mountsight/mountsight/internal/engine/enginetest"
	"github.com/mountsight/mountsight/pkg/api"
)

type proc = enginetest.Process

// scene is a pod whose container "app" begins as a shell, and mounts a volume with the key k.
type scene struct {
	*enginetest.World
	pod *enginetest.Pod
	v   *enginetest.Volume
	sh  *proc
}

func newScene() scene {
	s := scene{World: enginetest.New()}
	s.pod = s.AddPod("web")
	s.v = s.pod.AddVolume("conf", enginetest.Files{"k": "1"})
	s.sh = s.pod.Start("app").Process
	s.sh.Exec("sh")
	s.Wait(10 * time.Second)
	return s
}

func (s scene) change(files enginetest.Files) {
	s.Wait(time.Minute)
	s.v.Write(files)
	s.Look()
}

func (s scene) edit() { s.change(enginetest.Files{"k": "2"}) }

func (s scene) judge() delivery.Verdict {
	return delivery.Of(s.Node, s.Node.Pods[s.pod.UID], delivery.Question{})
}

// prefork starts a master that reads k and has one worker.
func (s scene) prefork() (master, worker *proc) {
	master = s.sh.Fork("nginx").Listen()
	master.Read(s.v, "k")
	return master, master.Fork("nginx")
}

// render runs "cat k | sed >conf".
func (s scene) render() {
	cat, sed := s.sh.Fork("sh"), s.sh.Fork("sh")
	cat.PipeTo(sed)
	sed.Redirect("conf")
	sed.Exec("sed")
	cat.Exec("cat")
	cat.Read(s.v, "k")
	cat.Exit()
	sed.Exit()
}

func (s scene) servesCopy() *proc {
	s.render()
	server := s.sh.Fork("server").Listen()
	server.ReadFile("conf")
	return server
}

type row struct {
	name  string
	play  func(s scene)
	state api.State
	why   delivery.Why
}

var rows = []row{
	{"a master keeps its old worker", func(s scene) {
		master, _ := s.prefork()
		s.edit()
		master.Read(s.v, "k")
	}, api.Pending, delivery.OldWorker},
	{"an old worker drains", func(s scene) {
		master, worker := s.prefork()
		s.edit()
		master.Read(s.v, "k")
		master.Fork("nginx")
		worker.Listens = false
	}, api.Pending, delivery.Draining},
	{"the old worker has ended", func(s scene) {
		master, worker := s.prefork()
		s.edit()
		master.Read(s.v, "k")
		master.Fork("nginx")
		worker.Exit()
	}, api.OK, delivery.NoReason},
	{"an idle session never served", func(s scene) {
		master, session := s.prefork()
		session.Listens = false
		s.edit()
		master.Read(s.v, "k")
	}, api.OK, delivery.NoReason},
	{"a server loads its old copy again", func(s scene) {
		server := s.servesCopy()
		s.edit()
		server.ReadFile("conf")
	}, api.Pending, delivery.OwnCopy},
	{"a server polls its old copy", func(s scene) {
		server := s.servesCopy()
		for range 10 {
			s.Wait(2 * time.Second)
			server.ReadFile("conf")
		}
		s.edit()
	}, api.Pending, delivery.OwnCopy},
	{"the copy is rendered again and not opened", func(s scene) {
		s.servesCopy()
		s.edit()
		s.render()
	}, api.Pending, delivery.CopyNotOpenedYet},
	{"the copy is rendered again and opened", func(s scene) {
		server := s.servesCopy()
		s.edit()
		s.render()
		server.ReadFile("conf")
	}, api.OK, delivery.NoReason},
	{"a reloader has read the server's PID file", func(s scene) {
		reloader := s.sh.Fork("reloader")
		master, worker := s.prefork()
		worker.Exit()
		master.WriteFile("nginx.pid")
		s.edit()
		reloader.ReadFile("nginx.pid")
		reloader.Signal(master)
		master.Read(s.v, "k")
	}, api.OK, delivery.NoReason},
	{"a key was missing when the server looked", func(s scene) {
		s.sh.Fork("server").Listen().Miss(s.v, "late")
		s.change(enginetest.Files{"k": "1", "late": "1"})
	}, api.Pending, delivery.NotOpenedYet},
	{"the only reader has ended", func(s scene) {
		s.sh.Cat(s.v, "k")
		s.sh.Exec("sleep")
		s.edit()
	}, api.Pending, delivery.NotOpenedYet},
	{"nothing ever opened the key", scene.edit, api.Unused, delivery.NeverOpened},
}

func TestReadHop(t *testing.T) {
	for _, row := range rows {
		t.Run(row.name, func(t *testing.T) {
			s := newScene()
			row.play(s)
			s.Look()
			s.Wait(time.Minute)
			if hop := s.judge().Volumes[0].Hops.Read; hop.State != row.state || hop.Why != row.why {
				t.Errorf("got %+v, want %s for reason %d", hop, row.state, row.why)
			}
		})
	}
}
