package delivery

import (
	"slices"
	"strings"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/clock"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/model/coverage"
	"github.com/mountsight/mountsight/pkg/api"
)

// changedAt is the last time at which the key is known to have changed, or to have gone.
func (u *Use) changedAt(key string) time.Time {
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
func (u *Use) mayDifferUntil(key string, cause coverage.Cause) time.Time {
	v, edits := u.Volume, u.edits()
	object := v.ObjectOf(key)
	leftAlone := edits.explainSwap || clock.Later(edits.changed[object], edits.removed[object]).After(v.SteadySince)
	if cause != coverage.Lost && leftAlone && !u.issuedUnseen(key) {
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

func (u *Use) edits() *edits {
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

// unsettled finds a gap after from in which a process could have read other bytes than the key has now.
func (u *Use) unsettled(key string, from time.Time) (coverage.Gap, bool) {
	gap, missed := u.missed(from, clock.Later(u.changedAt(key), u.Volume.SteadySince))
	if !missed {
		return gap, false
	}
	return u.missed(from, u.mayDifferUntil(key, gap.Cause))
}

// firstOpen is the earliest that a process can have opened a file. Its start is known only to a tick.
func firstOpen(startedAt time.Time) time.Time { return startedAt.Add(fact.Tick) }

// suspect finds a process that may hold old bytes from an open that made no event.
// It prefers one that is no wrapper, and leaves those out if some process is current.
func (u *Use) suspect(
	holders []Holder, unsettled func(*model.Process) (coverage.Gap, bool),
) (*model.Process, coverage.Gap) {
	var wrapper *model.Process
	var wrapperGap coverage.Gap
	for _, p := range u.byAge() {
		gap, doubted := unsettled(p)
		switch {
		case !doubted || p.Gone() || opensItself(p, holders):
		case !p.IsWrapper():
			return p, gap
		case wrapper == nil && !slices.ContainsFunc(holders, func(h Holder) bool { return h.Current }):
			wrapper, wrapperGap = p, gap
		}
	}
	return wrapper, wrapperGap
}

// judgeUnseen covers the processes that have not been seen to open the key themselves.
func (u *Use) judgeUnseen(key string, r *Reading) {
	c := u.Container
	started := firstOpen(c.StartedAt)
	_, missedAny := u.missed(c.StartedAt, u.Node.Now)
	tooDeep := strings.Count(key, "/") >= fact.KeyDepth
	ring := slices.IndexFunc(u.byAge(), func(p *model.Process) bool { return p.UnseenRing })
	if !missedAny && !tooDeep && ring < 0 {
		r.Hop = Worse(r.Hop, ifNobody(r, unused(NeverOpened)))
		return
	}
	hop := Hop{State: api.Unknown, Key: key}
	gap, unsettled := u.unsettled(key, started)
	switch changed := u.mayDifferUntil(key, gap.Cause).After(started); {
	case !changed || u.pinned(key):
		hop = ifNobody(r, ok(UnchangedSinceStart))
	case tooDeep:
		hop.Why = TooDeep
	case ring >= 0 && !opensItself(u.byAge()[ring], r.Holders):
		hop.Why, hop.Process = UnseenRing, u.byAge()[ring].Process
	case !unsettled:
		hop = ifNobody(r, ok(UnchangedSinceStart))
	case c.Unread != "":
		hop = unknown(ContainerUnread).with(c.Unread)
	default:
		hop = u.judgeSuspects(key, r)
	}
	r.Hop = Worse(r.Hop, hop)
}

// ifNobody returns hop for a key that no process is known to hold or to lack.
func ifNobody(r *Reading, hop Hop) Hop {
	if len(r.Holders)+len(r.Lags) > 0 {
		return Hop{}
	}
	return hop
}

func opensItself(p *model.Process, holders []Holder) bool {
	return slices.ContainsFunc(holders, func(h Holder) bool { return h.Process == p && h.Read.Via != model.ByChild })
}

func (u *Use) judgeSuspects(key string, r *Reading) Hop {
	told := u.someoneWasTold(key)
	if told && len(r.Holders) == 0 && u.onlyNotifies(key) {
		return ifNobody(r, unused(OnlyNotifies))
	}
	p, gap := u.suspect(r.Holders, func(p *model.Process) (coverage.Gap, bool) {
		if told && u.Watchers[p.PID] != nil {
			return coverage.Gap{}, false
		}
		return u.unsettled(key, firstOpen(p.StartedAt))
	})
	if p == nil {
		return ifNobody(r, pending(CatchingUp, u.Pod.SeenAt))
	}
	if lag, is := u.notOpened(key, p); is && len(r.Holders)+len(r.Lags) == 0 {
		r.Lags = append(r.Lags, lag)
		return Hop{}
	}
	if len(r.Holders)+len(r.Lags) == 0 && gap.Cause != coverage.Lost && u.renewedUnseen(key) {
		r.Lags = append(r.Lags, u.presume(key, api.NotOpened, p))
		return Hop{}
	}
	return Hop{State: api.Unknown, Why: MayHaveRead, Key: key, Process: p.Process, Gap: gap.Cause}
}

// notOpened is the lag of a container whose start the agent missed, and in which
// nothing has opened a key since it changed.
func (u *Use) notOpened(key string, p *model.Process) (Lag, bool) {
	v, started := u.Volume, u.Container.StartedAt
	change, changed := v.Changes[key]
	gap, older := u.missed(started, firstOpen(started))
	if !older || gap.Cause != coverage.NotRunning || !changed || v.KubeletMade(key) {
		return Lag{}, false
	}
	lag, proven := u.behindSince(key, change.At)
	lag.Cause, lag.Process, lag.Has = api.NotOpened, p, fact.File{Credential: change.Replaced, Sealed: change.WasSealed}
	lag.Watcher, _ = u.watcherOf(key, p)
	file, _ := v.File(key)
	served := isServed(file)
	thisKey, anyKey := u.podOpenedSince(key, change.At)
	// A new key cannot have been read before, and a sidecar that only signals has a watch too.
	added := change.AddedAt.Equal(change.At)
	lag.Wanted = !added && (served && (!thisKey || !u.mayOnlyNotify(key)) || lag.Watcher != nil && !anyKey)
	lag.Sidelined = !lag.Wanted && (added || anyKey)
	return lag, proven
}

// podOpenedSince says whether any process of the pod has opened this key, or any of the volume's, since a swap.
func (u *Use) podOpenedSince(key string, swap time.Time) (thisKey, anyKey bool) {
	since := swap.Add(-renameReturns)
	fresh := func(read *model.Read) bool {
		return read != nil && read.At.After(since) && (read.At.After(swap) || read.Generation == u.Volume.Latest)
	}
	for _, c := range u.Pod.Containers {
		use := c.Uses[u.Volume.Name]
		if use == nil {
			continue
		}
		for _, reader := range use.Readers {
			thisKey = thisKey || fresh(reader.Reads[key])
			for _, read := range reader.Reads {
				if anyKey {
					break
				}
				anyKey = fresh(read)
			}
		}
	}
	return thisKey, anyKey
}
