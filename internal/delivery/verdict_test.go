package delivery_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/mountsight/mountsight/internal/delivery"
	"github.com/mountsight/mountsight/internal/engine/enginetest"
	"github.com/mountsight/mountsight/internal/fact"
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

// restartsAfter has the script hand the server a value, and after an edit run some programs on the key and start it again.
func (s scene) restartsAfter(programs ...string) {
	s.sh.Cat(s.v, "k")
	server := s.sh.Fork("server").Listen()
	s.edit()
	for _, program := range programs {
		child := s.sh.Fork(program)
		child.Capture()
		child.Read(s.v, "k")
		child.Exit()
	}
	server.Exit()
	s.sh.Fork("server").Listen()
}

func (s scene) copyFor(server *proc, program, name string) {
	copier := s.sh.Fork(program)
	copier.Read(s.v, "k")
	copier.WriteFile(name)
	copier.Exit()
	server.ReadFile(name)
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
	{"a key that was missing comes, is read, and goes within a second", func(s scene) {
		server := s.sh.Fork("server").Listen()
		server.Miss(s.v, "late")
		s.v.Write(enginetest.Files{"k": "1", "late": "1"})
		s.Look()
		server.Read(s.v, "late")
		s.v.Write(enginetest.Files{"k": "1"})
		s.Look()
	}, api.Pending, delivery.NotListedYet},
	{"the only reader has ended", func(s scene) {
		s.sh.Cat(s.v, "k")
		s.sh.Exec("sleep")
		s.edit()
	}, api.Pending, delivery.NotOpenedYet},
	{"a script sums the key, and starts the server again with its old value", func(s scene) {
		s.restartsAfter("md5sum")
	}, api.Unknown, delivery.MayHoldOther},
	{"a script takes the value again, and starts the server with it", func(s scene) {
		s.restartsAfter("md5sum", "cat")
	}, api.OK, delivery.NoReason},
	{"one of two copies is made again", func(s scene) {
		server := s.sh.Fork("server").Listen()
		s.copyFor(server, "cat", "bundle")
		s.copyFor(server, "cp", "k")
		s.edit()
		s.copyFor(server, "cp", "k")
	}, api.Unknown, delivery.MayHoldOther},
	{"a check of the key puts nothing into the script's files", func(s scene) {
		check := s.sh.Fork("grep")
		check.Read(s.v, "k")
		check.Exit()
		s.sh.WriteFile("supervisord.conf")
		s.sh.Exec("supervisord")
		s.sh.ReadFile("supervisord.conf")
		server := s.sh.Fork("server").Listen()
		server.Read(s.v, "k")
		s.edit()
		server.Read(s.v, "k")
	}, api.OK, delivery.NoReason},
	{"a primary reads again, and keeps a worker that it feeds over a socket", func(s scene) {
		primary := s.sh.Fork("node").Listen()
		primary.Read(s.v, "k")
		primary.Fork("worker").Sockets = true
		s.edit()
		primary.Read(s.v, "k")
	}, api.Unknown, delivery.MayHoldOther},
	{"an idle child has the value that has come back", func(s scene) {
		s.sh.Read(s.v, "k")
		s.sh.Fork("sh")
		s.sh.Writes++
		s.edit()
		s.sh.Read(s.v, "k")
		s.change(enginetest.Files{"k": "1"})
	}, api.Pending, delivery.NotOpenedYet},
	{"a new worker reads the file that its master's child wrote", func(s scene) {
		master := s.sh.Fork("server").Listen()
		render := func() *proc {
			child := master.Fork("server")
			child.Read(s.v, "k")
			child.WriteFile("conf")
			child.Exit()
			worker := master.Fork("server")
			worker.ReadFile("conf")
			return worker
		}
		old := render()
		s.edit()
		render()
		old.Exit()
	}, api.OK, delivery.NoReason},
	{"a helper is forked just before the script becomes the server", func(s scene) {
		s.render()
		helper := s.sh.Fork("helper")
		s.sh.Exec("bash")
		s.sh.ReadFile("conf")
		s.sh.Writes++
		s.edit()
		helper.Read(s.v, "k")
	}, api.Pending, delivery.OwnCopy},
	{"nothing ever opened the key", scene.edit, api.Unused, delivery.NeverOpened},
}

func TestAContainerThatNoScanHasFoundHoldsUpAPass(t *testing.T) {
	s := newScene()
	s.edit()
	s.sh.Read(s.v, "k")
	s.Look()
	s.pod.Start("late")
	if hop := s.judge().Volumes[0].Hops.Read; hop.Why != delivery.CatchingUp {
		t.Errorf("got %+v, though it may have read an old copy", hop)
	}
}

func TestAContainerWhoseProcessesAllSeemOutsidersIsNoPass(t *testing.T) {
	s := newScene()
	s.sh.Read(s.v, "k")
	s.edit()
	s.Wait(time.Second)
	for _, c := range s.Node.Pods[s.pod.UID].Containers {
		c.Tree.Origin.PID++
	}
	if hop := s.Verdict("conf"); hop.State != api.Pending {
		t.Errorf("want pending, have %+v", hop)
	}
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

func TestAScanThatOverlooksTheNewWorkerPassesNoOldOne(t *testing.T) {
	s := newScene()
	master := s.sh.Fork("nginx").Listen()
	master.Read(s.v, "k")
	s.Wait(time.Minute)
	old := master.Fork("nginx")
	s.v.Write(enginetest.Files{"k": "2"})
	master.Read(s.v, "k")
	old.Listens = false
	s.Deliver(s.pod.ScanWithout(master.Fork("nginx")))
	s.Send(fact.CaughtUp{At: s.Now()})
	if read := s.judge().Volumes[0].Hops.Read; read.Why != delivery.CatchingUp {
		t.Errorf("want to wait for the next scan, have %+v", read)
	}
	s.Look()
	if read := s.judge().Volumes[0].Hops.Read; read.Why != delivery.Draining {
		t.Errorf("want the old worker to drain, have %+v", read)
	}
}

func TestACrowdedContainerIsUnknownAndItsNeighbourIsNot(t *testing.T) {
	s := newScene()
	files := enginetest.Files{"k": "1"}
	for i := range 1000 {
		files[fmt.Sprint(i)] = "1"
	}
	s.change(files)
	s.sh.Read(s.v, "k")
	s.pod.Start("neighbour").Read(s.v, "k")
	var crowd []*proc
	for range 600 {
		crowd = append(crowd, s.sh.Fork("sh"))
	}
	requireReads := func(want ...api.State) {
		t.Helper()
		s.Look()
		var got []api.State
		for _, d := range s.Snapshot().Deliveries {
			got = append(got, d.Hops.Read.State)
		}
		if !slices.Equal(got, want) {
			t.Errorf("want reads %v, have %v", want, got)
		}
	}
	requireReads(api.Unknown, api.OK)
	for _, p := range crowd {
		p.Exit()
	}
	requireReads(api.OK, api.OK)
}
