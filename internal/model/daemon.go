package model

import (
	"time"
)

const (
	maxDaemons = 16 // of one container, between two scans
	// secondFork is how long after its parent's exit a daemon may fork once more.
	secondFork = time.Second
)

// daemon is a reader that exited and left children. If one of them runs the same
// program, it carries on with what the reader had. Only the next scan can tell.
type daemon struct {
	parent   *Process
	exitedAt time.Time
	// reads are by volume, and with "" those of copies.
	reads map[string]map[string]*Read
	// displaced has, in the same way, what the ancestor that was given them had before.
	displaced map[string]map[string]Read
}

func nameOf(v *Volume) string {
	if v == nil {
		return ""
	}
	return v.Name
}

func (c *Container) awaitDaemon(p, ancestor *Process, exitedAt time.Time) {
	d := daemon{parent: p, exitedAt: exitedAt}
	c.eachReaders(func(v *Volume, readers *Readers) {
		reader := (*readers)[p.PID]
		if reader == nil || len(reader.Reads) == 0 {
			return
		}
		put(&d.reads, nameOf(v), reader.Reads)
		if ancestor == nil || (*readers)[ancestor.PID] == nil {
			return
		}
		before := map[string]Read{}
		for key := range reader.Reads {
			if read := (*readers)[ancestor.PID].Reads[key]; read != nil {
				before[key] = *read
			}
		}
		put(&d.displaced, nameOf(v), before)
	})
	if len(d.reads) > 0 && len(c.daemons) < maxDaemons && !p.IsWrapper() {
		c.daemons = append(c.daemons, d)
		c.pod.env.WantLook(c.pod.UID)
	}
}

// findDaemons moves reads from the ancestors that were given them to the daemons that a scan has found.
func (c *Container) findDaemons(scannedAt time.Time) {
	waiting := c.daemons
	c.daemons = nil
	for _, d := range waiting {
		if scannedAt.Before(d.exitedAt) {
			c.daemons = append(c.daemons, d)
		} else if heir := c.heirOf(d); heir != nil {
			c.eachReaders(func(v *Volume, readers *Readers) { d.handOver(nameOf(v), readers, heir) })
			c.pod.env.newReaders = append(c.pod.env.newReaders, heir.PID)
			c.pod.env.Revision++
		}
	}
}

// heirOf is the oldest process of the same program that the parent can have forked. Younger ones are its workers.
func (c *Container) heirOf(d daemon) (heir *Process) {
	for _, p := range c.Processes {
		forked := p.Start >= d.parent.Start && p.StartedAt.Before(d.exitedAt.Add(secondFork))
		older := heir == nil || p.Start < heir.Start || p.Start == heir.Start && p.PID < heir.PID
		if forked && older && p.Name == d.parent.Name && !p.Visitor {
			heir = p
		}
	}
	return heir
}

func (d daemon) handOver(volume string, readers *Readers, heir *Process) {
	for key, read := range d.reads[volume] {
		for _, reader := range *readers {
			given := reader.Reads[key]
			if given == nil || given.Via != ByChild || given.By != read.By {
				continue
			}
			if before, had := d.displaced[volume][key]; had {
				*given = before
			} else {
				delete(reader.Reads, key)
			}
		}
		if reader := readers.of(heir.PID); reader.Reads[key] == nil {
			read.counters = nil
			put(&reader.Reads, key, read)
		}
	}
}
