//go:build linux

package sim

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/mountsight/mountsight/test/agenttest"
)

// AppPath is where every container has the test application. It also has the
// host's /usr, and so a shell.
const AppPath = "/app"

// App returns the command that runs the test application.
func App(mode, file string, flags ...string) []string {
	return append([]string{AppPath, "--mode=" + mode, "--file=" + file}, flags...)
}

// Shell returns the command that runs a script.
func Shell(script string) []string { return []string{"/bin/sh", "-c", script} }

// ContainerSpec describes a container. Only Command is required.
type ContainerSpec struct {
	// Name defaults to "app".
	Name    string
	Command []string
	Mounts  []Mount
	UID     uint32
	// HostPID leaves it in the node's PID namespace, where it can signal others.
	HostPID bool
	// Inotify, unless zero, gives it a user namespace with these limits.
	Inotify InotifyLimits
}

// InotifyLimits are the numbers of watches and instances that a user may hold.
type InotifyLimits struct{ Watches, Instances int }

// Container is one run of a container. The Process is its first.
type Container struct {
	*agenttest.Process
	ContainerSpec
	ID string

	pod   *Pod
	execs []*agenttest.Process
}

// Run starts the test application with a volume at /config, following the key
// "k", and waits until it has made its first read.
func (p *Pod) Run(t agenttest.T, mode string, v *Volume, flags ...string) *Container {
	t.Helper()
	return p.Start(t, ContainerSpec{Command: App(mode, "/config/k", flags...), Mounts: []Mount{v.At("/config")}})
}

// Start starts a container. If its command is App, it waits until that is ready.
func (p *Pod) Start(t agenttest.T, spec ContainerSpec) *Container {
	t.Helper()
	spec.Name = cmp.Or(spec.Name, "app")
	c := &Container{ContainerSpec: spec, ID: RandomHex(64), pod: p}
	log := filepath.Join(p.LogDir, c.Name, "0.log")
	terminationLog := filepath.Join(p.Dir, "containers", c.Name, c.ID[:8])
	agenttest.Must(t, errors.Join(touch(log), touch(terminationLog), os.Symlink(log, c.logLink())))

	mounts := []Mount{{HostPath: terminationLog, Path: "/dev/termination-log"}}
	for i, m := range spec.Mounts {
		agenttest.Must(t, m.resolve(c, i))
		mounts = append(mounts, m)
	}
	var err error
	if app := agenttest.App(t); p.node.plain {
		c.Process, err = c.startPlain(app, mounts[1:])
	} else {
		c.Process, err = c.spawn(spec.Command, c.attributes(), func() error {
			return enterRootfs(p.node.rootfsDir(), append(mounts, Mount{HostPath: app, Path: AppPath}))
		})
	}
	agenttest.Must(t, err)
	p.containers = append(p.containers, c)
	if spec.Command[0] == AppPath {
		c.WaitLine(t, "ready")
	}
	return c
}

func (c *Container) logLink() string {
	return filepath.Join(c.pod.node.containerLogs(),
		fmt.Sprintf("%s_%s_%s-%s.log", c.pod.Name, c.pod.Namespace, c.Name, c.ID))
}

func (c *Container) cgroup() string {
	_, path := c.pod.Cgroups.paths(c.pod.UID, c.ID)
	return path
}

func (c *Container) attributes() *syscall.SysProcAttr {
	attributes := &syscall.SysProcAttr{}
	if c.UID != 0 {
		attributes.Credential = &syscall.Credential{Uid: c.UID, Gid: c.UID}
	}
	if !c.HostPID {
		attributes.Cloneflags |= unix.CLONE_NEWPID
	}
	if c.Inotify != (InotifyLimits{}) {
		attributes.Cloneflags |= unix.CLONE_NEWUSER
		attributes.UidMappings = []syscall.SysProcIDMap{{Size: 1}}
		attributes.GidMappings = attributes.UidMappings
	}
	return attributes
}

// spawn starts a command from a thread that enter has moved into the container.
// As under a real runtime, the process waits until it is in its cgroup, so that
// even its first open counts. It is moved there only once its shell runs: Go's
// Start returns before the kernel reports the exec, which would then be the container's.
func (c *Container) spawn(
	command []string, attributes *syscall.SysProcAttr, enter func() error,
) (*agenttest.Process, error) {
	script := `exec 3>&- && read -r _ && exec "$@"`
	if attributes.Cloneflags&unix.CLONE_NEWUSER != 0 {
		script = c.Inotify.script() + " && " + script
	}
	cmd := exec.Command("/bin/sh", slices.Concat([]string{"-c", script, "sh"}, command)...)
	cmd.SysProcAttr, cmd.Env = attributes, []string{"PATH=/usr/bin:/bin"}
	running, theirs, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer running.Close()
	defer theirs.Close()
	cmd.ExtraFiles = []*os.File{theirs}
	gate, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	defer gate.Close()
	var process *agenttest.Process
	err = onSpareThread(func() (err error) {
		if err = enter(); err == nil {
			process, err = agenttest.Spawn(cmd)
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("start container %s: %w", c.Name, err)
	}
	theirs.Close()
	if _, err := io.Copy(io.Discard, running); err != nil {
		return nil, err
	}
	if err := joinCgroup(c.cgroup(), c.pod.CgroupV1, process.PID()); err != nil {
		return nil, err // The closed gate ends it.
	}
	_, err = fmt.Fprintln(gate)
	return process, err
}

// script sets the limits. The kernel applies /proc/sys/user to the writer's own
// user namespace, so it must run only in a new one.
func (l InotifyLimits) script() string {
	return fmt.Sprintf("echo %d >/proc/sys/user/max_inotify_watches && echo %d >/proc/sys/user/max_inotify_instances",
		l.Watches, l.Instances)
}

// Exec starts a process in the container whose parent is outside it, as
// `kubectl exec` and exec probes do.
func (c *Container) Exec(t agenttest.T, command ...string) *agenttest.Process {
	t.Helper()
	NeedIsolation(t)
	process, err := c.spawn(command, &syscall.SysProcAttr{}, func() error { return joinNamespaces(c.PID()) })
	agenttest.Must(t, err)
	c.execs = append(c.execs, process)
	return process
}

// Stop kills the container. Stopping it twice is harmless.
func (c *Container) Stop(t agenttest.T) {
	t.Helper()
	for _, process := range c.execs {
		process.Kill()
	}
	c.Kill()
	agenttest.Must(t, os.RemoveAll(c.logLink()))
	if c.pod.node.plain {
		agenttest.Must(t, os.RemoveAll(c.viewDir(c.PID())))
		return
	}
	agenttest.Eventually(t, func() error { return removeCgroups(c.cgroup()) })
}

// SignalAs sends a signal to the first process from a host process of this name.
func (c *Container) SignalAs(t agenttest.T, sender string, signal unix.Signal) {
	t.Helper()
	shell := filepath.Join(TempDir(t), sender)
	agenttest.Must(t, os.Symlink("/bin/sh", shell))
	agenttest.Must(t, exec.Command(shell, "-c", fmt.Sprintf("kill -%d %d", signal, c.PID())).Run())
}

// Restart replaces the container with a new run of the same spec.
func (c *Container) Restart(t agenttest.T) *Container {
	t.Helper()
	c.Stop(t)
	return c.pod.Start(t, c.ContainerSpec)
}

// WaitRead waits until the test application has read this content.
func (c *Container) WaitRead(t agenttest.T, content string) {
	t.Helper()
	const printed = 64
	c.WaitLine(t, "read ", fmt.Sprintf("%q", content[:min(len(content), printed)]))
}

// Reload makes the test application read its file, and waits until it has tried.
func (c *Container) Reload(t agenttest.T) {
	t.Helper()
	attempts := func() int { return len(c.Lines("read ")) + len(c.Lines("read-failed ")) }
	before := attempts()
	c.Signal(t, unix.SIGHUP)
	agenttest.Eventually(t, func() error {
		if attempts() == before {
			return fmt.Errorf("no read after SIGHUP:\n%s", c.Tail())
		}
		return nil
	})
}

// Mend turns the test application into one that watches its directory.
func (c *Container) Mend(t agenttest.T) {
	t.Helper()
	c.Signal(t, unix.SIGUSR1)
	c.WaitLine(t, "mended")
}

// Pause ends the test application's polling or flooding.
func (c *Container) Pause(t agenttest.T) {
	t.Helper()
	c.Signal(t, unix.SIGUSR2)
	c.WaitLine(t, "paused")
}
