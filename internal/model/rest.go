package model

import (
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/model/coverage"
)

// Rest shows that a process took nothing in while no agent ran. Its counts in /proc outlast the agent.
type Rest struct {
	// Intake has stood at this count from Since until the last scan. See fact.ProcessScan.
	Intake uint64
	Since  time.Time
	// Through is set if it has rested through every gap up to then.
	Through time.Time
}

func (c *Container) noteRests(found *fact.ContainerScan, at time.Time) {
	env, before := c.pod.env, c.Rests
	c.Rests = nil
	for i := range found.Processes {
		scan := &found.Processes[i]
		id := fact.ProcessID{PID: scan.PID, Start: scan.Start}
		rest := before[id]
		if rest.Intake != scan.Intake {
			rest.Intake, rest.Since = scan.Intake, env.Now
		} else if through, rested := c.restedThrough(rest, at); rested {
			rest.Through = through
		}
		if rest != (Rest{}) {
			put(&c.Rests, id, rest)
		}
	}
}

// restedThrough needs a count from before the gap, and no earlier gap that is still in doubt.
func (c *Container) restedThrough(rest Rest, at time.Time) (time.Time, bool) {
	const waysIn = fact.Opens | fact.Processes | fact.Copies
	seen, from := c.pod.env.Coverage, rest.Through
	if from.IsZero() {
		from = c.StartedAt.Add(fact.Tick)
	}
	gap, missed := seen.Missed(waysIn, c.ID, from, at)
	rested := missed && gap.Cause == coverage.NotRunning && gap.From.After(rest.Since) && gap.To.Before(at)
	return gap.To.Add(time.Nanosecond), rested && rest.Intake != 0
}
