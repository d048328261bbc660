// Package coverage answers one question: did the agent see every event of this
// kind, from this container, between these times? Only then does the absence of
// an event mean anything.
package coverage

import (
	"cmp"
	"slices"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/clock"
)

const (
	// maxGaps bounds one list. Past it the two that are closest merge, which can only add doubt.
	maxGaps = 16
	// maxContainers bounds the containers that have gaps of their own.
	maxContainers = 4096
	// keepStranger is how long the gaps of a container that no scan has found are kept apart.
	keepStranger = 10 * time.Minute
)

// Cause says why events were missed.
type Cause string

// Causes.
const (
	NotRunning Cause = "not-running"
	Lost       Cause = "lost"
	NoBPF      Cause = "no-bpf"
)

// Gap is a time in which events may have been missed.
type Gap struct {
	From    time.Time
	To      time.Time
	Streams fact.Streams
	Cause   Cause
}

// Ledger holds the gaps.
type Ledger struct {
	// Node holds the gaps that concern every container.
	Node []Gap
	// Containers holds each container's own, by its ID. A pod's UID holds those that outlast its containers.
	Containers map[string][]Gap
	// Strangers holds the gaps of containers that were unknown and are no longer told apart.
	Strangers []Gap
	// Until is how far the events have been read. Later ones may still be on their way.
	Until time.Time

	traced bool
}

// New returns the ledger of an agent that starts now.
func New(traced bool, now time.Time) *Ledger {
	before := Gap{To: now, Streams: fact.AllStreams, Cause: NotRunning}
	return &Ledger{Node: []Gap{before}, Containers: map[string][]Gap{}, Until: now, traced: traced}
}

// Saved returns a copy for a checkpoint. An agent without BPF has seen nothing.
func (l *Ledger) Saved(now time.Time) *Ledger {
	if !l.traced {
		return New(false, now)
	}
	saved := *l
	saved.Containers = make(map[string][]Gap, len(l.Containers))
	for id, gaps := range l.Containers {
		saved.Containers[id] = slices.Clone(gaps)
	}
	saved.Strangers = slices.Clone(l.Strangers)
	return &saved
}

// Resume takes over the ledger of an earlier run in this boot. Unless every event since will follow, there is a gap.
func (l *Ledger) Resume(saved *Ledger, savedAt time.Time, unbroken bool) {
	// An older release saw no open of a loose file.
	if !slices.ContainsFunc(saved.Node, func(old Gap) bool { return old.Streams&fact.LooseOpens != 0 }) {
		saved.Node = add(saved.Node, Gap{To: l.Until, Streams: fact.LooseOpens, Cause: NotRunning})
	}
	if saved.Containers != nil {
		l.Containers = saved.Containers
	}
	if unbroken {
		l.Node, l.Strangers, l.Until = saved.Node, saved.Strangers, saved.Until
		return
	}
	gap := Gap{From: cmp.Or(saved.Until, savedAt), To: l.Until, Streams: fact.AllStreams, Cause: NotRunning}
	l.Node = add(saved.Node, gap)
	// A container that no scan had found may have been left out.
	l.Strangers = add(saved.Strangers, Gap{To: savedAt, Streams: fact.AllStreams, Cause: NotRunning})
}

// Lose records a gap for one container, or with "" for all.
func (l *Ledger) Lose(container string, gap Gap) {
	switch {
	case container == "":
		l.Node = add(l.Node, gap)
	case l.Containers[container] == nil && len(l.Containers) >= maxContainers:
		l.Strangers = add(l.Strangers, gap)
	default:
		l.Containers[container] = add(l.Containers[container], gap)
	}
}

// Admit is told of a container that a scan has found. It may have been one of the strangers.
func (l *Ledger) Admit(container string, startedAt time.Time) {
	for _, gap := range l.Strangers {
		if !gap.To.Before(startedAt) {
			l.Containers[container] = add(l.Containers[container], gap)
		}
	}
}

// Move gives one container's gaps to another.
func (l *Ledger) Move(from, to string) {
	for _, gap := range l.Containers[from] {
		l.Containers[to] = add(l.Containers[to], gap)
	}
	l.Forget(from)
}

// Forget drops the gaps of a container that has ended.
func (l *Ledger) Forget(container string) { delete(l.Containers, container) }

// Expire stops keeping apart the gaps of containers that no scan has found.
func (l *Ledger) Expire(now time.Time, known func(container string) bool) {
	for container, gaps := range l.Containers {
		if len(gaps) > 0 && now.Sub(gaps[len(gaps)-1].To) < keepStranger || known(container) {
			continue
		}
		for _, gap := range gaps {
			l.Strangers = add(l.Strangers, gap)
		}
		delete(l.Containers, container)
	}
}

// Missed sums up the container's gaps between from and to: from the start of the
// first to the end of the last. Its cause is Lost if any was a loss.
func (l *Ledger) Missed(streams fact.Streams, container string, from, to time.Time) (sum Gap, missed bool) {
	if to.Before(from) {
		return sum, false
	}
	if !l.traced {
		return Gap{From: from, To: to, Streams: streams, Cause: NoBPF}, true
	}
	for _, gaps := range [][]Gap{l.Node, l.Containers[container]} {
		for _, gap := range gaps {
			if gap.Streams&streams == 0 || gap.To.Before(from) || gap.From.After(to) {
				continue
			}
			if missed {
				gap = merge(sum, gap)
			}
			sum, missed = gap, true
		}
	}
	return sum, missed
}

// CompleteSince is the end of the container's last gap, or with "" of the node's.
// Without BPF it is the agent's start.
func (l *Ledger) CompleteSince(streams fact.Streams, container string) (since time.Time) {
	for _, gaps := range [][]Gap{l.Node, l.Containers[container]} {
		for _, gap := range gaps {
			if gap.Streams&streams != 0 {
				since = clock.Later(since, gap.To)
			}
		}
	}
	return since
}

// add keeps the gaps in the order of their ends.
func add(gaps []Gap, gap Gap) []Gap {
	for i, old := range gaps {
		touches := !gap.From.After(old.To) && !old.From.After(gap.To)
		if touches && old.Streams == gap.Streams && old.Cause == gap.Cause {
			gap, gaps = merge(old, gap), slices.Delete(gaps, i, i+1)
			break
		}
	}
	gaps = append(gaps, gap)
	slices.SortStableFunc(gaps, func(a, b Gap) int { return a.To.Compare(b.To) })
	if len(gaps) > maxGaps {
		// A long stretch without a gap is what proves a process to be behind.
		between := func(i int) time.Duration { return gaps[i+1].From.Sub(gaps[i].To) }
		closest := 0
		for i := range len(gaps) - 1 {
			if between(i) < between(closest) {
				closest = i
			}
		}
		gaps = slices.Replace(gaps, closest, closest+2, merge(gaps[closest], gaps[closest+1]))
	}
	return gaps
}

func merge(a, b Gap) Gap {
	if b.Cause == Lost {
		a.Cause = Lost
	}
	a.From, a.To, a.Streams = clock.Earlier(a.From, b.From), clock.Later(a.To, b.To), a.Streams|b.Streams
	return a
}
