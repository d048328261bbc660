// Package child runs a command and reports what its processes do, without privilege. A seccomp
// filter holds each call until it has been looked at, and then lets it go on.
//
// A call is seen before it runs. So what came of an exec or of a file's creation is settled
// at a later call, before anything is reported that could depend on it.
package child

import (
	"fmt"
	"os"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// heldCalls leaves out the forks: a signal can make a held call fail with EINTR, which no shell expects of those.
var heldCalls = []uint32{
	sysOpen, sysCreat, unix.SYS_OPENAT, unix.SYS_OPENAT2, unix.SYS_GETDENTS64,
	sysStat, sysLstat, sysAccess, unix.SYS_STATX, unix.SYS_FACCESSAT, unix.SYS_FACCESSAT2,
	sysRename, unix.SYS_RENAMEAT, unix.SYS_RENAMEAT2, unix.SYS_LINKAT,
	unix.SYS_EXECVE, unix.SYS_EXECVEAT, unix.SYS_EXIT_GROUP, unix.SYS_KILL, unix.SYS_PIDFD_SEND_SIGNAL,
}

// filter allows all that it does not hold. It refuses io_uring, as container runtimes do: its opens would not show.
func filter() []unix.SockFilter {
	const numberAt, archAt, fourthArgumentAt = 0, 4, 40
	load := func(offset uint32) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
	}
	answer := func(action uint32) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: action}
	}
	const equals = unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K
	// Every call of a program for another architecture is held, to be owned up to.
	program := []unix.SockFilter{
		load(archAt), {Code: equals, K: nativeArch, Jt: 1}, answer(unix.SECCOMP_RET_USER_NOTIF), load(numberAt),
	}
	on := func(call, action uint32) {
		program = append(program, unix.SockFilter{Code: equals, K: call, Jf: 1}, answer(action))
	}
	for _, call := range heldCalls {
		on(call, unix.SECCOMP_RET_USER_NOTIF)
	}
	on(unix.SYS_IO_URING_SETUP, unix.SECCOMP_RET_ERRNO|uint32(unix.ENOSYS))
	// With AT_EMPTY_PATH this is the C library's fstat, which looks nothing up.
	return append(program,
		unix.SockFilter{Code: equals, K: unix.SYS_NEWFSTATAT, Jf: 3}, load(fourthArgumentAt),
		unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JSET | unix.BPF_K, K: unix.AT_EMPTY_PATH, Jt: 1},
		answer(unix.SECCOMP_RET_USER_NOTIF), answer(unix.SECCOMP_RET_ALLOW))
}

// become installs the filter, hands its listener over the link, and becomes the command.
// If it returns, it has sent the reason.
func become(path string, argv []string) {
	runtime.LockOSThread() // the filter is this thread's alone, until the exec
	unix.CloseOnExec(linkFD)
	err := install()
	if err == nil {
		err = fmt.Errorf("cannot run %s: %w", argv[0], syscall.Exec(path, argv, os.Environ()))
	}
	_, _ = unix.Write(linkFD, []byte(err.Error())) // without a parent nobody needs it
}

func install() error {
	program := filter()
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("give up new privileges: %w", err)
	}
	var listener uintptr
	var errno unix.Errno
	// From Linux 5.19, a signal need not interrupt a call while it is being looked at.
	for _, flags := range []uintptr{unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, 0} {
		listener, _, errno = unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER,
			unix.SECCOMP_FILTER_FLAG_NEW_LISTENER|flags,
			uintptr(unsafe.Pointer(&unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]})))
		if errno != unix.EINVAL {
			break
		}
	}
	if errno != 0 {
		return fmt.Errorf("cannot see the command's opens, since the kernel refuses a seccomp listener (%w): "+
			"it takes Linux 5.10, and no sandbox that has a listener of its own", errno)
	}
	return unix.Sendmsg(linkFD, []byte{0}, unix.UnixRights(int(listener)), nil, 0)
}

// call is struct seccomp_notif.
type call struct {
	id           uint64
	thread, _    uint32
	number, arch uint32
	_            uint64
	args         [6]uint64
}

// reply is struct seccomp_notif_resp.
type reply struct {
	id       uint64
	_        int64
	_, flags uint32
}

// serve shows each held call to look, until no process has the filter.
func serve(listener int, look func(*call)) {
	defer unix.Close(listener)
	// Only a call that has been received is safe from signals, so receiving does not wait for looking.
	calls := make(chan *call, 1024)
	go receive(listener, calls)
	for c := range calls {
		look(c)
		// This fails if a signal has ended the call.
		_, _, _ = unix.Syscall(unix.SYS_IOCTL, uintptr(listener), unix.SECCOMP_IOCTL_NOTIF_SEND,
			uintptr(unsafe.Pointer(&reply{id: c.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE})))
	}
}

func receive(listener int, calls chan<- *call) {
	defer close(calls)
	for {
		ready := []unix.PollFd{{Fd: int32(listener), Events: unix.POLLIN}}
		if _, err := unix.Poll(ready, -1); err != nil {
			continue
		} else if ready[0].Revents&unix.POLLIN == 0 {
			return
		}
		c := new(call)
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(listener), unix.SECCOMP_IOCTL_NOTIF_RECV,
			uintptr(unsafe.Pointer(c)))
		if errno == 0 {
			calls <- c
		}
	}
}
