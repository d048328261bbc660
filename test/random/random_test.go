//go:build linux

package random

import (
	"cmp"
	"flag"
	"fmt"
	"net/http"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mountsight/mountsight/pkg/client"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/sim"
)

var (
	count     = flag.Uint64("programs", 300, "how many programs to play")
	firstSeed = flag.Uint64("first", 1, "the seed of the first")
	oneSeed   = flag.Uint64("seed", 0, "play only this seed, fast and slowly, and print both plays")
	slowEvery = flag.Uint64("slow", 5, "also play slowly each seed that this divides; 0 for none")
	pods      = flag.Int("pods", 80, "how many pods run at once")
	settle    = flag.Duration("settle", 10*time.Second, "how long the agent has to come to the right verdict")
	killEvery = flag.Duration("kills", 0, "kill the agent at random moments, this far apart on average; 0 for never")
	shown     = flag.Int("show", 2, "how many programs to print for each kind of fault")
)

// mostBroken plays end the test, since each can take a minute.
const mostBroken = 10

func TestMain(m *testing.M) { sim.Main(m.Run) }

func TestRandomPrograms(t *testing.T) {
	if *oneSeed != 0 {
		*count, *firstSeed, *slowEvery, *shown = 1, *oneSeed, 1, 0
	}
	n, total := startNode(t), &tally{faults: map[string][]result{}}
	var running sync.WaitGroup
	var broken atomic.Int32
	places := make(chan struct{}, *pods)
	stopKilling := n.keepKilling(t)
	for seed := *firstSeed; seed < *firstSeed+*count && broken.Load() < mostBroken; seed++ {
		programs := []*program{newProgram(seed, false)}
		if *slowEvery != 0 && seed%*slowEvery == 0 {
			programs = append(programs, newProgram(seed, true))
		}
		results := make([]result, len(programs))
		var plays sync.WaitGroup
		for i, program := range programs {
			places <- struct{}{}
			plays.Go(func() {
				defer func() { <-places }()
				n.play(t, program, &results[i])
			})
		}
		running.Go(func() {
			plays.Wait()
			if slices.ContainsFunc(results, func(r result) bool { return len(r.checks) < len(r.changes) }) {
				broken.Add(1)
				return
			}
			if *oneSeed != 0 {
				t.Logf("%v\n%v", results[0], results[1])
			}
			total.add(results...)
		})
	}
	running.Wait()
	stopKilling()
	total.report(t)
	if left, err := os.ReadDir(n.Root + "/pods"); err != nil || len(left) > 0 {
		t.Errorf("%d pods are left: %v", len(left), err)
	}
}

func startNode(t *testing.T) *node {
	// So many pods that sync twice a second would be a test of load.
	n := &node{Node: sim.NewNode(t, sim.Options{SyncPeriod: 10 * time.Second}), actors: Install(t)}
	agenttest.App(t) // Every container has it, and no play should wait for its build.
	config := n.Config("--grace.reload=5s", "--tracer="+cmp.Or(os.Getenv("MOUNTSIGHT_TEST_TRACER"), "auto"))
	if *killEvery > 0 {
		state := sim.TempDir(t)
		agenttest.StartKeeper(t, state)
		config = config.With("--state.dir=" + state)
	}
	// The agent's log says little about a wrong verdict, so a wrong verdict does not print it.
	agent := agenttest.Start(quiet{t}, config)
	if agent.Metric(t, "mountsight_tracer_degraded") == 1 {
		agenttest.Unavailable(t, "needs BPF:\n%s", agent.Tail())
	}
	transport := &http.Transport{MaxIdleConnsPerHost: *pods}
	t.Cleanup(transport.CloseIdleConnections)
	n.client = client.New("http://"+agent.APIAddress, &http.Client{Transport: transport, Timeout: agenttest.Patience})
	n.agent, n.config = agent, config.With("--api.listen-address="+agent.APIAddress)
	return n
}

type quiet struct{ *testing.T }

func (quiet) Failed() bool { return false }

// play runs a program and deletes its pod. It needs a goroutine of its own.
func (n *node) play(t *testing.T, program *program, into *result) {
	p := &play{result: result{program: program}, node: n}
	s := &scope{T: t, about: &p.result}
	p.t = s
	defer func() { *into = p.result }()
	defer s.cleanUp()
	p.run()
}

// scope is a subtest without its two lines of output.
type scope struct {
	*testing.T
	about    fmt.Stringer
	cleanups []func()
}

func (s *scope) Cleanup(f func()) { s.cleanups = append(s.cleanups, f) }

func (s *scope) Fatalf(format string, args ...any) {
	s.Errorf("%s\n%v", fmt.Sprintf(format, args...), s.about)
	runtime.Goexit()
}

func (s *scope) cleanUp() {
	for _, f := range s.cleanups {
		defer f()
	}
}
