package process

import (
	"slices"

	"github.com/mountsight/mountsight/internal/fact"
)

const maxPipes = 16 // of one container

// Pipe is one that has carried a version.
type Pipe struct {
	Inode fact.Inode
	Has   Holdings
	// Read is set once it has been seen as a process's standard input.
	Read bool
}

func (t *Tree) pour(from *Process, inode fact.Inode, slot Slot, h *Holding) {
	if h.KubeletMade {
		return
	}
	at := slices.IndexFunc(t.Pipes, func(p *Pipe) bool { return p.Inode == inode })
	if at < 0 {
		t.Pipes = append(t.Pipes[max(0, len(t.Pipes)+1-maxPipes):], &Pipe{Inode: inode})
		at = len(t.Pipes) - 1
	}
	// What does not fit still reaches the shell, at the writer's exit.
	if has := &t.Pipes[at].Has; has.own.len() < maxCarried || has.Get(slot) != nil {
		has.Put(slot, h)
	}
	for _, p := range t.Processes {
		if p.Input == inode && p != from {
			t.Pipes[at].Read = true
			t.offer(p, slot, h, FromPipe, true)
		}
	}
}

// noteDescriptors lets a process catch up with a pipe that was filled before it was seen to read it.
func (t *Tree) noteDescriptors(p *Process, d fact.Descriptors) {
	p.Descriptors = d
	at := slices.IndexFunc(t.Pipes, func(pipe *Pipe) bool { return pipe.Inode == d.Input })
	if at < 0 {
		return
	}
	t.Pipes[at].Read = true
	for slot, h := range t.Pipes[at].Has.own.all {
		t.offer(p, slot, h, FromPipe, true)
	}
}

// substitute covers a shell's "command <(child)", whose pipe is opened by a name that makes no event. A shell
// that reads a child's output itself does nothing meanwhile, so what it has started since is that command.
func (t *Tree) substitute(child *Process, slot Slot, h *Holding) {
	unread := func(p *Pipe) bool { return p.Inode == child.Outputs[0] && !p.Read && p.Has.Get(slot) != nil }
	if !slices.ContainsFunc(t.Pipes, unread) {
		return
	}
	for _, p := range t.Processes {
		if p.ForkedBy == child.ForkedBy && p.StartedAt.After(child.StartedAt) && p.Has.Get(slot) == nil {
			t.offer(p, slot, h, FromPipe, true)
		}
	}
	for _, blank := range slices.Clone(t.flow.Blanks) {
		if blank.Container == t.ID && blank.WrittenAt.After(child.StartedAt) && t.Processes[blank.Process.PID] == nil {
			t.flow.carryInto(blank.File, slot, h)
		}
	}
}
