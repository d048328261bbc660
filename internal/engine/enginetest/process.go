package enginetest

import (
	"slices"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/pkg/api"
)

// Process is a process of a container. It makes the events that the kernel would.
type Process struct {
	// Program is its name.
	Program    string
	Parent     *Process
	Watches    []fact.Watch
	Held       []fact.HeldFile
	UnseenRing bool
	// Script makes it a shell, whatever its name.
	Script bool
	// LastRead is the truth: the generation and bytes of each key that it last opened.
	LastRead map[string][2]string

	c         *Container
	id        fact.ProcessID
	startedAt time.Time
	execs     uint32
	// followed is set once the kernel reports its execs and its exit.
	followed bool
}

// spawn starts a process on a tick of its own, since a start is known only to that.
func (c *Container) spawn(pid int, program string, parent *Process) *Process {
	n := c.pod.w.Node
	startedAt := n.Now.Truncate(fact.Tick).Add(fact.Tick)
	n.Now = startedAt.Add(fact.Tick)
	id := fact.ProcessID{PID: pid, Start: uint64(startedAt.Sub(boot) / fact.Tick)}
	p := &Process{
		Program:   program,
		Parent:    parent,
		LastRead:  map[string][2]string{},
		c:         c,
		id:        id,
		startedAt: startedAt,
	}
	c.Live = append(c.Live, p)
	return p
}

// Fork starts a child.
func (p *Process) Fork(program string) *Process {
	p.c.pod.pids++
	return p.c.spawn(1000+p.c.pod.pids, program, p)
}

// Exec runs another program.
func (p *Process) Exec(program string) {
	p.Program = program
	p.execs++
	if p.followed {
		p.c.send(fact.Execed{Caller: p.Caller()})
	}
}

// Exit ends the process. The container's first process adopts its children.
func (p *Process) Exit() {
	c := p.c
	exit := fact.Exited{Caller: p.Caller()}
	c.Live = slices.DeleteFunc(c.Live, func(other *Process) bool { return other == p })
	for _, other := range c.Live {
		if other.Parent == p {
			other.Parent, exit.LeavesChildren = c.Process, true
		}
	}
	if p.followed {
		c.send(exit)
	}
	if p.followed && p.Parent != nil {
		p.Parent.followed = true
	}
}

// Cat reads a key in a short-lived child.
func (p *Process) Cat(v *Volume, key string) {
	child := p.Fork("cat")
	child.Read(v, key)
	child.Exit()
}

func (p *Process) identify() fact.Caller {
	by := fact.Caller{
		Pod: p.c.pod.UID, Container: p.c.ID, Process: api.Process{PID: p.id.PID, Name: p.Program}, Start: p.id.Start,
		Parent: fact.ProcessID{PID: 1},
	}
	if p.Parent != nil {
		by.Parent = p.Parent.id
	}
	for above := p; above != nil; above = above.Parent {
		by.Top = above.id
	}
	return by
}

// Caller is the process, making a call now.
func (p *Process) Caller() fact.Caller {
	by := p.identify()
	by.At = p.c.pod.w.Now()
	return by
}

// first counts an open, and says whether it is the program's first of that version.
func (p *Process) first(at time.Time, inode uint64, version time.Time) (fact.Counter, bool) {
	counter := fact.Counter{Inode: inode, Version: uint64(version.UnixNano()), PID: uint32(p.id.PID), ExecID: p.execs}
	repeats, again := p.c.repeats[counter]
	if !again {
		repeats = &fact.Repeats{}
		p.c.repeats[counter], p.followed = repeats, true
	}
	repeats.Add(at)
	return counter, !again
}

// Forget makes each next open a first one again, as the kernel does after it has lost an event.
func (c *Container) Forget() { clear(c.repeats) }

// Read opens a key.
func (p *Process) Read(v *Volume, key string) {
	by, generation := p.Caller(), v.Content.Generation
	p.LastRead[key] = [2]string{generation, v.Files[key]}
	if counter, first := p.first(by.At, v.Content.Files[key].Inode, v.SwappedAt); first {
		p.c.send(fact.Opened{Caller: by, Volume: v.Root, Generation: generation, Key: key, Counter: counter})
	}
}

// List lists the volume's directory.
func (p *Process) List(v *Volume) {
	by := p.Caller()
	if _, first := p.first(by.At, v.Root.Number, v.SwappedAt); first {
		p.c.send(fact.Listed{Caller: by, Volume: v.Root})
	}
}

// copied is a file in the pod's emptyDir.
type copied struct {
	inode     uint64
	writtenAt time.Time
}

func (p *Pod) emptyDir() string {
	return "/k/pods/" + p.UID + "/volumes/kubernetes.io~empty-dir/shared"
}

func placeOf(name string) fact.Place {
	return fact.Place{Dir: fact.Inode{Dev: Dev, Number: 1}, Name: name}
}

// WriteFile replaces a file in the pod's emptyDir.
func (p *Process) WriteFile(name string) {
	pod, by := p.c.pod, p.Caller()
	file := &copied{inode: uint64(pod.w.next()), writtenAt: by.At}
	pod.copies[name] = file
	p.c.send(fact.Copied{Caller: by, Place: placeOf(name), Inode: file.inode, Path: pod.emptyDir() + "/" + name})
}

// ReadFile opens a file in the pod's emptyDir.
func (p *Process) ReadFile(name string) {
	file, by := p.c.pod.copies[name], p.Caller()
	if counter, first := p.first(by.At, file.inode, file.writtenAt); first {
		p.c.send(fact.CopyOpened{Caller: by, Place: placeOf(name), Counter: counter})
	}
}
