package model

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/clock"
	"github.com/mountsight/mountsight/pkg/api"
)

// Readers are the processes of one container that have read from one volume, by PID.
type Readers map[int]*Reader

// Reader is what one process has of one volume.
type Reader struct {
	Reads map[string]*Read `json:"reads,omitempty"`
	// Listings has its last listing of each directory; "" is the volume.
	Listings map[string]*Opening `json:"listings,omitempty"`
	// Untold is set once it has read a change of which no watch could have told it.
	Untold bool `json:"untold,omitempty"`
	// Held has the replaced files that it has open, by key.
	Held map[string]fact.File `json:"-"`
}

// Via says how a process came by a read.
type Via string

// Ways to come by a read. The zero Via is an open by the program that the process runs now.
const (
	BeforeExec Via = "before-exec"
	ByChild    Via = "child"
)

// Opening is an open of a file, or a listing of a directory.
type Opening struct {
	At time.Time `json:"at"`
	// By made the call. It is another process or program than the reader, if Via is set.
	By  api.Process `json:"by"`
	Via Via         `json:"via,omitempty"`
	// Unsure is set if By ended unseen, and may have read only for itself.
	Unsure bool `json:"unsure,omitempty"`
}

// Own says whether the running program made the call itself.
func (o *Opening) Own() bool { return o.Via == "" }

// Read is the last version of a key that a process opened.
type Read struct {
	Opening
	Generation string `json:"generation"`
	// FirstAt is when it was first credited with this generation. Each child's open moves At.
	FirstAt time.Time `json:"firstAt"`
	// File has no digest if the generation was replaced before the agent read it.
	File fact.File `json:"file"`
	// StaleSince is set only on evidence: the key has had other bytes since then,
	// and every open since then would have been seen.
	StaleSince time.Time `json:"staleSince,omitzero"`
	// WasStale is the longest such stretch that a gap in the events has ended.
	WasStale *Span `json:"wasStale,omitempty"`
	Habit    Habit `json:"habit"`
	// Denial is the last time that the process was refused the file.
	Denial *Opening `json:"denial,omitempty"`

	// counters are those of the previous version and of this one.
	counters []fact.Counter
	// childOpens counts the opens of short-lived children, which the kernel counts one by one.
	childOpens *fact.Repeats
	// replaces is set if an older version was read, and fresh until the read has been reconciled.
	replaces, fresh bool
}

// Span is a stretch of time.
type Span struct {
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
}

// Habit is how a process keeps coming back to a key, across its versions.
type Habit struct {
	LastOpen time.Time `json:"lastOpen"`
	// Again is set if it has come back at all.
	Again bool `json:"again,omitempty"`
	// Often is set if it has opened one version many times, and Period if it does so on a timer.
	Often  bool          `json:"often,omitempty"`
	Period time.Duration `json:"period,omitempty"`
	// Kept is the longest that it has gone on opening one version, a second or more apart.
	Kept time.Duration `json:"kept,omitempty"`
}

// polling tells a habit from a few retries at start-up: it is still going on, or went on long after the start.
func (h *Habit) polling(startedAt, at time.Time) bool {
	return h.Kept > 0 && (at.Sub(h.LastOpen) <= 3*h.Kept || h.LastOpen.Sub(startedAt) > time.Minute)
}

// note says whether the count changed the kind of habit.
func (h *Habit) note(r fact.Repeats) bool {
	const severalOpens, manyOpens = 3, 8
	before, span := *h, r.Last.Sub(r.First)
	h.LastOpen = clock.Later(h.LastOpen, r.Last)
	h.Again = h.Again || r.Spaced > 1
	// Many programs open a file two or three times as they load it.
	h.Often = h.Often || r.Opens >= severalOpens && span >= time.Second || r.Opens >= manyOpens
	if r.Spaced >= severalOpens {
		h.Kept, h.Period = max(h.Kept, span), 0
		if isTimer(r) {
			h.Period = r.Period
		}
	}
	return h.Often != before.Often || (h.Period > 0) != (before.Period > 0)
}

// isTimer tells a timer, which is late now and then, from requests, which come at
// odd times. A few of those can be evenly spaced too, as can a program's retries.
func isTimer(r fact.Repeats) bool {
	const slow = 10 * time.Second
	return 10*r.Steady >= 7*(r.Gaps-1) && (r.Steady >= 4 || r.Exact > 0 && (r.Steady >= 3 || r.Period >= slow))
}

func (r *Read) countRepeats(counts map[fact.Counter]fact.Repeats) (changed bool) {
	for _, counter := range r.counters {
		if repeats, ok := counts[counter]; ok && r.Habit.note(repeats) {
			changed = true
		}
	}
	// The count of a replaced version is final.
	if last := len(r.counters) - 1; last > 0 && counts[r.counters[last]].Opens > 0 {
		r.counters = slices.Clone(r.counters[last:])
	}
	return changed
}

// interrupt withdraws the claim that the process has not opened the new file,
// and keeps the stretch for which that was proven.
func (r *Read) interrupt(at time.Time) {
	since := r.StaleSince
	r.StaleSince = time.Time{}
	if !since.IsZero() && !at.Before(since) &&
		(r.WasStale == nil || at.Sub(since) > r.WasStale.To.Sub(r.WasStale.From)) {
		r.WasStale = &Span{From: since, To: at}
	}
}

// take records an open, and says whether it was of another generation than the last.
func (r *Read) take(generation string, open Opening) (changed bool) {
	changed = r.Generation != generation
	if changed {
		r.replaces, r.fresh, r.FirstAt = r.Generation != "", true, open.At
		r.Generation, r.File, r.StaleSince, r.WasStale, r.Denial = generation, fact.File{}, time.Time{}, nil, nil
	}
	r.Habit.Again = r.Habit.Again || r.replaces || !changed && open.At.Sub(r.At) >= time.Second
	r.Habit.LastOpen = clock.Later(r.Habit.LastOpen, open.At)
	r.Opening = open
	return changed
}

func (r *Read) follow(counter fact.Counter) {
	r.counters = append(slices.Clone(r.counters[max(0, len(r.counters)-1):]), counter)
}

func (rs *Readers) of(pid int) *Reader {
	if (*rs)[pid] == nil {
		put((*map[int]*Reader)(rs), pid, &Reader{})
	}
	return (*rs)[pid]
}

func (rs Readers) count() (reads int) {
	for _, reader := range rs {
		reads += len(reader.Reads)
	}
	return reads
}

// Polls says whether the container follows a volume without a watch of this
// process: the process itself polls, or it does not read and another one polls.
func (c *Container) Polls(volume string, pid int) bool {
	readers := c.Uses[volume].Readers
	polls := func(pid int) bool { return readers[pid].Polls(c.Processes[pid].StartedAt, c.pod.SeenAt) }
	if own := readers[pid]; own != nil && len(own.Reads) > 0 {
		return polls(pid)
	}
	return slices.ContainsFunc(slices.Collect(maps.Keys(readers)), polls)
}

// Polls says whether the process keeps opening some key, or has read a change untold.
func (r *Reader) Polls(startedAt, at time.Time) bool {
	for _, read := range r.Reads {
		if read.Habit.polling(startedAt, at) {
			return true
		}
	}
	return r.Untold
}

// demote takes in an exec. The new program has no habits yet.
func (r *Reader) demote(at time.Time) {
	for _, read := range r.Reads {
		if read.At.Before(at) {
			read.Via, read.Habit = cmp.Or(read.Via, BeforeExec), Habit{LastOpen: read.Habit.LastOpen}
			read.counters, read.childOpens = nil, nil
		}
	}
	for _, listing := range r.Listings {
		if listing.At.Before(at) {
			listing.Via = cmp.Or(listing.Via, BeforeExec)
		}
	}
	r.Untold = false
}

func (r *Reader) inheritListing(dir string, listing *Opening) {
	if old := r.Listings[dir]; old == nil || !old.Own() && old.At.Before(listing.At) {
		listing.Via = ByChild
		put(&r.Listings, dir, listing)
	}
}
