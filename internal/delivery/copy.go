package delivery

import (
	"cmp"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/clock"
	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/model/process"
	"github.com/mountsight/mountsight/pkg/api"
)

// Copy is a file that a container wrote from a key, as a delivery lists it.
type Copy struct {
	Key, Path, Writer string
	WrittenAt         time.Time
	// Followed is set if a process of the pod has opened it, or another container could.
	Followed bool
}

// CopyState says what has become of a copy since its key changed.
type CopyState int

// States of a copy.
const (
	// Awaited: its writer has not read the change.
	Awaited CopyState = iota
	// Kept: its writer has, and may be slow, may have rejected it, or may see nothing new to write.
	Kept
	Rewritten
	// Frozen: nothing that runs could write it again.
	Frozen
	// Own: the holder's own container wrote it, and has not again.
	Own
)

var copyWords = map[CopyState]Why{
	Awaited: CopyAwaited, Kept: CopyKept, Rewritten: CopyNotOpenedYet, Frozen: CopyFrozen, Own: OwnCopy,
}

// StaleCopy is the file through which a process got an old version.
type StaleCopy struct {
	*process.Passage
	// Where is its path in the holder's container.
	Where       string
	WriterTitle string
	State       CopyState
	// Outlived is set if it has lasted through a restart of its own container.
	Outlived bool
	// Doubt is set if it may have been rewritten unseen before the process opened it.
	Doubt Hop
}

func (j *judge) titleOf(w process.Writer) string {
	return j.Pod.TitleOfWriter(w)
}

// wrote says whether a container is the writer, or has taken its place.
func wrote(c *model.Container, w process.Writer) bool {
	return c.ID == w.Container || c.Name != "" && c.Name == w.ContainerName
}

// finished says whether a writer has ended and will not run again.
func (j *judge) finished(w process.Writer) bool {
	if slices.ContainsFunc(j.containers(), func(c *model.Container) bool { return wrote(c, w) }) {
		return false
	}
	spec := j.Pod.SpecOf(w.ContainerName)
	return j.Pod.SeenAt.After(w.WrittenAt) && (spec == nil || spec.Done)
}

// mounts says whether a container has a file of the node in one of its volumes.
func mounts(c *model.Container, dev fact.Dev, file string) bool {
	return slices.ContainsFunc(
		c.Storage,
		func(m fact.Storage) bool { return m.Dev == dev && layout.Within(file, m.Path) },
	)
}

// pathIn is where a container has a copy. One that is in none of its mounts is in its own filesystem.
func pathIn(c *model.Container, cp *process.Passage) string {
	for _, m := range c.Storage {
		if m.Dev == cp.Dev && layout.Within(cp.Path(), m.Path) {
			return path.Join(m.Point, strings.TrimPrefix(cp.Path(), m.Path))
		}
	}
	return cp.Path()
}

// sharesStorage says whether one container could find a file that the other writes.
func sharesStorage(a, b *model.Container) bool {
	return slices.ContainsFunc(a.Storage, func(m fact.Storage) bool { return mounts(b, m.Dev, m.Path) }) ||
		slices.ContainsFunc(b.Storage, func(m fact.Storage) bool { return mounts(a, m.Dev, m.Path) })
}

// hasOldCopy says whether a file that some process has opened was written from bytes that a volume no longer has.
func (j *judge) hasOldCopy(v *model.Volume) bool {
	for _, cp := range j.Pod.Flow.Copies {
		for slot, h := range cp.Has.All() {
			if cp.Opened && !cp.Appended && slot.Volume == v.Name && !h.ReplacedAt.IsZero() {
				return true
			}
		}
	}
	return false
}

// hasStorage says whether a container mounts any volume that another could write to.
func (j *judge) hasStorage(spec *fact.ContainerSpec) bool {
	return slices.ContainsFunc(spec.Mounts, func(m fact.MountHint) bool { return j.Pod.Spec.Volumes[m.Volume] == nil })
}

// isFresh says whether a file was written from the bytes that a key has now.
func (u *use) isFresh(cp *process.Copy, key string) bool {
	h := cp.Has.Get(u.slot(key, process.Content))
	return h != nil && h.ReplacedAt.IsZero() && !cp.WrittenAt.Before(u.changedAt(key).Add(-renameReturns))
}

// oldCopyUntil is the last time at which the container could have opened a copy of a key's old bytes, or zero.
func (u *use) oldCopyUntil(key string) (until time.Time) {
	if u.changedAt(key).IsZero() || u.Volume.KubeletMade(key) {
		return until
	}
	for _, cp := range u.Pod.Flow.Copies {
		reachable := cp.Container == u.Container.ID || mounts(u.Container, cp.File.Dev, cp.Path)
		switch h := cp.Has.Get(u.slot(key, process.Content)); {
		case h == nil || cp.Appended || !reachable:
		case !h.ReplacedAt.IsZero():
			return u.Node.Now
		case cp.Container != u.Container.ID || u.Container.StartedAt.Before(u.changedAt(key)):
			until = clock.Later(until, cp.WrittenAt) // it may have replaced an old one
		}
	}
	return until
}

// explainCopy only chooses the words and the grace: the process is behind whatever has become of the file.
func (u *use) explainCopy(lag *Lag, since time.Time) {
	h := lag.Holding
	cp := &StaleCopy{Passage: h.Copy, Where: pathIn(u.Container, h.Copy), WriterTitle: u.titleOf(h.Copy.Writer)}
	lag.Copy = cp
	writers := u.writersOf(lag.Key, cp.Writer)
	rewritten := false
	for _, other := range u.Pod.Flow.Copies {
		// Its first name may be a temporary one.
		if path.Dir(other.Path) == cp.Dir && (!other.Appended || other.Path == cp.Path()) && u.isFresh(other, lag.Key) {
			rewritten, cp.WriterTitle = true, u.titleOf(other.Writer)
		}
	}
	switch {
	case rewritten:
		cp.State, lag.Reason, lag.Cause = Rewritten, api.CopyStale, api.NotRead
	case wrote(u.Container, cp.Writer):
		cp.State, cp.Outlived = Own, cp.Container != u.Container.ID
	case len(writers) == 0 && u.finished(cp.Writer):
		cp.State, lag.Reason, lag.Cause, lag.Since = Frozen, api.CopyStale, api.InitContainer, since
	case slices.ContainsFunc(writers, func(w *use) bool { return w.hasFresh(lag.Key) }):
		cp.State, lag.Reason, lag.Cause = Kept, api.CopyStale, api.NotRead
	case u.finished(cp.Writer):
		cp.State, lag.Reason, lag.Cause = Awaited, api.CopyStale, api.InitContainer
	default:
		cp.State, lag.Reason, lag.Cause = Awaited, api.CopyStale, api.NotRead
	}
	// However often it opens an old file, it gets old bytes.
	lag.OnDemand = lag.OnDemand && cp.State == Rewritten
	if gap, missed := u.Node.Coverage.Missed(fact.Writes, cp.Container, since, h.At); missed && cp.State != Frozen {
		cp.Doubt = unknown(CopyUnseen).with(cp.WriterTitle).because(gap)
	}
}

// writersOf lists the other containers that could write a copy again. A sidecar may keep up what an init container began.
func (u *use) writersOf(key string, w process.Writer) []*use {
	return slices.DeleteFunc(u.others(), func(other *use) bool {
		return !wrote(other.Container, w) &&
			(!u.finished(w) || !other.reaches(key) || !sharesStorage(u.Container, other.Container))
	})
}

// hasFresh says whether any process has taken up a key's present bytes.
func (u *use) hasFresh(key string) bool {
	return slices.ContainsFunc(u.byAge(), func(p *process.Process) bool { return u.standing(p, key).Current })
}

// unseenCopy covers a container that may have opened a copy without an event. Its hop is zero if it cannot have.
func (u *use) unseenCopy(key string, r *reading) Hop {
	c, changedAt := u.Container, u.changedAt(key)
	if len(c.Storage) == 0 || len(r.holders)+len(r.lags) > 0 || !changedAt.After(u.podStart()) ||
		u.Volume.KubeletMade(key) || !r.hop.crossed() && r.hop.State != "" {
		return Hop{}
	}
	// The kernel reports only the opens of a file that it saw written.
	gap, missed := u.missed(fact.Copies, firstOpen(u.podStart()), clock.Later(changedAt, u.oldCopyUntil(key)))
	if !missed || r.hop.Why == OnlyNotifies {
		return Hop{}
	}
	doubt := func(writer string) Hop {
		hop := unknown(CopyUnseen).with(writer).because(gap)
		hop.Key = key
		return hop
	}
	if u.reaches(key) && gap.To.Before(c.StartedAt) && c.Restarted() {
		return doubt(c.Title())
	}
	for _, other := range u.others() {
		if sharesStorage(c, other.Container) && other.mayCopy(key) {
			return doubt(other.Container.Title())
		}
	}
	for _, cp := range u.Pod.Flow.Copies {
		if u.finished(cp.Writer) && mounts(c, cp.File.Dev, cp.Path) && (cp.Partial || u.Pod.Flow.Forgetful) {
			return doubt(u.titleOf(cp.Writer))
		}
	}
	return Hop{}
}

// mayCopy says whether a container reads a key for another's sake. One that serves reads it for its own.
func (u *use) mayCopy(key string) (reads bool) {
	for _, cp := range u.Pod.Flow.Copies {
		if h := cp.Has.Get(u.slot(key, process.Content)); h != nil && wrote(u.Container, cp.Writer) &&
			path.Base(cp.Path) == path.Base(key) {
			return true
		}
	}
	for _, p := range u.byAge() {
		if h := u.holding(p, key); h != nil && p.Listens {
			return false
		} else if h != nil {
			reads = true
		}
	}
	return reads
}

// copiesOf lists the files that the container took a key from, and those that it wrote from the key itself.
func (u *use) copiesOf(key string, holders []Holder) (copies []Copy) {
	for _, h := range holders {
		if cp := h.Holding.Copy; cp != nil &&
			!slices.ContainsFunc(copies, func(c Copy) bool { return c.Path == cp.Path() }) {
			copies = append(copies, Copy{key, cp.Path(), u.titleOf(cp.Writer), cp.WrittenAt, true})
		}
	}
	for _, cp := range u.Pod.Flow.Copies {
		h := cp.Has.Get(u.slot(key, process.Content))
		listed := func(c Copy) bool { return c.WrittenAt.Equal(cp.WrittenAt) }
		// A server's logs and data hold the key too, and would drown the list.
		if h == nil || !wrote(u.Container, cp.Writer) || cp.Appended || !u.isOutput(cp, h) ||
			slices.ContainsFunc(copies, listed) {
			continue
		}
		shared := slices.ContainsFunc(
			u.others(),
			func(o *use) bool { return mounts(o.Container, cp.File.Dev, cp.Path) },
		)
		copies = append(copies, Copy{key, cp.Path, u.titleOf(cp.Writer), cp.WrittenAt, cp.Opened || shared})
	}
	slices.SortFunc(copies, func(a, b Copy) int { return cmp.Compare(a.Path, b.Path) })
	return copies
}

// isOutput says whether a file has the key's present bytes, from a program that has since ended or is a script.
func (u *use) isOutput(cp *process.Copy, h *process.Holding) bool {
	writer := u.Container.Tree.Processes[cp.Process.PID]
	return h.ReplacedAt.IsZero() && (writer == nil || writer.IsWrapper())
}

// podStart is when the pod's oldest container started, which is before any init container ran.
func (j *judge) podStart() time.Time {
	if j.startedAt.IsZero() {
		j.startedAt = j.Node.Now
		for _, c := range j.Pod.Containers {
			j.startedAt = clock.Earlier(j.startedAt, c.StartedAt)
		}
		for _, cp := range j.Pod.Flow.Copies {
			j.startedAt = clock.Earlier(j.startedAt, cp.WrittenAt)
		}
	}
	return j.startedAt
}
