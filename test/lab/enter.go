package lab

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/mountsight/mountsight/test/agenttest"
)

// Keep other goroutines off the main thread. It cannot end, so once inside a
// lab it would hold the lab's mounts for good.
func init() { runtime.LockOSThread() }

// Path returns the name by which this process reaches a path of the node.
func (n *Node) Path(t testing.TB, path string) string {
	t.Helper()
	proc, err := n.initProc()
	agenttest.Must(t, err)
	return filepath.Join(proc, "root", path)
}

// Launch is cmd.Start on the node. The process is a direct child, so signals
// and the exit status are its own. The node sees the machine's files except in
// /run, /var/lib and /var/log. cmd must not ask for a parent-death signal.
func (n *Node) Launch(cmd *exec.Cmd) error {
	return n.inside(cmd.Start, "net", "uts", "ipc", "cgroup", "pid", "mnt")
}

// Command prepares a command for Launch, as the cluster's administrator.
// "kubectl" is the one of the lab's version.
func (n *Node) Command(name string, args ...string) *exec.Cmd {
	bin := filepath.Join(n.dir(), "bin")
	if name == "kubectl" {
		name = filepath.Join(bin, name)
	}
	cmd := exec.Command(name, args...)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+n.Kubeconfig(), "HOME="+n.dir(), "PATH="+bin+":"+os.Getenv("PATH"))
	return cmd
}

// Output runs cmd on the node and returns its standard output. An error wraps
// *exec.ExitError and quotes the standard error.
func (n *Node) Output(cmd *exec.Cmd) (string, error) { return collect(cmd, n.Launch) }

// Run runs a command on the node, which must succeed, and returns its output.
func (n *Node) Run(t testing.TB, name string, args ...string) string {
	t.Helper()
	out, err := n.Output(n.Command(name, args...))
	agenttest.Must(t, err)
	return out
}

// Dial connects from the node's network namespace. The host must be an IP
// address: resolving a name would leave the thread that is inside.
func (n *Node) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	proc, err := n.initProc()
	if err != nil {
		return nil, err
	}
	return dialBeside(ctx, proc, network, address)
}

// DialContainer is Dial from the network namespace of a running container. It
// starts no process in the container, as kubectl exec would.
func (n *Node) DialContainer(ctx context.Context, id, network, address string) (net.Conn, error) {
	proc, err := n.initProc()
	if err != nil {
		return nil, err
	}
	root := filepath.Join(proc, "root")
	pid, err := os.ReadFile(filepath.Join(root, "run/containerd/io.containerd.runtime.v2.task/k8s.io", id, "init.pid"))
	if err != nil {
		return nil, fmt.Errorf("the container is not running: %w", err)
	}
	return dialBeside(ctx, filepath.Join(root, "proc", string(pid)), network, address)
}

func dialBeside(ctx context.Context, proc, network, address string) (conn net.Conn, err error) {
	err = beside(proc, func() (err error) {
		conn, err = new(net.Dialer).DialContext(ctx, network, address)
		return err
	}, "net")
	return conn, err
}

func (n *Node) initProc() (string, error) {
	pid, err := os.ReadFile(filepath.Join(n.dir(), "pid"))
	if err != nil {
		return "", fmt.Errorf("the lab is not running: %w", err)
	}
	return "/proc/" + strings.TrimSpace(string(pid)), nil
}

// inside calls do on a thread that has joined the node's namespaces, in order.
// "mnt" must come last, as it replaces /proc.
func (n *Node) inside(do func() error, namespaces ...string) error {
	proc, err := n.initProc()
	if err != nil {
		return err
	}
	return beside(proc, do, namespaces...)
}

// beside is inside for the namespaces of any process, given its /proc directory.
func beside(proc string, do func() error, namespaces ...string) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked, so that the thread ends with the goroutine
		err := join(proc, namespaces)
		if err == nil {
			err = do()
		}
		done <- err
	}()
	return <-done
}

func join(proc string, namespaces []string) error {
	// A thread that shares its root directory cannot change mount namespace.
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return os.NewSyscallError("unshare", err)
	}
	for _, name := range namespaces {
		ns, err := os.Open(filepath.Join(proc, "ns", name))
		if err != nil {
			return err
		}
		err = unix.Setns(int(ns.Fd()), 0)
		ns.Close()
		if err != nil {
			return fmt.Errorf("joining the lab's %s namespace: %w", name, err)
		}
	}
	return nil
}
