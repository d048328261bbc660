package process

import (
	"iter"
	"slices"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/clock"
	"github.com/mountsight/mountsight/pkg/api"
)

// Limits of one process.
const (
	maxHoldings = 16384
	maxAbsences = 128
)

// Log is told what the rest of the model must know.
type Log interface {
	// Changed says that something has happened that a checkpoint should hold.
	Changed()
	// Lost owns up to events of a container that did not fit, or that could not be followed.
	Lost(container string, streams fact.Streams, at time.Time)
}

// Flow is one pod's processes, and the files that they wrote.
type Flow struct {
	// Trees has each container's processes, by its ID. An init container can come and go before any scan.
	Trees map[string]*Tree
	// Copies are the written files that hold something.
	Copies map[fact.Inode]*Copy
	// Forgetful is set once a file may have been written that is missing from Copies.
	Forgetful bool
	// Programs is the last number given to one.
	Programs uint64
	// Refusal is the last signal that a process was not allowed to send.
	Refusal *Refusal
	// Blanks are the latest files whose writers held nothing yet.
	Blanks []*Copy
	Log    Log
}

// Refusal is a signal that met EPERM.
type Refusal struct {
	At        time.Time
	Container string
	Process   api.Process
}

// Tree returns a container's, adding it if it is new.
func (f *Flow) Tree(container string) *Tree {
	if f.Trees[container] == nil {
		if f.Trees == nil {
			f.Trees = map[string]*Tree{}
		}
		f.Trees[container] = &Tree{ID: container, Processes: map[int]*Process{}}
	}
	t := f.Trees[container]
	t.flow = f
	return t
}

// Apply takes in the calls that name no volume.
func (f *Flow) Apply(call fact.ContainerCall) {
	t := f.Tree(call.By().Container)
	switch call := call.(type) {
	case fact.Forked:
		t.fork(call)
	case fact.Execed:
		t.exec(call)
	case fact.Exited:
		t.exit(call)
	case fact.Written:
		t.write(call)
	case fact.CopyOpened:
		t.openCopy(call)
	case fact.Signalled:
		t.signal(call)
	}
}

// Open takes in a process's own open, listing or failed look-up.
func (t *Tree) Open(p *Process, slot Slot, version Version, counter *fact.Counter) {
	old := p.Has.Get(slot)
	if p.Opened(old) && version.OpenedAt.Before(old.At) {
		return
	}
	if old == nil && slot.Kind == Absence {
		if p.Absences++; p.Absences > maxAbsences {
			t.flow.Log.Lost(t.ID, fact.Lookups, version.OpenedAt)
			return
		}
	}
	h := &Holding{Version: version, Via: ByOpen, At: version.OpenedAt}
	t.gain(p, slot, h)
	if counter != nil {
		h.Habit.follow(*counter)
	}
}

// offer gives a process a version from a child or a pipe, unless it has opened the key itself or has a later one.
// told says whether the way that it came by could have carried the bytes.
func (t *Tree) offer(p *Process, slot Slot, from *Holding, via Via, told bool) {
	old := p.Has.Get(slot)
	if old != nil && (p.Opened(old) || !from.At.After(old.At)) {
		return
	}
	same := old != nil && old.Taker == p.Run && old.Generation == from.Generation && slot.Kind == Content &&
		old.Copy == nil && from.Copy == nil
	h := &Holding{Version: from.Version, Via: via, At: from.At, Copy: from.Copy, Unsure: from.Unsure}
	if slot.Kind == Content {
		h.Overheard, h.Untold = !told && p.hadOther(slot, h), !told && (old == nil || old.Untold)
		h.Trail = p.trailFromChild(old, from, told)
	}
	// A loop that runs cat changes nothing but the count.
	if same && !old.Unsure && old.Untold == h.Untold && slices.EqualFunc(old.Trail, h.Trail, Route.same) {
		h = old
	} else {
		t.gain(p, slot, h)
	}
	if h.Habit.noteChild(from.At, !same) {
		t.flow.Log.Changed()
	}
}

// hadOther says whether a process has other bytes of a key than these, or knows it to be absent.
func (p *Process) hadOther(slot Slot, h *Holding) bool {
	if old := p.Has.Get(slot); old != nil {
		return old.Overheard ||
			old.Generation != h.Generation && (!h.File.Digest.Known() || old.File.Digest != h.File.Digest)
	}
	slot.Kind = Absence
	return p.Has.Get(slot) != nil
}

// gain makes p the taker of a holding, and passes that on to whatever p has open for writing.
func (t *Tree) gain(p *Process, slot Slot, h *Holding) {
	old := p.Has.Get(slot)
	h.Taker, h.Habit = p.Run, &Habit{}
	if old == nil && len(p.Has.own) >= maxHoldings {
		t.flow.Log.Lost(t.ID, fact.Opens, h.At)
		return
	}
	if old != nil && old.Taker == p.Run && (old.Via == ByOpen) == (h.Via == ByOpen) {
		h.Habit = old.Habit
	}
	if h.Habit.Versions == 0 || old.Generation != h.Generation {
		h.Habit.Versions++
	}
	h.Habit.LastOpen = clock.Later(h.Habit.LastOpen, h.At)
	if h.Copy != nil && old != nil {
		// Only one step back is kept, and never one through the same file.
		h.Displaced = old
		if old.Copy != nil && old.Copy.Name == h.Copy.Name {
			h.Displaced = old.Displaced
		}
		if h.Displaced != nil {
			h.Displaced = new(*h.Displaced)
			h.Displaced.Displaced = nil
		}
	}
	p.Has.Put(slot, h)
	t.flow.Log.Changed()
	t.passOn(p, slot, h)
}

// Holdings yields what every process and file has. One that is shared may come more than once.
func (f *Flow) Holdings() iter.Seq2[Slot, *Holding] {
	return func(yield func(Slot, *Holding) bool) {
		for slots := range f.tables() {
			for slot, h := range slots {
				if h != nil && (!yield(slot, h) || h.Displaced != nil && !yield(slot, h.Displaced)) {
					return
				}
			}
		}
	}
}

// Size counts the entries of all tables of holdings.
func (f *Flow) Size() (entries int) {
	for slots := range f.tables() {
		entries += len(slots)
	}
	return entries
}

// tables yields each map of holdings once.
func (f *Flow) tables() iter.Seq[map[Slot]*Holding] {
	return func(yield func(map[Slot]*Holding) bool) {
		var seen map[*snapshot]bool
		more := true
		visit := func(hs *Holdings) {
			more = more && (len(hs.own) == 0 || yield(hs.own))
			if hs.shared == nil || seen[hs.shared] {
				return
			} else if seen == nil {
				seen = map[*snapshot]bool{}
			}
			seen[hs.shared], more = true, more && yield(hs.shared.slots)
		}
		for _, t := range f.Trees {
			for _, p := range t.Processes {
				visit(&p.Has)
			}
			for _, left := range t.Left {
				visit(left)
			}
			for _, pipe := range t.Pipes {
				visit(&pipe.Has)
			}
		}
		for _, cp := range f.Copies {
			visit(&cp.Has)
		}
	}
}

// Counters names the kernel's counts of the opens that followed first ones.
func (t *Tree) Counters() (counters []fact.Counter) {
	for habit := range t.habits() {
		counters = append(counters, habit.Counters...)
	}
	return counters
}

// Recount takes in those counts.
func (t *Tree) Recount(counts map[fact.Counter]fact.Repeats) {
	for habit := range t.habits() {
		if habit.recount(counts) {
			t.flow.Log.Changed()
		}
	}
}

func (t *Tree) habits() iter.Seq[*Habit] {
	return func(yield func(*Habit) bool) {
		for _, p := range t.Processes {
			for _, h := range p.Has.own {
				if p.Opened(h) && !yield(h.Habit) {
					return
				}
			}
		}
	}
}
