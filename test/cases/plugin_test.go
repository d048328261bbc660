//go:build linux

package cases

import (
	"errors"
	"net"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/sim"
)

// plugin is a CSI driver's pod, with the usual hostPath mounts.
type plugin struct {
	*scene
	name string
}

func (s *scene) plugin() plugin {
	p := plugin{s, sim.RandomHex(6) + ".io"}
	agenttest.Must(s, os.Mkdir(p.dir(), 0o755))
	s.allow(api.PluginNotRegistered)
	return p
}

func (p plugin) dir() string { return p.Root + "/plugins/" + p.name }

func (p plugin) serve(role string, flags ...string) *sim.Container {
	p.Helper()
	c := p.pod.Start(p, sim.ContainerSpec{
		Name:    role,
		Command: append([]string{"/csidriver", role, "--name=" + p.name}, flags...),
		Mounts: []sim.Mount{
			{HostPath: agenttest.Build(p, "test/csidriver"), Path: "/csidriver"},
			{HostPath: p.Root + "/plugins_registry", Path: "/registration"},
			{HostPath: p.dir(), Path: "/csi"},
		},
	})
	c.WaitLine(p, "listening")
	return c
}

func (p plugin) driver() *sim.Container { return p.serve("driver", "--socket=/csi/csi.sock") }

func (p plugin) unnoticedRegistrar() *sim.Container {
	return p.serve("registrar", "--socket=/registration/"+p.name+"-reg.sock", "--endpoint="+p.dir()+"/csi.sock")
}

func (p plugin) registrar() *sim.Container {
	c := p.unnoticedRegistrar()
	p.handshake()
	return c
}

// handshake connects as the kubelet does. A real one comes later than the clock
// tick in which the socket was made, so this waits for that too.
func (p plugin) handshake() {
	p.Helper()
	socket := p.Root + "/plugins_registry/" + p.name + "-reg.sock"
	agenttest.Eventually(p, func() error {
		connection, err := net.Dial("unix", socket)
		if err != nil {
			return err
		}
		connection.Close()
		var stat unix.Stat_t
		if err = unix.Stat(socket, &stat); err == nil && stat.Atim == stat.Mtim {
			err = errors.New("the socket's access time has not moved")
		}
		return err
	})
}

func (p plugin) terminate(c *sim.Container) {
	p.Helper()
	c.Signal(p, unix.SIGTERM)
	c.WaitExit(p)
	c.Stop(p)
}

func (p plugin) finding(reason api.Reason, cause api.Cause) agenttest.Match {
	return agenttest.Match{Reason: reason, Cause: cause, Mentions: p.name}
}

func TestPlugins(t *testing.T) {
	t.Parallel()
	n := startNode(t)

	n.each(t, "the old registrar unlinks the new one's socket", func(s *scene) {
		p := s.plugin()
		p.driver()
		old, successor := p.registrar(), p.registrar()
		p.terminate(old)
		n.agent.WaitFinding(s, p.finding(api.PluginNotRegistered, api.SocketUnlinked))
		p.terminate(successor)
		p.registrar()
		n.agent.WaitCleared(s, p.finding("", ""))
	})
	n.each(t, "the kubelet misses the socket", func(s *scene) {
		p := s.plugin()
		p.driver()
		p.unnoticedRegistrar()
		n.agent.WaitFinding(s, p.finding(api.PluginNotRegistered, api.NoHandshake))
		p.handshake()
		n.agent.WaitCleared(s, p.finding("", ""))
	})
	n.each(t, "the registrar is killed", func(s *scene) {
		p := s.plugin()
		p.driver()
		p.registrar().Stop(s)
		n.agent.WaitFinding(s, p.finding(api.PluginNotRegistered, api.SocketDead))
		p.registrar()
		n.agent.WaitCleared(s, p.finding("", ""))
	})
	n.each(t, "only the driver restarts", func(s *scene) {
		p := s.plugin()
		driver, registrar := p.driver(), p.registrar()
		s.outwait()
		p.terminate(driver)
		p.driver()
		if f := n.agent.WaitFinding(s, p.finding(api.CSINodeStale, api.DriverRestarted)); f.Severity != api.Info {
			s.Errorf("the severity is %s, want info", f.Severity)
		}
		p.terminate(registrar)
		p.registrar()
		n.agent.WaitCleared(s, p.finding("", ""))
	})
	n.each(t, "both restart, and then are removed", func(s *scene) {
		p := s.plugin()
		for range 2 {
			driver, registrar := p.driver(), p.registrar()
			s.outwait()
			p.terminate(registrar)
			p.terminate(driver)
			// Without --csi.probe the agent is passive.
			if calls := driver.Output() + registrar.Output(); calls != "listening\nlistening\n" {
				s.Errorf("the plugin was called:\n%s", calls)
			}
		}
		s.outwait()
		if alarms := n.agent.Alarms(p.name); len(alarms) > 0 {
			s.Errorf("false alarms: %q", alarms)
		}
	})
}

func TestDevicePluginMissesAKubeletRestart(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	dir := n.Root + "/device-plugins"
	agenttest.Must(t, os.Mkdir(dir, 0o755))
	startKubelet := func() {
		sockets, _ := filepath.Glob(dir + "/*")
		for _, socket := range sockets {
			agenttest.Must(t, os.Remove(socket))
		}
		listener, err := net.Listen("unix", dir+"/kubelet.sock")
		agenttest.Must(t, err)
		t.Cleanup(func() { listener.Close() })
	}
	s := n.scene(t)
	serve := func() *sim.Container {
		c := s.pod.Start(t, sim.ContainerSpec{
			Command: []string{"/csidriver", "driver", "--socket=/var/lib/kubelet/device-plugins/gpu.sock"},
			Mounts: []sim.Mount{
				{HostPath: agenttest.Build(t, "test/csidriver"), Path: "/csidriver"},
				{HostPath: dir, Path: "/var/lib/kubelet/device-plugins"},
			},
		})
		c.WaitLine(t, "listening")
		return c
	}
	startKubelet()
	first := serve()
	// To another node's agent, this kubelet is like one that runs inside a pod.
	outer := startNode(t)
	s.outwait()
	if alarms := n.agent.Alarms("gpu.sock"); len(alarms) > 0 {
		t.Fatalf("false alarms: %q", alarms)
	}
	startKubelet()
	lost := agenttest.Match{Reason: api.PluginNotRegistered, Cause: api.SocketUnlinked, Mentions: "gpu.sock"}
	mentions(t, n.agent.WaitFinding(t, lost).Message, "device plugin csidriver")
	outer.scene(t).outwait()
	if alarms := outer.agent.Alarms("gpu.sock"); len(alarms) > 0 {
		t.Errorf("it reports another kubelet's plugin: %q", alarms)
	}
	first.Stop(t)
	serve()
	n.agent.WaitCleared(t, lost)
}
