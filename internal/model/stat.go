package model

import (
	"cmp"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/pkg/api"
)

// statWindow is how long after it finds a container the agent listens to stat calls, which are too common to follow always.
const statWindow = 2 * time.Minute

// Stats is how a container has been seen to call stat on a volume.
type Stats struct {
	Process api.Process `json:"process"`
	// Polls is set once the calls have gone on for longer than it takes to load a file.
	Polls bool `json:"polls,omitempty"`

	calls int
	first time.Time
}

func (c *Container) applyStat(v *Volume, stat fact.Statted) {
	// A reload looks at its files too.
	if c.isVisitor(stat.Caller) || stat.At.Sub(v.SwappedAt).Abs() < fact.JustAfter && c.StartedAt.Before(v.SwappedAt) {
		return
	}
	use := c.use(v)
	stats := &use.FileStats
	if stat.KeyLink {
		stats = &use.LinkStats
	}
	stats.calls++
	stats.Process = stat.Process
	stats.first = cmp.Or(stats.first, stat.At)
	span := stat.At.Sub(stats.first)
	stats.Polls = stats.Polls || stats.calls >= 3 && span >= 5*time.Second || span >= 20*time.Second
	c.pod.env.Revision++
}

// PollsOnlyLinks says whether the container keeps looking at a key's link, and never at what it leads to.
func (use *Use) PollsOnlyLinks() bool { return use.LinkStats.Polls && !use.FileStats.Polls }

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

// recountOpens asks for scans of a new container that reads and does not watch.
// Only a scan fetches the kernel's counts, which show whether it polls.
func (p *Pod) recountOpens() {
	const every = 10 * time.Second
	if p.env.Now.Sub(p.SeenAt) < every {
		return
	}
	for _, c := range p.Containers {
		for name, use := range c.Uses {
			undecided := len(use.Readers) > 0 && len(use.Watchers) == 0 && !layout.IsServiceAccountVolume(name)
			if undecided && p.env.Now.Sub(c.FoundAt) < statWindow {
				p.env.WantLook(p.UID)
			}
		}
	}
}
