package process

import (
	"cmp"
	"maps"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
)

// Ask lists the PIDs that a scan must not miss, though its list of processes be old or cut short. That scan must follow.
func (t *Tree) Ask() (pids []int) {
	t.ended = map[fact.ProcessID]bool{}
	for _, p := range t.Processes {
		if !p.sought || !p.Has.Empty() {
			pids, p.sought = append(pids, p.PID), true
		}
	}
	return pids
}

// ApplyScan makes the processes agree with a scan that began at a time, and is taken in now.
func (t *Tree) ApplyScan(found *fact.ContainerScan, at, now time.Time) {
	for i := range found.Processes {
		t.applyProcess(&found.Processes[i], found.First, at)
	}
	t.ended, t.scanEndedAt = nil, now
	for _, p := range t.Processes {
		if p.sought && p.ScannedAt.Before(at) && p.heardAt < momentOf(at) {
			p.goneAt, t.someGone = cmp.Or(p.goneAt, momentOf(now)), true
		}
	}
	maps.DeleteFunc(t.Left, func(origin fact.ProcessID, _ *Holdings) bool { return origin != t.Origin })
}

// Overlooked says whether the last scan left out a process, and so may show only half of what its start changed.
func (t *Tree) Overlooked(p *Process) bool {
	return p.ScannedAt.IsZero() && !p.StartedAt.After(t.scanEndedAt)
}

func (t *Tree) applyProcess(scan *fact.ProcessScan, first fact.ProcessID, at time.Time) {
	id := fact.ProcessID{PID: scan.PID, Start: scan.Start}
	p := t.Find(id)
	if p == nil {
		if t.ended[id] {
			return
		}
		if p = t.add(id, scan.StartedAt); p == nil {
			return
		}
	}
	if !p.Born && p.ForkedBy.PID == 0 {
		p.StartedAt = scan.StartedAt
		parent := t.Processes[scan.Parent]
		if parent != nil && parent != p {
			t.adopt(p, parent)
		}
		switch {
		case scan.Execed || !p.ExecAt.IsZero():
		case parent != nil && parent.Name == scan.Name && p.Has.own.len() == 0:
			p.Program = parent.Program
		default:
			p.ForkedBy.Program = p.Program // the program that forked it has gone
		}
	}
	if id == first && t.Origin.PID == 0 {
		t.Origin = p.Origin
	}
	// A daemon whose fork was not seen has no ancestor left in the container.
	if origin := p.Origin; !scan.Outsider && origin != t.Origin && t.Find(origin) == p && t.Origin.PID != 0 {
		for _, other := range t.Processes {
			if other.Origin == origin {
				other.Origin = t.Origin
			}
		}
	}
	p.sought, p.goneAt = true, 0
	if p.ExecAt.After(at) {
		return // the scan may have found the program before
	}
	p.rename(scan.Name)
	p.Served = p.Served || scan.Listens
	p.Scanned = Scanned{
		ScannedAt: at, Activity: scan.Activity, Inotify: len(scan.Instances) > 0, IdleInstance: scan.IdleInstance,
		Script: scan.Script, UnseenRing: scan.UnseenRing,
	}
}

// Expire ends the processes that a scan missed, once the events up to a time show no exit.
// unseen says whether a process's last opens can have been missed.
func (t *Tree) Expire(until time.Time, unseen func(*Process) bool) {
	if !t.someGone {
		return
	}
	t.someGone = false
	for _, p := range t.Processes {
		if p.Gone() && momentOf(until) > p.goneAt {
			t.end(p, unseen(p))
		} else if p.Gone() {
			t.someGone = true
		}
	}
}
