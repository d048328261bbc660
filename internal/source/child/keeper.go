package child

import (
	"encoding/binary"
	"errors"
	"os"
	"os/signal"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mountsight/mountsight/internal/source/proc"
)

// Where a launched process finds its descriptors. Only the keeper has the last two.
const (
	linkFD = 3 + iota
	lifelineFD
	reportFD
)

// asKeeper stands in the place of the command's path, which is never empty.
const asKeeper = ""

// Launch is the first step of the processes that Start makes: the keeper, and below it the command.
func Launch(path string, argv []string) {
	if path != asKeeper {
		become(path, argv)
	} else if err := keep(argv); err != nil {
		_, _ = unix.Write(linkFD, []byte(err.Error())) // without a parent nobody needs it
	}
}

// keep starts the command, and stays until all its processes have ended. It kills
// them if the process that called Start has gone, as SIGKILL leaves that no time to.
func keep(args []string) error {
	runtime.LockOSThread() // the command dies with the thread that started it
	unix.CloseOnExec(lifelineFD)
	unix.CloseOnExec(reportFD)
	// The command would inherit signals that are ignored.
	signal.Notify(make(chan os.Signal, 1), unix.SIGTERM, unix.SIGINT, unix.SIGHUP)
	fs, err := proc.Open("/proc")
	if err := errors.Join(err, unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)); err != nil {
		return err
	}
	first, err := spawn(args, unix.SIGKILL, linkFD)
	if err != nil {
		return err
	}
	go func() {
		_, _ = os.NewFile(lifelineFD, "lifeline").Read(make([]byte, 1)) // nothing is ever written
		for ; ; time.Sleep(signalEvery) {
			signalAll(fs, unix.SIGKILL)
		}
	}()
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, 0, nil)
		if errors.Is(err, unix.ECHILD) {
			return nil
		} else if pid == first {
			_, _ = unix.Write(reportFD, binary.NativeEndian.AppendUint32(nil, uint32(status))) // the reader may be gone
		}
	}
}
