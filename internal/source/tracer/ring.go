package tracer

import (
	"errors"
	"fmt"
	"iter"
	"os"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"
)

// chunkBytes is how much is read at a time. It is far more than the longest record.
const chunkBytes = 64 << 10

// ring reads the kernel's ring. The library's reader gives a record up as it returns it, and then
// a kill would lose it: this one gives up nothing until the journal has it.
// A position counts the bytes that have ever been written, so it means the same to every agent.
type ring struct {
	file *os.File
	// head is the page with the reader's position. body is the page with the writer's, and then the records.
	head, body []byte
	size       uint64
}

func openRing(events *ebpf.Map) (r *ring, err error) {
	fd, err := dup(events.FD())
	if err != nil {
		return nil, err
	}
	page, nonblocking := os.Getpagesize(), unix.SetNonblock(fd, true)
	r = &ring{file: os.NewFile(uintptr(fd), "BPF ring"), size: uint64(events.MaxEntries())}
	var headErr, bodyErr error
	r.head, headErr = unix.Mmap(fd, 0, page, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	// The kernel repeats the records after their end, so that none is ever split.
	r.body, bodyErr = unix.Mmap(fd, int64(page), page+int(r.size)+chunkBytes, unix.PROT_READ, unix.MAP_SHARED)
	if err := errors.Join(nonblocking, headErr, bodyErr); err != nil {
		r.close()
		return nil, fmt.Errorf("map the ring: %w", err)
	}
	return r, nil
}

func (r *ring) close() {
	r.file.Close()
	_, _ = unix.Munmap(r.head), unix.Munmap(r.body) // they fail only for what was never mapped
}

func (r *ring) released() uint64 { return atomic.LoadUint64((*uint64)(unsafe.Pointer(&r.head[0]))) }
func (r *ring) written() uint64  { return atomic.LoadUint64((*uint64)(unsafe.Pointer(&r.body[0]))) }

// release gives the kernel back the room before a position.
func (r *ring) release(upTo uint64) { atomic.StoreUint64((*uint64)(unsafe.Pointer(&r.head[0])), upTo) }

// peek returns the oldest records. They stay valid until they are released.
func (r *ring) peek() []byte {
	from := r.released()
	start := uint64(len(r.head)) + from%r.size
	return wholeRecords(r.body[start : start+min(r.written()-from, chunkBytes)])
}

// await returns once ready says so, or at the deadline. It asks again after each urgent event.
func (r *ring) await(ready func() bool) {
	if conn, err := r.file.SyscallConn(); err == nil {
		_ = conn.Read(func(uintptr) bool { return ready() }) // the caller looks for itself
	}
}

func (r *ring) setDeadline(at time.Time) { _ = r.file.SetReadDeadline(at) } // it fails only once closed

// recordAt says how long the first record is, without and with its frame. Both are 0 unless all of it is there.
func recordAt(data []byte) (length, framed int) {
	if len(data) < unix.BPF_RINGBUF_HDR_SZ {
		return 0, 0
	}
	// While it is being written, a high bit makes it too long. The programs discard none.
	length = int(atomic.LoadUint32((*uint32)(unsafe.Pointer(&data[0]))))
	if framed = unix.BPF_RINGBUF_HDR_SZ + (length+7)&^7; framed > len(data) {
		return 0, 0
	}
	return length, framed
}

func wholeRecords(data []byte) []byte {
	for end := 0; ; {
		_, framed := recordAt(data[end:])
		if framed == 0 {
			return data[:end]
		}
		end += framed
	}
}

func records(chunk []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for len(chunk) > 0 {
			length, framed := recordAt(chunk)
			if !yield(chunk[unix.BPF_RINGBUF_HDR_SZ:][:length]) {
				return
			}
			chunk = chunk[framed:]
		}
	}
}
