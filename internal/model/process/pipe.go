package process

import (
	"slices"

	"github.com/mountsight/mountsight/internal/fact"
)

const maxPipes = 16 // of one container

type pipe struct {
	inode fact.Inode
	has   Holdings
	// read is set once it has been seen as a process's standard input.
	read bool
}

func (t *Tree) pour(from *Process, inode fact.Inode, slot Slot, h *Holding) {
	if h.KubeletMade {
		return
	}
	at := slices.IndexFunc(t.pipes, func(p *pipe) bool { return p.inode == inode })
	if at < 0 {
		t.pipes = append(t.pipes[max(0, len(t.pipes)+1-maxPipes):], &pipe{inode: inode})
		at = len(t.pipes) - 1
	}
	// What does not fit still reaches the shell, at the writer's exit.
	if has := &t.pipes[at].has; has.own.len() < maxCarried || has.Get(slot) != nil {
		has.Put(slot, h)
	}
	for _, p := range t.Processes {
		if p.Input == inode && p != from {
			t.pipes[at].read = true
			t.offer(p, slot, h, FromPipe, true)
		}
	}
}

// noteDescriptors lets a process catch up with a pipe that was filled before it was seen to read it.
func (t *Tree) noteDescriptors(p *Process, d fact.Descriptors) {
	p.Descriptors = d
	at := slices.IndexFunc(t.pipes, func(pipe *pipe) bool { return pipe.inode == d.Input })
	if at < 0 {
		return
	}
	t.pipes[at].read = true
	for slot, h := range t.pipes[at].has.own.all {
		t.offer(p, slot, h, FromPipe, true)
	}
}

// substitute covers a shell's "command <(child)", whose pipe is opened by a name that makes no event. A shell
// that reads a child's output itself does nothing meanwhile, so what it has started since is that command.
func (t *Tree) substitute(child *Process, slot Slot, h *Holding) {
	unread := func(p *pipe) bool { return p.inode == child.Outputs[0] && !p.read && p.has.Get(slot) != nil }
	if !slices.ContainsFunc(t.pipes, unread) {
		return
	}
	for _, p := range t.Processes {
		if p.ForkedBy == child.ForkedBy && p.StartedAt.After(child.StartedAt) && p.Has.Get(slot) == nil {
			t.offer(p, slot, h, FromPipe, true)
		}
	}
	for _, blank := range slices.Clone(t.flow.blanks) {
		if blank.Container == t.ID && blank.WrittenAt.After(child.StartedAt) && t.Processes[blank.Process.PID] == nil {
			t.flow.carryInto(blank.File, slot, h)
		}
	}
}
