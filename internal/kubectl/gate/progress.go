package gate

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mountsight/mountsight/internal/kubectl/status"
	"github.com/mountsight/mountsight/internal/view/text"
	"github.com/mountsight/mountsight/pkg/api"
)

// progress sums up one poll.
type progress struct {
	// state is that of the rows that hold the gate shut, or OK.
	state          api.State
	reached, total int
	// accepted counts the rows that have reached the goal only by their pod's annotation.
	accepted int
	// blocker is the first row in that state, and hop is where it stopped.
	blocker status.Row
	hop     api.HopName
	// object is the blocker's, where there are several.
	object string
	// other is what holds the gate shut, if no row says it better, and command shows more of that.
	other, command string
	// until is when other will fail, if that is known.
	until time.Time
	// cutOff is set if an agent cannot reach the API server.
	cutOff bool
}

// fingerprint is what must change for progress to be worth a line.
func (s progress) fingerprint() string {
	return fmt.Sprint(s.state, s.reached, s.total, s.hop, s.blocker.Hops.At(s.hop).State, s.blocker.Leaving(),
		s.blocker.Until.IsZero(), s.other)
}

func (g Gate) assess(r Snapshot) progress {
	s, hops := progress{state: api.OK}, api.HopNames()
	// While old pods are leaving, the rollout says more than any one pod does.
	leaving := false
	for _, one := range r.Reports {
		for _, row := range one.Rows {
			s.total++
			hop, stopped := row.Hops.Stop(g.Goal)
			leaving = leaving || stopped && row.Leaving()
			s.cutOff = s.cutOff || stopped && strings.HasPrefix(row.Hops.At(hop).Reason, api.WatchIsDown)
			if !stopped {
				s.reached++
				if name := row.Accepted(); name != "" && slices.Index(hops, name) <= slices.Index(hops, g.Goal) {
					s.accepted++
				}
			} else if state := gateState(row, hop); state.Rank() > s.state.Rank() {
				s.state, s.blocker, s.hop = state, row, hop
				if len(r.Reports) > 1 {
					s.object = one.Object.Object
				}
			}
		}
	}
	explained := false
	take := func(h hold) {
		better := h.cause && !explained || leaving && s.state == api.Pending && s.other == ""
		if h.state.Rank() > s.state.Rank() || h.state == s.state && better {
			s.state, s.other, s.command, s.until, explained = h.state, h.why, h.command, h.until, h.cause
		}
	}
	for _, h := range r.holds {
		take(h)
	}
	unknown := func(why string) { take(hold{state: api.Unknown, why: why}) }
	switch unused, leftOut := r.Unused(); {
	case len(r.Reports) == 0 && len(r.Resting) == 0:
		unknown("there is no ConfigMap or Secret to wait for")
	case s.total == 0 && len(r.Resting) == 0:
		unknown("no live pod mounts " + text.List(append(unused, leftOut...)))
	case len(unused) > 0 && !g.AllowUnused:
		unknown("no live pod mounts " + text.List(unused) + " (if that is right, pass --allow-unused)")
	}
	return s
}

// gateState says how a row that has stopped at a hop bears on the wait.
func gateState(r status.Row, name api.HopName) api.State {
	switch hop := r.Hops.At(name); {
	case r.Leaving():
		return api.Pending
	case hop.Stuck:
		return api.Failed
	case hop.State == api.Failed && name == api.HopDisk:
		return api.Pending // the kubelet retries, and this edit may be the repair
	case hop.Behind():
		return hop.State
	default:
		return api.Unknown
	}
}

func (g Gate) describe(s progress) string {
	words := fmt.Sprintf("%d of %d reached %s", s.reached, s.total, g.Goal)
	hop, name := s.blocker.Hops.At(s.hop), strings.TrimPrefix(s.object+" in "+s.blocker.Name(), " in ")
	switch {
	case s.total == 0 && s.other != "":
		return s.other
	case s.other != "":
		return words + "; " + s.other
	case s.state == api.OK && s.accepted > 0:
		return fmt.Sprintf("%s, counting %d accepted", words, s.accepted)
	case s.state == api.OK:
		return words
	case s.blocker.Terminating:
		return words + "; waiting for pod " + s.blocker.Pod + ", which is terminating"
	case s.blocker.RollingOut:
		return words + "; waiting for " + s.blocker.Workload + ", which is replacing its pods"
	}
	words += fmt.Sprintf("; %s is %s at %s", name, hop.State, s.hop)
	switch {
	case hop.Finding != "":
		words += " (" + string(hop.Finding) + ")"
	case s.blocker.Env && hop.State != api.Pending:
		words += " (environment variables; see --ignore-env)"
	case hop.Reason != "":
		words += " (" + hop.Reason + ")"
	}
	return words
}
