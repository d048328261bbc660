package child

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/clock"
	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/internal/source/proc"
)

// maxKept bounds the facts that wait, and the first opens whose repeats are counted.
const maxKept = 1 << 16

// Calls turns the held calls into the facts that the tracer would report. It is safe for concurrent use.
type Calls struct {
	Proc  proc.FS
	Clock *clock.Clock
	// Dir is the volume, with links resolved, and Root its inode.
	Dir  string
	Root fact.Inode
	// Container is what every caller is said to be in.
	Container fact.Caller

	mu       sync.Mutex
	facts    []fact.Fact
	versions map[string]uint64
	repeats  map[fact.Counter]*fact.Repeats
	execs    map[int]uint32
	unseen   string
}

// Take returns what has happened since the last time, up to a CaughtUp.
func (c *Calls) Take() []fact.Fact {
	c.mu.Lock()
	defer c.mu.Unlock()
	facts := append(c.facts, fact.CaughtUp{At: c.Clock.Now()})
	c.facts = nil
	return facts
}

// Unseen says why some calls could not be looked at, or is "".
func (c *Calls) Unseen() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.unseen
}

// Repeats counts the opens that followed a first one.
func (c *Calls) Repeats(counter fact.Counter) (fact.Repeats, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if repeats := c.repeats[counter]; repeats != nil {
		return *repeats, true
	}
	return fact.Repeats{}, false
}

func (c *Calls) look(held *call) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.repeats == nil {
		c.versions, c.repeats, c.execs = map[string]uint64{}, map[fact.Counter]*fact.Repeats{}, map[int]uint32{}
	}
	thread, args := int(held.thread), held.args
	var err error
	switch {
	case held.arch != nativeArch:
		c.lose("a process is built for another architecture")
	case len(c.facts) >= maxKept || len(c.repeats) >= maxKept:
		c.lose(fmt.Sprintf("it opened over %d versions of files", maxKept))
	case held.number == sysOpen:
		err = c.open(thread, unix.AT_FDCWD, args[0], args[1])
	case held.number == unix.SYS_OPENAT:
		err = c.open(thread, int32(args[0]), args[1], args[2])
	case held.number == unix.SYS_OPENAT2:
		var flags [8]byte
		if err = c.peek(thread, args[2], flags[:]); err == nil {
			err = c.open(thread, int32(args[0]), args[1], binary.NativeEndian.Uint64(flags[:]))
		}
	case held.number == unix.SYS_GETDENTS64:
		c.list(thread, int32(args[0]))
	default:
		c.execOrExit(thread, held.number == unix.SYS_EXECVE)
	}
	// Any other error is the call's own, such as a bad address.
	if errors.Is(err, fs.ErrPermission) {
		c.lose("a process does not let its parent look at it")
	}
}

func (c *Calls) lose(why string) {
	now := c.Clock.Now()
	lost := fact.Lost{
		Via:       fact.BPF,
		From:      now,
		At:        now,
		Count:     1,
		Streams:   fact.Opens,
		Container: c.Container.Container,
	}
	if last := len(c.facts) - 1; last >= 0 {
		if earlier, is := c.facts[last].(fact.Lost); is {
			lost.From, c.facts = earlier.From, c.facts[:last]
		}
	}
	c.unseen, c.facts = why, append(c.facts, lost)
}

func (c *Calls) peek(thread int, address uint64, into []byte) error {
	memory, err := os.Open(c.Proc.Path(thread, "mem"))
	if err != nil {
		return err
	}
	defer memory.Close()
	// The string may end just before the memory does.
	if n, err := memory.ReadAt(into, int64(address)); n == 0 {
		return err
	}
	return nil
}

func (c *Calls) pathOf(thread int, fd int32) string {
	link := fmt.Sprint("fd/", fd)
	if fd == unix.AT_FDCWD {
		link = "cwd"
	}
	path, _ := os.Readlink(c.Proc.Path(thread, link)) // without it the call fails too
	return path
}

func (c *Calls) open(thread int, dir int32, address, flags uint64) error {
	if flags&(unix.O_PATH|unix.O_DIRECTORY|unix.O_WRONLY) != 0 {
		return nil
	}
	var buffer [unix.PathMax]byte
	if err := c.peek(thread, address, buffer[:]); err != nil {
		return err
	}
	name, _, _ := bytes.Cut(buffer[:], []byte{0})
	path := string(name)
	if !filepath.IsAbs(path) {
		path = c.pathOf(thread, dir) + "/" + path
	}
	if info, err := os.Lstat(path); flags&unix.O_NOFOLLOW != 0 && err == nil && !info.Mode().IsRegular() {
		return nil
	}
	path, _ = filepath.EvalSymlinks(path) // what does not resolve is not opened
	top, generation, key, _ := layout.CutGeneration(path)
	if info, err := os.Stat(path); top == c.Dir && err == nil && info.Mode().IsRegular() {
		c.opened(thread, generation, key)
	}
	return nil
}

func (c *Calls) opened(thread int, generation, key string) {
	by, ok := c.caller(thread)
	if !ok {
		return
	}
	version := generation + "/" + key
	if c.versions[version] == 0 {
		c.versions[version] = uint64(len(c.versions) + 1)
	}
	pid := by.Process.PID
	counter := fact.Counter{Version: c.versions[version], Start: by.Start, PID: uint32(pid), ExecID: c.execs[pid]}
	if c.repeats[counter] == nil {
		c.repeats[counter] = &fact.Repeats{}
		c.facts = append(c.facts,
			fact.Opened{Caller: by, Volume: c.Root, Generation: generation, Key: key, Counter: counter})
	}
	c.repeats[counter].Add(by.At)
}

func (c *Calls) list(thread int, fd int32) {
	path := c.pathOf(thread, fd)
	top, generation, dir, _ := layout.CutGeneration(path)
	if path != c.Dir && top != c.Dir {
		return
	}
	if by, ok := c.caller(thread); ok {
		c.facts = append(c.facts, fact.Listed{Caller: by, Volume: c.Root, Generation: generation, Dir: dir})
	}
}

func (c *Calls) execOrExit(thread int, isExec bool) {
	by, ok := c.caller(thread)
	switch pid := by.Process.PID; {
	case !ok:
	case isExec:
		c.execs[pid]++
		c.facts = append(c.facts, fact.Execed{Caller: by})
	default:
		delete(c.execs, pid)
		c.facts = append(c.facts, fact.Exited{Caller: by})
	}
}

func (c *Calls) caller(thread int) (fact.Caller, bool) {
	process, err := c.Proc.Stat(c.Proc.GroupOf(thread))
	parent, parentErr := c.Proc.Stat(process.Parent)
	by := c.Container
	by.At, by.Process, by.Start = c.Clock.Now(), process.Process, process.Start
	by.Parent = fact.ProcessID{PID: parent.PID, Start: parent.Start}
	return by, err == nil && parentErr == nil
}
