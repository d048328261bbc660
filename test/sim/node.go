//go:build linux

package sim

import (
	"cmp"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/mountsight/mountsight/test/agenttest"
)

// Options vary a node. The zero value suits most tests.
type Options struct {
	// Root is the kubelet's directory, for example on a Disk. It defaults to a
	// temporary one.
	Root string
	// SyncPeriod is the time between the kubelet's checks of a volume. It
	// defaults to half a second.
	SyncPeriod time.Duration
	// AllowPlain lets the node run where Isolated fails. Volumes are then plain
	// directories, and containers plain processes shown through Procfs.
	AllowPlain bool
}

// Node is a kubelet's directories. It is safe for concurrent
// use, so parallel tests can share one.
type Node struct {
	// These are the values of the agent's path flags.
	Root, Logs, Etc, Procfs string

	dir        string
	plain      bool
	syncPeriod time.Duration
	stopped    atomic.Bool
}

// NewNode makes an empty node, which lasts until the test ends.
func NewNode(t agenttest.T, options Options) *Node {
	t.Helper()
	if !options.AllowPlain {
		NeedIsolation(t)
	}
	dir := TempDir(t)
	n := &Node{
		Root:       cmp.Or(options.Root, filepath.Join(dir, "kubelet")),
		Logs:       filepath.Join(dir, "log", "pods"),
		Etc:        filepath.Join(dir, "etc"),
		Procfs:     "/proc",
		dir:        dir,
		plain:      Isolated() != nil,
		syncPeriod: cmp.Or(options.SyncPeriod, 500*time.Millisecond),
	}
	mkdirs(t, n.Root+"/pods", n.Root+"/plugins", n.Root+"/plugins_registry", n.Logs, n.containerLogs(), n.Etc,
		n.rootfsDir())
	if n.plain {
		n.Procfs = filepath.Join(dir, "proc")
		agenttest.Must(t, linkEntries("/proc", n.Procfs, isNotProcess))
	}
	return n
}

func (n *Node) containerLogs() string { return filepath.Join(n.dir, "log", "containers") }
func (n *Node) rootfsDir() string     { return filepath.Join(n.dir, "rootfs") }

func mkdirs(t agenttest.T, dirs ...string) {
	t.Helper()
	for _, dir := range dirs {
		agenttest.Must(t, os.MkdirAll(dir, 0o755))
	}
}

// Config points `mountsight run` or `scan` at the node, with more flags.
func (n *Node) Config(args ...string) agenttest.Config {
	return agenttest.Config{Args: []string{
		"--kubelet.root=" + n.Root, "--path.logs=" + n.Logs, "--path.etc=" + n.Etc, "--path.procfs=" + n.Procfs,
	}}.With(args...)
}

// StopKubelet ends the heartbeat of every volume until resume is called.
func (n *Node) StopKubelet() (resume func()) {
	n.stopped.Store(true)
	return func() { n.stopped.Store(false) }
}
