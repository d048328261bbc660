//go:build linux

package main

import (
	"encoding/binary"
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// From linux/io_uring.h.
const (
	opOpenat       = 18
	enterGetEvents = 1
	offsetOfRings  = 0
	offsetOfSQEs   = 0x10000000
)

// ringParameters is struct io_uring_params.
type ringParameters struct {
	_           [10]uint32
	submissions struct {
		_, tail, _, _, _, _, array uint32
		_                          [3]uint32
	}
	completions struct {
		_       [5]uint32
		entries uint32
		_       [4]uint32
	}
}

// submission is struct io_uring_sqe.
type submission struct {
	opcode uint8
	_      [3]uint8
	fd     int32
	_      uint64
	path   uint64
	_      [40]uint8
}

// openThroughRing opens a file without a call of the open family, on a ring of its own.
func openThroughRing(path string) (*os.File, error) {
	var p ringParameters
	ring, _, errno := unix.Syscall(unix.SYS_IO_URING_SETUP, 1, uintptr(unsafe.Pointer(&p)), 0)
	if errno != 0 {
		return nil, errno
	}
	defer unix.Close(int(ring))
	var areas [2][]byte
	for i, offset := range []int64{offsetOfRings, offsetOfSQEs} {
		area, err := unix.Mmap(int(ring), offset, os.Getpagesize(), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
		if err != nil {
			return nil, err
		}
		defer func() { _ = unix.Munmap(area) }()
		areas[i] = area
	}
	name := []byte(path + "\x00")
	var pinned runtime.Pinner
	pinned.Pin(&name[0])
	defer pinned.Unpin()
	open := submission{opcode: opOpenat, fd: unix.AT_FDCWD, path: uint64(uintptr(unsafe.Pointer(&name[0])))}
	*(*submission)(unsafe.Pointer(&areas[1][0])) = open
	binary.NativeEndian.PutUint32(areas[0][p.submissions.array:], 0)
	binary.NativeEndian.PutUint32(areas[0][p.submissions.tail:], 1)
	// The runtime's signals interrupt the wait.
	for errno = unix.EINTR; errno == unix.EINTR; {
		_, _, errno = unix.Syscall6(unix.SYS_IO_URING_ENTER, ring, 1, 1, enterGetEvents, 0, 0)
	}
	if errno != 0 {
		return nil, errno
	}
	result := int32(binary.NativeEndian.Uint32(areas[0][p.completions.entries+8:]))
	if result < 0 {
		return nil, unix.Errno(-result)
	}
	return os.NewFile(uintptr(result), path), nil
}
