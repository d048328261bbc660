// Package gate polls a release until it has arrived, has failed, or cannot be judged.
package gate

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/mountsight/mountsight/internal/kubectl/status"
	"github.com/mountsight/mountsight/internal/view/terminal"
	"github.com/mountsight/mountsight/internal/view/text"
	"github.com/mountsight/mountsight/pkg/api"
)

const (
	// The pause between polls is pauseFactor times as long as a poll takes, which spares
	// the API server of a large cluster and keeps a small one's answer prompt.
	pauseFactor   = 3
	shortestPause = 500 * time.Millisecond
	longestPause  = 5 * time.Second
	// longestPoll is enough for a few thousand nodes.
	longestPoll = 5 * time.Minute
	// failedGrace lets a process that missed the last version read this one.
	failedGrace = 3 * time.Second
	// unknownGrace outlasts an agent's restart, a lagging watch, a slow
	// controller or a hiccup of the API server.
	unknownGrace = 15 * time.Second
)

// Gate decides when a wait is over.
type Gate struct {
	Goal        api.HopName
	Timeout     time.Duration
	Progress    io.Writer
	AllowUnused bool
}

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
	// other is what holds the gate shut, if no row does.
	other string
}

// fingerprint is what must change for progress to be worth a line.
func (s progress) fingerprint() string {
	return fmt.Sprint(s.state, s.reached, s.total, s.hop, s.blocker.Hops.At(s.hop).State, s.blocker.Leaving(), s.other)
}

// Wait polls until there is a verdict. It returns the last poll, and nil
// only if every row in it has crossed the goal.
func (g Gate) Wait(ctx context.Context, poll func(context.Context) (Snapshot, error)) (Snapshot, error) {
	start := time.Now()
	// The last poll may finish, or it would turn "timed out" into "cannot tell".
	ctx, cancel := context.WithTimeout(ctx, g.Timeout+longestPoll)
	defer cancel()

	var last progress
	var stateSince, polledAt time.Time
	for {
		began := time.Now()
		r, err := poll(ctx)
		pause := min(max(pauseFactor*time.Since(began), shortestPause), longestPause)
		late := time.Since(start) >= g.Timeout
		if err != nil {
			if ExitCode(err) != ExitError || late || polledAt.IsZero() || time.Since(polledAt) >= unknownGrace {
				return Snapshot{}, err
			}
			g.say(start, "retrying: "+err.Error())
			pause = min(max(pause, time.Since(polledAt)), longestPause)
		} else {
			now := g.assess(r)
			polledAt = time.Now()
			if now.state == api.OK {
				return r, nil
			}
			if now.state != last.state {
				stateSince = polledAt
			}
			if verdict := g.verdict(now, time.Since(stateSince), late); verdict != nil {
				return r, verdict
			}
			if now.fingerprint() != last.fingerprint() {
				g.say(start, g.describe(now))
			}
			last = now
		}
		select {
		case <-ctx.Done():
			return Snapshot{}, context.Cause(ctx)
		case <-time.After(min(pause, g.Timeout-time.Since(start))):
		}
	}
}

func (g Gate) assess(r Snapshot) progress {
	s, hops := progress{state: api.OK}, api.HopNames()
	for _, one := range r.Reports {
		for _, row := range one.Rows {
			s.total++
			hop, stopped := row.Hops.Stop(g.Goal)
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
	hold := func(state api.State, why string) {
		if state.Rank() > s.state.Rank() || state == s.state && s.blocker.Leaving() && s.other == "" {
			s.state, s.other = state, why
		}
	}
	for _, w := range r.rollouts {
		if w.Abandoned {
			hold(api.Failed, fmt.Sprintf("%s has passed its progress deadline: %s", w.Target, w.Progress))
		}
		hold(api.Pending, fmt.Sprintf("%s is rolling out: %s", w.Target, w.Progress))
	}
	switch unused, leftOut := r.Unused(); {
	case len(r.Reports) == 0:
		hold(api.Unknown, "there is no ConfigMap or Secret to wait for")
	case s.total == 0:
		hold(api.Unknown, "no live pod mounts "+text.List(append(unused, leftOut...)))
	case len(unused) > 0 && !g.AllowUnused:
		hold(api.Unknown, "no live pod mounts "+text.List(unused)+" (if that is right, pass --allow-unused)")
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

// verdict is nil while waiting can still change the answer.
func (g Gate) verdict(s progress, held time.Duration, late bool) error {
	switch {
	case s.state == api.Failed && (late || held >= failedGrace):
		return &verdictError{ExitNotReached, "failed: " + g.describe(s)}
	case s.state == api.Unknown && (late || held >= unknownGrace):
		return &verdictError{ExitCannotTell, "cannot tell: " + g.describe(s)}
	case late:
		return &verdictError{ExitNotReached, fmt.Sprintf("timed out after %s: %s", g.Timeout, g.describe(s))}
	}
	return nil
}

func (g Gate) describe(s progress) string {
	words := fmt.Sprintf("%d of %d reached %s", s.reached, s.total, g.Goal)
	hop, name := s.blocker.Hops.At(s.hop), strings.TrimPrefix(s.object+" in "+s.blocker.Name(), " in ")
	switch {
	case s.total == 0:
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
	if s.state == api.Failed {
		hop.State = api.Failed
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

func (g Gate) say(start time.Time, words string) {
	const margin = 5
	elapsed := time.Since(start).Round(time.Second).String()
	for _, line := range terminal.Fold(words, terminal.Width-margin-2) {
		fmt.Fprintf(g.Progress, "%*s  %s\n", margin, elapsed, line)
		elapsed = ""
	}
}
