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
//  6. What came by one route is renewed only by that route (trail.go).
//
// The package only observes. Package delivery says who is behind.
package process

import (
	"iter"
	"maps"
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
}

// Holdings is what one process or file has. The zero value is empty.
type Holdings struct {
	// shared never changes, so that a fork copies nothing.
	shared *snapshot
	// own lies over it. A nil entry hides one there.
	own map[Slot]*Holding
	// whole is both together, until own changes.
	whole *snapshot
}

type snapshot struct{ slots map[Slot]*Holding }

// Get returns nil if the slot is empty.
func (hs *Holdings) Get(slot Slot) *Holding {
	if h, has := hs.own[slot]; has || hs.shared == nil {
		return h
	}
	return hs.shared.slots[slot]
}

// Put fills a slot, or with nil empties it.
func (hs *Holdings) Put(slot Slot, h *Holding) {
	if hs.own == nil {
		hs.own = map[Slot]*Holding{}
	}
	hs.own[slot], hs.whole = h, nil
}

// All yields every holding.
func (hs *Holdings) All() iter.Seq2[Slot, *Holding] {
	return func(yield func(Slot, *Holding) bool) {
		for slot, h := range hs.own {
			if h != nil && !yield(slot, h) {
				return
			}
		}
		if hs.shared == nil {
			return
		}
		for slot, h := range hs.shared.slots {
			if _, hidden := hs.own[slot]; !hidden && !yield(slot, h) {
				return
			}
		}
	}
}

// Empty says whether nothing has ever been put in.
func (hs *Holdings) Empty() bool { return len(hs.own) == 0 && hs.shared == nil }

// inherit is for holdings that no fork has made, and that share nothing yet.
func (hs *Holdings) inherit(slot Slot, h *Holding) {
	if hs.shared == nil {
		hs.shared = &snapshot{map[Slot]*Holding{}}
	}
	hs.shared.slots[slot], hs.whole = h, nil
}

// fork returns holdings that start out the same.
func (hs *Holdings) fork() Holdings {
	if len(hs.own) == 0 {
		return Holdings{shared: hs.shared}
	}
	if hs.whole == nil {
		hs.whole = &snapshot{maps.Collect(hs.All())}
	}
	return Holdings{shared: hs.whole}
}
