package agent

import (
	"time"

	"github.com/mountsight/mountsight/internal/fact/clock"
)

// turns lets the scans and the judgements of heavy pods alternate, with a rest after each that is as long as it took.
// So however little CPU the agent gets, another pod waits for one of them at most.
type turns struct {
	scanFrom, judgeFrom time.Time
	scanning            bool
}

func (t *turns) mayScan(now time.Time) bool { return !now.Before(t.scanFrom) }

func (t *turns) mayJudge(now time.Time) bool { return !t.scanning && !now.Before(t.judgeFrom) }

func (t *turns) scanned(from, to time.Time) {
	t.scanning = false
	pause(&t.scanFrom, &t.judgeFrom, from, to)
}

func (t *turns) judged(from, to time.Time) { pause(&t.judgeFrom, &t.scanFrom, from, to) }

func pause(same, other *time.Time, from, to time.Time) {
	took := to.Sub(from)
	*other = clock.Later(*other, to.Add(took))
	*same = to.Add(took + took/8) // the other kind goes first, if it is waiting
}
