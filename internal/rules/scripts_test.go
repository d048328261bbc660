package rules_test

import (
	"testing"
	"time"

	"github.com/mountsight/mountsight/internal/engine/enginetest"
	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/pkg/api"
)

// runs has a script start a short-lived program that opens k.
func (s scene) runs(script *enginetest.Process, program string) {
	child := script.Fork(program)
	child.Read(s.v, "k")
	child.Exit()
}

// daemon has a script start nginx, which reads k, forks and exits.
func (s scene) daemon() *enginetest.Process {
	s.c.Exec("sh")
	parent := s.c.Fork("nginx")
	parent.Read(s.v, "k")
	master := parent.Fork("nginx")
	parent.Exit()
	s.Wait(10 * time.Second)
	return master
}

func TestScripts(t *testing.T) {
	passesOn := func(s scene) {
		s.c.Exec("sh")
		s.c.Cat(s.v, "k")
		s.c.Fork("server")
		s.Wait(10 * time.Second)
	}
	run(t, []row{
		{name: "checks the file beside a deaf daemon", play: func(s scene) {
			s.daemon()
			s.swap(second)
			s.runs(s.c.Process, "nginx")
		}, want: readOnce, says: "nginx (pid 1002)", verdict: api.Failed},
		{name: "has started a daemon that reloads", play: func(s scene) {
			master := s.daemon()
			s.swap(second)
			master.Read(s.v, "k")
		}, verdict: api.OK},
		{name: "passes the value on, and then only sums the file", play: func(s scene) {
			passesOn(s)
			s.runs(s.c.Process, "md5sum")
			s.swap(second)
			s.runs(s.c.Process, "md5sum")
		}, want: readOnce, verdict: api.Failed},
		{name: "passes the value on, and starts another program that reloads", play: func(s scene) {
			passesOn(s)
			other := s.reads(s.c.Process, "other")
			s.swap(second)
			other.Read(s.v, "k")
		}, want: readOnce, verdict: api.Failed},
		{name: "has a name of its own, and loops in a subshell", play: func(s scene) {
			s.c.Exec("reload.sh")
			s.c.Cat(s.v, "k")
			s.c.Fork("inotifywait").Watch(s.v, "")
			loop := s.c.Fork("reload.sh")
			s.c.Script, loop.Script = true, true
			s.swap(second)
			loop.Cat(s.v, "k")
		}, verdict: api.OK},
		{name: "starts a reader just after the agent has listed the node's processes", play: func(s scene) {
			worker := s.c.Fork("worker")
			worker.Read(s.v, "k")
			s.Deliver(s.pod.ScanWithout(worker))
			s.Deliver(fact.CaughtUp{At: s.Now()})
			s.Engine.Update()
			s.c.Read(s.v, "k")
			s.swap(second)
			s.c.Read(s.v, "k")
		}, want: readOnce, says: "worker", verdict: api.Failed},
		{name: "is started again by a supervisor on each change", play: func(s scene) {
			s.c.Watch(s.v, "")
			start := func() *enginetest.Process {
				script := s.c.Fork("sh")
				script.Cat(s.v, "k")
				script.Exec("server")
				s.Wait(10 * time.Second)
				return script
			}
			old := start()
			s.swap(second)
			old.Exit()
			start()
		}, verdict: api.OK},
	})
}

// A supervisor keeps the version of the last child that ended, however long ago that was replaced.
func TestASupervisorGetsItsGraceAtEachChange(t *testing.T) {
	s := newScene()
	s.c.Exec("supervisord")
	start := func() *enginetest.Process {
		server := s.c.Fork("server").Listen()
		server.Read(s.v, "k")
		s.Wait(time.Hour)
		return server
	}
	server := start()
	for _, value := range []string{"two", "three", "four"} {
		s.swap(enginetest.Files{"k": value})
		s.Wait(10 * time.Second)
		if hop := s.Verdict(s.v.Name); hop.State != api.Pending || s.Findings() != "" {
			t.Fatalf("10 s after the change to %s: %+v, %q", value, hop, s.Findings())
		}
		server.Exit()
		server = start()
		if hop := s.Verdict(s.v.Name); hop.State != api.OK {
			t.Fatalf("after the restart with %s: %+v", value, hop)
		}
	}
}

func TestAnExitRaisesNoAlarm(t *testing.T) {
	s := newScene()
	poller := s.c.Fork("poller")
	poller.Watch(s.v, "k")
	s.swap(second)
	for range 400 {
		poller.Read(s.v, "k")
		s.Wait(time.Second)
	}
	if got := s.Findings(); got != "WatchLost/NotRearmed info" {
		t.Fatalf("before the exit: %q", got)
	}
	// No scan has followed yet.
	poller.Exit()
	if s.Engine.Update(); s.Findings() != "" {
		t.Errorf("after it: %q", s.Findings())
	}
}

func TestAContainersEndRaisesNoAlarm(t *testing.T) {
	s := newScene()
	s.c.Read(s.v, "k")
	watcher := s.c.Fork("watcher")
	watcher.Watch(s.v, "")
	s.swap(second)
	watcher.Read(s.v, "k")
	s.Wait(10 * time.Minute)
	// Its processes go one by one.
	watcher.Exit()
	if s.Engine.Update(); s.Findings() != readOnce {
		t.Errorf("got %q", s.Findings())
	}
}
