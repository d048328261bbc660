package enginetest

import (
	"path"
	"slices"
	"syscall"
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
	// Activity starts out as that of a program that writes, or for a wrapper of one that does not.
	fact.Activity
	// LastRead is the truth: the generation and bytes of each key that it last opened.
	LastRead map[string][2]string

	c         *Container
	id        fact.ProcessID
	startedAt time.Time
	execs     uint32
	// intake moves with every call that could bring it bytes.
	intake      uint64
	instances   []int
	descriptors fact.Descriptors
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

// Fork starts a child. Unless it has its parent's name, it then runs that program.
func (p *Process) Fork(program string) *Process {
	p.c.pod.pids++
	p.intake++
	child := p.c.spawn(1000+p.c.pod.pids, p.Program, p)
	child.Activity, child.descriptors = p.Activity, p.descriptors
	forked := fact.Forked{Caller: p.identify(), Child: child.id}
	forked.At = child.startedAt
	if p.c.send(forked); program != p.Program {
		child.Exec(program)
	}
	return child
}

// Exec runs another program.
func (p *Process) Exec(program string) {
	p.c.pod.w.Now()
	p.execAs(program)
}

func (p *Process) execAs(program string) {
	p.Program, p.Activity = program, fact.Activity{}
	p.intake++
	if p.execs++; !fact.IsWrapper(program) {
		p.Writes = 1
	}
	execed := fact.Execed{Caller: p.identify()}
	execed.At = p.c.pod.w.Node.Now
	p.c.send(execed)
}

// Listen has it take requests, and returns it.
func (p *Process) Listen() *Process {
	p.Sockets, p.Listens, p.OnNetwork = true, true, true
	return p
}

// Exit ends the process. The container's first process adopts its children.
func (p *Process) Exit() {
	c := p.c
	exit := fact.Exited{Caller: p.Caller()}
	if exit.Descriptors = (fact.Descriptors{}); p.Parent != nil {
		exit.Descriptors = p.Parent.descriptors
		p.Parent.intake += p.intake
	}
	c.Live = slices.DeleteFunc(c.Live, func(other *Process) bool { return other == p })
	for _, other := range c.Live {
		if other.Parent == p {
			other.Parent = c.Process
		}
	}
	c.send(exit)
}

// Signal sends one to another process of the pod.
func (p *Process) Signal(target *Process) {
	p.c.send(fact.Signalled{Caller: p.Caller(), Target: target.id})
}

// PipeTo makes its output the input of another process.
func (p *Process) PipeTo(reader *Process) {
	p.Capture()
	reader.intake++
	reader.descriptors.Input = p.descriptors.Outputs[0]
}

// Capture makes its output a pipe that its parent reads.
func (p *Process) Capture() { p.descriptors.Outputs[0] = fact.Inode{Number: uint64(p.c.pod.w.next())} }

// Miss looks for a path in a volume, and does not find it.
func (p *Process) Miss(v *Volume, key string) {
	p.c.send(fact.OpenFailed{Caller: p.Caller(), Path: "/" + v.Name + "/" + key, Errno: syscall.ENOENT})
	p.intake-- // it has read nothing
}

// Cat reads a key in a short-lived child.
func (p *Process) Cat(v *Volume, key string) {
	child := p.Fork("cat")
	child.Capture()
	child.Read(v, key)
	child.Exit()
}

func (p *Process) identify() fact.Caller {
	by := fact.Caller{
		Pod: p.c.pod.UID, Container: p.c.ID, Process: api.Process{PID: p.id.PID, Name: p.Program}, Start: p.id.Start,
		Parent: fact.ProcessID{PID: 1}, Descriptors: p.descriptors,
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
	p.intake++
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
		p.c.repeats[counter] = repeats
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
	fact.Inode
	writtenAt time.Time
	size      uint64
}

func (p *Pod) emptyDir() string {
	return "/k/pods/" + p.UID + "/volumes/kubernetes.io~empty-dir/shared"
}

// WriteFile replaces a file in the pod's emptyDir. One named *.pid is as small as that.
func (p *Process) WriteFile(name string) {
	pod, by := p.c.pod, p.Caller()
	file := &copied{Inode: fact.Inode{Dev: Dev, Number: uint64(pod.w.next())}, writtenAt: by.At, size: 100}
	if pod.copies[name] = file; path.Ext(name) == ".pid" {
		file.size = 4
	}
	p.c.send(fact.Written{
		Caller: by, File: file.Inode, Path: pod.emptyDir() + "/" + name, Stamp: uint64(by.At.UnixNano()), Empty: true,
	})
}

// Redirect is WriteFile for a file that stays open as its output.
func (p *Process) Redirect(name string) {
	p.WriteFile(name)
	p.descriptors.Outputs[0] = p.c.pod.copies[name].Inode
}

// ReadFile opens a file in the pod's emptyDir.
func (p *Process) ReadFile(name string) {
	file, by := p.c.pod.copies[name], p.Caller()
	if counter, first := p.first(by.At, file.Number, file.writtenAt); first {
		p.c.send(fact.CopyOpened{
			Caller:  by,
			File:    file.Inode,
			Name:    name,
			Stamp:   uint64(file.writtenAt.UnixNano()),
			Size:    file.size,
			Counter: counter,
		})
	}
}
