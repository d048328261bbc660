//go:build linux

package random

import (
	"fmt"

	"github.com/mountsight/mountsight/pkg/api"
)

type verdict string

const (
	pass    verdict = "pass"
	held    verdict = "held"
	unknown verdict = "unknown"
)

// answer is what the agent said at one poll.
type answer struct {
	verdict verdict
	// looking is set while the agent says that it has not finished.
	looking bool
	words   string
}

// judge sums up a pod's container and read hops. Without the Kubernetes API the disk hop is unknown.
func judge(deliveries []api.Delivery) answer {
	a := answer{verdict: pass}
	if len(deliveries) == 0 {
		return answer{verdict: unknown, words: "no deliveries"}
	}
	for _, d := range deliveries {
		for _, hop := range []api.Hop{d.Hops.Container, d.Hops.Read} {
			switch hop.State {
			case api.OK, api.Unused:
			case api.Pending, api.Failed:
				a.verdict, a.looking = held, a.looking || hop.Unsettled
			default:
				if a.verdict == pass {
					a.verdict = unknown
				}
			}
		}
		a.words += fmt.Sprintf("[%s: container %s, read %s: %s] ", d.Container, d.Hops.Container.State,
			d.Hops.Read.State, d.Hops.Read.Reason)
	}
	return a
}

// outcome compares verdicts with the truth. A later one is worse.
type outcome int

const (
	right outcome = iota
	undecided
	falseFailure
	falsePass
)

func (o outcome) String() string {
	return [...]string{"right", "unknown", "false failure", "false pass"}[o]
}

// check is the truth and the verdict after one change.
type check struct {
	stale   bool
	verdict verdict
}

func (c check) outcome() outcome {
	switch {
	case c.verdict == unknown:
		return undecided
	case c.stale && c.verdict == pass:
		return falsePass
	case !c.stale && c.verdict == held:
		return falseFailure
	default:
		return right
	}
}
