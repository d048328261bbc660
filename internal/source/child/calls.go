package child

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/clock"
	"github.com/mountsight/mountsight/internal/source/proc"
)

// maxKept bounds the facts that wait, the written files, and the first opens whose repeats are counted.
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

	// keeper is set before the first call.
	keeper int

	mu        sync.Mutex
	facts     []fact.Fact
	versions  map[string]uint64
	repeats   map[fact.Counter]*fact.Repeats
	processes map[int]*process
	written   map[fact.Inode]*written
	creations []creation
	stamps    uint64
	// started is set once the command's first process has been found.
	started bool
	unseen  string
}

// Take returns what has happened since the last time, up to a CaughtUp.
func (c *Calls) Take() []fact.Fact {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.settleCreations(0)
	c.settleProcesses()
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
		c.versions, c.repeats = map[string]uint64{}, map[fact.Counter]*fact.Repeats{}
		c.processes, c.written = map[int]*process{}, map[fact.Inode]*written{}
	}
	c.settleCreations(int(held.thread))
	switch {
	case held.arch != nativeArch:
		c.lose("a process is built for another architecture")
	case max(len(c.facts), len(c.repeats), len(c.written)) >= maxKept:
		c.lose(fmt.Sprintf("it opened over %d versions of files", maxKept))
	case errors.Is(c.dispatch(held), fs.ErrPermission): // any other error is the call's own, such as a bad address
		c.lose("a process does not let its parent look at it")
	}
}

func (c *Calls) dispatch(held *call) error {
	thread, args := int(held.thread), held.args
	switch held.number {
	case sysOpen:
		return c.open(thread, unix.AT_FDCWD, args[0], args[1])
	case sysCreat:
		return c.open(thread, unix.AT_FDCWD, args[0], unix.O_WRONLY|unix.O_CREAT|unix.O_TRUNC)
	case unix.SYS_OPENAT:
		return c.open(thread, int32(args[0]), args[1], args[2])
	case unix.SYS_OPENAT2:
		var flags [8]byte
		if err := c.peek(thread, args[2], flags[:]); err != nil {
			return err
		}
		return c.open(thread, int32(args[0]), args[1], binary.NativeEndian.Uint64(flags[:]))
	case sysStat, sysLstat, sysAccess:
		return c.lookUp(thread, unix.AT_FDCWD, args[0])
	case unix.SYS_NEWFSTATAT, unix.SYS_STATX, unix.SYS_FACCESSAT, unix.SYS_FACCESSAT2:
		return c.lookUp(thread, int32(args[0]), args[1])
	case unix.SYS_GETDENTS64:
		c.list(thread, int32(args[0]))
	case unix.SYS_EXECVE, unix.SYS_EXECVEAT:
		return c.exec(thread)
	case unix.SYS_EXIT_GROUP:
		c.exit(thread)
	case unix.SYS_KILL:
		c.signal(thread, int(int32(args[0])), unix.Signal(int32(args[1])))
	case unix.SYS_PIDFD_SEND_SIGNAL:
		c.signal(thread, c.pidOf(thread, int32(args[0])), unix.Signal(int32(args[1])))
	}
	return nil // a rename or a link is held only so that a new file is found under its first name
}

// first counts a program's open of one version of something, and says whether it is the first.
func (c *Calls) first(p *process, version string) (fact.Counter, bool) {
	if c.versions[version] == 0 {
		c.versions[version] = uint64(len(c.versions) + 1)
	}
	counter := fact.Counter{Version: c.versions[version], Start: p.Start, PID: uint32(p.PID), ExecID: p.execs}
	_, again := c.repeats[counter]
	if !again {
		c.repeats[counter] = &fact.Repeats{}
	}
	c.repeats[counter].Add(c.Clock.Now())
	return counter, !again
}

func (c *Calls) report(f fact.Fact) { c.facts = append(c.facts, f) }

func (c *Calls) lose(why string) {
	now := c.Clock.Now()
	lost := fact.Lost{
		Via:       fact.BPF,
		From:      now,
		At:        now,
		Count:     1,
		Streams:   fact.ContainerCalls,
		Container: c.Container.Container,
	}
	if last := len(c.facts) - 1; last >= 0 {
		if earlier, is := c.facts[last].(fact.Lost); is {
			lost.From, c.facts = earlier.From, c.facts[:last]
		}
	}
	c.unseen, c.facts = why, append(c.facts, lost)
}
