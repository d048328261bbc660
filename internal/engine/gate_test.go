package engine_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mountsight/mountsight/internal/engine/enginetest"
	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/source/spread"
	"github.com/mountsight/mountsight/pkg/api"
)

var (
	histories = flag.Int("histories", 2000, "how many random histories TestGateAgreesWithTheOracle plays")
	firstSeed = flag.Uint64("seed", 0, "the seed of the first history")
)

// copyName is what the sidecar renders key a into.
const copyName = "a.conf"

// history is one pod's random story: an application, and in half the stories a sidecar that copies a key for it.
type history struct {
	*enginetest.World
	random *rand.Rand
	pod    *enginetest.Pod
	v      *enginetest.Volume

	app, sidecar *enginetest.Container
	// actors are the application's processes, oldest first.
	actors []*actor
	// copied is the bytes that the copy was made from.
	copied   string
	copiedAt time.Time

	// lossy is set if the agent may miss events, and missed once it has.
	lossy, missed, away bool
	log                 []string
}

func TestGateAgreesWithTheOracle(t *testing.T) {
	var mu sync.Mutex
	outcomes, failures := map[string]int{}, 0
	spread.Each(*histories, true, func(i int) {
		seed := *firstSeed + uint64(i)
		h := newHistory(seed)
		outcome, err := h.play()
		mu.Lock()
		defer mu.Unlock()
		outcomes[outcome]++
		if err != nil && failures < 5 {
			failures++
			t.Errorf("seed %d: %v, after: %s", seed, err, strings.Join(h.log, ", "))
		}
	})
	t.Logf("%d histories: %v", *histories, outcomes)
	// An agent that always said "unknown", or histories that were never stale, would prove nothing.
	for _, outcome := range []string{"whole/current/passed", "whole/stale/held", "lossy/current/passed", "lossy/stale/held"} {
		if outcomes[outcome] < *histories/50 {
			t.Errorf("only %d histories ended as %s", outcomes[outcome], outcome)
		}
	}
}

func newHistory(seed uint64) *history {
	h := &history{World: enginetest.New(), random: rand.New(rand.NewPCG(seed, 1)), lossy: seed&1 != 0}
	h.pod = h.AddPod("web")
	h.v = h.pod.AddVolume("conf", enginetest.Files{"a": "0", "b": "0"})
	h.Look()
	if seed&2 != 0 {
		h.sidecar = h.pod.Start("sidecar")
		h.render()
	}
	h.startApp()
	return h
}

func (h *history) startApp() {
	h.app = h.pod.Start("app")
	h.actors = nil
	h.adopt(h.app.Process, nil)
	// As at any start, so that the copy is known to be meant for it.
	if h.sidecar != nil {
		h.readCopy(h.actors[0])
	}
}

func (h *history) adopt(p *enginetest.Process, parent *actor) *actor {
	a := &actor{Process: p, parent: parent, has: map[string]holding{}, startedAt: h.Node.Now}
	a.visitor = parent != nil && parent.visitor
	h.actors = append(h.actors, a)
	return a
}

func (h *history) render() {
	h.sidecar.Read(h.v, "a")
	h.sidecar.WriteFile(copyName)
	h.copied, h.copiedAt = h.v.Files["a"], h.Node.Now
}

func (h *history) read(a *actor, key string) {
	a.Read(h.v, key)
	a.open(key, h.v.Files[key], h.v.SwappedAt, h.Node.Now)
}

func (h *history) readCopy(a *actor) {
	a.ReadFile(copyName)
	a.open(copyName, h.copied, h.copiedAt, h.Node.Now)
}

func (h *history) exit(a *actor) {
	a.Exit()
	h.actors = slices.DeleteFunc(h.actors, func(other *actor) bool { return other == a })
	orphans := false
	for _, other := range h.actors {
		if other.parent == a {
			other.parent, orphans = h.actors[0], true
		}
	}
	a.exit(h.Node.Now, orphans)
}

func (h *history) newName() string { return fmt.Sprint("program-", len(h.log)) }

// daemonize starts a program that reads a key, forks and exits, so that its child carries on.
func (h *history) daemonize(parent *actor, key string) {
	a := h.adopt(parent.Fork(h.newName()), parent)
	h.read(a, key)
	daemon := h.adopt(a.Fork(a.Program), a)
	read := a.has[key]
	read.forked = true
	daemon.has[key], a.has = read, nil
	h.exit(a)
	h.Look()
}

// reload has every process that holds something open it again.
func (h *history) reload() {
	if h.sidecar != nil {
		h.render()
	}
	for _, a := range h.actors {
		for _, key := range []string{"a", "b"} {
			if _, has := a.has[key]; has {
				h.read(a, key)
			}
		}
		if _, has := a.has[copyName]; has {
			h.readCopy(a)
		}
	}
}

var actions = strings.Fields(`swap swap swap open open open open cat cat fork fork daemonize exec exit exit visit render
	open-copy reload reload wait look restart-container lose lose lose restart-agent`)

func (h *history) act() {
	a, key := h.actors[h.random.IntN(len(h.actors))], []string{"a", "b"}[h.random.IntN(2)]
	action := actions[h.random.IntN(len(actions))]
	h.log = append(h.log, fmt.Sprint(action, " ", key, " ", a.Caller().Process.PID))
	switch {
	case action == "swap":
		h.swap(key)
	case action == "open":
		h.read(a, key)
	case action == "cat":
		child := h.adopt(a.Fork("cat"), a)
		h.read(child, key)
		h.exit(child)
	case action == "fork" && !a.visitor:
		h.adopt(a.Fork(h.newName()), a)
	case action == "daemonize" && !a.visitor:
		h.daemonize(a, key)
	case action == "exec":
		a.Exec(h.newName())
		a.exec(h.Node.Now)
	case action == "exit" && a != h.actors[0]:
		h.exit(a)
	case action == "visit":
		h.adopt(h.app.Visit("shell"), nil).visitor = true
	case action == "render" && h.sidecar != nil:
		h.render()
	case action == "open-copy" && h.sidecar != nil:
		h.readCopy(a)
	case action == "reload":
		h.reload()
	case action == "wait":
		h.Wait(4 * time.Second)
	case action == "look":
		h.Look()
	case action == "restart-container":
		h.app.Stop()
		h.startApp()
	case action == "lose" && h.lossy && !h.away:
		h.lose()
	case action == "restart-agent" && h.lossy && !h.away:
		h.restartAgent()
	}
}

// swap changes one key. While the agent is away no value comes back, which is the one thing that it takes on trust.
func (h *history) swap(key string) {
	files := enginetest.Files{"a": h.v.Files["a"], "b": h.v.Files["b"]}
	files[key] = fmt.Sprint(h.random.IntN(3))
	if h.away {
		files[key] = fmt.Sprint("new ", len(h.log))
	}
	h.v.Write(files)
	h.Look()
}

// unseen plays a few actions of which the agent hears nothing.
func (h *history) unseen() {
	h.missed = true
	for range 1 + h.random.IntN(3) {
		h.act()
	}
	h.log = append(h.log, "(back)")
}

// lose drops the events of every container for a while, and owns up as the tracer does.
func (h *history) lose() {
	from, losers := h.Now(), map[string]bool{}
	h.Send = func(f fact.Fact) {
		switch f := f.(type) {
		case fact.ContainerCall:
			losers[f.By().Container] = true
		case fact.CaughtUp:
		default:
			h.Deliver(f)
		}
	}
	h.lossy = false
	h.unseen()
	h.lossy, h.Send = true, h.Deliver
	for _, c := range h.pod.Containers {
		c.Forget()
	}
	if h.random.IntN(4) == 0 {
		losers = map[string]bool{"": true}
	}
	for container := range losers {
		streams := fact.Opens | fact.Watches | fact.Copies
		h.Deliver(fact.Lost{Via: fact.BPF, From: from, At: h.Now(), Count: 1, Streams: streams, Container: container})
	}
}

func (h *history) restartAgent() {
	saved := h.Save()
	h.away = true
	h.Unseen(saved, h.unseen)
	h.away = false
}

// current is the oracle's answer.
func (h *history) current() bool {
	for key, bytes := range h.v.Files {
		if stale(h.actors, key, bytes) {
			return false
		}
	}
	return h.sidecar == nil || h.copied == h.v.Files["a"] && !stale(h.actors, copyName, h.copied)
}

func (h *history) passes() bool { return h.Verdict("conf").State.Rank() <= api.OK.Rank() }

// play checks after every action that the gate does not pass falsely, and at the end that it passes if it should.
func (h *history) play() (outcome string, err error) {
	for range 5 + h.random.IntN(25) {
		h.act()
		// The agent is asked only once it has had the events, and a scan, as a real gate's poll ensures.
		if h.random.IntN(3) > 0 {
			continue
		}
		h.Look()
		h.log = append(h.log, "(asked)")
		if h.passes() && !h.current() {
			return "", fmt.Errorf("a false pass: %+v", h.Verdict("conf"))
		}
	}
	h.Wait(6 * time.Second)
	current, passes := h.current(), h.passes()
	outcome = fmt.Sprint(choose(h.missed, "lossy", "whole"), choose(current, "/current", "/stale"),
		choose(passes, "/passed", "/held"))
	switch {
	case passes && !current:
		err = fmt.Errorf("a false pass: %+v", h.Verdict("conf"))
	case !passes && current && !h.missed:
		err = fmt.Errorf("held with nothing lost: %+v", h.Verdict("conf"))
	}
	return outcome, err
}

func choose(yes bool, ifYes, ifNo string) string {
	if yes {
		return ifYes
	}
	return ifNo
}
