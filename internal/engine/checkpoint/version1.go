package checkpoint

import (
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/clock"
)

// format1 is frozen. It had one read for each key: the container's last, whichever process made it.
type format1 struct {
	header
	Pods map[string]struct {
		podBase
		Projects   map[string]project    `json:"projects"`
		Containers map[string]container1 `json:"containers"`
	} `json:"pods"`
}

type container1 struct {
	containerBase
	Uses map[string]struct {
		Watchers map[int]watcher  `json:"watchers"`
		Reads    map[string]read1 `json:"reads"`
		Watched  map[string]bool  `json:"watched"`
		Polls    bool             `json:"polls"`
	} `json:"uses"`
}

type read1 struct {
	habit2
	Generation string    `json:"generation"`
	File       file      `json:"file"`
	At         time.Time `json:"at"`
	Process    named     `json:"process"`
	StaleSince time.Time `json:"staleSince"`
	Denied     named     `json:"denied"`
	DeniedAt   time.Time `json:"deniedAt"`
}

func (f *format1) migrate(startOf StartOf) *format2 {
	// It does not say which other processes had read, or what was copied.
	unseenUntil := func(at time.Time) []gap {
		return []gap{{To: at, Streams: opensBit | watchesBit | copiesBit, Cause: "not-running"}}
	}
	out := &format2{
		header:   f.header,
		Pods:     map[string]pod2{},
		Projects: map[string]map[string]project{},
		Coverage: &ledger{
			Node: []gap{
				{To: f.SavedAt, Streams: kubeletBit | watchesBit, Cause: "not-running"},
			},
			Containers: map[string][]gap{},
			Strangers:  unseenUntil(f.SavedAt),
		},
	}
	for uid, old := range f.Pods {
		p := pod2{podBase: old.podBase, Containers: map[string]container2{}}
		for name, v := range p.Volumes {
			v.SteadySince = v.ContentAt
			for _, change := range v.Changes {
				v.SteadySince = clock.Earlier(v.SteadySince, change.OldAt)
			}
			p.Volumes[name] = v
		}
		for id, c := range old.Containers {
			p.Containers[id], out.Coverage.Containers[id] = c.migrate(startOf), unseenUntil(c.watchedSince(f.SavedAt))
		}
		out.Pods[uid], out.Coverage.Containers[uid] = p, unseenUntil(f.SavedAt)
		if old.Projects != nil {
			out.Projects[uid] = old.Projects
		}
	}
	return out
}

// watchedSince is since when the file proves that no open was missed: a read was marked stale only then.
func (c container1) watchedSince(savedAt time.Time) time.Time {
	for _, u := range c.Uses {
		for _, read := range u.Reads {
			if !read.StaleSince.IsZero() {
				savedAt = clock.Earlier(savedAt, read.StaleSince.Add(-time.Nanosecond))
			}
		}
	}
	return savedAt
}

func (c container1) migrate(startOf StartOf) container2 {
	out := container2{containerBase: c.containerBase, Processes: map[int]process2{}, Uses: map[string]use2{}}
	for name, old := range inOrder(c.Uses) {
		u := use2{useBase: useBase{old.Watchers, map[string][]named{}}, Readers: map[int]reader2{}}
		for _, w := range old.Watchers {
			out.Processes[w.Process.PID] = c.process(w.Process, w.Start)
		}
		for key, read := range inOrder(old.Reads) {
			p, migrated := c.holder(read, startOf), read.migrate()
			if p.PID != read.Process.PID {
				migrated.Via = "child"
			}
			if u.Readers[p.PID].Reads == nil {
				u.Readers[p.PID] = reader2{Reads: map[string]read2{}, Untold: old.Polls}
				// It does not say who watched.
				for watched := range old.Watched {
					u.WatchedBy[watched] = append(u.WatchedBy[watched], p.named)
				}
			}
			out.Processes[p.PID], u.Readers[p.PID].Reads[key] = p, migrated
		}
		out.Uses[name] = u
	}
	return out
}

func (c container1) process(p named, start uint64) process2 {
	return process2{named: p, Start: start, StartedAt: c.StartedAt.Add(time.Duration(start-c.First.Start) * fact.Tick)}
}

// holder is the process that made a read. One that has gone was a child, and read for the container's first.
func (c container1) holder(read read1, startOf StartOf) process2 {
	if read.Process.PID == c.First.PID {
		return c.process(read.Process, c.First.Start)
	}
	start, alive := startOf(read.Process.PID)
	// One that started later has only taken over the PID.
	if p := c.process(read.Process, start); alive && !p.StartedAt.After(clock.Later(read.At, read.LastOpen)) {
		return p
	}
	return c.process(named{PID: c.First.PID}, c.First.Start)
}

func (old read1) migrate() read2 {
	read := read2{
		opening2: opening2{At: old.At, By: old.Process}, Generation: old.Generation, File: old.File,
		StaleSince: old.StaleSince, Habit: old.habit2,
	}
	if !old.DeniedAt.IsZero() {
		read.Denial = &opening2{At: old.DeniedAt, By: old.Denied}
	}
	return read
}
