package delivery

import (
	"slices"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/model/process"
)

// part is what a process that is not current has to do with serving.
type part int

const (
	// inUse: it may be acting on what it holds.
	inUse part = iota
	// draining: it took requests, and has left that to a process that is current.
	draining
	// mayServe: it talks over sockets, and whether its parent has passed the change on cannot be seen.
	mayServe
	// noPart: it only launched the application, or was launched beside it.
	noPart
	// notScanned: the next scan will tell.
	notScanned
)

// partOf decides whether a version matters in the process that has it. Every child of a
// script is handed whatever the script has read, and few of them use it.
func (u *use) partOf(s standing, fresh []Holder) part {
	p, h := s.Process, s.Holding
	// A daemon carries on for the parent that forked it and went.
	forked := !p.Execed() && h.Taker.ProcessID != p.ProcessID
	standsIn := forked && u.Container.Tree.Find(p.ForkedBy.ProcessID) == nil
	// A shell opens the file of a redirection itself, for the command that it is about to start.
	opened := (p.Opened(h) || standsIn && h.Via == process.ByOpen && h.Taker.Program == p.Program) && !p.IsWrapper()
	changedAt := u.changedAt(s.Key)
	switch {
	case slices.ContainsFunc(fresh, func(f Holder) bool { return succeeds(f.Process, p) }):
		return draining
	case opened:
		return inUse
	case p.Gone():
		return noPart
	case h.Untold && slices.ContainsFunc(fresh, func(f Holder) bool { return f.Process.Listens && f.Process.Opened(f.Holding) }):
		return noPart // its launcher only ran a check
	case p.ScannedAt.IsZero() && p.IsWrapper() && p.StartedAt.After(changedAt) && h.At.Before(changedAt):
		return noPart // a loop's sleep ends before any scan
	case p.ScannedAt.IsZero() && len(fresh) > 0:
		return notScanned
	case p.ScannedAt.IsZero():
		return noPart
	case p.Sockets && !p.Listens && slices.ContainsFunc(fresh, func(f Holder) bool {
		return areWorkers(f.Process, p) && u.Container.Tree.Overlooked(f.Process)
	}):
		return notScanned // that one may have taken over from it
	case p.Execed() && p.Sockets && !p.Listens && !h.Untold && u.isHelper(p, fresh):
		return mayServe
	case u.isIdle(p, fresh, forked && !standsIn, h.Via == process.FromPipe && !forked):
		return noPart
	default:
		return inUse
	}
}

// succeeds says whether a process takes the requests that an old one took. No scan may have found that one listening.
func succeeds(next, old *process.Process) bool {
	return next.Listens && !old.Listens && (old.Served || old.Sockets && areWorkers(next, old))
}

// areWorkers says whether one master forked both, and they still run its program.
func areWorkers(a, b *process.Process) bool {
	return a.ForkedBy == b.ForkedBy && !a.Execed() && !b.Execed()
}

// isIdle says whether a process can have no use for a version that it was handed.
func (u *use) isIdle(p *process.Process, fresh []Holder, forked, piped bool) bool {
	switch {
	case slices.ContainsFunc(fresh, func(f Holder) bool { return u.supervises(p, f) }):
		return true
	case p.Listens:
		return false
	case forked, u.isHelper(p, fresh):
		return true // a logger or an idle session: the program that started it is the one that counts
	case p.Sockets:
		return false
	default:
		return isSilent(p) || p.Inotify || u.isFilter(p) && !piped
	}
}

// supervises says whether p has started the process that has taken up the change, as a shell, an init or a master does.
func (u *use) supervises(p *process.Process, f Holder) bool {
	switch {
	case !u.startedByProgram(f.Process, p):
		return false // a helper that a script started before it became the server does not speak for the server
	case p.OnNetwork:
		return f.Process.Listens && f.Process.Program == p.Program && f.Holding.Taker.ProcessID != p.ProcessID
	case !f.Process.Execed() && !f.Process.Listens && (p.Listens || f.Holding.Taker.ProcessID == p.ProcessID):
		return false // a server's errand, or an idle child whose older version happens to be back
	default:
		loaded := f.Process.Program != p.Program && !f.Process.IsWrapper() && !f.Holding.Untold
		return f.Holding.Via == process.ByOpen || f.Process.Listens || !p.Sockets && (p.IsWrapper() || loaded)
	}
}

// startedByProgram says whether a process descends from the program that p runs now.
func (u *use) startedByProgram(child, p *process.Process) bool {
	t := u.Container.Tree
	if !t.Descends(child, p) {
		return false
	}
	for child.Parent != p.PID {
		child = t.Processes[child.Parent]
	}
	// Without its fork, a start is known only to a tick.
	return child.StartedAt.After(p.ExecAt) || !child.Born && child.StartedAt.Add(fact.Tick).After(p.ExecAt)
}

// isHelper says whether p was started by an application that has read the change itself.
func (u *use) isHelper(p *process.Process, fresh []Holder) bool {
	return slices.ContainsFunc(fresh, func(f Holder) bool {
		return f.Holding.Via == process.ByOpen && !f.Process.IsWrapper() && u.Container.Tree.Descends(p, f.Process) &&
			f.Process.Program == p.ForkedBy.Program
	})
}

// isSilent says whether a program has written nothing at all, as sleep has not.
func isSilent(p *process.Process) bool { return p.Writes <= p.WritesAtExec }

// isFilter says whether a program is fed by another of the container, as tee is.
func (u *use) isFilter(p *process.Process) bool {
	return p.Input.Number != 0 && p.Input != u.byAge()[0].Input
}
