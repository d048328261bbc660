package delivery

import (
	"slices"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/clock"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/model/process"
)

// A rhythm is a guess. It chooses a cause or a grace, excuses a dead watch, or turns a failure
// into unknown. It never makes a pass.

// startUp is how long a program is taken to need to load its files.
const startUp = time.Minute

// Rhythm is how a program comes back to a file, by opens or by stat calls.
type Rhythm struct {
	LastAt time.Time
	// Again is set if it has come back at all since it started up, and Often if it keeps doing so.
	Again, Often bool
	// Period is set if it does so on a timer. Otherwise it opens the file when it needs it.
	Period time.Duration
	// polls is Often, over more than a moment.
	polls bool
}

// rhythm is the one place that reads a count of calls.
func rhythm(r fact.Repeats) Rhythm {
	// Many programs open a file two or three times as they load it.
	const several, many = 3, 8
	const slow = 10 * time.Second
	out := Rhythm{LastAt: r.Last, Again: r.Spaced > 1, polls: r.Spaced >= several}
	out.Often = r.Opens >= several && r.Spaced > 1 || r.Opens >= many
	// A timer is late now and then, and a few requests or retries can be evenly spaced too.
	if out.polls && 10*r.Steady >= 7*(r.Gaps-1) &&
		(r.Steady >= 4 || r.Exact > 0 && (r.Steady >= 3 || r.Period >= slow)) {
		out.Period = r.Period
	}
	return out
}

// rhythmOf is that of the program that a process runs. A launcher's says nothing of what it starts.
func (u *use) rhythmOf(p *process.Process, h *process.Holding) Rhythm {
	habit := h.Habit
	if h.Taker.Program != p.Program {
		return Rhythm{LastAt: habit.LastOpen}
	}
	out := rhythm(habit.Opens)
	out.LastAt, out.Again = habit.LastOpen, out.Again || habit.Versions > 1
	// An entrypoint retries until its database is up, and then never comes back.
	const longestStart = 5 * time.Minute
	opening, asOf := out.LastAt.Sub(clock.Later(p.StartedAt, p.ExecAt)), u.Pod.SeenAt
	// A control plane opens its kubeconfig many times as it starts, however soon after that a renewal comes.
	if !h.ReplacedAt.IsZero() && !u.isStaticPods() {
		asOf = h.ReplacedAt
	}
	if h.Taker == p.Run && opening < longestStart && asOf.Sub(out.LastAt) > max(3*opening, startUp) {
		return Rhythm{LastAt: out.LastAt, polls: out.polls && opening > startUp}
	}
	return out
}

// statsPoll tells polling from a loader that looks at its files a few times. Stat calls are reported only for a while.
func statsPoll(s model.Stats) bool {
	const loading, slowest = 5 * time.Second, 20 * time.Second
	span := s.Last.Sub(s.First)
	return rhythm(s.Repeats).polls && span >= loading || span >= slowest
}

// polls says whether a process would notice a change without being told.
func (u *use) polls(p *process.Process) bool {
	if slices.Contains(u.Unprompted[:], p.PID) || u.FileStats.Process.PID == p.PID && statsPoll(u.FileStats) {
		return true
	}
	for slot, h := range p.Has.Glance() {
		if slot.Volume == u.Volume.Name && h.Taker == p.Run && u.rhythmOf(p, h).polls {
			return true
		}
	}
	return false
}

// pollsFor says whether a process's watch is spare: it polls, or it does not read and another polls.
func (u *use) pollsFor(pid int) bool {
	if p := u.Container.Tree.Processes[pid]; p != nil && u.takes(p) {
		return u.polls(p)
	}
	return slices.ContainsFunc(u.byAge(), u.polls)
}

// takes says whether a process has itself taken any key of the volume, or had a child do so.
func (u *use) takes(p *process.Process) bool {
	for slot, h := range p.Has.Glance() {
		if slot.Volume == u.Volume.Name && slot.Kind == process.Content && h.Taker.ProcessID == p.ProcessID {
			return true
		}
	}
	return false
}
