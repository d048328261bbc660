package gate

import (
	"context"
	"errors"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mountsight/mountsight/internal/kubectl/status"
	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/fake"
)

// rowsOf reads rows such as "ok ok failed; terminating pending ok ok".
func rowsOf(spec string) []status.Row {
	var rows []status.Row
	for words := range strings.SplitSeq(spec, ";") {
		words, terminating := strings.CutPrefix(strings.TrimSpace(words), "terminating")
		if states := strings.Fields(words); len(states) > 0 {
			hop := func(i int) api.Hop {
				state, mark, _ := strings.Cut(states[i], ":")
				return api.Hop{State: api.State(state), Stuck: mark == "stuck", Accepted: mark == "accepted"}
			}
			rows = append(
				rows,
				status.Row{
					Pod:         "web",
					Terminating: terminating,
					Hops:        api.Hops{Disk: hop(0), Container: hop(1), Read: hop(2)},
				},
			)
		}
	}
	return rows
}

func releaseOf(rows []status.Row) Snapshot {
	return Snapshot{Reports: []status.Report{{Object: &fake.Version, Rows: rows}}}
}

func TestGate(t *testing.T) {
	const (
		timeout = time.Minute
		apiDown = "API down"
		refused = "refused"
		good    = "ok ok ok"
		waiting = "pending pending pending"
	)
	for name, c := range map[string]struct {
		goal api.HopName
		// The polls give first, and then, from two seconds on, later.
		first, later string
		code         int
		after        time.Duration
	}{
		"already there":             {api.HopRead, good, good, ExitReached, 0},
		"arrives":                   {api.HopRead, waiting, good, ExitReached, 2 * time.Second},
		"never read before":         {api.HopRead, "ok ok unused", "", ExitReached, 0},
		"a failure beyond the goal": {api.HopContainer, "ok ok failed", "", ExitReached, 0},
		"never arrives":             {api.HopDisk, waiting, waiting, ExitNotReached, timeout},
		"one replica is deaf": {
			api.HopRead, waiting, good + "; ok ok failed;" + waiting, ExitNotReached, 2*time.Second + failedGrace,
		},
		"deaf to the last edit only": {api.HopRead, "ok ok failed", good, ExitReached, 2 * time.Second},
		"the kubelet may yet retry":  {api.HopRead, "failed ok ok", "failed ok ok", ExitNotReached, timeout},
		"a stale pod is on its way": {
			api.HopRead, "terminating ok failed ok", "terminating ok failed ok", ExitNotReached, timeout,
		},
		"no time can mend it": {
			api.HopRead, "pending:stuck ok ok", "pending:stuck ok ok", ExitNotReached, failedGrace,
		},
		"its owner accepts it": {api.HopRead, "ok failed:accepted ok", "", ExitReached, 0},
		"accepted, and deaf as well": {
			api.HopRead, "ok failed:accepted failed", "ok failed:accepted failed", ExitNotReached, failedGrace,
		},
		"no pods":     {api.HopDisk, "", "", ExitCannotTell, unknownGrace},
		"the pods go": {api.HopDisk, waiting, "", ExitCannotTell, 2*time.Second + unknownGrace},
		"pods appear": {api.HopDisk, "", good, ExitReached, 2 * time.Second},
		"one replica is unknown": {
			api.HopRead, good + "; ok ok unknown", good + "; ok ok unknown", ExitCannotTell, unknownGrace,
		},
		"read, but of unknown bytes":   {api.HopRead, "unknown ok ok", "unknown ok ok", ExitCannotTell, unknownGrace},
		"a state of a later release":   {api.HopRead, "ok ok novel", "ok ok novel", ExitCannotTell, unknownGrace},
		"an agent restarts":            {api.HopRead, "unknown unknown unknown", good, ExitReached, 2 * time.Second},
		"pending beside unknown":       {api.HopRead, waiting, waiting + "; unknown ok ok", ExitNotReached, timeout},
		"the API is down from the off": {api.HopRead, apiDown, good, ExitReached, 2 * time.Second},
		"refused from the off":         {api.HopRead, refused, good, ExitError, 0},
		"the API stays down":           {api.HopRead, waiting, apiDown, ExitError, timeout},
		"the agents reconnect slowly":  {api.HopRead, apiDown, "unknown ok ok", ExitCannotTell, timeout},
		"a right is withdrawn":         {api.HopRead, waiting, refused, ExitError, 2*time.Second + unknownGrace},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				start := time.Now()
				var progress strings.Builder
				_, err := Gate{
					Goal:     c.goal,
					Timeout:  timeout,
					Progress: &progress,
				}.Wait(
					t.Context(),
					func(context.Context) (Snapshot, error) {
						spec := c.first
						if time.Since(start) >= 2*time.Second {
							spec = c.later
						}
						switch spec {
						case apiDown:
							return Snapshot{}, &net.OpError{Op: "dial", Err: errors.New(apiDown)}
						case refused:
							return Snapshot{}, errors.New(refused)
						}
						return releaseOf(rowsOf(spec)), nil
					},
				)
				// The clock is synctest's, so only the pauses between polls add to it.
				if took := time.Since(start); ExitCode(err) != c.code || took < c.after ||
					took > c.after+longestPause+time.Second {
					t.Errorf("exit %d after %s (%v), want %d after %s\n%s", ExitCode(err), took, err, c.code, c.after,
						&progress)
				}
			})
		})
	}
}

func TestProgressIsPrintedOnlyWhenItChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		polls := []string{
			"pending ok ok; pending ok ok",
			"pending ok ok; pending ok ok",
			"ok ok ok; ok ok pending",
			"ok ok ok",
		}
		var progress strings.Builder
		_, err := Gate{
			Goal:     api.HopRead,
			Timeout:  time.Minute,
			Progress: &progress,
		}.Wait(
			t.Context(),
			func(context.Context) (Snapshot, error) {
				rows := rowsOf(polls[0])
				polls = polls[1:]
				return releaseOf(rows), nil
			},
		)
		want := "   0s  0 of 2 reached read; web is pending at disk; --sync would deliver it now; waiting until\n" +
			"       00:01:00Z (1m0s)\n" +
			"   1s  1 of 2 reached read; web is pending at read; waiting until 00:01:00Z (59s)\n"
		if err != nil || progress.String() != want {
			t.Errorf("got %v and\n%s", err, &progress)
		}
	})
}

func TestAnAgentWithoutTheAPIIsAwaited(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		var progress strings.Builder
		g := Gate{Goal: api.HopRead, Timeout: 3 * time.Minute, Progress: &progress}
		_, err := g.Wait(t.Context(), func(context.Context) (Snapshot, error) {
			rows := rowsOf("ok ok ok")
			if time.Since(start) < 2*time.Minute {
				rows[0].Hops.Disk = api.Hop{State: api.Unknown, Reason: api.WatchIsDown + "pods is down"}
			}
			return releaseOf(rows), nil
		})
		if said := strings.Count(progress.String(), "00:03:00Z"); err != nil || said != 4 {
			t.Errorf("got %v, and want a line each half minute:\n%s", err, &progress)
		}
	})
}
