// Package process follows the versions of keys through one pod's processes and files.
//
// A version travels in these ways, and no clock has a say in any:
//
//  1. A process holds what it opened, or that it found nothing (Open).
//  2. A child starts with what its parent holds, and keeps that over an exec (tree.go).
//  3. At its exit it leaves what it has gained to the program that forked it (tree.go).
//  4. What a process holds goes into each file that it writes, and what it gains into each file and
//     pipe that it has open. A process that opens the file, or reads the pipe, gains it (copy.go).
//  5. Nothing that reaches a program in these ways replaces what it has opened itself (Tree.offer).
//  6. What came by one route is renewed only by that route, and appending to a file renews nothing (trail.go).
//
// The package only observes. Package delivery says who is behind.
package process

import (
	"iter"
	"slices"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/pkg/api"
)

// Slot names what can be held.
type Slot struct {
	Volume, Key string
	Kind        Kind
}

// Kind says what a process learnt of a Slot's key.
type Kind string

// Kinds.
const (
	Content Kind = ""
	// Listing is which keys a directory has. The Key "" is the volume.
	Listing Kind = "listing"
	// Absence is that the key was not there.
	Absence Kind = "absence"
)

// Version is what one open of a key found.
type Version struct {
	Generation string
	// File has no digest until the agent has read the generation.
	File fact.File
	// KubeletMade marks a token or the like. Every client of the API has one, so it does not pass to children or files.
	KubeletMade bool
	OpenedAt    time.Time
	OpenedBy    api.Process
	// ReplacedAt is when the disk ceased to have these bytes, or zero.
	ReplacedAt time.Time
}

// Run is one program in one process. A fork keeps the Program, and an exec gives it a new one.
type Run struct {
	fact.ProcessID
	Program uint64
}

// Via says how a program came by a version.
type Via string

// Ways to come by a version.
const (
	ByOpen    Via = "open"
	FromChild Via = "child"
	FromPipe  Via = "pipe"
)

// Holding is a version that a process has. Its children share it, so only what a scan adds to the Version changes.
type Holding struct {
	Version
	// Taker gained it, at At. Any other holder has it from Taker by fork or exec.
	Taker Run
	Via   Via
	At    time.Time
	// Copy is the last file that it came through, if any.
	Copy *Passage
	// Unsure is set if the process may just as well have another version.
	Unsure bool
	// Overheard is set if it took the place of other bytes, and came from a child whose output the Taker did not read.
	Overheard bool
	// Untold is set if it has only ever come from such children. The Taker then has no bytes to write.
	Untold bool
	Trail  Trail
	// Habit is the Taker's. It is never nil.
	Habit *Habit
	// Displaced is what the Taker had before Copy, which may yet turn out to be a PID file.
	Displaced *Holding
	// Copied is set once the Taker has written it to a file of the key's name.
	Copied bool

	// unpacked is set if it was made from a packed one, so that its address says nothing.
	unpacked bool
}

// Identity is equal for the holdings of one slot that are one and the same.
type Identity struct {
	whole *Holding
	taker Run
	at    time.Time
}

// Identity is zero for nil.
func (h *Holding) Identity() Identity {
	if h != nil && h.unpacked {
		return Identity{taker: h.Taker, at: h.At}
	}
	return Identity{whole: h}
}

// Holdings is what one process or file has. The zero value is empty.
type Holdings struct {
	// shared gains and loses nothing, so that a fork copies nothing.
	shared *table
	// own lies over it. A nil entry hides one there.
	own table
	// whole is both together, until own changes.
	whole *table
}

// table has each slot either loose or packed.
type table struct {
	loose map[Slot]*Holding
	packs *packs
}

func (t *table) len() int { return len(t.loose) + len(t.packs.all()) }

func (t *table) has(slot Slot) bool {
	_, loose := t.loose[slot]
	_, packed := t.packs.find(slot)
	return loose || packed
}

func (t *table) get(slot Slot) (h *Holding, has bool) {
	if h, has = t.loose[slot]; has {
		return h, true
	}
	h = t.packs.get(slot)
	return h, h != nil
}

func (t *table) put(slot Slot, h *Holding) {
	if t.loose == nil {
		t.loose = map[Slot]*Holding{}
	}
	t.loose[slot] = h
	t.packs.remove(slot)
}

// putPacked is put for a holding that nothing will change through its address.
func (t *table) putPacked(slot Slot, h *Holding) {
	if p, fits := pack(slot, h); fits {
		delete(t.loose, slot)
		t.packs = t.packs.with(p)
	} else {
		t.put(slot, h)
	}
}

// each yields the holdings that another table does not hide. Packed ones are unpacked into room, or with nil anew.
func (t *table) each(over *table, room *unpacked, yield func(Slot, *Holding) bool) bool {
	hidden := func(slot Slot) bool { return over != nil && over.has(slot) }
	for slot, h := range t.loose {
		if h != nil && !hidden(slot) && !yield(slot, h) {
			return false
		}
	}
	for _, p := range t.packs.all() {
		into := room
		if into == nil {
			into = new(unpacked)
		}
		if !hidden(p.slot()) && !yield(p.slot(), p.unpack(into)) {
			return false
		}
	}
	return true
}

func (t *table) all(yield func(Slot, *Holding) bool) { t.each(nil, nil, yield) }

// Get returns nil if the slot is empty.
func (hs *Holdings) Get(slot Slot) *Holding {
	h, has := hs.own.get(slot)
	if !has && hs.shared != nil {
		h, _ = hs.shared.get(slot)
	}
	return h
}

// Put fills a slot, or with nil empties it.
func (hs *Holdings) Put(slot Slot, h *Holding) {
	hs.own.put(slot, h)
	hs.whole = nil
}

// tidy packs a holding that has just been put, if there are many.
func (hs *Holdings) tidy(slot Slot) {
	if h := hs.own.loose[slot]; h != nil && len(hs.own.loose) > mostLoose {
		hs.own.putPacked(slot, h)
	}
}

// All yields every holding.
func (hs *Holdings) All() iter.Seq2[Slot, *Holding] { return hs.yielding(nil) }

// Glance is a cheaper All, whose holdings are good only until the next is yielded.
func (hs *Holdings) Glance() iter.Seq2[Slot, *Holding] {
	if hs.own.packs == nil && (hs.shared == nil || hs.shared.packs == nil) {
		return hs.All()
	}
	return hs.yielding(new(unpacked))
}

func (hs *Holdings) yielding(room *unpacked) iter.Seq2[Slot, *Holding] {
	return func(yield func(Slot, *Holding) bool) {
		if hs.own.each(nil, room, yield) && hs.shared != nil {
			hs.shared.each(&hs.own, room, yield)
		}
	}
}

// Most is a bound on how many holdings there are.
func (hs *Holdings) Most() int {
	if hs.shared == nil {
		return hs.own.len()
	}
	return hs.own.len() + hs.shared.len()
}

// Empty says whether nothing has ever been put in.
func (hs *Holdings) Empty() bool { return hs.own.len() == 0 && hs.shared == nil }

// inherit is for holdings that no fork has made, and that share nothing yet.
func (hs *Holdings) inherit(slot Slot, h *Holding) {
	if hs.shared == nil {
		hs.shared = &table{}
	}
	if hs.whole = nil; h.unpacked {
		hs.shared.putPacked(slot, h)
	} else {
		hs.shared.put(slot, h)
	}
}

// fork returns holdings that start out the same.
func (hs *Holdings) fork() Holdings {
	if hs.own.len() == 0 {
		return Holdings{shared: hs.shared}
	}
	if hs.whole == nil {
		hs.whole = &table{loose: map[Slot]*Holding{}}
		if own := hs.own.packs.all(); len(own) > 0 {
			hs.whole.packs = &packs{sorted: slices.Clone(own)}
		}
		hs.whole.addLoose(&hs.own, nil)
		if hs.shared != nil {
			hs.whole.addLoose(hs.shared, &hs.own)
			for _, p := range hs.shared.packs.all() {
				if !hs.own.has(p.slot()) {
					hs.whole.packs = hs.whole.packs.with(p)
				}
			}
		}
	}
	return Holdings{shared: hs.whole}
}

func (t *table) addLoose(from, over *table) {
	for slot, h := range (&table{loose: from.loose}).all {
		if over == nil || !over.has(slot) {
			t.loose[slot] = h
		}
	}
}

// markCopied notes that a holding's taker has written it to a file of the key's name.
func (hs *Holdings) markCopied(slot Slot, h *Holding) {
	h.Copied = true
	if at, found := hs.own.packs.find(slot); found {
		hs.own.packs.sorted[at].copied = true
	}
}

// kept returns a holding from Glance that is good for longer.
func (hs *Holdings) kept(slot Slot, h *Holding) *Holding {
	if h.unpacked {
		return hs.Get(slot)
	}
	return h
}
