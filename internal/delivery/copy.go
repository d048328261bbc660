package delivery

import (
	"slices"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/clock"
	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/model/coverage"
	"github.com/mountsight/mountsight/pkg/api"
)

// Copy is a file that some container of the pod wrote from one key.
type Copy struct {
	*model.Copy
	Source *model.CopySource
	// Lacks is set if the key came later, so that the file stands for a copy that was never made.
	Lacks bool
}

// Copies lists the copies of a volume's keys, by key.
func Copies(pod *model.Pod, v *model.Volume) map[string][]Copy {
	if len(pod.Copies) == 0 {
		return nil
	}
	copies := map[string][]Copy{}
	// wholesale is a file from an init container that copied the directory as a whole.
	var wholesale *model.Copy
	for _, id := range model.SortedKeys(pod.Copies) {
		cp := pod.Copies[id]
		for _, source := range cp.Sources {
			// Any client of the API has just read its token.
			if source.Volume == v.Name && (!v.KubeletMade(source.Key) || cp.Resembles(source.Key)) {
				copies[source.Key] = append(copies[source.Key], Copy{Copy: cp, Source: source})
				if cp.Listed && cp.Opened && pod.Finished(cp) {
					wholesale = cp
				}
			}
		}
	}
	for key, change := range v.Changes {
		if wholesale != nil && change.AddedAt.After(wholesale.WrittenAt) && copies[key] == nil {
			source := &model.CopySource{Volume: v.Name, Key: key, Writes: []model.CopyWrite{{At: wholesale.WrittenAt}}}
			copies[key] = []Copy{{Copy: wholesale, Source: source, Lacks: true}}
		}
	}
	return copies
}

// Followed says whether another container of the pod can reach a copy.
func (cp Copy) Followed(pod *model.Pod) bool {
	for _, c := range pod.Containers {
		if !cp.WrittenBy(c) && cp.MountedIn(c) {
			return true
		}
	}
	return false
}

// ReadCopy judges the extra step from a copy to this container. Its hop is
// zero if the container has no use for the copy.
func (u *Use) ReadCopy(cp Copy) Reading {
	c, key := u.Container, cp.Source.Key
	file, exists := u.Volume.File(key)
	removed := !u.Volume.Removed[key].IsZero() && u.Pod.Finished(cp.Copy)
	if !exists && !removed || cp.WrittenBy(c) || !cp.MountedIn(c) || len(u.byAge()) == 0 {
		return Reading{}
	}
	r := Reading{Holders: u.holders(c.CopyReaders, cp.ID())}
	if len(r.Holders) == 0 {
		expected, hop := u.expects(cp)
		if !expected {
			return Reading{Hop: hop}
		}
	}
	source := cp.Source.Last()
	switch {
	case removed || cp.Lacks:
		r.Lags = []Lag{u.frozenCopy(cp, r.Holders)}
	case u.isFresh(cp):
		u.judgeCopyReaders(cp, &r)
	case !file.Digest.Known():
		r.Hop = unknown(TooLarge)
	case !source.File.Digest.Known() && !u.Volume.Current():
		r.Hop = pending(BeingRead, u.Volume.SwappedAt)
	case !source.File.Digest.Known():
		r.Hop = unknown(VersionUnread)
	case u.Pod.Finished(cp.Copy):
		r.Lags = []Lag{u.frozenCopy(cp, r.Holders)}
	default:
		r.Hop = u.awaitWriter(cp)
	}
	r.Hop.Key = key
	for i := range r.Lags {
		r.Hop = Worse(r.Hop, u.lagHop(&r.Lags[i]))
	}
	return r
}

// frozenCopy is the lag behind an old copy whose writer has finished.
func (u *Use) frozenCopy(cp Copy, holders []Holder) Lag {
	key, last := cp.Source.Key, cp.Source.Last()
	lag := Lag{Key: key, Cause: api.InitContainer, Copy: cp.Copy, Has: last.File, Frozen: true}
	lag.Since, lag.Holder = clock.Later(u.changedAt(key), last.At), append(holders, Holder{Process: u.application()})[0]
	// A sidecar may keep up what an init container began.
	for _, c := range u.Pod.Containers {
		if c != u.Container && cp.MountedIn(c) && u.Judge.Use(u.Pod, c, u.Volume).Reaches(key) {
			lag.Frozen = false
		}
	}
	return lag
}

// application guesses the container's main program: its oldest that is no wrapper.
func (u *Use) application() *model.Process {
	return u.byAge()[max(0, slices.IndexFunc(u.byAge(), func(p *model.Process) bool { return !p.IsWrapper() }))]
}

// expects says whether a container that was never seen to open a copy is meant to.
// Programs write other files just after a read too. If that cannot be told, it returns a hop.
func (u *Use) expects(cp Copy) (bool, Hop) {
	c, key := u.Container, cp.Source.Key
	follows, readsKey := cp.Resembles(key) || cp.Source.Rewritten, len(u.Holders(key)) > 0
	switch {
	case !u.changedAt(key).After(u.podStart()), !cp.Opened && (readsKey && !follows || u.opensAnotherCopy(key)):
		return false, Hop{}
	case !cp.Opened && !readsKey && follows:
		return true, Hop{}
	}
	// It may have opened an old copy unseen, or one that the agent did not see written.
	if gap, missed := u.Node.Coverage.Missed(fact.Opens|fact.Copies, c.ID, c.StartedAt, u.settledAt(cp)); missed {
		return false, Hop{State: api.Unknown, Why: CopyUnseen, Key: key, Detail: cp.WriterTitle(), Gap: gap.Cause}
	}
	return false, Hop{}
}

// opensAnotherCopy tells the copy that matters from a backup or a checksum beside it.
func (u *Use) opensAnotherCopy(key string) bool {
	for _, reader := range u.Container.CopyReaders {
		for id := range reader.Reads {
			ofKey := func(s *model.CopySource) bool { return s.Volume == u.Volume.Name && s.Key == key }
			if cp := u.Pod.Copies[id]; cp != nil && slices.ContainsFunc(cp.Sources, ofKey) {
				return true
			}
		}
	}
	return false
}

// untrackedCopy covers a container that may have a copy for which the model had no room. Its hop is zero if not.
func (u *Use) untrackedCopy(key string) Hop {
	if len(u.Pod.Copies) == 0 || !u.changedAt(key).After(u.Container.StartedAt) {
		return Hop{}
	}
	for _, cp := range u.Pod.Copies {
		if (u.Pod.CopiesDropped || cp.Partial && cp.Opened) && !cp.WrittenBy(u.Container) && cp.MountedIn(u.Container) {
			return Hop{State: api.Unknown, Why: TooManyCopies, Key: key, Detail: cp.WriterTitle()}
		}
	}
	return Hop{}
}

// mayYetCopy covers the moments after a read by a container whose earlier copies, if it makes any,
// were written unseen. Its hop is zero at any other time.
func (u *Use) mayYetCopy(key string, holders []Holder, copies []Copy) Hop {
	c, changedAt := u.Container, u.changedAt(key)
	at := slices.IndexFunc(holders, func(h Holder) bool {
		return h.Current && u.Node.Coverage.Until.Before(h.Read.FirstAt.Add(fact.JustAfter))
	})
	if at < 0 || !changedAt.After(c.StartedAt) || !u.sharesStorage() ||
		slices.ContainsFunc(copies, func(cp Copy) bool { return cp.WrittenBy(c) }) {
		return Hop{}
	}
	if _, missed := u.missed(c.StartedAt, firstOpen(c.StartedAt)); !missed {
		return Hop{}
	}
	hop := pending(MayYetCopy, holders[at].Read.FirstAt)
	hop.Key, hop.Process = key, holders[at].Process.Process
	return hop
}

// sharesStorage says whether another container of the pod could find a file that this one writes.
func (u *Use) sharesStorage() bool {
	for _, other := range u.Pod.Containers {
		for _, theirs := range other.Storage {
			overlaps := func(ours fact.Origin) bool {
				return ours.Dev == theirs.Dev &&
					(layout.Within(ours.Path, theirs.Path) || layout.Within(theirs.Path, ours.Path))
			}
			if other != u.Container && slices.ContainsFunc(u.Container.Storage, overlaps) {
				return true
			}
		}
	}
	return false
}

// isFresh says whether the copy was last written from the bytes that its key has now.
func (u *Use) isFresh(cp Copy) bool {
	file, _ := u.Volume.File(cp.Source.Key)
	return cp.Source.Last().SameBytes(model.CopyWrite{Generation: u.Volume.Content.Generation, File: file})
}

// unseenWrite is the hop for a copy that may have been written from other bytes
// since a time, without an event. It is zero if it cannot have been.
func (u *Use) unseenWrite(cp Copy, since time.Time) Hop {
	gap, missed := u.Node.Coverage.Missed(fact.Copies|fact.Opens, cp.Writer, since, u.changedAt(cp.Source.Key))
	if !missed || u.Pod.Finished(cp.Copy) {
		return Hop{}
	}
	return Hop{State: api.Unknown, Why: CopyUnseen, Detail: cp.WriterTitle(), Gap: gap.Cause}
}

// settledAt is the time from which a copy is known to have had its key's present bytes, or now if there is none.
func (u *Use) settledAt(cp Copy) time.Time {
	for _, since := range []time.Time{cp.Source.Since(), cp.Source.Last().At} {
		if u.isFresh(cp) && u.unseenWrite(cp, since).State == "" {
			return since
		}
	}
	return u.Node.Now
}

// judgeCopyReaders covers a copy that has the key's present bytes.
func (u *Use) judgeCopyReaders(cp Copy, r *Reading) {
	key, writtenAt := cp.Source.Key, cp.Source.Since()
	r.Hop = Worse(ok(NoReason), u.unseenWrite(cp, cp.Source.Last().At))
	behind := func(h Holder) {
		lag, _ := u.behindSince(key, writtenAt)
		lag.Holder, lag.Cause, lag.Copy, lag.Draining = h, api.NotRead, cp.Copy, u.replaced(h.Process, writtenAt)
		lag.OnDemand = h.Read != nil && h.Read.Habit.Often && h.Read.Habit.Period == 0
		lag.Wanted = h.Read != nil || cp.Resembles(key)
		if h.Read != nil {
			lag.Has = h.Read.File
		}
		r.Lags = append(r.Lags, lag)
	}
	for i := range r.Holders {
		h := &r.Holders[i]
		switch found := cp.Source.WriteBefore(h.Read.At); {
		case found.SameBytes(cp.Source.Last()):
			doubt := u.unseenWrite(cp, found.At)
			// It may have opened a change that was then undone.
			if gap, missed := u.missed(h.Read.At, writtenAt); missed && writtenAt.After(h.Read.At) {
				doubt = Hop{State: api.Unknown, Why: MayHaveRead, Process: h.Process.Process, Gap: gap.Cause}
			}
			h.Current, r.Hop = doubt.State == "", Worse(r.Hop, doubt)
		case h.Read.Unsure:
			r.Hop = Worse(r.Hop, Hop{State: api.Unknown, Why: ReaderEnded, Process: h.Process.Process})
		default:
			behind(*h)
		}
	}
	settledAt := u.settledAt(cp)
	if !settledAt.After(u.Container.StartedAt) || !u.changedAt(key).After(u.podStart()) {
		return // whatever it has read of the copy is current
	}
	if len(r.Holders) == 0 {
		behind(Holder{Process: u.application()})
		return
	}
	unsettled := func(p *model.Process) (coverage.Gap, bool) { return u.missed(firstOpen(p.StartedAt), settledAt) }
	if p, gap := u.suspect(r.Holders, unsettled); p != nil {
		r.Hop = Worse(r.Hop, Hop{State: api.Unknown, Why: MayHaveRead, Process: p.Process, Gap: gap.Cause})
	}
	if u.catchingUp(writtenAt) {
		r.Hop = Worse(r.Hop, pending(CatchingUp, writtenAt))
	}
}

// awaitWriter covers an old copy whose writer runs, or will again.
func (u *Use) awaitWriter(cp Copy) Hop {
	key := cp.Source.Key
	waiting := pending(CopyAwaited, u.changedAt(key)).with(cp.WriterTitle())
	var writer *model.Container
	for _, c := range u.Pod.Containers {
		if cp.WrittenBy(c) {
			writer = c
		}
	}
	if writer == nil {
		return waiting
	}
	reading := u.Judge.Use(u.Pod, writer, u.Volume).Read(key)
	readAt := u.changedAt(key)
	for _, h := range reading.Holders {
		readAt = clock.Later(readAt, h.Read.FirstAt)
	}
	switch state := reading.Hop.State; {
	case state == api.Unknown:
		return reading.Hop
	case reading.Hop.Behind(), u.Node.Coverage.Until.Before(readAt.Add(fact.JustAfter)):
		return waiting
	}
	if gap, missed := u.Node.Coverage.Missed(fact.Copies|fact.Opens, writer.ID, u.changedAt(key), u.Node.Now); missed {
		return Hop{State: api.Unknown, Why: CopyUnseen, Detail: cp.WriterTitle(), Gap: gap.Cause}
	}
	// The writer may leave alone a file that would come out the same, or may have rejected the change.
	rewroteAnother := slices.ContainsFunc(Copies(u.Pod, u.Volume)[key], func(other Copy) bool {
		return other.WrittenBy(writer) && !other.Source.Since().Before(u.changedAt(key))
	})
	if !rewroteAnother && (cp.Opened || cp.Resembles(key) || cp.Source.Rewritten) {
		return unknown(CopyKept).with(cp.WriterTitle())
	}
	return ok(NoReason)
}

// podStart is when the pod's oldest container started, which is before any init container ran.
func (u *Use) podStart() time.Time {
	start := u.Container.StartedAt
	for _, c := range u.Pod.Containers {
		start = clock.Earlier(start, c.StartedAt)
	}
	for _, cp := range u.Pod.Copies {
		if u.Pod.Finished(cp) {
			start = clock.Earlier(start, cp.WrittenAt)
		}
	}
	return start
}
