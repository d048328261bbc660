package process

import (
	"cmp"
	"slices"
	"strings"
	"time"
	"unique"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/pkg/api"
)

// mostLoose holdings of a process are kept whole. Its further opens of keys are packed.
const mostLoose = 32

// packed is a Holding that a process has by its own open of a key, in a fifteenth of the room. What it has
// in common with the same key in other pods, and with the process's other keys, is stored once.
type packed struct {
	what unique.Handle[packedKey]
	how  unique.Handle[packedOpen]
	at   int64
	// opens is nil until there has been a second.
	opens           *packedOpens
	inode           uint64
	inodeGeneration uint32
	copied          bool
}

type packedOpens struct {
	fact.Repeats
	lastOpen time.Time
}

// opensOf is zero for a single open.
func opensOf(h *Holding) packedOpens {
	if h.Habit.Opens.Opens <= 1 && h.Habit.LastOpen.Sub(h.At) < fact.Tick {
		return packedOpens{}
	}
	return packedOpens{h.Habit.Opens, h.Habit.LastOpen}
}

type packedKey struct {
	volume, key string
	file        fact.File
}

type packedOpen struct {
	generation  string
	kubeletMade bool
	by          api.Process
	replacedAt  time.Time
	taker       Run
	versions    int
	// counter lacks the inode, and is zero if the kernel keeps no count.
	counter fact.Counter
}

// pack leaves out the count of the previous version's opens, and a count of one.
func pack(slot Slot, h *Holding) (p packed, fits bool) {
	p = packed{at: h.At.UnixNano(), copied: h.Copied}
	if slot.Kind != Content || h.Via != ByOpen || h.Copy != nil || h.Unsure || len(h.Trail) > 0 ||
		!h.OpenedAt.Equal(h.At) || !p.openedAt().Equal(h.At) {
		return p, false
	}
	how := packedOpen{h.Generation, h.KubeletMade, h.OpenedBy, h.ReplacedAt, h.Taker, h.Habit.Versions, fact.Counter{}}
	if last := len(h.Habit.Counters) - 1; last >= 0 {
		how.counter = h.Habit.Counters[last]
		p.inode, p.inodeGeneration = how.counter.Inode, how.counter.InodeGeneration
		how.counter.Inode, how.counter.InodeGeneration = 0, 0
	}
	if opens := opensOf(h); opens != (packedOpens{}) {
		p.opens = new(opens)
	}
	p.what, p.how = unique.Make(packedKey{slot.Volume, slot.Key, h.File}), unique.Make(how)
	return p, true
}

func (p *packed) openedAt() time.Time { return time.Unix(0, p.at).UTC() }

func (p *packed) slot() Slot { return Slot{Volume: p.what.Value().volume, Key: p.what.Value().key} }

func (p *packed) counter() (counter fact.Counter, counted bool) {
	counter = p.how.Value().counter
	counter.Inode, counter.InodeGeneration = p.inode, p.inodeGeneration
	return counter, counter != fact.Counter{}
}

// unpacked is room for a Holding and all that it points to.
type unpacked struct {
	holding  Holding
	habit    Habit
	counters [1]fact.Counter
}

func (p *packed) unpack(into *unpacked) *Holding {
	how, at := p.how.Value(), p.openedAt()
	into.habit = Habit{LastOpen: at, Versions: how.versions}
	if p.opens != nil {
		into.habit.Opens, into.habit.LastOpen = p.opens.Repeats, p.opens.lastOpen
	}
	if counter, counted := p.counter(); counted {
		into.counters[0], into.habit.Counters = counter, into.counters[:]
	}
	into.holding = Holding{
		Version: Version{how.generation, p.what.Value().file, how.kubeletMade, at, how.by, how.replacedAt},
		Taker:   how.taker, Via: ByOpen, At: at, Habit: &into.habit, Copied: p.copied, unpacked: true,
	}
	return &into.holding
}

// packs is a table of packed holdings. A nil one is empty.
type packs struct {
	// sorted is in the order of the slots.
	sorted []packed
	// last is the latest to have been unpacked, from lastOf. A verdict asks for each several times.
	last   *Holding
	lastOf packed
}

func (ps *packs) all() []packed {
	if ps == nil {
		return nil
	}
	return ps.sorted
}

func (ps *packs) find(slot Slot) (at int, found bool) {
	if ps == nil || slot.Kind != Content {
		return 0, false
	}
	return slices.BinarySearchFunc(ps.sorted, slot, func(p packed, slot Slot) int {
		other := p.slot()
		return cmp.Or(strings.Compare(other.Volume, slot.Volume), strings.Compare(other.Key, slot.Key))
	})
}

func (ps *packs) get(slot Slot) *Holding {
	at, found := ps.find(slot)
	if !found {
		return nil
	}
	if p := ps.sorted[at]; p != ps.lastOf {
		ps.last, ps.lastOf = p.unpack(new(unpacked)), p
	}
	return ps.last
}

// with returns the table, which it makes if need be.
func (ps *packs) with(p packed) *packs {
	if ps == nil {
		ps = &packs{}
	}
	if at, found := ps.find(p.slot()); found {
		ps.sorted[at] = p
	} else {
		ps.sorted = slices.Insert(ps.sorted, at, p)
	}
	return ps
}

func (ps *packs) remove(slot Slot) {
	if at, found := ps.find(slot); found {
		ps.sorted = slices.Delete(ps.sorted, at, at+1)
	}
}

// revise yields each holding for a moment, and keeps what that has changed.
func (ps *packs) revise(yield func(Slot, *Holding) bool) bool {
	if len(ps.all()) == 0 {
		return true
	}
	room := new(unpacked)
	for i := range ps.sorted {
		slot, h := ps.sorted[i].slot(), ps.sorted[i].unpack(room)
		version, opens := h.Version, opensOf(h)
		more := yield(slot, h)
		if h.Version != version || opensOf(h) != opens {
			ps.sorted[i], _ = pack(slot, h)
		}
		if !more {
			return false
		}
	}
	return true
}
