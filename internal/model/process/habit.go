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
	// Counters name the kernel's counts for the previous version and for this one.
	Counters []fact.Counter
	// Children are the opens that its children have made.
	Children fact.Repeats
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
	h.Counters = append(slices.Clone(h.Counters[max(0, len(h.Counters)-1):]), counter)
}

func (h *Habit) noteChild(at time.Time, newVersion bool) bool {
	// One open for each change is no rhythm.
	if newVersion && h.Children.Spaced < severalOpens {
		h.Children = fact.Repeats{}
	}
	h.Children.Add(at)
	return h.note(h.Children)
}

func (h *Habit) recount(counts map[fact.Counter]fact.Repeats) (changed bool) {
	for _, counter := range h.Counters {
		if repeats, ok := counts[counter]; ok && h.note(repeats) {
			changed = true
		}
	}
	// The count of a replaced version is final.
	if last := len(h.Counters) - 1; last > 0 && counts[h.Counters[last]].Opens > 0 {
		h.Counters = slices.Clone(h.Counters[last:])
	}
	return changed
}
