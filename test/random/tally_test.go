//go:build linux

package random

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
)

// The faults that fail the test, worst first.
const (
	passedStale = "passed while stale"
	heldHealthy = "healthy and current, but not passed"
	speedCounts = "judged otherwise when played slowly"
)

// tally adds up results. It is safe for concurrent use.
type tally struct {
	mu                         sync.Mutex
	programs, slow, doubtful   int
	staleChecks, currentChecks int
	// outcomes counts each program once, by its worst.
	outcomes [falsePass + 1]int
	faults   map[string][]result
}

// add takes the plays of one program: the fast one, and perhaps the slow one.
func (y *tally) add(plays ...result) {
	y.mu.Lock()
	defer y.mu.Unlock()
	worst, faults := right, map[string]result{}
	for _, r := range slices.Backward(plays) {
		if r.passedMidway {
			worst, faults[passedStale] = falsePass, r
		}
		for _, c := range r.checks {
			worst = max(worst, c.outcome())
			if c.outcome() == falsePass {
				faults[passedStale] = r
			} else if !c.stale && c.verdict != pass && r.doubt == "" {
				faults[heldHealthy] = r
			}
		}
	}
	fast := plays[0]
	if len(plays) > 1 {
		y.slow++
		if slow := plays[1]; !slices.Equal(fast.checks, slow.checks) {
			slow.story = slices.Concat(slow.story, []string{"and played fast:"}, fast.story)
			faults[speedCounts] = slow
		}
	}
	for fault, r := range faults {
		y.faults[fault] = append(y.faults[fault], r)
	}
	y.programs++
	y.outcomes[worst]++
	if fast.doubt != "" {
		y.doubtful++
	}
	for _, c := range fast.checks {
		if c.stale {
			y.staleChecks++
		} else {
			y.currentChecks++
		}
	}
}

func (r result) String() string {
	return fmt.Sprintf("seed %d, slow %t; replay it with -seed %[1]d\n%[3]s%s\n", r.seed, r.slow, r.program,
		strings.Join(r.story, "\n"))
}

func (y *tally) report(t *testing.T) {
	for _, fault := range []string{passedStale, heldHealthy, speedCounts} {
		results := y.faults[fault]
		if len(results) == 0 {
			continue
		}
		// The shortest is the easiest to read.
		slices.SortFunc(results, func(a, b result) int { return cmp.Compare(len(a.String()), len(b.String())) })
		var seeds []uint64
		for _, r := range results[:min(len(results), 40)] {
			seeds = append(seeds, r.seed)
		}
		t.Errorf("%d programs were %s; seeds %v", len(results), fault, seeds)
		for _, r := range results[:min(len(results), *shown)] {
			t.Log(r)
		}
	}
	checks := y.staleChecks + y.currentChecks
	t.Logf("%d programs, %d also played slowly, %d not of healthy patterns; stale after %d of %d changes",
		y.programs, y.slow, y.doubtful, y.staleChecks, checks)
	for o, n := range y.outcomes {
		t.Logf("%-13s %6d %6.2f%%", outcome(o), n, 100*float64(n)/float64(max(y.programs, 1)))
	}
	if y.programs >= 100 && min(y.staleChecks, y.currentChecks) < checks/4 {
		t.Errorf("stale and current must each be a quarter of the checks")
	}
}
