package coverage

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
)

func at(second int) time.Time { return time.Unix(int64(second), 0) }

func TestALossConcernsOnlyItsContainerAndStream(t *testing.T) {
	l := New(true, at(1))
	l.Lose("busy", Gap{From: at(10), To: at(20), Streams: fact.Processes, Cause: Lost})
	for _, row := range []struct {
		container string
		streams   fact.Streams
		from      int
		missed    bool
	}{
		{"busy", fact.Processes, 2, true},
		{"busy", fact.Processes, 21, false},
		{"busy", fact.Opens, 2, false},
		{"quiet", fact.Processes, 2, false},
		{"quiet", fact.Opens, 0, true}, // before the agent
	} {
		if _, missed := l.Missed(row.streams, row.container, at(row.from), at(30)); missed != row.missed {
			t.Errorf("%+v: missed is %t", row, missed)
		}
	}
}

func TestMergingGapsNeverLosesOne(t *testing.T) {
	dice, l := rand.New(rand.NewPCG(1, 2)), New(true, at(0))
	var gaps []Gap
	for range 20 * maxGaps {
		from := dice.IntN(100000)
		streams := []fact.Streams{fact.Opens, fact.Copies}[dice.IntN(2)]
		gaps = append(gaps, Gap{From: at(from), To: at(from + dice.IntN(10)), Streams: streams, Cause: Lost})
		l.Lose("c", gaps[len(gaps)-1])
	}
	if kept := len(l.Containers["c"]); kept > maxGaps {
		t.Errorf("%d gaps are kept", kept)
	}
	for _, gap := range gaps {
		if _, missed := l.Missed(gap.Streams, "c", gap.To, gap.To); !missed {
			t.Errorf("%+v is forgotten", gap)
		}
	}
}
