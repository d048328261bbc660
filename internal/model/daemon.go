package model

import (
	"maps"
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
}

func nameOf(v *Volume) string {
	if v == nil {
		return ""
	}
	return v.Name
}

func (c *Container) awaitDaemon(p *Process, exitedAt time.Time) {
	d := daemon{parent: p, exitedAt: exitedAt, reads: map[string]map[string]*Read{}}
	c.eachReaders(func(v *Volume, readers *Readers) {
		if reader := (*readers)[p.PID]; reader != nil && len(reader.Reads) > 0 {
			d.reads[nameOf(v)] = reader.Reads
		}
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
			c.eachReaders(func(v *Volume, readers *Readers) { d.handOver(d.reads[nameOf(v)], readers, heir) })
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

func (d daemon) handOver(reads map[string]*Read, readers *Readers, heir *Process) {
	for _, reader := range *readers {
		maps.DeleteFunc(reader.Reads, func(key string, read *Read) bool {
			return reads[key] != nil && read.Via == ByChild && read.By == reads[key].By
		})
	}
	for key, read := range reads {
		if reader := readers.of(heir.PID); reader.Reads[key] == nil {
			read.counters = nil
			put(&reader.Reads, key, read)
		}
	}
}
