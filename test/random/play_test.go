//go:build linux

package random

import (
	"context"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/pkg/client"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/sim"
)

const (
	longPause      = 5500 * time.Millisecond
	mostLongPauses = 3
	// staleWatch is how long a stale program is watched for a pass at its end. It outlasts a rescan.
	staleWatch = 2500 * time.Millisecond
)

// node is what all plays share.
type node struct {
	*sim.Node
	client *client.Client
	actors sim.Mount
	// agent is the one that runs now, and config starts the next.
	agent  *agenttest.Agent
	config agenttest.Config
}

// result is what came of one play.
type result struct {
	*program
	// checks has one entry for each change, unless the play broke.
	checks []check
	// passedMidway is set if the agent passed the program while it was paused and stale.
	passedMidway bool
	story        []string
}

// play is one program running as a pod.
type play struct {
	result
	t    agenttest.T
	node *node

	pod    *sim.Pod
	volume *sim.Volume
	mounts []sim.Mount
	cues   Cues
	// containers are all that have run, and app is the server's while it does.
	containers []*sim.Container
	app        *sim.Container

	value                              string
	starts, dones, pauses, longsPaused int
	pace                               dice
}

func (p *play) note(format string, args ...any) {
	p.story = append(p.story, fmt.Sprintf(format, args...))
}

func (p *play) run() {
	p.pace = dice{rand.New(rand.NewPCG(p.seed, 3))}
	p.setUp()
	for i, c := range p.changes {
		p.value = c.value
		p.volume.Update(p.t, p.files(i+1))
		p.note("the key is now %q", c.value)
		// A quick program reacts before the agent has looked.
		if p.slow {
			p.waitGeneration()
		}
		p.react(c)
		p.waitGeneration()
		p.checks = append(p.checks, p.check(i == len(p.changes)-1))
	}
}

func (p *play) files(update int) sim.Files {
	files := sim.Files{"other": fmt.Sprint(update)}
	if p.value != "" {
		files["k"] = p.value + "\n"
	}
	return files
}

func (p *play) setUp() {
	p.cues = NewCues(p.t, "sidecar", "helper", "bystander", "server", "pause")
	p.pod = p.node.AddPod(p.t, fmt.Sprintf("seed-%d-slow-%t", p.seed, p.slow))
	kind := sim.ConfigMap
	if p.secret {
		kind = sim.Secret
	}
	p.value = p.first
	p.volume = p.pod.AddVolume(p.t, kind, "config", p.files(0))
	p.mounts = []sim.Mount{p.node.actors, p.cues.Mount, p.pod.AddEmptyDir(p.t, "shared").At("/shared")}
	if !p.early {
		p.waitGeneration()
	}
	if p.init.text != "" {
		init := p.start("init", p.init, true)
		p.waitDone()
		init.WaitExit(p.t)
	}
	if p.sidecar.text != "" {
		p.start("sidecar", p.sidecar, true)
		p.waitDone()
	}
	p.startApp()
	p.waitGeneration()
}

func (p *play) start(name string, s script, hasVolume bool) *sim.Container {
	mounts := slices.Clone(p.mounts)
	if hasVolume {
		mounts = append(mounts, p.volume.At("/config"))
	}
	c := p.pod.Start(p.t, sim.ContainerSpec{Name: name, Command: s.command(), Mounts: mounts, HostPID: p.hostPID})
	p.t.Cleanup(func() { c.StopAll(p.t) })
	p.containers = append(p.containers, c)
	return c
}

func (p *play) startApp() {
	app := p.start("app", p.runs[p.starts], p.upstream == noUpstream || p.bystander || p.seed%2 == 0)
	p.starts++
	p.waitDone()
	p.app = app
}

// react gives each process its turn.
func (p *play) react(c change) {
	if p.upstream == bySidecar && c.upstreamRenews {
		p.turn("sidecar")
	}
	if c.reaction == restarts {
		p.note("the container restarts")
		p.app.StopAll(p.t)
		p.app = nil
		p.startApp()
		return
	}
	if p.bystander {
		p.turn("bystander")
	}
	if p.local == byHelper && c.localRenewed {
		p.turn("helper")
	}
	switch {
	case !p.cued(c):
	case p.sidecarSignals():
		p.turn("sidecar")
	case p.signalled:
		p.turn("helper")
	default:
		p.turn("server")
	}
}

// turn cues a process, with the server's PID in case it is to send a signal.
func (p *play) turn(name string) {
	p.note("cue %s", name)
	p.cues.Give(p.t, name, p.said(p.app, "server")[0][1])
	p.waitDone()
}

// said returns the words of the lines that begin with one of these.
func (p *play) said(c *sim.Container, first ...string) (lines [][]string) {
	for _, line := range c.Lines() {
		if words := strings.Fields(line); len(words) > 0 && slices.Contains(first, words[0]) {
			lines = append(lines, words)
		}
	}
	return lines
}

func (p *play) count(word string) (n int) {
	for _, c := range p.containers {
		n += len(p.said(c, word))
	}
	return n
}

// waitDone waits until the program says that it is at rest, seeing it through its pauses.
func (p *play) waitDone() {
	for p.dones++; p.count("done") < p.dones; {
		agenttest.Eventually(p.t, func() error {
			if p.count("done") == p.dones || p.count("paused") > p.pauses {
				return nil
			}
			var output string
			for _, c := range p.containers {
				output += c.Name + " said:\n" + c.Output()
			}
			return fmt.Errorf("the program is stuck\n%s", output)
		})
		if p.count("paused") > p.pauses {
			p.pauses++
			p.sitOutPause()
			p.cues.Give(p.t, "pause", "")
		}
	}
}

func (p *play) sitOutPause() {
	length := time.Duration(p.pace.IntN(100)) * time.Millisecond
	if p.longsPaused < mostLongPauses && p.pace.chance(45) {
		p.longsPaused++
		length = longPause
	}
	p.note("pause %d lasts %v", p.pauses, length)
	if p.app == nil || !p.stale() || p.passedMidway {
		time.Sleep(length)
		return
	}
	p.poll(func(a answer, waited time.Duration) bool {
		if a.verdict == pass && !p.passedMidway {
			p.passedMidway = true
			p.note("FALSE PASS after %v of it, serving %q: %s", waited, p.served(), a.words)
		}
		return waited >= length
	})
}

var version = regexp.MustCompile(`v\d+$`)

// served is the truth: the value that each serving process last said that it serves.
func (p *play) served() map[string]string {
	values := map[string]string{}
	for _, words := range p.said(p.app, "serves", "retires") {
		if pid := words[1]; words[0] == "serves" {
			values[pid] = version.FindString(words[len(words)-1])
		} else {
			delete(values, pid)
		}
	}
	return values
}

func (p *play) stale() bool {
	for _, value := range p.served() {
		if value != p.value {
			return true
		}
	}
	return false
}

// check asks about a program at rest until the verdict is right, or has had its time.
func (p *play) check(last bool) check {
	if len(p.served()) == 0 || p.count("broken") > 0 {
		p.t.Fatalf("nothing serves, or a step broke:\n%s", p.app.Output())
	}
	stale := p.stale()
	var watch time.Duration
	if last {
		watch = staleWatch
		if p.slow {
			watch = longPause
		}
	}
	a := p.poll(func(a answer, waited time.Duration) bool {
		if a.looking {
			return waited >= agenttest.Patience // on a busy machine the agent is slow, and that is not on trial
		}
		return a.verdict == pass || stale && a.verdict == held && waited >= watch || waited >= *settle
	})
	c := check{stale, a.verdict}
	p.note("%s, serving %q: %s", strings.ToUpper(c.outcome().String()), p.served(), a.words)
	return c
}

// poll asks at growing intervals, and returns the answer that was enough.
func (p *play) poll(enough func(answer, time.Duration) bool) answer {
	start := time.Now()
	for gap := 100 * time.Millisecond; ; gap = min(2*gap, time.Second) {
		waited := time.Since(start).Round(time.Millisecond)
		list, err := p.node.client.Deliveries(context.Background(), client.Filter{PodUID: p.pod.UID}, "")
		if err != nil && *killEvery > 0 && waited < agenttest.Patience {
			time.Sleep(gap)
			continue
		}
		agenttest.Must(p.t, err)
		if a := judge(list.Items); enough(a, waited) {
			return a
		}
		time.Sleep(gap)
	}
}

// waitGeneration also waits for the agent's first reading of the volume. Only that shows it the key "other".
func (p *play) waitGeneration() {
	want := p.volume.Generation(p.t)
	shows := func(v api.Volume) bool {
		return v.Generation == want &&
			slices.ContainsFunc(v.Keys, func(key api.Key) bool { return key.Name == "other" })
	}
	agenttest.Eventually(p.t, func() error {
		list, err := p.node.client.Volumes(context.Background(), client.Filter{PodUID: p.pod.UID})
		if err == nil && !slices.ContainsFunc(list.Items, shows) {
			err = fmt.Errorf("the agent does not show generation %s in %+v", want, list.Items)
		}
		if err != nil {
			time.Sleep(50 * time.Millisecond) // Many plays ask at once.
		}
		return err
	})
}
