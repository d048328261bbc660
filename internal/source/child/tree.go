package child

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mountsight/mountsight/internal/source/proc"
)

const (
	// stopGrace is how long the processes have between SIGTERM and SIGKILL.
	stopGrace   = 2 * time.Second
	signalEvery = 20 * time.Millisecond
)

// Tree is a command and all that it starts. Their keeper adopts the orphans, so none can leave it.
type Tree struct {
	fs proc.FS
	// Keeper is the PID of the command's parent.
	Keeper int
	// lifeline ends with this process, and report brings the command's status.
	lifeline, report int
	status           *unix.WaitStatus
	forked           bool
}

// Start runs a command through launcher, which are the arguments that make this program call Launch.
// The command's output goes to standard error.
func Start(fs proc.FS, launcher, command []string, calls *Calls) (*Tree, error) {
	path, err := exec.LookPath(command[0])
	if err != nil {
		return nil, fmt.Errorf("cannot run %s: %w", command[0], errors.Unwrap(err))
	}
	// In case the keeper is killed.
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return nil, fmt.Errorf("adopt the command's children: %w", err)
	}
	var lifeline, report [2]int
	link, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	err = errors.Join(err,
		unix.Pipe2(lifeline[:], unix.O_CLOEXEC), unix.Pipe2(report[:], unix.O_CLOEXEC|unix.O_NONBLOCK))
	if err != nil {
		return nil, err
	}
	defer unix.Close(link[0])
	t := &Tree{fs: fs, lifeline: lifeline[1], report: report[0]}
	t.Keeper, err = spawn(slices.Concat(launcher, []string{asKeeper}, launcher, []string{path}, command), 0,
		link[1], lifeline[0], report[1])
	if err == nil {
		calls.keeper = t.Keeper
		err = awaitExec(link[0], calls)
	}
	if err != nil {
		t.Stop()
		return nil, err
	}
	return t, nil
}

// spawn runs this program again, and gives away descriptors to it, which it finds from 3 on.
func spawn(args []string, onParentsDeath unix.Signal, descriptors ...int) (pid int, err error) {
	cmd := exec.Command("/proc/self/exe", args...)
	cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr
	for _, fd := range descriptors {
		file := os.NewFile(uintptr(fd), "")
		defer file.Close()
		cmd.ExtraFiles = append(cmd.ExtraFiles, file)
	}
	// In a group of its own, neither a script's "kill 0" nor a signal to the parent's group reaches both.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: onParentsDeath}
	if err := cmd.Start(); err != nil {
		return 0, fmt.Errorf("start the command: %w", err)
	}
	return cmd.Process.Pid, nil
}

// awaitExec takes the launcher's listener and then its error, until the exec closes the socket.
func awaitExec(link int, calls *Calls) error {
	text, rights := make([]byte, 1024), make([]byte, unix.CmsgSpace(4))
	for {
		n, rightsLength, _, _, err := unix.Recvmsg(link, text, rights, unix.MSG_CMSG_CLOEXEC)
		switch {
		case errors.Is(err, unix.EINTR):
			continue
		case err != nil || n == 0:
			return err
		case rightsLength == 0:
			return errors.New(string(text[:n]))
		}
		messages, err := unix.ParseSocketControlMessage(rights[:rightsLength])
		if err != nil {
			return err
		}
		listener, err := unix.ParseUnixRights(&messages[0])
		if err != nil {
			return err
		}
		go serve(listener[0], calls.look)
	}
}

// Ended says how the command ended, or is "". With mayFork, a first process that has exited
// with status 0 and left others behind is taken to have become a daemon.
func (t *Tree) Ended(mayFork bool) string {
	empty := t.reap()
	t.forked = t.forked || mayFork && t.status != nil && *t.status == 0
	switch {
	case t.status == nil || t.forked && !empty:
		return ""
	case t.status.Signaled():
		return "was killed by " + unix.SignalName(t.status.Signal())
	default:
		return fmt.Sprint("exited with status ", t.status.ExitStatus())
	}
}

func (t *Tree) reap() (empty bool) {
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, unix.WNOHANG, nil)
		var reported [4]byte
		if n, _ := unix.Read(t.report, reported[:]); n == len(reported) {
			t.status = new(unix.WaitStatus(binary.NativeEndian.Uint32(reported[:])))
		}
		if pid <= 0 {
			return errors.Is(err, unix.ECHILD)
		} else if pid == t.Keeper && t.status == nil {
			t.status = &status
		}
	}
}

// Stop ends every process of the tree.
func (t *Tree) Stop() {
	signalAll(t.fs, unix.SIGTERM)
	for began := time.Now(); !t.reap(); time.Sleep(signalEvery) {
		if time.Since(began) > stopGrace {
			signalAll(t.fs, unix.SIGKILL)
		}
	}
	unix.Close(t.lifeline)
	unix.Close(t.report)
}

// signalAll signals every process below this one.
func signalAll(fs proc.FS, signal unix.Signal) {
	pids, _ := fs.PIDs() // the callers come back for any that are missed
	for _, pid := range pids {
		if pid != os.Getpid() && Descends(fs, pid) {
			_ = unix.Kill(pid, signal) // it may have just ended
		}
	}
}

// Descends says whether a process is this one, or below it.
func Descends(fs proc.FS, pid int) bool {
	const deepest = 256
	for range deepest {
		process, err := fs.Stat(pid)
		if pid == os.Getpid() || err != nil {
			return err == nil
		}
		pid = process.Parent
	}
	return false
}
