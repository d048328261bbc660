package engine_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mountsight/mountsight/internal/engine/enginetest"
	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/credential"
	"github.com/mountsight/mountsight/internal/source/spread"
	"github.com/mountsight/mountsight/pkg/api"
)

var (
	histories = flag.Int("histories", 2000, "how many random histories TestGateAgreesWithTheOracle plays")
	firstSeed = flag.Uint64("seed", 0, "the seed of the first history")
)

// copyName is what the sidecar renders key a into. The application then never opens that key itself.
const copyName = "a.conf"

// actor is a process as the agent is told of it, and as the oracle knows it.
type actor struct {
	*enginetest.Process
	*program
}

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
	copied string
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
	h.v = h.pod.AddVolume("conf", enginetest.Files{"b": "0"})
	h.v.Lives = map[string]*credential.Life{}
	for i := range 3 {
		h.v.Lives[fmt.Sprint(i)] = &credential.Life{
			Kind:  credential.Certificate,
			Start: h.Now(),
			End:   h.Now().AddDate(1, 0, i),
		}
	}
	h.v.Write(enginetest.Files{"a": "0", "b": "0"})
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
	h.actors = []*actor{{h.app.Process, newProgram()}}
}

func (h *history) fork(parent *actor, name string) *actor {
	child := &actor{parent.Fork(name), parent.fork()}
	if name != parent.Program {
		child.exec()
	}
	h.actors = append(h.actors, child)
	return child
}

func (h *history) render() {
	h.sidecar.Read(h.v, "a")
	h.sidecar.WriteFile(copyName)
	h.copied = h.v.Files["a"]
}

func (h *history) load(a *actor, key string) {
	bytes, exists := h.v.Files[key]
	switch {
	case key == "a" && h.sidecar != nil:
		a.ReadFile(copyName)
		bytes = h.copied
	case exists:
		a.Read(h.v, key)
	default:
		a.Miss(h.v, key)
	}
	a.load(key, bytes)
}

func (h *history) exit(a *actor) {
	a.Exit()
	h.actors = slices.DeleteFunc(h.actors, func(other *actor) bool { return other == a })
}

func (h *history) serve(a *actor) {
	a.Listen()
	a.serves = true
}

func (h *history) newName() string { return fmt.Sprint("program-", len(h.log)) }

// reload has every process that holds something load it again.
func (h *history) reload() {
	if h.sidecar != nil {
		h.render()
	}
	for _, a := range h.actors {
		for _, key := range slices.Sorted(maps.Keys(a.memory)) {
			h.load(a, key)
		}
	}
}

var actions = strings.Fields(
	`swap swap swap load load load cat cat fork worker daemonize exec serve serve exit visit render
	reload reload wait look restart-container lose lose lose restart-agent kill-agent`,
)

func (h *history) act() {
	// The key c is absent at first.
	a, key := h.actors[h.random.IntN(len(h.actors))], []string{"a", "a", "b", "b", "c"}[h.random.IntN(5)]
	action := actions[h.random.IntN(len(actions))]
	h.log = append(h.log, fmt.Sprint(action, " ", key, " ", a.Caller().Process.PID))
	switch {
	case action == "swap":
		h.swap(key)
	case action == "load":
		h.load(a, key)
	case action == "cat":
		child := h.fork(a, "cat")
		child.Capture()
		h.load(child, key)
		child.answer()
		h.exit(child)
	case action == "fork" && !a.outsider:
		h.fork(a, h.newName())
	case action == "worker" && !a.outsider:
		h.fork(a, a.Program)
		a.serves = false // a master keeps its socket, and leaves the requests to its workers
	case action == "daemonize" && !a.outsider:
		parent := h.fork(a, h.newName())
		h.load(parent, key)
		h.serve(h.fork(parent, parent.Program))
		h.exit(parent)
	case action == "exec":
		a.Exec(h.newName())
		a.exec()
	case action == "serve":
		h.serve(a)
	case action == "exit" && a != h.actors[0] && !a.outsider:
		h.exit(a)
	case action == "visit":
		h.actors = append(h.actors, &actor{h.app.Visit("shell"), newProgram()})
		h.actors[len(h.actors)-1].outsider = true
	case action == "render" && h.sidecar != nil:
		h.render()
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
	case action == "kill-agent" && !h.lossy && !h.away && !h.missed:
		h.killAgent()
	}
}

// swap changes one key. While the agent is away no value comes back: a gate asks about the changes that were seen.
func (h *history) swap(key string) {
	files := maps.Clone(h.v.Files)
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
	h.few()
}

func (h *history) few() {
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
		streams := fact.ContainerCalls
		h.Deliver(fact.Lost{Via: fact.BPF, From: from, At: h.Now(), Count: 1, Streams: streams, Container: container})
	}
}

func (h *history) restartAgent() {
	saved := h.Save()
	h.away = true
	h.Unseen(saved, h.unseen)
	h.away = false
}

// killAgent must cost no answer, since the kernel goes on recording.
func (h *history) killAgent() {
	h.Look()
	h.away = true
	h.Kill(h.few, h.few)
	h.away = false
}

// truth is the oracle's answer: whether some process serves old bytes, and whether none at all has any.
func (h *history) truth() (stale, current bool) {
	current = h.sidecar == nil || h.copied == h.v.Files["a"]
	for _, a := range h.actors {
		behind := a.isBehind(h.v.Files)
		stale, current = stale || behind && a.serves, current && !behind
	}
	return stale, current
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
		if stale, _ := h.truth(); stale && h.passes() {
			return "", fmt.Errorf("a false pass: %+v", h.Verdict("conf"))
		} else if err := agree(h.Snapshot()); err != nil {
			return "", err
		}
	}
	// Past every grace, the findings have their say too.
	h.Node.Now = h.Node.Now.Add(time.Duration(h.random.IntN(2)) * 10 * time.Minute)
	h.Wait(8 * time.Second)
	stale, current := h.truth()
	passes := h.passes()
	outcome = fmt.Sprint(
		choose(h.missed, "lossy", "whole"),
		choose(stale, "/stale", choose(current, "/current", "/idle")),
		choose(passes, "/passed", "/held"),
	)
	if passes && stale {
		return outcome, fmt.Errorf("a false pass: %+v", h.Verdict("conf"))
	} else if err := agree(h.Snapshot()); err != nil || h.missed || passes {
		return outcome, err
	}
	// Whatever it was held for, a reload of every key by every process must open the gate.
	for _, a := range h.actors {
		maps.Copy(a.memory, h.v.Files)
	}
	h.reload()
	if h.Wait(2 * time.Second); !h.passes() {
		err = fmt.Errorf("held after a reload, with nothing lost: %+v", h.Verdict("conf"))
	}
	return outcome, err
}

func choose(yes bool, ifYes, ifNo string) string {
	if yes {
		return ifYes
	}
	return ifNo
}
