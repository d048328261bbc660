package process

import (
	"iter"
	"maps"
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
		if p.Absences = min(p.Absences+1, maxAbsences+1); p.Absences > maxAbsences {
			t.flow.Log.Lost(t.ID, fact.Lookups, version.OpenedAt)
			return
		}
	}
	h := &Holding{Version: version, Via: ByOpen, At: version.OpenedAt}
	t.gain(p, slot, h)
	if counter != nil {
		h.Habit.follow(*counter)
	}
	p.Has.tidy(slot)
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
	if old == nil && p.Has.own.len() >= maxHoldings {
		t.flow.Log.Lost(t.ID, fact.Opens, h.At)
		return
	}
	if old != nil && old.Taker == p.Run && (old.Via == ByOpen) == (h.Via == ByOpen) {
		h.Habit = old.Habit
		if old.unpacked {
			h.Habit = new(*old.Habit) // or it would keep all of old
		}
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
// The caller may change a holding's Version, but not keep the holding.
func (f *Flow) Holdings() iter.Seq2[Slot, *Holding] {
	return func(yield func(Slot, *Holding) bool) {
		for t := range f.tables() {
			for slot, h := range t.loose {
				if h != nil && (!yield(slot, h) || h.Displaced != nil && !yield(slot, h.Displaced)) {
					return
				}
			}
			if !t.packs.revise(yield) {
				return
			}
		}
	}
}

// RenameVolume moves every holding of a volume to its new name.
func (f *Flow) RenameVolume(from, to string) {
	for t := range f.tables() {
		for slot, h := range maps.Collect(t.all) {
			if slot.Volume == from {
				delete(t.loose, slot)
				t.packs.remove(slot)
				t.put(Slot{to, slot.Key, slot.Kind}, h)
			}
		}
	}
}

// Size counts the entries of all tables of holdings, and how many of them are packed.
func (f *Flow) Size() (entries, packed int) {
	for t := range f.tables() {
		entries, packed = entries+t.len(), packed+len(t.packs.all())
	}
	return entries, packed
}

// tables yields each table of holdings once.
func (f *Flow) tables() iter.Seq[*table] {
	return func(yield func(*table) bool) {
		var seen map[*table]bool
		more := true
		once := func(t *table) {
			if t == nil || seen[t] {
				return
			} else if seen == nil {
				seen = map[*table]bool{}
			}
			seen[t], more = true, more && yield(t)
		}
		visit := func(hs *Holdings) {
			more = more && (hs.own.len() == 0 || yield(&hs.own))
			once(hs.shared)
			once(hs.whole) // the next child gets it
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
	t.eachHabit(func(habit *Habit) { counters = append(counters, habit.Counters...) })
	return counters
}

// Recount takes in those counts.
func (t *Tree) Recount(counts map[fact.Counter]fact.Repeats) {
	t.eachHabit(func(habit *Habit) {
		if habit.recount(counts) {
			t.flow.Log.Changed()
		}
	})
}

func (t *Tree) eachHabit(do func(*Habit)) {
	for _, p := range t.Processes {
		visit := func(_ Slot, h *Holding) bool {
			if p.Opened(h) {
				do(h.Habit)
			}
			return true
		}
		for slot, h := range p.Has.own.loose {
			visit(slot, h)
		}
		p.Has.own.packs.revise(visit)
	}
}
