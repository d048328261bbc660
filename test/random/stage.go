//go:build linux

// Package random plays seeded random programs on the simulated node, and compares
// the agent's verdict with what their processes say that they serve.
// It imports nothing of the agent but its public API.
package random

import (
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/sim"
)

// The actor goes by all of these. Some mislead, since a name must decide no pass.
var (
	serverNames   = []string{"server", "server", "nginx", "java", "python3", "node", "bash"}
	launcherNames = []string{"entrypoint.sh", "start", "tini", "supervisord", "sh", "server"}
	toolNames     = []string{"render", "keytool", "envsubst", "reloader", "python3", "server"}
)

// Install returns a mount that has the actor under each of its names, such as /opt/server.
func Install(t agenttest.T) sim.Mount {
	t.Helper()
	dir := sim.TempDir(t)
	binary, err := os.ReadFile(agenttest.Build(t, "test/random/actor"))
	agenttest.Must(t, err)
	agenttest.Must(t, os.WriteFile(filepath.Join(dir, "actor"), binary, 0o755))
	for _, names := range [][]string{serverNames, launcherNames, toolNames} {
		for _, name := range names {
			if err := os.Link(filepath.Join(dir, "actor"), filepath.Join(dir, name)); !os.IsExist(err) {
				agenttest.Must(t, err)
			}
		}
	}
	return sim.Mount{HostPath: dir, Path: "/opt"}
}

// Cues are the FIFOs at which one pod's actors wait.
type Cues struct {
	// Mount shows them at /ctl.
	Mount sim.Mount
	fifos map[string]*os.File
}

// NewCues makes a FIFO for each name, which lasts until the test ends.
func NewCues(t agenttest.T, names ...string) Cues {
	t.Helper()
	dir, err := os.MkdirTemp("", "cues")
	agenttest.Must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	cues := Cues{Mount: sim.Mount{HostPath: dir, Path: "/ctl"}, fifos: map[string]*os.File{}}
	for _, name := range names {
		agenttest.Must(t, unix.Mkfifo(filepath.Join(dir, name), 0o600))
		// Held open both ways, it blocks no open and never ends.
		fifo, err := os.OpenFile(filepath.Join(dir, name), os.O_RDWR, 0)
		agenttest.Must(t, err)
		t.Cleanup(func() { fifo.Close() })
		cues.fifos[name] = fifo
	}
	return cues
}

// Give sends a line to the process that awaits this name.
func (c Cues) Give(t agenttest.T, name, line string) {
	t.Helper()
	_, err := c.fifos[name].WriteString(line + "\n")
	agenttest.Must(t, err)
}
