package delivery

import (
	"slices"
	"strings"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/clock"
	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/internal/model/coverage"
	"github.com/mountsight/mountsight/internal/model/process"
	"github.com/mountsight/mountsight/pkg/api"
)

// changedAt is the last time at which the key is known to have changed, or to have gone.
func (u *use) changedAt(key string) time.Time {
	v := u.Volume
	file, exists := v.File(key)
	switch {
	case !exists:
		return v.Removed[key]
	case !file.Digest.Known():
		return v.ContentAt
	default:
		return v.Changes[key].At
	}
}

// mayDifferUntil is the last time at which the key can have had other bytes than it has now.
//
// What a key held before the agent ran is not known. But once the agent has seen its
// object change and leave this key alone, the question is about that change,
// unless the key's own date shows that it is newer than the container.
func (u *use) mayDifferUntil(key string, cause coverage.Cause) time.Time {
	if own := u.Volume.LooseKey(key); own != nil {
		return clock.Later(u.changedAt(key), own.SteadySince)
	}
	v, edits := u.Volume, u.edits()
	object := v.ObjectOf(key)
	leftAlone := edits.explainSwap || clock.Later(edits.changed[object], edits.removed[object]).After(v.SteadySince)
	if !u.strict && cause != coverage.Lost && leftAlone && !u.issuedUnseen(key) {
		return u.changedAt(key)
	}
	return clock.Later(u.changedAt(key), v.SteadySince)
}

// edits sums up the changes that the agent has seen in a volume.
type edits struct {
	// These have, by object, the last time that a key changed or came, and that one went.
	changed, removed map[string]time.Time
	// explainSwap is set if one of them accounts for the swap that came unseen, whichever object made it.
	explainSwap bool
}

func (u *use) edits() *edits {
	if u.seenEdits != nil {
		return u.seenEdits
	}
	v, all := u.Volume, &edits{changed: map[string]time.Time{}, removed: map[string]time.Time{}}
	note := func(last map[string]time.Time, key string, at time.Time) {
		last[v.ObjectOf(key)] = clock.Later(last[v.ObjectOf(key)], at)
		all.explainSwap = all.explainSwap || at.Equal(v.SteadySince)
	}
	for key, change := range v.Changes {
		note(all.changed, key, change.At)
	}
	for key, at := range v.Removed {
		note(all.removed, key, at)
	}
	u.seenEdits = all
	return all
}

// unsettled finds a gap after from in which a process could have got other bytes than the key has now.
func (u *use) unsettled(streams fact.Streams, key string, from time.Time) (coverage.Gap, bool) {
	gap, missed := u.missed(streams, from, clock.Later(u.changedAt(key), u.Volume.SteadySince))
	if missed {
		gap, missed = u.missed(streams, from, u.mayDifferUntil(key, gap.Cause))
	}
	if _, anyCopy := u.missed(streams&fact.Copies, from, u.Node.Now); !missed && anyCopy {
		return u.missed(fact.Copies, from, u.oldCopyUntil(key))
	}
	return gap, missed
}

// firstOpen is the earliest that a process can have opened a file. Its start is known only to a tick.
func firstOpen(startedAt time.Time) time.Time { return startedAt.Add(fact.Tick) }

// waysIn are the kinds of event by which a process can come to hold a key, or to lack it.
func (u *use) waysIn(key string) fact.Streams {
	if u.Volume.Changes[key].AddedAt.IsZero() {
		return fact.Opens | fact.Processes | fact.Copies
	}
	return fact.Opens | fact.Processes | fact.Copies | fact.Lookups
}

// suspect finds a process that may hold old bytes which came to it without an event. It prefers one that is no wrapper.
func (u *use) suspect(
	key string, r *reading, unsettled func(fact.Streams, time.Time) (coverage.Gap, bool),
) (found *process.Process, foundGap coverage.Gap) {
	handed, mayBeHanded := unsettled(u.waysIn(key), firstOpen(u.Container.StartedAt))
	if !mayBeHanded {
		return nil, foundGap
	}
	told := u.hasTold(key)
	for _, p := range u.byAge() {
		// What a child has read for it says nothing of what a program opened itself.
		h := u.standing(p, key).Holding
		known := h != nil && (h.Via == process.ByOpen || h.Taker.ProcessID != p.ProcessID || p.IsWrapper())
		gap, mayHaveOpened := unsettled(u.waysIn(key)&^(fact.Processes|fact.Copies), firstOpen(p.StartedAt))
		if !mayHaveOpened {
			gap = handed
		}
		switch {
		case known, p.Gone(), told && (u.Watchers[p.PID] != nil || p.Inotify && !p.Sockets):
		case u.rested(p, key, unsettled):
		case r.isFresh && (p.IsWrapper() && !p.Sockets || u.hasNewWorkers(p, key, r.fresh)):
		case r.isFresh && !mayHaveOpened && !p.ScannedAt.IsZero() && u.isIdle(p, r.fresh, !p.Execed(), false):
		case !p.IsWrapper():
			return p, gap
		case found == nil:
			found, foundGap = p, gap
		}
	}
	return found, foundGap
}

// rested says whether a process took nothing in during any gap. Look-ups and listings are not counted,
// so it says nothing of a key that came or went.
func (u *use) rested(
	p *process.Process, key string, unsettled func(fact.Streams, time.Time) (coverage.Gap, bool),
) bool {
	through := u.Container.Rests[p.ProcessID].Through
	if _, exists := u.Volume.File(key); !exists || through.IsZero() || u.waysIn(key)&fact.Lookups != 0 {
		return false
	}
	_, later := unsettled(u.waysIn(key), through)
	return !later
}

// stillRests says whether the container has taken nothing in since before a copy can have gone unseen.
func (u *use) stillRests() bool {
	return !slices.ContainsFunc(u.byAge(), func(p *process.Process) bool {
		rest := u.Container.Rests[p.ProcessID]
		_, missed := u.missed(fact.Copies, firstOpen(u.podStart()), rest.Since)
		return missed || rest.Intake == 0 || rest.Through.IsZero()
	})
}

// hasNewWorkers says whether a master has forked workers since a change, which have read it and listen.
func (u *use) hasNewWorkers(master *process.Process, key string, fresh []Holder) bool {
	return slices.ContainsFunc(fresh, func(f Holder) bool {
		p := f.Process
		return p.ForkedBy == master.Run && p.Opened(f.Holding) && p.Listens && !p.Execed() &&
			p.StartedAt.After(u.changedAt(key))
	})
}

// judgeUnseen covers the processes that have not been seen to take the key.
func (u *use) judgeUnseen(key string, r *reading) {
	c := u.Container
	started := firstOpen(c.StartedAt)
	_, missedAny := u.missed(u.waysIn(key), c.StartedAt, u.Node.Now)
	tooDeep := strings.Count(key, "/") >= fact.KeyDepth
	ring := slices.IndexFunc(
		u.byAge(),
		func(p *process.Process) bool { return p.UnseenRing && u.holding(p, key) == nil },
	)
	hop, nobody := Hop{State: api.Unknown, Key: key}, r.hop.State == "" && len(r.lags) == 0
	gap, unsettled := u.unsettled(u.waysIn(key), key, started)
	changed := unsettled || u.mayDifferUntil(key, gap.Cause).After(started)
	switch {
	case !missedAny && !tooDeep && ring < 0:
		hop = unused(NeverOpened)
	case !changed || u.pinned(key) && u.reaches(key):
		hop = ok(UnchangedSinceStart)
	case tooDeep:
		hop.Why = TooDeep
	case ring >= 0:
		hop.Why, hop.Process = UnseenRing, u.byAge()[ring].Named()
	case !unsettled && nobody && u.changedAt(key).After(started):
		hop = ok(NothingOlder)
	case !unsettled:
		hop = ok(UnchangedSinceStart)
	case c.Unread != "":
		hop = unknown(ContainerUnread).with(c.Unread)
	default:
		hop = u.judgeSuspects(key, r, nobody)
	}
	if changed && hop.crossed() && u.hasNoProcess() {
		hop = pending(CatchingUp, u.Pod.SeenAt)
	}
	if nobody || !hop.crossed() {
		r.hop = worse(r.hop, hop)
	}
}

// hasNoProcess says whether none of the container's own processes is known, so that their silence proves nothing.
func (u *use) hasNoProcess() bool {
	t := u.Container.Tree
	for _, p := range t.Processes {
		if !t.IsOutsider(p) {
			return false
		}
	}
	return true
}

// judgeSuspects returns the zero Hop if there is none, or if it has added a lag.
func (u *use) judgeSuspects(key string, r *reading, nobody bool) Hop {
	if nobody && u.hasTold(key) && u.onlyWatches() {
		return unused(OnlyNotifies)
	}
	p, gap := u.suspect(key, r, func(streams fact.Streams, from time.Time) (coverage.Gap, bool) {
		return u.unsettled(streams, key, from)
	})
	switch {
	case p == nil && nobody && !slices.ContainsFunc(u.byAge(), func(p *process.Process) bool { return !p.Gone() }):
		return pending(CatchingUp, u.Pod.SeenAt)
	case p == nil && nobody:
		return unused(NeverOpened)
	case p == nil:
		return Hop{}
	}
	if lag, is := u.notOpened(key, p); is && nobody {
		r.lags = append(r.lags, lag)
		return Hop{}
	}
	if nobody && gap.Cause != coverage.Lost && u.renewedUnseen(key) {
		r.lags = append(r.lags, u.presume(key, api.NotOpened, p))
		return Hop{}
	}
	return Hop{State: api.Unknown, Why: MayHaveRead, Key: key, Process: p.Named(), Gap: gap.Cause}
}

// notOpened is the lag of a container whose start the agent missed, and in which
// nothing has opened a key since it changed.
func (u *use) notOpened(key string, p *process.Process) (Lag, bool) {
	v, started := u.Volume, u.Container.StartedAt
	change, changed := v.Changes[key]
	gap, older := u.missed(fact.Opens, started, firstOpen(started))
	if !older || gap.Cause != coverage.NotRunning || !changed || v.KubeletMade(key) {
		return Lag{}, false
	}
	lag := u.behindSince(fact.Opens, key, change.At)
	lag.Cause, lag.Process, lag.Has = api.NotOpened, p, fact.File{Credential: change.Replaced, Sealed: change.WasSealed}
	lag.Watcher, _ = u.watcherOf(key, p)
	file, _ := v.File(key)
	thisKey, anyKey := u.podOpenedSince(key, change.At)
	// A new key cannot have been read before, and a sidecar that only signals has a watch too.
	added, mayOnlyNotify := change.AddedAt.Equal(change.At), statsPoll(u.FileStats) || u.hasTold(key) || u.onlyWatches()
	lag.Wanted = !added && (isServed(file) && (!thisKey || !mayOnlyNotify) || lag.Watcher != nil && !anyKey)
	// An API server reloads what it serves at once, and each of its client certificates when it next connects.
	if anyKey && u.isStaticPods() {
		lag.Wanted = false
	}
	// An injector mounts its emptyDir in every container, so the one that has opened the file may be its only reader.
	if thisKey && v.Type == layout.EmptyDir && lag.Watcher == nil {
		lag.Wanted = false
	}
	lag.MayNotNeed = !lag.Wanted && (added || anyKey)
	return lag, !lag.Since.IsZero() || !lag.Was.From.IsZero()
}

// podOpenedSince says whether any process of the pod has this key, or any of the volume's, from since a swap.
func (u *use) podOpenedSince(key string, swap time.Time) (thisKey, anyKey bool) {
	fresh := func(h *process.Holding) bool {
		return h != nil && h.OpenedAt.After(swap.Add(-renameReturns)) &&
			(h.OpenedAt.After(swap) || h.Generation == u.Volume.Latest)
	}
	for _, other := range append(u.others(), u) {
		for _, p := range other.byAge() {
			thisKey = thisKey || fresh(other.holding(p, key))
			for slot, h := range p.Has.Glance() {
				if anyKey = anyKey || slot.Volume == u.Volume.Name && slot.Kind == process.Content && fresh(h); anyKey {
					break
				}
			}
		}
	}
	return thisKey, anyKey
}
