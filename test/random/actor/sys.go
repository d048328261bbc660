//go:build linux

package main

import (
	"strconv"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A forked child has one thread, so it must stay out of Go's scheduler. It is
// pinned for life, and makes only raw system calls.
var forked bool

//go:linkname procPin runtime.procPin
func procPin() int

//go:linkname procUnpin runtime.procUnpin
func procUnpin()

const (
	none = ^uintptr(0)
	cwd  = ^uintptr(-unix.AT_FDCWD - 1)
)

// fork returns 0 in the child.
func fork() uintptr {
	procPin()
	pid, _, errno := syscall.RawSyscall6(unix.SYS_CLONE, uintptr(unix.SIGCHLD), 0, 0, 0, 0, 0)
	if errno != 0 {
		die("fork: " + errno.Error())
	}
	if pid == 0 {
		forked = true
	} else {
		procUnpin()
	}
	return pid
}

//go:uintptrescapes
func try(number uintptr, args ...uintptr) (uintptr, syscall.Errno) {
	var a [6]uintptr
	copy(a[:], args)
	call := syscall.Syscall6
	if forked {
		call = syscall.RawSyscall6
	}
	for {
		if result, _, errno := call(number, a[0], a[1], a[2], a[3], a[4], a[5]); errno != unix.EINTR {
			return result, errno
		}
	}
}

//go:uintptrescapes
func must(number uintptr, args ...uintptr) uintptr {
	result, errno := try(number, args...)
	if errno != 0 {
		die("system call " + strconv.Itoa(int(number)) + ": " + errno.Error())
	}
	return result
}

func cString(s string) unsafe.Pointer { return unsafe.Pointer(&append([]byte(s), 0)[0]) }

func cStrings(list ...string) unsafe.Pointer {
	pointers := make([]unsafe.Pointer, len(list)+1)
	for i, s := range list {
		pointers[i] = cString(s)
	}
	return unsafe.Pointer(&pointers[0])
}

// open returns none if it fails.
func open(path string, flags uintptr) uintptr {
	fd, errno := try(unix.SYS_OPENAT, cwd, uintptr(cString(path)), flags|unix.O_CLOEXEC, 0o644)
	if errno != 0 {
		return none
	}
	return fd
}

func exists(path string) bool {
	var stat unix.Statx_t
	_, errno := try(unix.SYS_STATX, cwd, uintptr(cString(path)), 0, unix.STATX_TYPE, uintptr(unsafe.Pointer(&stat)))
	return errno == 0
}

func release(fd *uintptr) {
	if *fd != none {
		must(unix.SYS_CLOSE, *fd)
		*fd = none
	}
}

func readSome(fd uintptr) string {
	var buffer [256]byte
	return string(buffer[:must(unix.SYS_READ, fd, uintptr(unsafe.Pointer(&buffer)), uintptr(len(buffer)))])
}

// drain reads to the end, and closes the descriptor.
func drain(fd uintptr) (all string) {
	for part := readSome(fd); part != ""; part = readSome(fd) {
		all += part
	}
	release(&fd)
	return all
}

func write(fd uintptr, text string) {
	must(unix.SYS_WRITE, fd, uintptr(cString(text)), uintptr(len(text)))
}

func pipe() (from, to uintptr) {
	var ends [2]int32
	must(unix.SYS_PIPE2, uintptr(unsafe.Pointer(&ends)), unix.O_CLOEXEC)
	return uintptr(ends[0]), uintptr(ends[1])
}

func say(word, rest string) {
	write(2, word+" "+strconv.Itoa(int(must(unix.SYS_GETPID)))+" "+rest+"\n")
}

func exit(code uintptr) { must(unix.SYS_EXIT_GROUP, code) }

func die(why string) {
	say("broken", why)
	exit(1)
}

// listen opens a socket that nobody connects to.
func listen(kind string) uintptr {
	const path = "/listen.sock"
	family := uintptr(unix.AF_INET)
	address := unsafe.Pointer(&unix.RawSockaddrInet4{Family: unix.AF_INET, Addr: [4]byte{127, 0, 0, 1}})
	size := uintptr(unix.SizeofSockaddrInet4)
	if kind == "unix" {
		_, _ = try(unix.SYS_UNLINKAT, cwd, uintptr(cString(path))) // Only a second listen finds one.
		named := &unix.RawSockaddrUnix{Family: unix.AF_UNIX}
		copy(unsafe.Slice((*byte)(unsafe.Pointer(&named.Path)), len(named.Path)), path)
		family, address, size = unix.AF_UNIX, unsafe.Pointer(named), unix.SizeofSockaddrUnix
	}
	fd := must(unix.SYS_SOCKET, family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC)
	must(unix.SYS_BIND, fd, uintptr(address), size)
	must(unix.SYS_LISTEN, fd, 1)
	return fd
}
