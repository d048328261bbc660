package delivery

import (
	"slices"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/clock"
	"github.com/mountsight/mountsight/internal/model/process"
	"github.com/mountsight/mountsight/pkg/api"
)

// Holder is a live process and what it has of a key.
type Holder struct {
	Key     string
	Process *process.Process
	// Holding is nil if it was never seen to take the key. For a key that came or went, it can be of the directory.
	Holding *process.Holding
	// Current is set if that is known to be what is on disk.
	Current bool
	Rhythm  Rhythm
}

// standing is how one process stands to a key. It is current, behind, or in doubt.
type standing struct {
	Holder
	// behindSince is set if the disk has moved on from what it holds.
	behindSince time.Time
	// cause is set if the key came or went.
	cause api.Cause
	doubt Hop
}

// reading is the read hop of one key in one container, with its evidence.
type reading struct {
	hop Hop
	// holders leaves out the processes that have only passed an old version on.
	holders []Holder
	lags    []Lag
	// fresh are the processes that are current. isFresh is also set for one that has ended.
	fresh   []Holder
	isFresh bool
	// others is the hop without the lags.
	others Hop
}

// readWithDoubt adds whether a change from before the agent may have been missed.
func (u *use) readWithDoubt(key string) reading {
	r := u.read(key)
	if r.hop.crossed() && u.swappedUnseen() && !u.Trouble && !u.Volume.KubeletMade(key) {
		u.strict = true
		if whole := u.read(key).hop; !whole.crossed() {
			r.hop.Doubt = &whole
		}
		u.strict = false
	}
	return r
}

// read judges one key.
func (u *use) read(key string) (r reading) {
	v := u.Volume
	if v.Content == nil {
		return reading{hop: unknown(NoContent)}
	}
	u.judgeHolders(key, &r)
	if _, exists := v.File(key); exists {
		r.lags = append(r.lags, u.heldLags(key)...)
		u.judgeUnseen(key, &r)
	} else {
		r.hop = worse(worse(r.hop, unused(KeyAbsent)), u.unseenRemoval(key, &r))
	}
	r.others = r.hop
	for i := range r.lags {
		r.hop = worse(r.hop, u.lagHop(&r.lags[i]))
	}
	switch {
	case r.hop.behind():
	case !v.Present:
		r.hop = unknown(NoContent)
	case !u.unsettledSince(key).IsZero():
		r.hop = pending(HalfWritten, u.unsettledSince(key))
		r.hop.Key = key
	case !v.Current():
		r.hop = pending(BeingRead, v.SwappedAt)
	case u.catchingUp(u.changedAt(key)):
		r.hop = pending(CatchingUp, u.changedAt(key))
	}
	return r
}

// catchingUp says whether events from before a change could still bring up another reader.
func (u *use) catchingUp(changedAt time.Time) bool {
	n := u.Node
	return n.Traced && changedAt.After(u.podStart()) &&
		(n.Coverage.Until.Before(changedAt) || u.Pod.Awaits() || u.Pod.HasStranger())
}

func (u *use) judgeHolders(key string, r *reading) {
	var others, idle []standing
	for _, p := range u.byAge() {
		switch s := u.standing(p, key); {
		case s.Holding == nil:
		case s.Current:
			r.fresh = append(r.fresh, s.Holder)
		default:
			others = append(others, s)
		}
	}
	left := u.leftBehind(key)
	r.isFresh = len(r.fresh) > 0 || left.Current
	for _, h := range r.fresh {
		// What tee or a logger is fed makes it no reader worth listing.
		fed := h.Holding.Via == process.FromPipe && !h.Process.Listens && len(r.holders) > 0
		if h.Holding.Identity() == u.holding(h.Process, key).Identity() && !fed {
			r.holders = append(r.holders, h)
		}
	}
	if r.isFresh && (len(r.holders)+len(others) > 0 || left.Current) {
		r.hop = ok(NoReason)
	}
	u.dateByLastCurrent(others)
	for _, s := range others {
		switch u.partOf(s, r.fresh) {
		case noPart:
			idle = append(idle, s)
		case notScanned:
			r.hop = worse(r.hop, pending(CatchingUp, s.behindSince))
		case mayServe:
			s.doubt = unknown(MayHoldOther)
			u.addHolder(s, false, r)
		case draining:
			u.addHolder(s, true, r)
		default:
			u.addHolder(s, false, r)
		}
	}
	// Old bytes do not vanish with their reader: if nothing has the new ones, whatever had the old speaks for it.
	if left.Holding != nil {
		idle = append(idle, left)
	}
	if !r.isFresh && len(r.holders)+len(r.lags) == 0 && len(idle) > 0 {
		u.addHolder(
			idle[max(0, slices.IndexFunc(idle, func(s standing) bool { return !s.Process.IsWrapper() }))],
			false,
			r,
		)
	}
}

// dateByLastCurrent covers a process whose old version did not matter while others were current, as a
// supervisor's does not. It has been behind only since they have.
func (u *use) dateByLastCurrent(all []standing) {
	var latest time.Time
	var lastCurrent []Holder
	for _, s := range all {
		latest = clock.Later(latest, s.behindSince)
	}
	earlier := func(s standing) bool { return !s.behindSince.IsZero() && s.behindSince.Before(latest) }
	if !slices.ContainsFunc(all, earlier) {
		return
	}
	for _, s := range all {
		if s.behindSince.Equal(latest) {
			lastCurrent = append(lastCurrent, s.Holder)
		}
	}
	for i, s := range all {
		if earlier(s) && u.partOf(s, lastCurrent) == noPart {
			all[i].behindSince = latest
		}
	}
}

// leftBehind is what processes that have ended had of a key. It is put down to the application.
func (u *use) leftBehind(key string) standing {
	h, absence := u.left(key, process.Content), u.left(key, process.Absence)
	if h == nil && absence == nil || len(u.byAge()) == 0 {
		return standing{}
	}
	s := standing{Holder: Holder{Key: key, Process: u.application()}}
	if _, exists := u.Volume.File(key); exists && u.lacks(key, h, absence) {
		s.Holding, s.cause, s.behindSince = absence, api.KeyAdded, u.Volume.Changes[key].AddedAt
	} else if exists && h != nil {
		s.Holding = h
		u.compare(&s)
	}
	if s.Holding != nil {
		s.Rhythm.LastAt = s.Holding.At
	}
	return s
}

func (u *use) addHolder(s standing, drains bool, r *reading) {
	if s.cause != api.KeyAdded {
		r.holders = append(r.holders, s.Holder)
	}
	if s.doubt.State != "" {
		s.doubt.Key, s.doubt.Process = s.Key, s.Process.Named()
		r.hop = worse(r.hop, s.doubt)
		return
	}
	r.lags = append(r.lags, u.explain(s, drains, r.fresh))
}

// standing has no Holding if the process has nothing to do with the key.
func (u *use) standing(p *process.Process, key string) standing {
	s := standing{Holder: Holder{Key: key, Process: p}}
	if p.Has.Empty() {
		return s
	}
	s.Holding = u.holding(p, key)
	if _, exists := u.Volume.File(key); !exists {
		u.judgeRemoval(&s)
	} else if !u.judgeAddition(&s) && s.Holding != nil {
		u.compare(&s)
	}
	if s.Holding != nil {
		s.Rhythm = u.rhythmOf(p, s.Holding)
	}
	return s
}

// compare holds a version against the disk.
func (u *use) compare(s *standing) {
	h, key := s.Holding, s.Key
	file, _ := u.Volume.File(key)
	notRenewed := func(r process.Route) bool {
		// What may be a log counts only for a server, which could have loaded it as its settings.
		return r.Generation != h.Generation && r.OpenedAt.Before(u.changedAt(key)) && (!r.MayBeLog || s.Process.Listens)
	}
	switch {
	case h.Unsure && u.changedAt(key).After(u.podStart()) && (!h.ReplacedAt.IsZero() || h.Copy != nil):
		s.doubt = unknown(MayHoldOther)
	case h.Overheard && h.ReplacedAt.IsZero() && s.Process.Listens && h.Taker.Program == s.Process.Program:
		s.doubt = unknown(MayHoldOther) // a server's health check that reads the key is no reload
	case h.ReplacedAt.IsZero() && slices.ContainsFunc(h.Trail, notRenewed):
		s.doubt = unknown(MayHoldOther)
	case h.Generation == u.Volume.Content.Generation:
		s.Current = true
	case !file.Digest.Known():
		s.doubt = unknown(TooLarge)
	case s.Process.UnseenRing && u.changedAt(key).After(h.At):
		s.doubt = unknown(UnseenRing)
	case !h.ReplacedAt.IsZero():
		s.behindSince = h.ReplacedAt
	case h.File.Digest == file.Digest:
		// Equal bytes prove nothing if it may have read a change that was then undone.
		if gap, unsettled := u.unsettled(fact.Opens, key, h.At); unsettled && !u.pinned(key) {
			s.doubt = unknown(MayHaveRead).because(gap)
		}
		s.Current = s.doubt.State == ""
	default:
		s.doubt = unknown(VersionUnread)
	}
}
