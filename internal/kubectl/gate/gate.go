// Package gate polls a release until it has arrived, has failed, or cannot be judged.
package gate

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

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
	// reconnectGrace outlasts the back-off of the agents' and the kubelets' watches after an outage.
	reconnectGrace = 90 * time.Second
	retryPause     = 2 * time.Second
	// repeatEvery keeps a pipeline's log from falling silent.
	repeatEvery = 30 * time.Second
)

// Gate decides when a wait is over.
type Gate struct {
	Goal        api.HopName
	Timeout     time.Duration
	Progress    io.Writer
	AllowUnused bool
	// Sync, if set, has the kubelets deliver now.
	Sync *Syncer
}

// waiter is the state of one wait.
type waiter struct {
	Gate
	start time.Time
	last  progress
	// stateSince is when last.state began, and saidAt when the last line was printed.
	stateSince, saidAt time.Time
	// polledAt is the last poll that worked, and outageAt the last that found the API server away.
	polledAt, outageAt time.Time
	said               string
}

// Wait polls until there is a verdict. It returns the last poll, and nil
// only if every row in it has crossed the goal.
func (g Gate) Wait(ctx context.Context, poll func(context.Context) (Snapshot, error)) (Snapshot, error) {
	w := &waiter{Gate: g, start: time.Now()}
	// The last poll may finish, or it would turn "timed out" into "cannot tell".
	ctx, cancel := context.WithTimeout(ctx, g.Timeout+longestPoll)
	defer cancel()
	for {
		began := time.Now()
		r, err := poll(ctx)
		pause := min(max(pauseFactor*time.Since(began), shortestPause), longestPause)
		if err == nil {
			if over, verdict := w.judge(r); over {
				return r, verdict
			}
			if err = w.sync(ctx, r); err != nil && !isOutage(err) {
				return Snapshot{}, err
			}
		}
		if err != nil {
			if !w.retries(err) {
				return Snapshot{}, err
			}
			pause = min(max(pause, time.Since(w.polledAt)), retryPause)
		}
		select {
		case <-ctx.Done():
			return Snapshot{}, context.Cause(ctx)
		case <-time.After(min(pause, g.Timeout-time.Since(w.start))):
		}
	}
}

func (w *waiter) late() bool { return time.Since(w.start) >= w.Timeout }

// retries sits out an outage. Other errors get a moment once the server has been there, since one
// that is starting refuses much.
func (w *waiter) retries(err error) bool {
	if isOutage(err) {
		w.outageAt, w.last = time.Now(), progress{}
	}
	if ExitCode(err) != ExitError || w.late() ||
		time.Since(w.polledAt) >= unknownGrace && time.Since(w.outageAt) >= unknownGrace {
		return false
	}
	w.report(fmt.Sprint("error ", isOutage(err)), "retrying: "+err.Error(), time.Time{})
	return true
}

// judge says whether the wait is over, and if not what it is for.
func (w *waiter) judge(r Snapshot) (over bool, verdict error) {
	now := w.assess(r)
	w.polledAt = time.Now()
	if now.state != w.last.state {
		w.stateSince = w.polledAt
	}
	w.last = now
	until := now.blocker.Until
	switch {
	case now.state == api.OK:
		return true, nil
	case now.state == api.Failed:
		until = w.stateSince.Add(failedGrace)
		verdict = &verdictError{ExitNotReached, "failed: " + w.describe(now)}
	case now.state == api.Unknown:
		if now.cutOff {
			w.outageAt = w.polledAt
		}
		until = slices.MaxFunc([]time.Time{w.stateSince.Add(unknownGrace), w.outageAt.Add(reconnectGrace)},
			time.Time.Compare)
		verdict = &verdictError{ExitCannotTell, "cannot tell: " + w.describe(now)}
	case w.late():
		return true, &verdictError{ExitNotReached, fmt.Sprintf("timed out after %s: %s", w.Timeout, w.describe(now))}
	}
	if verdict != nil && (w.late() || !w.polledAt.Before(until)) {
		return true, verdict
	}
	words := w.describe(now)
	switch {
	case now.other != "" && now.state == api.Pending:
		until = now.until
	case now.cutOff && now.state == api.Unknown:
		until = time.Time{}
	case w.Sync == nil && now.other == "" && !now.blocker.Leaving():
		words += syncHint(now.blocker, now.hop)
	}
	w.report(now.fingerprint(), words, until)
	return false, nil
}

func (w *waiter) sync(ctx context.Context, r Snapshot) error {
	if w.Sync == nil {
		return nil
	}
	count, err := w.Sync.Sync(ctx, r.Reports)
	if count > 0 {
		w.say("asked the kubelet to sync " + text.Count(count, "pod"))
	}
	return err
}

// report says what the wait is for and until when, if that has changed or has not been said for a while.
func (w *waiter) report(fingerprint, words string, until time.Time) {
	if fingerprint == w.said && time.Since(w.saidAt) < repeatEvery {
		return
	}
	w.said, w.saidAt = fingerprint, time.Now()
	if timeout := w.start.Add(w.Timeout); until.IsZero() || until.After(timeout) {
		until = timeout
	}
	w.say(fmt.Sprintf("%s; waiting until %s (%s)", words, until.UTC().Format("15:04:05Z"),
		time.Until(until).Round(time.Second)))
}

func (w *waiter) say(words string) {
	const margin = 5
	elapsed := time.Since(w.start).Round(time.Second).String()
	for _, line := range terminal.Fold(words, terminal.Width-margin-2) {
		fmt.Fprintf(w.Progress, "%*s  %s\n", margin, elapsed, line)
		elapsed = ""
	}
}
