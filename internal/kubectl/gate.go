package kubectl

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/mountsight/mountsight/internal/text"
	"github.com/mountsight/mountsight/pkg/api"
)

const (
	// The pause between looks grows, to spare the API server in a long wait.
	shortestPause = 500 * time.Millisecond
	longestPause  = 5 * time.Second
	// failedPatience lets a process that missed the last version read this one.
	failedPatience = 3 * time.Second
	// unknownPatience outlasts an agent's restart, a lagging watch, a slow
	// controller or a hiccup of the API server.
	unknownPatience = 15 * time.Second
)

// gate decides when a wait is over.
type gate struct {
	goal     api.HopName
	timeout  time.Duration
	progress io.Writer
}

// standing sums up one look.
type standing struct {
	// state is that of the rows that hold the gate shut, or OK.
	state          api.State
	reached, total int
	// blocker is the first row in that state, and hop is where it stopped.
	blocker row
	hop     api.HopName
}

// wait looks until there is a verdict. It returns the last report, and nil
// only if every row in it has crossed the goal.
func (g gate) wait(ctx context.Context, look func(context.Context) (report, error)) (report, error) {
	start := time.Now()
	// The last look may finish, or it would turn "timed out" into "cannot tell".
	ctx, cancel := context.WithTimeout(ctx, g.timeout+2*askTimeout)
	defer cancel()

	var last standing
	var stateSince, lookedAt time.Time
	for pause := shortestPause; ; pause = min(pause*5/4, longestPause) {
		r, err := look(ctx)
		late := time.Since(start) >= g.timeout
		if err != nil {
			if exitCode(err) != exitError || late || lookedAt.IsZero() || time.Since(lookedAt) >= unknownPatience {
				return report{}, err
			}
			g.say(start, "retrying: "+err.Error())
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
			if now.state != last.state || now.reached != last.reached || now.total != last.total ||
				now.hop != last.hop ||
				now.blocker.hop(now.hop).State != last.blocker.hop(last.hop).State {
				g.say(start, g.describe(now))
			}
			last = now
		}
		select {
		case <-ctx.Done():
			return report{}, context.Cause(ctx)
		case <-time.After(min(pause, g.timeout-time.Since(start))):
		}
	}
}

func (g gate) stand(r report) standing {
	s := standing{state: api.OK, total: len(r.Rows)}
	if s.total == 0 {
		s.state = api.Unknown
	}
	for _, row := range r.Rows {
		hop, stopped := row.stop(g.goal)
		if !stopped {
			s.reached++
			continue
		}
		state := row.hop(hop).State
		switch {
		case row.Terminating, state == api.Failed && hop == api.HopDisk:
			// The pod will go. The kubelet retries, and this edit may be the repair.
			state = api.Pending
		case state != api.Failed && state != api.Pending:
			state = api.Unknown
		}
		if state.Rank() > s.state.Rank() {
			s.state, s.blocker, s.hop = state, row, hop
		}
	}
	return s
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
	if s.total == 0 {
		return "no live pod mounts the object"
	}
	hop := s.blocker.hop(s.hop)
	words := fmt.Sprintf("%d of %d reached %s; %s is %s at %s", s.reached, s.total, g.goal, s.blocker.name(), hop.State,
		s.hop)
	switch {
	case s.blocker.Terminating:
		words += " (the pod is terminating)"
	case hop.Finding != "":
		words += " (" + string(hop.Finding) + ")"
	case s.blocker.Env:
		words += " (environment variables; see --ignore-env)"
	case hop.Reason != "":
		words += " (" + hop.Reason + ")"
	}
	return words
}

func (g gate) say(start time.Time, words string) {
	fmt.Fprintf(g.progress, "%5s  %s\n", time.Since(start).Round(time.Second), text.Printable(words))
}
