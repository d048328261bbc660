package process

import (
	"slices"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/clock"
	"github.com/mountsight/mountsight/pkg/api"
)

const maxProcesses = 4096 // of one container

// Tree is one container's live processes.
type Tree struct {
	ID        string
	Processes map[int]*Process
	// Origin is that of the container's own processes. It is zero until a scan has found the container.
	Origin fact.ProcessID
	// Left has, by origin, what processes had gained that ended with no program to leave it to.
	Left map[fact.ProcessID]*Holdings
	// HeardAt is the container's last event.
	HeardAt time.Time
	// Pipes are the last few that carried a version, and Console the one that leaves the container.
	Pipes   []*Pipe
	Console fact.Inode

	flow *Flow
	// ended has those that exited since a scan was asked for, which may still list them.
	ended    map[fact.ProcessID]bool
	someGone bool
	// scanEndedAt is when the last scan was taken in.
	scanEndedAt time.Time
}

// Process is a live process.
type Process struct {
	Run
	Name      string
	StartedAt time.Time
	// Parent is the PID of its nearest live ancestor by birth, whoever has adopted it since.
	Parent int
	// Origin is the ancestor that entered the container from outside.
	Origin fact.ProcessID
	// ForkedBy is the program that started it, and ExecAt the start of the one that it runs, if that is another.
	ForkedBy Run
	ExecAt   time.Time
	// WritesAtExec is what Writes had reached by then.
	WritesAtExec uint64
	Has          Holdings
	// SignalledAt is its last signal from outside the pod or from an exec session, as an operator sends.
	SignalledAt time.Time
	fact.Descriptors
	Scanned
	// Served is set once it has been seen to listen.
	Served bool
	// Born is set if its fork was seen.
	Born bool
	// Absences counts the missing keys that it has looked for.
	Absences int16

	// sought is set once a scan has been told its PID.
	sought bool
	// heardAt is its last event, and goneAt the first scan since then that did not find it.
	heardAt, goneAt moment
}

// moment is a time in a third of the room, or 0 for none. A node has thousands of processes.
type moment int64

func momentOf(t time.Time) moment {
	if t.IsZero() {
		return 0
	}
	return moment(t.UnixNano())
}

// Scanned is what the last scan found of a process.
type Scanned struct {
	// ScannedAt is zero if no scan has found the program that it runs now.
	ScannedAt time.Time
	fact.Activity
	// Inotify is set if it has an instance, and IdleInstance if one has no watch.
	Inotify, IdleInstance bool
	// Script marks a shell that has taken its script's name.
	Script bool
	// UnseenRing is set if it can open files through an io_uring without an event.
	UnseenRing bool
	// Held has the replaced files that it has open.
	Held map[Slot]fact.File
}

// Named is the process as the API names it.
func (p *Process) Named() api.Process { return api.Process{PID: p.PID, Name: p.Name} }

// rename leaves a withheld name so: after a restart the agent no longer knows a value that has been replaced.
func (p *Process) rename(name string) {
	if p.Name != fact.Withheld {
		p.Name = name
	}
}

// Holds returns what the process has of a slot, or nil.
func (p *Process) Holds(slot Slot) *Holding {
	if h := p.Has.Get(slot); h != nil && (!h.KubeletMade || h.Taker.ProcessID == p.ProcessID) {
		return h
	}
	return nil
}

// Opened says whether the program that the process runs now opened the key, or its copy, itself.
func (p *Process) Opened(h *Holding) bool { return h != nil && h.Taker == p.Run && h.Via == ByOpen }

// Execed says whether it runs another program than the one that forked it.
func (p *Process) Execed() bool { return p.Program != p.ForkedBy.Program }

// Gone says whether a scan has missed the process. Its exit event may still be on its way.
func (p *Process) Gone() bool { return p.goneAt != 0 }

// IsWrapper says whether the process is a shell, an init or the like.
func (p *Process) IsWrapper() bool { return p.Script || fact.IsWrapper(p.Name) }

// IsOutsider tells what kubectl exec or a probe started, which is never a reader.
func (t *Tree) IsOutsider(p *Process) bool { return t.Origin.PID != 0 && p.Origin != t.Origin }

// Descends says whether ancestor is above p.
func (t *Tree) Descends(p, ancestor *Process) bool {
	for range len(t.Processes) { // bounded: parents seen at different moments could loop
		p = t.Processes[p.Parent]
		if p == nil || p == ancestor {
			return p != nil
		}
	}
	return false
}

// Find returns a live process, or nil.
func (t *Tree) Find(id fact.ProcessID) *Process {
	if p := t.Processes[id.PID]; p != nil && p.Start == id.Start {
		return p
	}
	return nil
}

// add returns nil if there are too many, or if the PID has already passed to a later process.
func (t *Tree) add(id fact.ProcessID, at time.Time) *Process {
	switch old := t.Processes[id.PID]; {
	case old != nil && old.Start > id.Start:
		return nil
	case old != nil:
		t.end(old, true)
	case len(t.Processes) >= maxProcesses:
		t.flow.Log.Lost(t.ID, fact.Opens|fact.Processes, at)
		return nil
	}
	p := &Process{Run: Run{id, t.flow.newProgram()}, StartedAt: at, Origin: id}
	t.Processes[id.PID] = p
	return p
}

func (f *Flow) newProgram() uint64 {
	f.Programs++
	return f.Programs
}

// adopt places a process whose fork was not seen. It has what its parent had gained before it started.
func (t *Tree) adopt(p, parent *Process) {
	p.Parent, p.Origin, p.ForkedBy = parent.PID, parent.Origin, parent.Run
	for slot, h := range parent.Has.All() {
		if h.At.Before(p.StartedAt.Add(fact.Tick)) && p.Has.Get(slot) == nil {
			p.Has.inherit(slot, h)
		}
	}
}

// Restore gives a process what a checkpoint says that it held.
func (p *Process) Restore(slot Slot, h *Holding) {
	if h.Taker.ProcessID == p.ProcessID {
		p.Has.Put(slot, h)
		p.Has.tidy(slot)
	} else {
		p.Has.inherit(slot, h)
	}
}

// Caller returns the process that made a call, or nil if there is no room for it.
func (t *Tree) Caller(by fact.Caller) *Process {
	t.HeardAt = clock.Later(t.HeardAt, by.At)
	p := t.Find(by.ID())
	if p == nil {
		if p = t.add(by.ID(), by.At); p == nil {
			return nil
		}
		p.Origin = by.Top
		if parent := t.Find(by.Parent); parent != nil {
			p.StartedAt = clock.Earlier(by.At, parent.StartedAt.Add(time.Duration(p.Start-parent.Start)*fact.Tick))
			t.adopt(p, parent)
		} else if top := t.Find(by.Top); top != nil {
			p.Origin = top.Origin
		}
	}
	p.rename(by.Process.Name)
	p.heardAt = max(p.heardAt, momentOf(by.At))
	t.noteDescriptors(p, by.Descriptors)
	return p
}

func (t *Tree) fork(forked fact.Forked) {
	parent := t.Caller(forked.Caller)
	child := t.Find(forked.Child) // a scan can come first
	if child == nil {
		child = t.add(forked.Child, forked.At)
	}
	if parent == nil || child == nil || child.Born {
		return
	}
	child.Born, child.heardAt, child.StartedAt = true, max(child.heardAt, momentOf(forked.At)), forked.At
	child.Program, child.ForkedBy, child.Parent = parent.Program, parent.Run, parent.PID
	// A scan may have taken it for the container's origin before its fork by the runtime was heard of.
	if child.ProcessID != t.Origin {
		child.Origin = parent.Origin
	}
	child.Has, child.Descriptors, child.ExecAt = parent.Has.fork(), parent.Descriptors, time.Time{}
	if child.ScannedAt.IsZero() {
		child.Name, child.Script = parent.Name, parent.Script
	}
}

func (t *Tree) exec(exec fact.Execed) {
	if p := t.Find(exec.ID()); p != nil {
		p.Name = exec.Process.Name
	}
	p := t.Caller(exec.Caller)
	if p == nil || !exec.At.After(p.ExecAt) {
		return
	}
	p.Program, p.ExecAt, p.WritesAtExec = t.flow.newProgram(), exec.At, exec.Writes
	if p.ScannedAt.Before(exec.At) {
		p.Scanned = Scanned{}
	}
	if p.Origin == p.ProcessID && t.Console.Number == 0 {
		t.Console = exec.Outputs[0]
	}
	if p.Has.own.len() > 0 {
		t.flow.Log.Changed()
	}
}

func (t *Tree) exit(exit fact.Exited) {
	t.HeardAt = clock.Later(t.HeardAt, exit.At)
	if t.ended != nil && len(t.ended) < maxProcesses {
		t.ended[exit.ID()] = true
	}
	p := t.Find(exit.ID())
	if p == nil {
		return
	}
	if parent := t.Find(exit.Parent); parent != nil {
		t.noteDescriptors(parent, exit.Descriptors)
	}
	t.end(p, false)
}

// end removes a process. unsure says that it may have opened something else, unseen, before it went.
func (t *Tree) end(p *Process, unsure bool) {
	delete(t.Processes, p.PID)
	for _, child := range t.Processes {
		if child.Parent == p.PID {
			child.Parent = p.Parent
		}
	}
	// A helper that a script started before it became the server does not speak for the server.
	heir := t.Find(p.ForkedBy.ProcessID)
	if heir != nil && heir.Program != p.ForkedBy.Program {
		heir = nil
	}
	for slot, h := range p.Has.own.all {
		if unsure {
			h = new(*h)
			h.Unsure, h.unpacked = true, false
		}
		if heir != nil && heir.IsWrapper() {
			t.substitute(p, slot, h)
		}
		if heir != nil {
			t.offer(heir, slot, h, FromChild, heir.reads(p.Outputs[0]))
		} else {
			t.leave(p.Origin, slot, h)
		}
	}
	if p.Has.own.len() > 0 {
		t.flow.Log.Changed()
	}
}

// reads says whether a process gets a child's output: by a pipe that is not its own output, or by a file that it has open.
func (p *Process) reads(output fact.Inode) bool {
	return output != p.Outputs[0] && (output.Dev == 0 || slices.Contains(p.Outputs[1:], output))
}

// leave keeps a holding that has outlived its holder, since old bytes do not vanish with their reader.
func (t *Tree) leave(origin fact.ProcessID, slot Slot, h *Holding) {
	if t.Origin.PID != 0 && origin != t.Origin || t.Left[origin] == nil && len(t.Left) >= maxOrigins {
		return
	}
	if t.Left[origin] == nil {
		if t.Left == nil {
			t.Left = map[fact.ProcessID]*Holdings{}
		}
		t.Left[origin] = &Holdings{}
	}
	left := t.Left[origin]
	if old := left.Get(slot); old == nil && left.own.len() >= maxHoldings {
		t.flow.Log.Lost(t.ID, fact.Opens, h.At)
	} else if old == nil || h.At.After(old.At) {
		left.Put(slot, h)
		left.tidy(slot)
	}
}

// maxOrigins bounds Left until a scan has told the container's own origin from those of exec sessions.
const maxOrigins = 16
