package model

import (
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/layout"
	"github.com/mountsight/mountsight/pkg/api"
)

// statWindow is how long after it finds a container the agent listens to stat calls, which are too common to follow always.
const statWindow = 2 * time.Minute

// Stats is how a container has been seen to call stat on a volume.
type Stats struct {
	Process api.Process `json:"process"`
	// Polls is set once the calls are no longer part of its start.
	Polls bool `json:"polls,omitempty"`

	calls int
}

func (c *Container) applyStat(v *Volume, stat fact.Statted) {
	const (
		severalCalls = 3
		longestStart = 10 * time.Second
	)
	if c.isVisitor(stat.Caller) {
		return
	}
	use := c.use(v)
	stats := &use.FileStats
	if stat.KeyLink {
		stats = &use.LinkStats
	}
	stats.calls++
	stats.Process = stat.Process
	stats.Polls = stats.Polls || stats.calls >= severalCalls || stat.At.Sub(c.StartedAt) > longestStart
	c.pod.env.Revision++
}

// PollsOnlyLinks says whether the container keeps looking at a key's link, and never at what it leads to.
func (use *Use) PollsOnlyLinks() bool { return use.LinkStats.Polls && !use.FileStats.Polls }

func (p *Pod) wantsStats() bool {
	if p.SeenAt.IsZero() {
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
