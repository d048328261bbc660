//go:build linux

// Package cases runs the real agent on a simulated node, one test for each
// situation that it must report or leave alone. MOUNTSIGHT_TEST_TRACER chooses
// the tracer; the default is auto.
package cases

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/sim"
)

func TestMain(m *testing.M) {
	// The tests mostly wait for grace periods, so more can run than there are CPUs.
	if err := flag.Set("test.parallel", "12"); err != nil {
		panic(err)
	}
	sim.Main(m.Run)
}

// Three polls of the test application fit in --grace.reload with room to spare.
var shortGraces = []string{"--grace.rearm=1s", "--grace.reload=5s", "--grace.orphan=2s", "--grace.plugin=2s"}

func k(content string) sim.Files { return sim.Files{"k": content} }

// node is a simulated node and its agent.
type node struct {
	*sim.Node
	agent *agenttest.Agent
	// agents are all that have run on the node, the current one last.
	agents []*agenttest.Agent
}

func newNode(t *testing.T) *node {
	t.Helper()
	return &node{Node: sim.NewNode(t, sim.Options{})}
}

// startNode returns a node with a running agent.
func startNode(t *testing.T, flags ...string) *node {
	t.Helper()
	n := newNode(t)
	n.start(t, flags...)
	return n
}

func (n *node) runConfig(flags ...string) agenttest.Config {
	tracer := cmp.Or(os.Getenv("MOUNTSIGHT_TEST_TRACER"), "auto")
	return n.Config(shortGraces...).With("--tracer=" + tracer).With(flags...)
}

func (n *node) start(t *testing.T, flags ...string) {
	t.Helper()
	n.startWith(t, n.runConfig(flags...))
}

func (n *node) startWith(t *testing.T, config agenttest.Config) {
	t.Helper()
	n.use(agenttest.Start(t, config))
	if n.agent.Metric(t, "mountsight_tracer_degraded") == 1 {
		agenttest.Unavailable(t, "needs BPF:\n%s", n.agent.Tail())
	}
}

func (n *node) use(agent *agenttest.Agent) { n.agent, n.agents = agent, append(n.agents, agent) }

// each runs a case in parallel with others on the same node.
func (n *node) each(t *testing.T, name string, play func(*scene)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		s := n.scene(t)
		play(s)
		s.end()
	})
}

// scene is one pod's story. Any finding above info that opens for the pod, and
// that the test did not wait for, fails the test.
type scene struct {
	*testing.T
	*node
	pod      *sim.Pod
	expected []api.Reason
	// checked is the number of the node's agents whose alarms are dealt with.
	checked int
}

func (n *node) scene(t *testing.T) *scene { return n.sceneWith(t, sim.PodSpec{}) }

func (n *node) sceneWith(t *testing.T, spec sim.PodSpec) *scene {
	t.Helper()
	spec.Name = "web-" + sim.RandomHex(8)
	s := &scene{T: t, node: n, pod: n.AddPodWith(t, spec)}
	t.Cleanup(s.checkAlarms)
	return s
}

// beside returns the scene of another pod on the same node.
func (s *scene) beside() *scene { return s.scene(s.T) }

func (s *scene) checkAlarms() {
	for _, agent := range s.agents[s.checked:] {
		for _, line := range agent.Alarms() {
			f := agenttest.LoggedFinding(line)
			if s.owns(f) && !slices.Contains(s.expected, f.Reason) {
				s.Errorf("false alarm: %s", line)
			}
		}
	}
}

// owns reports whether a finding is about the scene's pod. One about another
// pod may mention this one, and is for that pod's scene to check.
func (s *scene) owns(f api.Finding) bool {
	if f.Pod == "" && f.PodUID == "" {
		return strings.Contains(f.Message+f.Remedy+f.Path, s.pod.Name)
	}
	return f.Pod == s.pod.Name || f.PodUID == s.pod.UID
}

// expectNothingMore makes any alarm of the node's next agent a false one.
func (s *scene) expectNothingMore() {
	s.checkAlarms()
	s.expected, s.checked = nil, len(s.agents)
}

// end deletes the pod, which must take its findings with it.
func (s *scene) end() {
	s.Helper()
	s.pod.Delete(s)
	s.agent.WaitCleared(s, agenttest.Match{PodUID: s.pod.UID})
}

// volume adds the volume "config", and waits until a running agent knows it.
func (s *scene) volume(kind sim.VolumeType, files sim.Files) *sim.Volume {
	s.Helper()
	v := s.pod.AddVolume(s, kind, "config", files)
	if s.agent != nil {
		s.seen(v)
	}
	return v
}

func (s *scene) seen(v *sim.Volume) api.Volume {
	s.Helper()
	return s.agent.WaitGeneration(s, s.pod.Name, v.Name, v.Generation(s))
}

// run starts the application on a ConfigMap whose key "k" is "one", and waits
// until the agent has seen it read that.
func (s *scene) run(mode string, flags ...string) (*sim.Volume, *sim.Container) {
	s.Helper()
	v := s.volume(sim.ConfigMap, k("one"))
	c := s.pod.Run(s, mode, v, flags...)
	s.hop(api.HopRead, api.OK)
	return v, c
}

// start runs a command with the volume at /config.
func (s *scene) start(name string, v *sim.Volume, command ...string) *sim.Container {
	s.Helper()
	return s.pod.Start(s, sim.ContainerSpec{Name: name, Command: command, Mounts: []sim.Mount{v.At("/config")}})
}

// subPath runs the application on the key "k", mounted by subPath.
func (s *scene) subPath(mode string, v *sim.Volume) *sim.Container {
	s.Helper()
	return s.pod.Start(s,
		sim.ContainerSpec{Command: sim.App(mode, "/etc/k"), Mounts: []sim.Mount{v.SubPathAt("k", "/etc/k")}})
}

// swap updates a volume and waits until the agent has seen it.
func (s *scene) swap(v *sim.Volume, files sim.Files) api.Volume {
	s.Helper()
	v.Update(s, files)
	return s.seen(v)
}

func (s *scene) hop(hop api.HopName, want api.State) api.Volume {
	s.Helper()
	return s.agent.WaitHop(s, s.pod.Name, "config", hop, want)
}

// consumer waits for one container's hop for one key.
func (s *scene) consumer(key, container string, hop api.HopName, want api.State) {
	s.Helper()
	s.agent.WaitVolume(s, s.pod.Name, "config", func(v api.Volume) error {
		c := agenttest.Consumer(v, key, container)
		if got := map[api.HopName]api.Hop{api.HopContainer: c.Container, api.HopRead: c.Read}[hop]; got.State != want {
			return fmt.Errorf("hop %s of key %q in container %q is %q, want %s", hop, key, container, got.State, want)
		}
		return nil
	})
}

// delivered waits for the read hop of the volume "config" in one container.
func (s *scene) delivered(container string, want api.State) api.Delivery {
	s.Helper()
	return s.agent.WaitDelivery(s, s.pod.Name, "config", container, func(d api.Delivery) error {
		if d.Hops.Read.State != want {
			return fmt.Errorf("want hop read to be %s", want)
		}
		return nil
	})
}

// allow admits a finding that may open on the way to the expected one.
func (s *scene) allow(reasons ...api.Reason) { s.expected = append(s.expected, reasons...) }

// opens waits for a finding about the pod.
func (s *scene) opens(reason api.Reason, cause api.Cause, severity api.Severity) api.Finding {
	s.Helper()
	if severity != api.Info {
		s.allow(reason)
	}
	f := s.agent.WaitFinding(s, agenttest.Match{PodUID: s.pod.UID, Reason: reason, Cause: cause, Severity: severity})
	if f.Message == "" || f.Remedy == "" || f.Since.IsZero() {
		s.Errorf("the finding lacks a message, a remedy or a time: %+v", f)
	}
	return f
}

// clears waits until the pod has no finding with any of these reasons.
func (s *scene) clears(reasons ...api.Reason) {
	s.Helper()
	for _, reason := range reasons {
		s.agent.WaitCleared(s, agenttest.Match{PodUID: s.pod.UID, Reason: reason})
	}
}

// lacks requires that the pod has no finding with this reason, even at info.
func (s *scene) lacks(reason api.Reason) {
	s.Helper()
	if found := s.agent.Findings(s).Matching(agenttest.Match{PodUID: s.pod.UID, Reason: reason}); len(found) > 0 {
		s.Errorf("want no %s, have:\n%v", reason, found)
	}
}

// outwait returns once the agent has judged all that has happened so far: a
// fault made now, with the longest grace period, has been reported.
func (s *scene) outwait() {
	s.Helper()
	twin := s.beside()
	v, _ := twin.run("watch-dir-key")
	twin.swap(v, k("two"))
	twin.opens(api.ReloadMissed, api.Notified, api.Warning)
	s.agent.WaitAlarm(s, agenttest.Match{Pod: twin.pod.Name, PodUID: twin.pod.UID, Reason: api.ReloadMissed})
	twin.end()
}

func mentions(t agenttest.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in: %s", part, text)
		}
	}
}

// blames requires that a finding names the container's first process.
func blames(t agenttest.T, f api.Finding, c *sim.Container) {
	t.Helper()
	if want := (api.Process{PID: c.PID(), Name: "app"}); f.Process == nil || *f.Process != want ||
		f.Container != c.Name {
		t.Errorf("%s names process %+v in container %q, want %+v in %q", f.Reason, f.Process, f.Container, want, c.Name)
	}
}
