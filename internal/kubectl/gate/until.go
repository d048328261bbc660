package gate

import (
	"context"
	"time"
)

// longestRest is for looks that read every Secret of a cluster, and so are worth a longer pause than a poll.
const longestRest = time.Minute

// Until looks again and again, until nothing is left or the timeout has passed. It sits out an outage as Wait does.
// Without an error, the last look has worked.
func (g Gate) Until(ctx context.Context, look func(context.Context) (left string, err error)) error {
	w := &waiter{Gate: g, start: time.Now()}
	for {
		began := time.Now()
		left, err := look(ctx)
		pause := min(max(pauseFactor*time.Since(began), shortestPause), longestRest)
		switch {
		case err != nil && !w.retries(err):
			return err
		case err != nil:
			pause = max(pause, retryPause)
		case left == "" || w.late():
			return nil
		default:
			w.polledAt = time.Now()
			w.report(left, left, time.Time{})
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(min(pause, g.Timeout-time.Since(w.start))):
		}
	}
}
