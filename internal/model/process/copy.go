package process

import (
	"path"
	"slices"
	"strings"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/pkg/api"
)

const (
	maxCopies  = 512 // of one pod
	maxBlanks  = 64  // of one pod
	maxCarried = 256 // by one file or pipe
	// pidBytes is the longest PID and a newline.
	pidBytes = 8
)

// Copy is a file that a process wrote while it held something.
type Copy struct {
	File fact.Inode
	// Path leads from the root of the file's filesystem, and is the one that it was written under.
	Path  string
	Stamp uint64
	Writer
	Appended bool
	Has      Holdings
	// Opened is set once another process has opened it.
	Opened bool
	// Partial is set if the writer held more than Has has room for.
	Partial bool
}

// Writer says who wrote a file, and when.
type Writer struct {
	// Container is an ID. ContainerName is empty until a scan or the API has given it.
	Container, ContainerName string
	Process                  api.Process
	Program                  uint64
	WrittenAt                time.Time
}

// Passage is a process's open of a copy.
type Passage struct {
	Writer
	// Name is the one that it was opened under, and Dir the directory that it was written in.
	Dir, Name string
	Dev       fact.Dev
	Size      uint64
	// Growing is set if it was appended to or still being written, as a log is.
	Growing bool
}

// Path leads from the root of the file's filesystem.
func (p *Passage) Path() string { return path.Join(p.Dir, p.Name) }

func (t *Tree) write(written fact.Written) {
	f, p := t.flow, t.Caller(written.Caller)
	if p == nil {
		f.Forgetful = true
		return
	}
	cp := &Copy{File: written.File, Path: strings.Clone(written.Path), Stamp: written.Stamp, Appended: written.Appended}
	cp.Writer = Writer{Container: t.ID, Process: p.Named(), Program: p.Program, WrittenAt: written.At}
	old := f.Copies[cp.File]
	if old != nil && !written.Empty {
		cp.Has, cp.Opened, cp.Partial, cp.Appended = old.Has, old.Opened, old.Partial, old.Appended && cp.Appended
		if written.Appended {
			f.keepContents(cp)
		}
	}
	delete(f.Copies, cp.File)
	f.Blanks = slices.DeleteFunc(f.Blanks, func(blank *Copy) bool { return blank.File == cp.File })
	p.writeInto(cp)
	if cp.Has.Empty() {
		f.Blanks = append(f.Blanks[max(0, len(f.Blanks)+1-maxBlanks):], cp)
	} else {
		f.keep(cp)
	}
	// A log that is opened for each line would have the checkpoint saved without end.
	if old == nil && !cp.Has.Empty() || old != nil && written.Empty {
		f.Log.Changed()
	}
}

// keepContents notes what a file that is appended to goes on holding. A process that still runs may have been
// writing its log, or, if it began the file afresh, only a heading.
func (f *Flow) keepContents(cp *Copy) {
	for slot, h := range cp.Has.All() {
		runs := f.runs(h.Taker.ProcessID)
		noted := func(r Route) bool { return r.isLeftover() && (runs || !r.MayBeLog) }
		if slot.Kind == Content && (!runs || cp.Appended) && !slices.ContainsFunc(h.Trail, noted) {
			cp.Has.Put(slot, h.withLeftover(Route{Generation: h.Generation, OpenedAt: h.OpenedAt, MayBeLog: runs}))
		}
	}
}

func (f *Flow) runs(id fact.ProcessID) bool {
	for _, t := range f.Trees {
		if t.Find(id) != nil {
			return true
		}
	}
	return false
}

// writeInto puts what the process holds into a file.
func (p *Process) writeInto(cp *Copy) {
	name := path.Base(cp.Path)
	isSource := func(slot Slot, h *Holding) bool {
		return p.Opened(h) && slot.Kind == Content && path.Base(slot.Key) == name
	}
	// A program that copies a directory puts each key into its own file, and not into all that follow.
	byName := false
	for slot, h := range p.Has.Glance() {
		if byName = isSource(slot, h); byName {
			break
		}
	}
	for slot, h := range p.Has.Glance() {
		switch {
		case isSource(slot, h):
			p.Has.markCopied(slot, h)
		case h.KubeletMade, h.Untold, byName && h.Copied && p.Opened(h):
			continue
		}
		if cp.takes(slot, h) {
			cp.put(slot, p.Has.kept(slot, h))
		}
		if cp.Partial && !byName {
			return
		}
	}
}

// carry adds a version to a file.
func (cp *Copy) carry(slot Slot, h *Holding) {
	if cp.takes(slot, h) {
		cp.put(slot, h)
	}
}

func (cp *Copy) put(slot Slot, h *Holding) {
	if old := cp.Has.Get(slot); old != nil {
		if i := slices.IndexFunc(old.Trail, Route.isLeftover); i >= 0 {
			h = h.withLeftover(old.Trail[i])
		}
	}
	cp.Has.Put(slot, h)
}

// takes says whether a file is to carry a version, and notes if it has no room. A later one replaces an earlier.
func (cp *Copy) takes(slot Slot, h *Holding) bool {
	old := cp.Has.Get(slot)
	if old == nil && cp.Has.own.len() >= maxCarried {
		cp.Partial = true
		return false
	}
	return old == nil || h.At.After(old.At)
}

// keep makes room at the cost of the oldest copy, and first of one that nobody has opened.
func (f *Flow) keep(cp *Copy) {
	if f.Copies == nil {
		f.Copies = map[fact.Inode]*Copy{}
	}
	if len(f.Copies) >= maxCopies {
		var spare *Copy
		for _, other := range f.Copies {
			if spare == nil || spare.Opened && !other.Opened ||
				spare.Opened == other.Opened && other.WrittenAt.Before(spare.WrittenAt) {
				spare = other
			}
		}
		delete(f.Copies, spare.File)
		f.Forgetful = true
	}
	f.Copies[cp.File] = cp
}

// passOn covers a shell's way: it opens the target of ">", or the pipe, before the command reads.
func (t *Tree) passOn(p *Process, slot Slot, h *Holding) {
	for _, output := range p.Outputs {
		if output.Number == 0 || output == t.Console || h.Untold {
			continue
		}
		if output.Dev == 0 {
			t.pour(p, output, slot, h)
			continue
		}
		t.flow.carryInto(output, slot, h)
	}
}

// carryInto adds a version to a file that was seen written.
func (f *Flow) carryInto(file fact.Inode, slot Slot, h *Holding) {
	cp := f.Copies[file]
	blank := slices.IndexFunc(f.Blanks, func(blank *Copy) bool { return blank.File == file })
	if blank >= 0 {
		cp = f.Blanks[blank]
	}
	if cp == nil || h.KubeletMade && path.Base(slot.Key) != path.Base(cp.Path) {
		return
	}
	if cp.carry(slot, h); blank >= 0 {
		f.Blanks = slices.Delete(f.Blanks, blank, blank+1)
		f.keep(cp)
	}
}

// mayEdit covers a file that a process has opened to read and write. That shows no rewrite, so it only adds to the file.
func (t *Tree) mayEdit(p *Process, file fact.Inode) {
	for slot, h := range p.Has.All() {
		if cp := t.flow.Copies[file]; !h.Untold && (cp == nil || cp.Has.Get(slot) == nil) {
			t.flow.carryInto(file, slot, h)
		}
	}
}

func (t *Tree) openCopy(open fact.CopyOpened) {
	f, p := t.flow, t.Caller(open.Caller)
	if p != nil && open.BeingWritten && slices.Contains(p.Outputs[:], open.File) {
		defer t.mayEdit(p, open.File)
	}
	cp := f.Copies[open.File]
	if cp == nil && f.Forgetful || cp != nil && (cp.Stamp != open.Stamp || cp.Partial) {
		f.Log.Lost(t.ID, fact.Copies, open.At)
	}
	if cp == nil || p == nil {
		return
	}
	cp.Opened = cp.Opened || cp.Process.PID != p.PID
	passage := &Passage{
		cp.Writer,
		path.Dir(cp.Path),
		strings.Clone(open.Name), open.File.Dev,
		open.Size,
		cp.Appended || open.BeingWritten,
	}
	for slot, carried := range cp.Has.All() {
		h := &Holding{Version: carried.Version, Via: ByOpen, At: open.At, Copy: passage}
		h.Unsure, h.Trail = carried.Unsure || cp.Stamp != open.Stamp, carried.through(passage.Name)
		old := p.Holds(slot)
		// A program's own files are its data, and a log is nobody's configuration.
		loadsSeveral := p.Opened(old) && old.Copy != nil && cp.Process.Name != p.Name && !passage.Growing
		if loadsSeveral {
			h.Trail = old.Trail.with(h.Trail)
		}
		if old != nil && p.prefers(old, carried, cp) {
			if loadsSeveral {
				kept := *old
				kept.Trail = h.Trail
				p.Has.Put(slot, &kept)
				f.Log.Changed()
			}
			continue
		}
		// A server that is handed a password, and after a restart loads the data that it saved
		// under the old one, cannot be told from one that loads an old copy.
		h.Unsure = h.Unsure || old != nil && carried.OpenedAt.Before(old.OpenedAt) && cp.Process.Name == p.Name &&
			carried.Taker.Program != cp.Program && !p.IsWrapper()
		t.gain(p, slot, h)
		h.Habit.follow(open.Counter)
	}
}

// prefers says whether a process keeps what it has, on opening a file that carries another version.
func (p *Process) prefers(has, carried *Holding, cp *Copy) bool {
	openedByProgram := has.Via == ByOpen && has.Taker.Program == p.Program
	switch {
	case p.Opened(has) && has.Copy == nil:
		return true // it reads the key itself, so this is some other file of a process that does too
	case carried.OpenedAt.After(has.OpenedAt):
		return false
	case has.Via == FromChild && carried.OpenedAt.Equal(has.OpenedAt):
		return false // the file is how the child's bytes really reach it
	default:
		// A program's own older files are its data: a database has thousands.
		return openedByProgram || cp.Program == p.Program && !p.IsWrapper()
	}
}

// signal shows that a small file, or one that the target wrote, was read only for the target's PID.
func (t *Tree) signal(signal fact.Signalled) {
	f, p := t.flow, t.Caller(signal.Caller)
	if p == nil {
		return
	}
	if signal.Refused {
		if !t.IsOutsider(p) {
			f.Refusal = &Refusal{signal.At, t.ID, p.Named()}
			f.Log.Changed()
		}
		return
	}
	for id, other := range f.Trees {
		target := other.Find(signal.Target)
		if target == nil {
			continue
		}
		if t.IsOutsider(p) {
			target.SignalledAt = signal.At
		}
		onlyForPID := map[Slot]*Holding{}
		for slot, h := range p.Has.Glance() {
			if c := h.Copy; c != nil && c.Container == id && (c.Size <= pidBytes || c.Process.PID == target.PID) &&
				!p.Listens {
				onlyForPID[slot] = h // one that came by a copy is never packed
			}
		}
		for slot, h := range onlyForPID {
			t.withdraw(p, slot, h)
		}
	}
}

// withdraw takes a holding back from a process, from the ancestors that handed it down, and from their files.
func (t *Tree) withdraw(p *Process, slot Slot, h *Holding) {
	for ; p != nil && p.Has.Get(slot) == h; p = t.Processes[p.Parent] {
		p.Has.Put(slot, h.Displaced)
	}
	for _, cp := range t.flow.Copies {
		if cp.Has.Get(slot) == h {
			cp.Has.Put(slot, h.Displaced)
		}
	}
	t.flow.Log.Changed()
}
