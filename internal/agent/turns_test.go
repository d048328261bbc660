package agent

import (
	"testing"
	"time"
)

func TestHeavyWorkAlternatesAndRests(t *testing.T) {
	const step, took = 10 * time.Millisecond, 2 * time.Second
	var (
		turn  turns
		order string
		busy  time.Duration
	)
	start := time.Now()
	now := start
	for len(order) < 8 {
		switch end := now.Add(took); {
		case turn.mayJudge(now):
			turn.judged(now, end)
			order, busy, now = order+"j", busy+took, end
		case turn.mayScan(now):
			turn.scanned(now, end)
			order, busy, now = order+"s", busy+took, end
		default:
			now = now.Add(step)
		}
	}
	if free := now.Sub(start) - busy; order != "jsjsjsjs" || free < busy-took {
		t.Errorf("it did %s in %v, and left %v free", order, busy, free)
	}
}
