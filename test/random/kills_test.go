//go:build linux

package random

import (
	"context"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mountsight/mountsight/test/agenttest"
)

// keepKilling replaces the agent again and again, if -kills is set. The verdicts must be the same.
func (n *node) keepKilling(t *testing.T) (stop func()) {
	if *killEvery == 0 {
		return func() {}
	}
	ctx, cancel := context.WithCancel(t.Context())
	pause := func(most time.Duration) bool {
		select {
		case <-ctx.Done():
		case <-time.After(rand.N(most)):
		}
		return ctx.Err() == nil
	}
	n.agent.WaitLine(t, "msg=ready")
	var killer sync.WaitGroup
	killer.Go(func() {
		kills := 0
		for ; pause(2 * *killEvery); kills++ {
			n.agent.Kill()
			pause(time.Second)
			n.agent = agenttest.Start(quiet{t}, n.config)
			if kills > 0 && !strings.Contains(n.agent.Output(), "no event was missed") {
				t.Errorf("an agent did not take over:\n%s", n.agent.Tail())
			}
		}
		t.Logf("the agent was killed %d times", kills)
	})
	return func() { cancel(); killer.Wait() }
}
