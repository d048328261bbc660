package child

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mountsight/mountsight/internal/source/proc"
)

// stopGrace is how long the processes have between SIGTERM and SIGKILL.
const stopGrace = 2 * time.Second

// Tree is a command and all that it starts. This process adopts their orphans, so none can leave it.
type Tree struct {
	fs     proc.FS
	first  int
	status *unix.WaitStatus
	forked bool
}

// Start runs a command through launcher, which are the arguments that make this program call Launch.
// The command's output goes to standard error.
func Start(fs proc.FS, launcher, command []string, calls *Calls) (*Tree, error) {
	path, err := exec.LookPath(command[0])
	if err != nil {
		return nil, fmt.Errorf("cannot run %s: %w", command[0], errors.Unwrap(err))
	}
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return nil, fmt.Errorf("adopt the command's children: %w", err)
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(pair[0])
	theirs := os.NewFile(uintptr(pair[1]), "link")
	cmd := exec.Command("/proc/self/exe", append(append(launcher, path), command...)...)
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = os.Stderr, os.Stderr, []*os.File{theirs}
	// In a group of its own, a script's "kill 0" does not reach this process.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	err = cmd.Start()
	theirs.Close()
	if err != nil {
		return nil, fmt.Errorf("start the command: %w", err)
	}
	t := &Tree{fs: fs, first: cmd.Process.Pid}
	if err := awaitExec(pair[0], calls); err != nil {
		t.Stop()
		return nil, err
	}
	return t, nil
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
		if pid <= 0 {
			return errors.Is(err, unix.ECHILD)
		} else if pid == t.first {
			t.status = &status
		}
	}
}

// Stop ends every process of the tree.
func (t *Tree) Stop() {
	t.signal(unix.SIGTERM)
	for began := time.Now(); !t.reap(); time.Sleep(20 * time.Millisecond) {
		if time.Since(began) > stopGrace {
			t.signal(unix.SIGKILL)
		}
	}
}

func (t *Tree) signal(signal unix.Signal) {
	pids, _ := t.fs.PIDs() // Stop comes back for any that are missed
	for _, pid := range pids {
		if pid != os.Getpid() && Descends(t.fs, pid) {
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
