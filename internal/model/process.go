package model

import (
	"cmp"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/clock"
	"github.com/mountsight/mountsight/pkg/api"
)

const (
	maxProcesses = 4096 // of one container
	// ShortLived is how soon after an open a process must exit to have read for its parent.
	ShortLived = 3 * time.Second
)

// Process is a live process of a container.
type Process struct {
	api.Process
	// Start is 0 for one from a version 1 checkpoint, until a scan finds it.
	Start     uint64    `json:"start"`
	StartedAt time.Time `json:"startedAt"`
	Parent    int       `json:"parent,omitempty"`
	// ExecAt is when it was last seen to run another program.
	ExecAt time.Time `json:"execAt,omitzero"`
	// Visitor marks what kubectl exec or a probe started, which is never a reader.
	Visitor bool `json:"visitor,omitempty"`
	// IdleInstance is set if it has an inotify instance without any watch.
	IdleInstance bool `json:"-"`
	// Script marks a shell that has taken its script's name.
	Script bool `json:"-"`
	// UnseenRing is set if it can open files through an io_uring without an event.
	UnseenRing bool `json:"-"`

	// heardAt is its last event, and goneAt the first scan since then that did not find it.
	heardAt, goneAt time.Time
	// sought is set once a scan has found it or been told its PID. Any other scan can rest on a list that is older than it.
	sought bool
}

// Gone says whether a scan has missed the process. Its exit event may still be on its way.
func (p *Process) Gone() bool { return !p.goneAt.IsZero() }

// IsWrapper says whether the process is a shell, an init or the like.
func (p *Process) IsWrapper() bool { return p.Script || fact.IsWrapper(p.Name) }

// Descends says whether ancestor is above p in the container's tree of processes.
func (c *Container) Descends(p, ancestor *Process) bool {
	for range len(c.Processes) { // bounded: parents seen at different moments could loop
		p = c.Processes[p.Parent]
		if p == nil || p == ancestor {
			return p != nil
		}
	}
	return false
}

// process returns the process with this ID, adding it if it is new. It is nil if
// there are too many, or if its PID has already passed to a later one.
func (c *Container) process(id fact.ProcessID, at time.Time) *Process {
	p := c.Processes[id.PID]
	if p != nil && p.Start == 0 && !c.startOf(id).After(p.StartedAt) {
		p.Start, p.StartedAt = id.Start, c.startOf(id)
	}
	switch {
	case p != nil && p.Start == id.Start:
		return p
	case p != nil && p.Start > id.Start:
		return nil
	case p != nil:
		c.endUnseen(p)
	case len(c.Processes) >= maxProcesses:
		c.drop(at)
		return nil
	}
	p = &Process{Process: api.Process{PID: id.PID}, Start: id.Start, StartedAt: c.startOf(id)}
	put(&c.Processes, id.PID, p)
	return p
}

func (c *Container) startOf(id fact.ProcessID) time.Time {
	return c.StartedAt.Add(time.Duration(id.Start-c.First.Start) * fact.Tick)
}

// isVisitor tells what kubectl exec or a probe started. A process of the container's
// own stays one when its parent exits and it is adopted from outside.
func (c *Container) isVisitor(by fact.Caller) bool {
	top := c.Processes[by.Top.PID]
	return by.Top != c.First && (top == nil || top.Start != by.Top.Start || top.Visitor)
}

// caller returns the process that made a call, or nil if it can be no reader.
func (c *Container) caller(by fact.Caller) *Process {
	if c.isVisitor(by) {
		return nil
	}
	p := c.process(by.ID(), by.At)
	if p != nil {
		p.Name, p.Parent, p.Visitor = by.Process.Name, by.Parent.PID, false
		p.heardAt = clock.Later(p.heardAt, by.At)
	}
	return p
}

// applyCensus makes the processes agree with a scan.
func (c *Container) applyCensus(found *fact.ContainerScan, at time.Time) {
	if found.Unread != "" {
		return
	}
	alive := make(map[*Process]bool, len(found.Processes))
	for i := range found.Processes {
		scan := &found.Processes[i]
		known := c.Processes[scan.PID]
		p := c.process(fact.ProcessID{PID: scan.PID, Start: scan.Start}, at)
		if p == nil {
			continue
		}
		alive[p], p.sought = true, true
		if p != known {
			parent := c.Processes[scan.Parent]
			p.Visitor = scan.Visitor && (parent == nil || parent.Visitor)
		}
		p.Name, p.Parent, p.UnseenRing, p.goneAt = scan.Name, scan.Parent, scan.UnseenRing, time.Time{}
		p.Script, p.IdleInstance = scan.Script, scan.IdleInstance
	}
	c.findDaemons(at)
	for _, p := range c.Processes {
		if !alive[p] && p.sought && p.heardAt.Before(at) {
			p.goneAt, c.someGone = cmp.Or(p.goneAt, c.pod.env.Now), true
		}
	}
	c.expireProcesses()
}

// expireProcesses ends those that have gone, once any exit event would have arrived.
func (c *Container) expireProcesses() {
	if !c.someGone {
		return
	}
	env := c.pod.env
	c.someGone = false
	for _, p := range c.Processes {
		if p.Gone() && (!env.Traced || env.Coverage.Until.After(p.goneAt)) {
			c.endUnseen(p)
		} else if p.Gone() {
			c.someGone = true
		}
	}
}

// applyExec keeps what the process had read, but no longer as the running
// program's own: a launcher passes values on in arguments and variables.
func (c *Container) applyExec(exec fact.Execed) {
	p := c.caller(exec.Caller)
	if p == nil {
		return
	}
	p.ExecAt, p.Script = exec.At, false
	c.eachReaders(func(_ *Volume, readers *Readers) {
		if reader := (*readers)[p.PID]; reader != nil {
			reader.demote(exec.At)
			c.pod.env.Revision++
		}
	})
}

func (c *Container) applyExit(exit fact.Exited) {
	if exit.ID() == c.First {
		c.exitedAt = exit.At
	}
	p := c.Processes[exit.Process.PID]
	if p == nil || p.Start != exit.Start {
		return
	}
	var heir *Process
	if exit.Top != exit.ID() && !p.Visitor {
		heir = c.process(exit.Parent, exit.At)
	}
	if heir != nil {
		heir.heardAt = clock.Later(heir.heardAt, exit.At)
	}
	if exit.LeavesChildren {
		c.awaitDaemon(p, heir, exit.At)
	}
	c.end(p, heir, func(o *Opening) bool { return exit.LeavesChildren || exit.At.Sub(o.At) <= ShortLived })
}

// endUnseen ends a process whose exit made no event. Whether it read for its
// parent is not known, so the parent only may hold what it did.
func (c *Container) endUnseen(p *Process) {
	heir := c.Processes[p.Parent]
	if heir == nil || heir == p {
		heir = c.Processes[c.First.PID]
	}
	if heir == p {
		heir = nil
	}
	c.end(p, heir, func(o *Opening) bool {
		// Version 1 of the checkpoint held the container's last open, whoever made it.
		o.Unsure = o.Unsure || p.Start != 0
		return true
	})
}

// end removes a process, and gives heir those of its reads and listings that pass.
func (c *Container) end(p, heir *Process, passes func(*Opening) bool) {
	delete(c.Processes, p.PID)
	for _, use := range c.Uses {
		delete(use.Watchers, p.PID)
	}
	c.eachReaders(func(v *Volume, readers *Readers) {
		reader := (*readers)[p.PID]
		delete(*readers, p.PID)
		if reader == nil {
			return
		}
		if heir == nil {
			c.pod.env.Revision++
			return
		}
		for key, read := range reader.Reads {
			if passes(&read.Opening) {
				c.inherit(v, heir, readers.of(heir.PID), key, read)
			}
		}
		for dir, listing := range reader.Listings {
			if passes(listing) {
				readers.of(heir.PID).inheritListing(dir, listing)
			}
		}
	})
}
