package kubectl

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mountsight/mountsight/pkg/api"
)

// rowsOf reads rows such as "ok ok failed; terminating pending ok ok".
func rowsOf(spec string) []row {
	var rows []row
	for words := range strings.SplitSeq(spec, ";") {
		words, terminating := strings.CutPrefix(strings.TrimSpace(words), "terminating")
		if states := strings.Fields(words); len(states) > 0 {
			hop := func(i int) api.Hop {
				state, mark, _ := strings.Cut(states[i], ":")
				return api.Hop{State: api.State(state), Stuck: mark == "stuck", Accepted: mark == "accepted"}
			}
			rows = append(
				rows,
				row{
					Pod:         "web",
					Terminating: terminating,
					Hops:        api.Hops{Disk: hop(0), Container: hop(1), Read: hop(2)},
				},
			)
		}
	}
	return rows
}

func releaseOf(rows []row) release {
	return release{reports: []report{{Object: &appVersion, Rows: rows}}}
}

func TestGate(t *testing.T) {
	const (
		timeout = time.Minute
		apiDown = "API down"
		good    = "ok ok ok"
		waiting = "pending pending pending"
	)
	for name, c := range map[string]struct {
		goal api.HopName
		// The looks give first, and then, from two seconds on, later.
		first, later string
		code         int
		after        time.Duration
	}{
		"already there":                {api.HopRead, good, good, exitReached, 0},
		"arrives":                      {api.HopRead, waiting, good, exitReached, 2 * time.Second},
		"never read before":            {api.HopRead, "ok ok unused", "", exitReached, 0},
		"a failure beyond the goal":    {api.HopContainer, "ok ok failed", "", exitReached, 0},
		"never arrives":                {api.HopDisk, waiting, waiting, exitNotReached, timeout},
		"one replica is deaf":          {api.HopRead, waiting, good + "; ok ok failed;" + waiting, exitNotReached, 2*time.Second + failedPatience},
		"deaf to the last edit only":   {api.HopRead, "ok ok failed", good, exitReached, 2 * time.Second},
		"the kubelet may yet retry":    {api.HopRead, "failed ok ok", "failed ok ok", exitNotReached, timeout},
		"a stale pod is on its way":    {api.HopRead, "terminating ok failed ok", "terminating ok failed ok", exitNotReached, timeout},
		"no time can mend it":          {api.HopRead, "pending:stuck ok ok", "pending:stuck ok ok", exitNotReached, failedPatience},
		"its owner accepts it":         {api.HopRead, "ok failed:accepted ok", "", exitReached, 0},
		"accepted, and deaf as well":   {api.HopRead, "ok failed:accepted failed", "ok failed:accepted failed", exitNotReached, failedPatience},
		"no pods":                      {api.HopDisk, "", "", exitCannotTell, unknownPatience},
		"the pods go":                  {api.HopDisk, waiting, "", exitCannotTell, 2*time.Second + unknownPatience},
		"pods appear":                  {api.HopDisk, "", good, exitReached, 2 * time.Second},
		"one replica is unknown":       {api.HopRead, good + "; ok ok unknown", good + "; ok ok unknown", exitCannotTell, unknownPatience},
		"read, but of unknown bytes":   {api.HopRead, "unknown ok ok", "unknown ok ok", exitCannotTell, unknownPatience},
		"a state of a later release":   {api.HopRead, "ok ok novel", "ok ok novel", exitCannotTell, unknownPatience},
		"an agent restarts":            {api.HopRead, "unknown unknown unknown", good, exitReached, 2 * time.Second},
		"pending beside unknown":       {api.HopRead, waiting, waiting + "; unknown ok ok", exitNotReached, timeout},
		"the API is down from the off": {api.HopRead, apiDown, good, exitError, 0},
		"the API goes down":            {api.HopRead, waiting, apiDown, exitError, 2*time.Second + unknownPatience},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				start := time.Now()
				var progress strings.Builder
				_, err := gate{
					goal:     c.goal,
					timeout:  timeout,
					progress: &progress,
				}.wait(
					t.Context(),
					func(context.Context) (release, error) {
						spec := c.first
						if time.Since(start) >= 2*time.Second {
							spec = c.later
						}
						if spec == apiDown {
							return release{}, errors.New(apiDown)
						}
						return releaseOf(rowsOf(spec)), nil
					},
				)
				// The clock is synctest's, so only the pauses between looks add to it.
				if took := time.Since(start); exitCode(err) != c.code || took < c.after ||
					took > c.after+longestPause+time.Second {
					t.Errorf("exit %d after %s (%v), want %d after %s\n%s", exitCode(err), took, err, c.code, c.after,
						&progress)
				}
			})
		})
	}
}

func TestProgressIsPrintedOnlyWhenItChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		looks := []string{
			"pending ok ok; pending ok ok",
			"pending ok ok; pending ok ok",
			"ok ok ok; ok ok pending",
			"ok ok ok",
		}
		var progress strings.Builder
		_, err := gate{
			goal:     api.HopRead,
			timeout:  time.Minute,
			progress: &progress,
		}.wait(
			t.Context(),
			func(context.Context) (release, error) {
				rows := rowsOf(looks[0])
				looks = looks[1:]
				return releaseOf(rows), nil
			},
		)
		want := "   0s  0 of 2 reached read; web is pending at disk\n   1s  1 of 2 reached read; " +
			"web is pending at read\n"
		if err != nil || progress.String() != want {
			t.Errorf("got %v and\n%s", err, &progress)
		}
	})
}
