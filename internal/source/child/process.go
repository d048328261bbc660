package child

import (
	"encoding/binary"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/source/proc"
	"github.com/mountsight/mountsight/pkg/api"
)

// A fork is found afterwards, and reported before the next fact about the parent or the
// child. Until then neither has changed in the model, so the child is handed the right versions.

// process is one whose fork has been reported.
type process struct {
	fact.ProcessID
	name   string
	parent fact.ProcessID
	execs  uint32
	// exec is its last attempt, until that is known to have succeeded or failed.
	exec *attempt
	// ended is set once its exit has been reported. It can be in /proc for a moment longer.
	ended bool
}

// attempt is an exec, with what the process was before it.
type attempt struct {
	thread int
	image  image
	writes uint64
}

// image is the random bytes that the kernel gives each program at its start.
type image [16]byte

func (c *Calls) imageOf(thread int) (found image, err error) {
	const atRandom, entry = 25, 16
	vector, err := os.ReadFile(c.Proc.Path(thread, "auxv"))
	if err != nil {
		return found, err
	}
	for ; len(vector) >= entry; vector = vector[entry:] {
		if binary.NativeEndian.Uint64(vector) == atRandom {
			err = c.peek(thread, binary.NativeEndian.Uint64(vector[8:]), found[:])
			return found, err
		}
	}
	return found, fs.ErrNotExist // it is halfway through an exec
}

// processOf returns the process of a held thread, or nil if that is ending.
func (c *Calls) processOf(thread int) *process {
	p := c.find(c.Proc.GroupOf(thread))
	if p != nil && p.exec != nil && p.exec.thread == thread {
		p.exec = nil // the call has returned
	}
	return p
}

// find reports how a process came to be and what it runs, if that is news. It is nil outside the tree.
func (c *Calls) find(pid int) *process {
	now, err := c.Proc.Stat(pid)
	if err != nil || pid == os.Getpid() {
		return nil
	}
	p := c.processes[pid]
	if p != nil && p.Start != now.Start {
		c.end(p)
		p = nil
	}
	if p == nil {
		p = c.add(now)
	}
	if p == nil || p.ended {
		return nil
	}
	if p.exec == nil {
		p.name = now.Name
	} else {
		c.settleExec(p)
	}
	return p
}

func (c *Calls) add(now proc.Process) *process {
	p := &process{ProcessID: fact.ProcessID{PID: now.PID, Start: now.Start}, name: now.Name, parent: c.Container.Top}
	if now.PID != c.keeper {
		parent := c.find(now.Parent)
		if parent == nil && !Descends(c.Proc, now.PID) {
			return nil
		}
		// The keeper forks once. Any other child that it has is an orphan, whose parent was killed.
		if parent == nil || parent.PID == c.keeper && c.started {
			c.lose("a process was killed before its child was seen")
		}
		if c.started = true; parent != nil {
			p.parent = parent.ProcessID
			c.report(fact.Forked{Caller: c.identify(parent), Child: p.ProcessID})
		}
	}
	c.processes[p.PID] = p
	return p
}

// caller is for a fact that may change what a process holds.
func (c *Calls) caller(p *process) fact.Caller {
	c.settleChildren(p)
	return c.identify(p)
}

func (c *Calls) identify(p *process) fact.Caller {
	by := c.Container
	by.At, by.Process, by.Start = c.Clock.Now(), api.Process{PID: p.PID, Name: p.name}, p.Start
	by.Parent, by.Descriptors = p.parent, c.descriptors(p.PID)
	return by
}

// settleChildren reports a process's forks, and the ends of the children that were killed.
func (c *Calls) settleChildren(p *process) {
	children := c.childrenOf(p.PID)
	for _, pid := range children {
		if c.processes[pid] == nil {
			c.find(pid)
		}
	}
	for _, child := range c.processes {
		if child.parent == p.ProcessID && !slices.Contains(children, child.PID) {
			c.settleEnd(child)
		}
	}
}

func (c *Calls) childrenOf(pid int) (children []int) {
	listed := false
	for _, thread := range numbersIn(c.Proc.Path(pid, "task")) {
		list, err := os.ReadFile(c.Proc.Path(pid, fmt.Sprintf("task/%d/children", thread)))
		listed = listed || err == nil
		for word := range strings.FieldsSeq(string(list)) {
			child, _ := strconv.Atoi(word) // no process has PID 0
			children = append(children, child)
		}
	}
	if listed {
		return children
	}
	// The kernel was built without those lists.
	all, _ := c.Proc.PIDs()
	return slices.DeleteFunc(all, func(other int) bool {
		found, err := c.Proc.Stat(other)
		return err != nil || found.Parent != pid
	})
}

// settleProcesses reports what no held call has brought to light.
func (c *Calls) settleProcesses() {
	for _, pid := range slices.Sorted(maps.Keys(c.processes)) {
		if p := c.find(pid); p != nil {
			c.settleChildren(p)
		} else if p := c.processes[pid]; p != nil {
			c.settleEnd(p)
		}
	}
}

func (c *Calls) exec(thread int) error {
	p := c.processOf(thread)
	if p == nil {
		return nil
	}
	c.settleChildren(p)
	before, err := c.imageOf(thread)
	if err != nil {
		return err
	}
	// The thread's count becomes the new program's.
	writes := c.Proc.Writes(proc.Process{Process: api.Process{PID: thread}})
	if writes == math.MaxUint64 {
		writes = 0
	}
	p.exec = &attempt{thread, before, writes}
	return nil
}

func (c *Calls) settleExec(p *process) {
	if running, err := c.imageOf(p.PID); err != nil || running == p.exec.image {
		return
	}
	if now, err := c.Proc.Stat(p.PID); err == nil {
		p.name = now.Name
	}
	c.report(fact.Execed{Caller: c.identify(p), Writes: p.exec.writes})
	p.exec = nil
	p.execs++
}

func (c *Calls) exit(thread int) {
	if p := c.processOf(thread); p != nil {
		c.settleChildren(p)
		c.end(p)
	}
}

func (c *Calls) settleEnd(p *process) {
	if now, err := c.Proc.Stat(p.PID); err != nil || now.Start != p.Start {
		c.end(p)
		delete(c.processes, p.PID)
	}
}

func (c *Calls) end(p *process) {
	if p.ended {
		return
	}
	p.ended = true
	// What it leaves to its parent must not reach the children that the parent has already.
	if parent := c.processes[p.parent.PID]; parent != nil && c.find(parent.PID) == parent {
		c.settleChildren(parent)
	}
	by := c.identify(p)
	by.Descriptors = c.descriptors(p.parent.PID)
	c.report(fact.Exited{Caller: by})
}
