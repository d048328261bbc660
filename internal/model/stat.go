package model

import (
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/internal/model/process"
	"github.com/mountsight/mountsight/pkg/api"
)

// statWindow is how long after it finds a container the agent listens to stat calls, which are too common to follow always.
const statWindow = 2 * time.Minute

// Stats counts a container's stat calls on a volume, of which one a second is reported.
type Stats struct {
	// Process made the last.
	Process api.Process
	fact.Repeats
}

func (c *Container) applyStat(v *Volume, stat fact.Statted) {
	// A reload looks at its files too.
	if c.isOutsider(stat.Caller) || stat.At.Sub(v.SwappedAt).Abs() < reaction && c.StartedAt.Before(v.SwappedAt) {
		return
	}
	use := c.use(v)
	stats := &use.FileStats
	if stat.KeyLink {
		stats = &use.LinkStats
	}
	stats.Process = stat.Process
	stats.Add(stat.At)
	c.pod.env.Revision++
}

func (p *Pod) wantsStats() bool {
	if p.SeenAt.IsZero() || p.IsShed() {
		return false
	}
	for _, c := range p.Containers {
		for _, m := range c.Mounts {
			if p.env.Now.Sub(c.FoundAt) < statWindow && !layout.IsServiceAccountVolume(m.Volume) {
				return true
			}
		}
	}
	return false
}

// askForCounts asks for the scans that no event does. Only a scan fetches the kernel's counts, which
// show whether a new container polls, and only a scan shows that a server's new worker listens.
func (p *Pod) askForCounts() {
	const every = 10 * time.Second
	if p.env.Now.Sub(p.SeenAt) < every {
		return
	}
	// A process can have thousands of keys to go through.
	readsDue := p.env.Now.Sub(p.readsCheckedAt) >= every
	if readsDue {
		p.readsCheckedAt = p.env.Now
	}
	for _, c := range p.Containers {
		isNew := readsDue && p.env.Now.Sub(c.FoundAt) < statWindow
		for _, process := range c.Tree.Processes {
			parent := c.Tree.Processes[process.Parent]
			worker := process.ScannedAt.IsZero() && !process.Has.Empty() && parent != nil && parent.Listens
			if worker || isNew && c.readsUnwatched(process) {
				p.env.WantLook(p.UID)
			}
		}
	}
}

func (c *Container) readsUnwatched(p *process.Process) bool {
	for slot, h := range p.Has.Glance() {
		if use := c.Uses[slot.Volume]; p.Opened(h) && !layout.IsServiceAccountVolume(slot.Volume) &&
			(use == nil || len(use.Watchers) == 0) {
			return true
		}
	}
	return false
}
