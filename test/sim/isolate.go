//go:build linux

// Package sim is a Kubernetes node without Kubernetes: the kubelet's
// directories, written with the kubelet's syscalls, and containers that are real
// processes in their own cgroups and mount and PID namespaces.
//
// A program that uses it starts with Main:
//
//	func TestMain(m *testing.M) { sim.Main(m.Run) }
package sim

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"

	"syscall"

	"golang.org/x/sys/unix"
)

const (
	stageEnv   = "MOUNTSIGHT_SIM_STAGE"
	sandboxEnv = "MOUNTSIGHT_SIM_NAME"
	lifelineFD = 3
)

var (
	// sandbox names this run's temporary directory and its top cgroups.
	sandbox        string
	errNotIsolated = errors.New("the program did not start with sim.Main")
)

// Containers are built on threads that leave the process's namespaces. The main
// thread must not be one of them, because /proc/PID describes it.
func init() { runtime.LockOSThread() }

// Main calls run and exits with its result. Where it can, it does so in new
// mount and PID namespaces, so that an agent sees only this program's processes,
// and no process, mount, cgroup or file outlives the program even after kill -9.
func Main(run func() int) {
	switch os.Getenv(stageEnv) {
	case "init":
		os.Exit(superviseSandbox())
	case "run":
		sandbox, errNotIsolated = os.Getenv(sandboxEnv), nil
		os.Unsetenv(stageEnv)
		// Under nohup the containers would inherit an ignored SIGHUP, which a shell cannot trap.
		signal.Notify(make(chan os.Signal, 1), unix.SIGHUP)
	default:
		code, err := enterSandbox()
		if err == nil {
			os.Exit(code)
		}
		errNotIsolated = err
	}
	os.Exit(run())
}

// Isolated returns nil if containers get real namespaces and cgroups, or else
// the reason why not.
func Isolated() error { return errNotIsolated }

func self(stage string) *exec.Cmd {
	cmd := exec.Command("/proc/self/exe")
	cmd.Args = os.Args
	cmd.Env = append(os.Environ(), stageEnv+"="+stage)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd
}

// enterSandbox runs the program again under an init of its own. They share a
// socket: init reads the end of this process from it, or writes why it gave up.
func enterSandbox() (int, error) {
	if os.Geteuid() != 0 {
		return 0, errors.New("not running as root")
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	ours, theirs := os.NewFile(uintptr(pair[0]), "lifeline"), os.NewFile(uintptr(pair[1]), "lifeline")
	defer ours.Close()
	cmd := self("init")
	cmd.ExtraFiles = []*os.File{theirs}
	// In its own session, init survives a signal to this process's group.
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID, Unshareflags: unix.CLONE_NEWNS, Setsid: true}
	err = cmd.Start()
	theirs.Close()
	if err != nil {
		return 0, fmt.Errorf("make namespaces: %w", err)
	}
	refusal, err := io.ReadAll(ours)
	_ = cmd.Wait() // The status is passed on.
	if err == nil && len(refusal) > 0 {
		err = errors.New(string(refusal))
	}
	return cmd.ProcessState.ExitCode(), err
}

// superviseSandbox is PID 1 of the new namespace.
func superviseSandbox() int {
	unix.CloseOnExec(lifelineFD)
	lifeline := os.NewFile(lifelineFD, "lifeline")
	if os.Getpid() != 1 {
		fmt.Fprintln(os.Stderr, "sim:", stageEnv, "is for the simulator's own use")
		return 1
	}
	dir, err := os.MkdirTemp("", "mountsight-sim-")
	if err != nil {
		fmt.Fprint(lifeline, err)
		return 1
	}
	sandbox = filepath.Base(dir)
	defer func() {
		if err := errors.Join(removeCgroups(""), removeTree(dir)); err != nil {
			fmt.Fprintln(os.Stderr, "sim: clean up:", err)
		}
	}()
	program, err := startProgram(dir)
	if err != nil {
		fmt.Fprint(lifeline, err)
		return 1
	}
	go func() {
		_, _ = io.Copy(io.Discard, lifeline)
		_ = program.Kill()
	}()
	return reapAll(program.Pid)
}

func startProgram(dir string) (*os.Process, error) {
	if err := unix.Mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""); err != nil {
		return nil, fmt.Errorf("mount /proc: %w", err)
	}
	if err := makeTopCgroups(); err != nil {
		return nil, err
	}
	// Some tests run a process as another user.
	if err := os.Chmod(dir, os.ModeSticky|0o777); err != nil {
		return nil, err
	}
	cmd := self("run")
	cmd.Env = append(cmd.Env, sandboxEnv+"="+sandbox, "TMPDIR="+dir)
	err := cmd.Start()
	return cmd.Process, err
}

// reapAll collects children until the program ends, then ends the rest of the
// namespace and returns the program's status.
func reapAll(program int) int {
	code := 1
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, 0, nil)
		if errors.Is(err, unix.ECHILD) {
			return code
		}
		if pid == program {
			if status.Exited() {
				code = status.ExitStatus()
			}
			// From PID 1, this reaches only its own namespace.
			_ = unix.Kill(-1, unix.SIGKILL)
		}
	}
}
