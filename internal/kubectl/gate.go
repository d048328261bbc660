package kubectl

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/mountsight/mountsight/internal/view/terminal"
	"github.com/mountsight/mountsight/internal/view/text"
	"github.com/mountsight/mountsight/pkg/api"
)

const (
	// The pause between looks is restFactor times as long as a look takes, which spares
	// the API server of a large cluster and keeps a small one's answer prompt.
	restFactor    = 3
	shortestPause = 500 * time.Millisecond
	longestPause  = 5 * time.Second
	// longestLook is enough for a few thousand nodes.
	longestLook = 5 * time.Minute
	// failedPatience lets a process that missed the last version read this one.
	failedPatience = 3 * time.Second
	// unknownPatience outlasts an agent's restart, a lagging watch, a slow
	// controller or a hiccup of the API server.
	unknownPatience = 15 * time.Second
)

// gate decides when a wait is over.
type gate struct {
	goal        api.HopName
	timeout     time.Duration
	progress    io.Writer
	allowUnused bool
}

// standing sums up one look.
type standing struct {
	// state is that of the rows that hold the gate shut, or OK.
	state          api.State
	reached, total int
	// accepted counts the rows that have reached the goal only by their pod's annotation.
	accepted int
	// blocker is the first row in that state, and hop is where it stopped.
	blocker row
	hop     api.HopName
	// object is the blocker's, where there are several.
	object string
	// other is what holds the gate shut, if no row does.
	other string
}

// mark is what must change for progress to be worth a line.
func (s standing) mark() string {
	return fmt.Sprint(s.state, s.reached, s.total, s.hop, s.blocker.Hops.At(s.hop).State, s.blocker.leaving(), s.other)
}

// wait looks until there is a verdict. It returns the last look, and nil
// only if every row in it has crossed the goal.
func (g gate) wait(ctx context.Context, look func(context.Context) (release, error)) (release, error) {
	start := time.Now()
	// The last look may finish, or it would turn "timed out" into "cannot tell".
	ctx, cancel := context.WithTimeout(ctx, g.timeout+longestLook)
	defer cancel()

	var last standing
	var stateSince, lookedAt time.Time
	for {
		began := time.Now()
		r, err := look(ctx)
		pause := min(max(restFactor*time.Since(began), shortestPause), longestPause)
		late := time.Since(start) >= g.timeout
		if err != nil {
			if exitCode(err) != exitError || late || lookedAt.IsZero() || time.Since(lookedAt) >= unknownPatience {
				return release{}, err
			}
			g.say(start, "retrying: "+err.Error())
			pause = min(max(pause, time.Since(lookedAt)), longestPause)
		} else {
			now := g.stand(r)
			lookedAt = time.Now()
			if now.state == api.OK {
				return r, nil
			}
			if now.state != last.state {
				stateSince = lookedAt
			}
			if verdict := g.verdict(now, time.Since(stateSince), late); verdict != nil {
				return r, verdict
			}
			if now.mark() != last.mark() {
				g.say(start, g.describe(now))
			}
			last = now
		}
		select {
		case <-ctx.Done():
			return release{}, context.Cause(ctx)
		case <-time.After(min(pause, g.timeout-time.Since(start))):
		}
	}
}

func (g gate) stand(r release) standing {
	s, hops := standing{state: api.OK}, api.HopNames()
	for _, one := range r.reports {
		for _, row := range one.Rows {
			s.total++
			hop, stopped := row.Hops.Stop(g.goal)
			if !stopped {
				s.reached++
				if name := row.accepted(); name != "" && slices.Index(hops, name) <= slices.Index(hops, g.goal) {
					s.accepted++
				}
			} else if state := gateState(row, hop); state.Rank() > s.state.Rank() {
				s.state, s.blocker, s.hop = state, row, hop
				if len(r.reports) > 1 {
					s.object = one.Object.Object
				}
			}
		}
	}
	hold := func(state api.State, why string) {
		if state.Rank() > s.state.Rank() || state == s.state && s.blocker.leaving() && s.other == "" {
			s.state, s.other = state, why
		}
	}
	for _, w := range r.rollouts {
		if w.abandoned {
			hold(api.Failed, fmt.Sprintf("%s has passed its progress deadline: %s", w.target, w.progress))
		}
		hold(api.Pending, fmt.Sprintf("%s is rolling out: %s", w.target, w.progress))
	}
	switch unused, leftOut := r.unused(); {
	case len(r.reports) == 0:
		hold(api.Unknown, "there is no ConfigMap or Secret to wait for")
	case s.total == 0:
		hold(api.Unknown, "no live pod mounts "+text.List(append(unused, leftOut...)))
	case len(unused) > 0 && !g.allowUnused:
		hold(api.Unknown, "no live pod mounts "+text.List(unused)+" (if that is right, pass --allow-unused)")
	}
	return s
}

// gateState says how a row that has stopped at a hop bears on the wait.
func gateState(r row, name api.HopName) api.State {
	switch hop := r.Hops.At(name); {
	case r.leaving():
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
func (g gate) verdict(s standing, held time.Duration, late bool) error {
	switch {
	case s.state == api.Failed && (late || held >= failedPatience):
		return &verdictError{exitNotReached, "failed: " + g.describe(s)}
	case s.state == api.Unknown && (late || held >= unknownPatience):
		return &verdictError{exitCannotTell, "cannot tell: " + g.describe(s)}
	case late:
		return &verdictError{exitNotReached, fmt.Sprintf("timed out after %s: %s", g.timeout, g.describe(s))}
	}
	return nil
}

func (g gate) describe(s standing) string {
	words := fmt.Sprintf("%d of %d reached %s", s.reached, s.total, g.goal)
	hop, name := s.blocker.Hops.At(s.hop), strings.TrimPrefix(s.object+" in "+s.blocker.name(), " in ")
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

func (g gate) say(start time.Time, words string) {
	const margin = 5
	elapsed := time.Since(start).Round(time.Second).String()
	for _, line := range terminal.Fold(words, terminal.Width-margin-2) {
		fmt.Fprintf(g.progress, "%*s  %s\n", margin, elapsed, line)
		elapsed = ""
	}
}
