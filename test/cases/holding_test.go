//go:build linux

package cases

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/pkg/client"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/random"
	"github.com/mountsight/mountsight/test/sim"
)

// holding is a scene whose containers have /config, an emptyDir at /shared, and the actor of test/random.
type holding struct {
	*scene
	v      *sim.Volume
	shared sim.EmptyDir
	cues   random.Cues
	actors sim.Mount
}

func (s *scene) holding() holding {
	return holding{s, s.volume(sim.Secret, k("one\n")), s.pod.AddEmptyDir(s, "shared"),
		random.NewCues(s, "copier", "worker"), random.Install(s)}
}

// twins plays a fault and its healthy twin.
func (n *node) twins(t *testing.T, name string, play func(h holding, healthy bool)) {
	for twin, healthy := range map[string]bool{"fault": false, "healthy": true} {
		n.each(t, name+"/"+twin, func(s *scene) {
			if !healthy {
				s.allow(api.ReloadMissed, api.CopyStale)
			}
			play(s.holding(), healthy)
		})
	}
}

func (h holding) launch(spec sim.ContainerSpec) *sim.Container {
	h.Helper()
	spec.Mounts = []sim.Mount{h.v.At("/config"), h.shared.At("/shared"), h.cues.Mount, h.actors}
	return h.pod.Start(h, spec)
}

// serve starts the container "app", and waits until it has printed the first value.
// It keeps asking the agent meanwhile, so that scans see the launcher's children.
func (h holding) serve(command []string) *sim.Container {
	h.Helper()
	c := h.launch(sim.ContainerSpec{Command: command})
	agenttest.Eventually(h, func() error {
		if h.agent.Volumes(h, h.pod.Name); len(c.Lines("one")) == 0 {
			return fmt.Errorf("want the first value in:\n%s", c.Tail())
		}
		return nil
	})
	return c
}

func (h holding) change() { h.swap(h.v, k("two\n")) }

func actor(script string) []string { return []string{"/opt/server", script} }

func readsOnce(file string) string { return strings.Join(sim.App("read-once", file), " ") }

// gate waits until all of the pod's deliveries pass, or else until one is behind and stays so.
func (s *scene) gate(passes bool) {
	s.Helper()
	if s.waitGate(passes); !passes {
		s.outwait()
		s.waitGate(false)
	}
}

func (s *scene) waitGate(passes bool) {
	s.Helper()
	agent := client.New("http://"+s.agent.APIAddress, nil)
	agenttest.Eventually(s, func() error {
		list, err := agent.Deliveries(s.Context(), client.Filter{PodUID: s.pod.UID}, "")
		agenttest.Must(s, err)
		crossed, behind, words := len(list.Items) > 0, false, ""
		for _, d := range list.Items {
			crossed = crossed && d.Hops.Container.Crossed() && d.Hops.Read.Crossed()
			behind = behind || d.Hops.Read.Behind() && !d.Hops.Read.Unsettled
			words += fmt.Sprintf("\n%s: %s: %s", d.Container, d.Hops.Read.State, d.Hops.Read.Reason)
		}
		if crossed && !passes {
			s.Fatalf("the gate passes a stale pod:%s", words)
		}
		if passes && !crossed || !passes && !behind {
			return fmt.Errorf("want passing to be %t, have:%s", passes, words)
		}
		return nil
	})
}

func TestAVersionTravels(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	const tool = "/opt/keytool 'read /config/k; run { exec /bin/sleep %d }; create /store; put'; exec "

	for name, script := range map[string]string{
		"an entrypoint copies the key": "cp /config/k /my.conf; sleep 5; echo; exec " + readsOnce("/my.conf"),
		"a quick tool imports the key": fmt.Sprintf(tool, 0) + readsOnce("/store"),
		"a slow tool imports the key":  fmt.Sprintf(tool, 6) + readsOnce("/store"),
		"a slow subshell hands it up":  `export V=$(read v </config/k; sleep 5; echo $v); exec /opt/server 'serve; idle'`,
	} {
		n.twins(t, name, func(h holding, healthy bool) {
			c := h.serve(sim.Shell(script))
			h.change()
			if healthy {
				h.allow(api.RestartedOnUpdate)
				c.Restart(h).WaitLine(h, "two")
			}
			h.gate(healthy)
			if !healthy && strings.Contains(script, "my.conf") {
				blames(h, h.agent.WaitFinding(h, agenttest.Match{PodUID: h.pod.UID, Mentions: "my.conf"}), c)
				c.Reload(h) // It is no remedy.
				h.gate(false)
			}
		})
	}
	n.twins(t, "a sidecar renders 8s after its read", func(h holding, healthy bool) {
		h.allow(api.CopyStale) // The render outlasts --grace.reload.
		sidecar := h.launch(sim.ContainerSpec{Name: "sidecar",
			Command: onHangup("read x </config/k; sleep 8; echo $x >/shared/conf")})
		sidecar.WaitLine(h, "done 1")
		c := h.serve(sim.App("read-once", "/shared/conf"))
		h.change()
		sidecar.Signal(h, unix.SIGHUP)
		sidecar.WaitLine(h, "done 2")
		if healthy {
			c.Reload(h)
		}
		h.gate(healthy)
	})
	copier := func(steps string) []string {
		return sim.Shell("cp /config/k /conf; (while read _ </ctl/copier; do " + steps + "; echo copied; done) & " +
			"exec " + readsOnce("/conf"))
	}
	n.twins(t, "a script copies into the container at each change", func(h holding, healthy bool) {
		c := h.serve(copier("cp /config/k /conf"))
		h.change()
		h.cues.Give(h, "copier", "")
		c.WaitLine(h, "copied")
		if healthy {
			c.Reload(h)
		}
		h.gate(healthy)
	})
	n.twins(t, "a subshell copies and signals", func(h holding, healthy bool) {
		steps := "kill -HUP $$; read _ </ctl/copier; cp /config/k /conf" // The signal comes too soon.
		if healthy {
			steps = "cp /config/k /conf; kill -HUP $$; read _ </ctl/copier"
		}
		c := h.serve(copier(steps))
		h.change()
		h.cues.Give(h, "copier", "")
		c.WaitLines(h, 2, "read /conf")
		h.cues.Give(h, "copier", "")
		c.WaitLine(h, "copied")
		h.gate(healthy)
	})
	n.twins(t, "the container restarts over a kept copy", func(h holding, healthy bool) {
		h.allow(api.RestartedOnUpdate)
		script, want := "cp /config/k /shared/conf; exec "+readsOnce("/shared/conf"), "two"
		if !healthy {
			script, want = "[ -e /shared/conf ] || "+script, "one"
		}
		c := h.serve(sim.Shell(script))
		h.change()
		c.Restart(h).WaitLine(h, want)
		h.gate(healthy)
	})
}

func TestWhoServesCounts(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	const oldWorker api.Cause = "OldWorker"

	n.twins(t, "a master rereads and keeps its worker", func(h holding, healthy bool) {
		c := h.serve(actor(`trap; read /config/k; listen tcp; worker { serve; work }
			hangup; read /config/k; say reread; await worker; worker { serve; work }; dismiss 1; idle`))
		h.change()
		c.Signal(h, unix.SIGHUP)
		c.WaitLine(h, "reread")
		if !healthy {
			h.gate(false)
			h.opens(api.ReloadMissed, oldWorker, api.Warning)
		}
		h.cues.Give(h, "worker", "")
		c.WaitLine(h, "retires")
		h.gate(true)
		h.clears(api.ReloadMissed)
	})
	n.twins(t, "an old worker drains", func(h holding, healthy bool) {
		c := h.serve(actor(`trap; read /config/k; listen tcp
			worker { connect; serve; await worker; unlisten; say draining; await worker }
			hangup; read /config/k; worker { serve; work }; idle`))
		h.change()
		c.Signal(h, unix.SIGHUP)
		c.WaitLine(h, "serves", "two")
		h.cues.Give(h, "worker", "")
		c.WaitLine(h, "draining")
		if !healthy {
			h.gate(false)
			if f := h.opens(api.ReloadMissed, oldWorker, api.Info); f.Process == nil || f.Process.PID == c.PID() {
				h.Errorf("want the worker named, have %+v", f.Process)
			}
		}
		h.cues.Give(h, "worker", "")
		h.gate(true)
		h.clears(api.ReloadMissed)
	})

	// With HostPID the containers see each other, as with shareProcessNamespace.
	const daemon = `/opt/nginx 'read /config/k; listen tcp
		fork { setsid; trap; serve; hangup; read /config/k; serve; idle }'; `
	signalled := func(h holding, script string, uid uint32) (c, sidecar *sim.Container) {
		c = h.launch(sim.ContainerSpec{Command: sim.Shell(script), HostPID: true})
		pid := strings.Fields(c.WaitLine(h, "serves", "one"))[1]
		agenttest.Must(h, os.WriteFile(h.shared.Dir+"/pid", []byte(pid), 0o644))
		return c, h.launch(sim.ContainerSpec{Name: "reloader", HostPID: true, UID: uid,
			Command: sim.App("sidecar", "/config/k", "--pid-file=/shared/pid")})
	}
	n.twins(t, "a sidecar signals a daemon, or is refused", func(h holding, healthy bool) {
		uid := map[bool]uint32{false: 1000}[healthy]
		c, sidecar := signalled(h, daemon+"exec sleep inf", uid)
		defer c.StopAll(h)
		h.change()
		if healthy {
			c.WaitLine(h, "serves", "two")
		} else {
			sidecar.WaitLine(h, "signal-failed", "not permitted")
			mentions(h, h.opens(api.ReloadMissed, "", api.Warning).Message, "reloader", "EPERM")
		}
		h.gate(healthy)
	})
	n.twins(t, "a daemon runs beside a loop of cat", func(h holding, healthy bool) {
		c := h.launch(sim.ContainerSpec{HostPID: true,
			Command: sim.Shell(daemon + "while sleep 1; do echo cat $(cat /config/k); done")})
		defer c.StopAll(h)
		pid := strings.Fields(c.WaitLine(h, "serves", "one"))[1]
		c.WaitLine(h, "cat one")
		h.change()
		if healthy {
			sim.Command(h, "sh", "-c", "kill -HUP "+pid)
			c.WaitLine(h, "serves", "two")
		}
		c.WaitLines(h, 2, "cat two")
		h.gate(healthy)
	})
	n.twins(t, "a sidecar reads a PID file written after the read", func(h holding, healthy bool) {
		c := h.launch(sim.ContainerSpec{HostPID: true,
			Command: sim.Shell("read x </config/k; printf $$ >/shared/pid; exec " + appCommand("read-once"))})
		c.WaitLine(h, "ready")
		mode := map[bool]string{false: "idle", true: "sidecar"}[healthy]
		h.launch(sim.ContainerSpec{Name: "reloader", HostPID: true,
			Command: sim.App(mode, "/config/k", "--pid-file=/shared/pid")})
		h.change()
		if healthy {
			c.WaitLine(h, "read ", "two")
		}
		h.gate(healthy)
	})
}

func TestLookUpsAndDeadWatches(t *testing.T) {
	t.Parallel()
	n := startNode(t)

	for name, command := range map[string][]string{
		"an open finds no key": onHangup("cat /config/late"),
		"a stat finds no key":  onHangup("[ ! -e /config/late ] || cat /config/late"),
	} {
		n.twins(t, name, func(h holding, healthy bool) {
			h.swap(h.v, sim.Files{})
			c := h.launch(sim.ContainerSpec{Command: command})
			c.WaitLine(h, "done 1")
			h.swap(h.v, sim.Files{"late": "filled\n"})
			if healthy {
				c.Signal(h, unix.SIGHUP)
				c.WaitLine(h, "filled")
			}
			h.gate(healthy)
		})
	}
	n.twins(t, "a cached path leads into a removed generation", func(h holding, healthy bool) {
		cache := map[bool]string{false: "${path:-$(realpath /config/k)}", true: "$(realpath /config/k)"}[healthy]
		c := h.serve(onHangup("path=" + cache + "; read x <$path && echo $x"))
		c.WaitLine(h, "done 1")
		h.change()
		c.Signal(h, unix.SIGHUP)
		c.WaitLine(h, map[bool]string{false: "cannot open", true: "two"}[healthy])
		h.gate(healthy)
		if !healthy {
			h.agent.WaitFinding(h, agenttest.Match{PodUID: h.pod.UID, Mentions: "is gone"})
		}
	})
	for _, broken := range []string{"watch-writes", "watch-link"} {
		n.twins(t, "a reload by hand does not mend "+broken, func(h holding, healthy bool) {
			mode, want := "rearm", api.Reloads
			if !healthy {
				mode, want = broken, api.Broken
				h.allow(api.WatchLost, api.WatchIneffective)
			}
			c := h.serve(sim.App(mode, "/config/k"))
			h.gate(true)
			h.change()
			h.gate(healthy)
			c.Reload(h)
			h.gate(true)
			h.outwait()
			h.onChange(want, "")
		})
	}
}

func TestHoldersOlderThanTheAgent(t *testing.T) {
	t.Parallel()
	agenttest.NeedProgram(t, "inotifywait")
	n := newNode(t)
	var afterwards []func()
	for _, healthy := range []bool{false, true} {
		s := n.scene(t)
		v := s.volume(sim.ConfigMap, k("one"))
		mounts := []sim.Mount{v.At("/config")}
		c := s.pod.Start(
			s,
			sim.ContainerSpec{Command: sim.App("read-once", "/config/k"), Mounts: mounts, HostPID: true},
		)
		signal := map[bool]string{false: "0", true: "HUP"}[healthy]
		sidecar := s.pod.Start(s, sim.ContainerSpec{Name: "sidecar", Mounts: mounts, HostPID: true, Command: sim.Shell(
			fmt.Sprintf("while inotifywait -e moved_to /config; do kill -%s %d; done", signal, c.PID()))})
		t.Cleanup(func() { sidecar.StopAll(t) })
		sidecar.WaitLine(s, "Watches established")
		afterwards = append(afterwards, func() {
			s.seen(v)
			s.swap(v, k("two"))
			sidecar.WaitLines(s, 2, "Watches established")
			if healthy {
				c.WaitRead(s, "two")
				s.gate(true)
				return
			}
			s.allow(api.ReloadMissed)
			s.neverCrosses("k")
		})
	}

	poller := n.scene(t)
	v := poller.volume(sim.Secret, sim.Files{"username": "ann", "password": "one"})
	c := poller.start("app", v, sim.App("poll", "/config/password")...)
	n.start(t)
	poller.seen(v)
	poller.swap(v, sim.Files{"username": "bob", "password": "two"})
	c.WaitRead(t, "two")
	poller.consumer("password", "app", api.HopRead, api.OK)
	// It may have read that one before the agent came.
	poller.neverCrosses("username")
	for _, play := range afterwards {
		play()
	}
}

// neverCrosses requires that the container "app" does not pass for a key, once the agent has had its time.
func (s *scene) neverCrosses(key string) {
	s.Helper()
	s.outwait()
	if read := agenttest.Consumer(s.agent.Volumes(s, s.pod.Name)[0], key, "app").Read; read.Crossed() {
		s.Errorf("key %q is %s: %s", key, read.State, read.Reason)
	}
}
