package process

import (
	"slices"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/clock"
)

// severalOpens is the fewest that have a rhythm.
const severalOpens = 3

// Habit counts one program's opens of one key, its children's included.
type Habit struct {
	LastOpen time.Time
	// Versions is how many it has opened.
	Versions int
	// Opens are those of one version: the last that it opened several times, or else the one it opened most.
	Opens fact.Repeats

	// counters name the kernel's counts for the previous version and for this one.
	counters []fact.Counter
	children fact.Repeats
}

// note says whether the count is news worth saving.
func (h *Habit) note(r fact.Repeats) bool {
	const enough = 8
	before := h.Opens
	h.LastOpen = clock.Later(h.LastOpen, r.Last)
	if r.Spaced >= severalOpens || before.Spaced < severalOpens && r.Opens >= before.Opens {
		h.Opens = r
	}
	return h.Opens.Opens > 1 && min(h.Opens.Opens, enough) != min(before.Opens, enough)
}

func (h *Habit) follow(counter fact.Counter) {
	h.counters = append(slices.Clone(h.counters[max(0, len(h.counters)-1):]), counter)
}

func (h *Habit) noteChild(at time.Time, newVersion bool) bool {
	// One open for each change is no rhythm.
	if newVersion && h.children.Spaced < severalOpens {
		h.children = fact.Repeats{}
	}
	h.children.Add(at)
	return h.note(h.children)
}

func (h *Habit) recount(counts map[fact.Counter]fact.Repeats) (changed bool) {
	for _, counter := range h.counters {
		if repeats, ok := counts[counter]; ok && h.note(repeats) {
			changed = true
		}
	}
	// The count of a replaced version is final.
	if last := len(h.counters) - 1; last > 0 && counts[h.counters[last]].Opens > 0 {
		h.counters = slices.Clone(h.counters[last:])
	}
	return changed
}
