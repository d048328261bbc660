package agent

import (
	"time"

	"github.com/mountsight/mountsight/internal/model"
)

const (
	// A node with more pods than this does its routine work less often, since each
	// round costs more. What an event or a suspicion asks for is not slowed.
	smallNode = 32
	// The longest that a pod goes without a look. Without BPF, only looks find watches.
	tracedCycle   = 10 * time.Minute
	untracedCycle = 2 * time.Minute
)

// pace is how fast the scans that repair the model go round.
type pace struct {
	tick, census time.Duration
	// pods are looked at in each tick, unless they have been within fresh.
	pods  int
	fresh time.Duration
}

// shortestTick is a small node's tick: short enough for the shortest grace.
func shortestTick(g model.Graces) time.Duration {
	return min(max(min(g.Rearm, g.Reload, g.Sync, g.Orphan, g.Plugin)/5, 50*time.Millisecond), 2*time.Second)
}

func paceOf(n *model.Node, shortest time.Duration) pace {
	if len(n.Pods) <= smallNode || n.Once {
		small := pace{tick: shortest, census: 3 * shortest, pods: 2}
		if n.Traced {
			small.fresh = shortest * smallNode / 2
		}
		return small
	}
	tick, cycle := shortest*5/2, untracedCycle
	census := 6 * tick
	if n.Traced {
		cycle, census = tracedCycle, 24*tick // events name each new process
	}
	return pace{tick: tick, census: census, pods: int((time.Duration(len(n.Pods))*tick + cycle - 1) / cycle)}
}
