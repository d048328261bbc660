package process_test

import (
	"testing"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/model/process"
	"github.com/mountsight/mountsight/pkg/api"
)

var key = process.Slot{Volume: "config", Key: "k"}

// pod makes the events of one container, pause apart.
type pod struct {
	flow  process.Flow
	now   time.Time
	pause time.Duration
	lost  fact.Streams
	pids  int
}

func (*pod) Changed()                                           {}
func (p *pod) Lost(_ string, streams fact.Streams, _ time.Time) { p.lost |= streams }

type task struct {
	*pod
	id, parent fact.ProcessID
	fact.Descriptors
}

func start(pause time.Duration) *task {
	p := &pod{now: time.Unix(1, 0), pause: pause, pids: 1}
	p.flow.Log = p
	first := &task{pod: p, id: fact.ProcessID{PID: 1, Start: 1}}
	first.exec()
	return first
}

func (t *task) call() fact.Caller {
	t.now = t.now.Add(t.pause)
	return fact.Caller{
		At: t.now, Container: "c", Process: api.Process{PID: t.id.PID, Name: "sh"}, Start: t.id.Start,
		Parent: t.parent, Top: fact.ProcessID{PID: 1, Start: 1}, Descriptors: t.Descriptors,
	}
}

func (t *task) fork() *task {
	t.pids++
	child := &task{t.pod, fact.ProcessID{PID: t.pids, Start: uint64(t.pids)}, t.id, t.Descriptors}
	t.flow.Apply(fact.Forked{Caller: t.call(), Child: child.id})
	return child
}

func (t *task) exec() *task { t.flow.Apply(fact.Execed{Caller: t.call()}); return t }
func (t *task) exit()       { t.flow.Apply(fact.Exited{Caller: t.call()}) }

func (t *task) read(generation string) *task {
	tree, by := t.flow.Tree("c"), t.call()
	tree.Open(tree.Caller(by), key, process.Version{Generation: generation, OpenedAt: by.At}, nil)
	return t
}

func file(number uint64) fact.Inode { return fact.Inode{Dev: 1, Number: number} }

func (t *task) write(number uint64) *task {
	t.flow.Apply(fact.Written{Caller: t.call(), File: file(number), Path: "/tmp/conf", Empty: true})
	return t
}

func (t *task) open(number, size uint64) *task {
	t.flow.Apply(fact.CopyOpened{Caller: t.call(), File: file(number), Name: "conf", Size: size})
	return t
}

func (t *task) has() string {
	if h := t.flow.Tree("c").Find(t.id).Holds(key); h != nil {
		return h.Generation
	}
	return ""
}

func TestAVersionTravelsAtAnySpeed(t *testing.T) {
	for _, row := range []struct {
		name, want string
		play       func(first *task) *task
	}{
		{"by fork and exec", "old", func(sh *task) *task { return sh.read("old").fork().exec() }},
		{"not to a child that was forked before", "", func(sh *task) *task {
			child := sh.fork()
			sh.read("old")
			return child
		}},
		{"to the parent at an exit", "old", func(sh *task) *task {
			sh.fork().exec().read("old").exit()
			return sh
		}},
		{"not over what the parent opened", "old", func(app *task) *task {
			app.read("old").fork().exec().read("new").exit()
			return app
		}},
		{"not to a parent that has become another program", "old", func(sh *task) *task {
			helper := sh.read("old").fork()
			sh.exec()
			helper.read("new").exit()
			return sh
		}},
		{"through a file, and a copy of that", "old", func(sh *task) *task {
			second, app := sh.fork(), sh.fork()
			sh.read("old").write(1)
			second.open(1, 100).write(2)
			return app.open(2, 100)
		}},
		{"into a file that was opened before the key", "old", func(sh *task) *task {
			app, cat := sh.fork(), sh.fork().write(1)
			cat.Outputs[0] = file(1)
			cat.exec().read("old")
			return app.open(1, 100)
		}},
		{"down a pipe", "old", func(sh *task) *task {
			cat, sed, pipe := sh.fork(), sh.fork(), fact.Inode{Number: 7}
			cat.Outputs[0], sed.Input = pipe, pipe
			cat.exec().read("old")
			return sed.exec()
		}},
		{"to a command that opens a child's pipe by name", "old", func(sh *task) *task {
			app, cat, command := sh.fork(), sh.fork(), sh.fork()
			cat.Outputs[0] = fact.Inode{Number: 7}
			cat.exec().read("old")
			command.exec().write(1).exit()
			cat.exit()
			return app.open(1, 100)
		}},
		{"into a file that is edited in place", "old", func(sh *task) *task {
			app, editor := sh.write(1).fork(), sh.fork().read("old")
			editor.Outputs[1] = file(1)
			editor.flow.Apply(fact.CopyOpened{Caller: editor.call(), File: file(1), BeingWritten: true})
			return app.open(1, 100)
		}},
		{"not in a file that was read only for a PID", "", func(sh *task) *task {
			server, reloader := sh.fork(), sh.fork()
			server.read("old").write(1)
			reloader.open(1, 4).flow.Apply(fact.Signalled{Caller: reloader.call(), Target: server.id})
			return reloader
		}},
	} {
		for _, pause := range []time.Duration{time.Microsecond, time.Hour} {
			if got := row.play(start(pause)).has(); got != row.want {
				t.Errorf("%s, with pauses of %v: has %q, want %q", row.name, pause, got, row.want)
			}
		}
	}
}

func TestWhatDoesNotFitIsOwnedUpTo(t *testing.T) {
	const many = 5000
	forker := start(time.Millisecond)
	for range many {
		forker.fork()
	}
	if forker.lost&fact.Processes == 0 {
		t.Error("too many processes were dropped in silence")
	}

	writer := start(time.Millisecond)
	app := writer.fork()
	writer.read("old")
	for number := range uint64(many) {
		writer.write(1 + number)
	}
	if writer.lost != 0 {
		t.Error("files that nobody opens have put the container in doubt")
	}
	if app.open(1, 100); app.lost&fact.Copies == 0 {
		t.Error("the open of a forgotten copy was dropped in silence")
	}
}
