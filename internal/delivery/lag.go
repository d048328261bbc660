package delivery

import (
	"slices"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/model/coverage"
	"github.com/mountsight/mountsight/internal/model/process"
	"github.com/mountsight/mountsight/pkg/api"
)

// renameReturns bounds how late a swap's time can be. That is taken when rename(2)
// returns, and a watcher that it wakes can run first.
const renameReturns = time.Second

// Span is a stretch of time.
type Span struct{ From, To time.Time }

// Lag is a process that has not caught up with a key, and what is known of why.
type Lag struct {
	Holder
	// Has is the version that it has, or is taken to have. It is zero if that is not known.
	Has    fact.File
	Reason api.Reason
	Cause  api.Cause
	// Since is when it fell behind. It is zero if events have been missed since, and
	// Was is then any stretch for which it is proven to have been behind.
	Since time.Time
	Was   Span
	// Carried is when it fell behind, if it still was when an earlier agent stopped. Away is the gap that began then.
	Carried time.Time
	Away    Span

	// Watcher has had an inotify watch on the key. It is the process itself, or a helper.
	Watcher *api.Process
	// Failure is its last attempt to open the key, and Refusal a helper's to signal it.
	Failure *model.OpenFailure
	Refusal *process.Refusal
	// Reloader would reload it for another volume.
	Reloader *Reloader
	// OnDemand is set if it opens the file when it needs it, so that it may hold nothing.
	OnDemand bool
	// Draining is set if it has closed its listening socket.
	Draining bool
	// LookedFor is set if it tried to open the key before that was there.
	LookedFor bool
	// MayNotNeed is set if nothing shows that it needs the key, and the pod has taken up the change without it.
	MayNotNeed bool
	// Wanted is set if something shows that it needs a key that it was never seen to open.
	Wanted bool
	// Presumed is set if the change came before the agent, and only the absence of any sign of a reload speaks.
	Presumed bool
	// Copy says how things stand with the file that it took the key from, if it did.
	Copy *StaleCopy

	gap coverage.Gap
}

func (l Lag) holdsUp() bool { return !l.OnDemand && !l.MayNotNeed && !l.Draining }

// KnownSince is when it fell behind, as far as this agent or an earlier one saw. It is zero if neither did.
func (l *Lag) KnownSince() time.Time {
	// A watcher that a swap has only just woken is not known to have missed it.
	if l.Carried.IsZero() || l.Watcher != nil && l.Away.From.Sub(l.Carried) < renameReturns {
		return l.Since
	}
	return l.Carried
}

// Unconfirmed says whether the lag's age is the word of an earlier agent.
func (l *Lag) Unconfirmed() bool { return !l.KnownSince().Equal(l.Since) }

// Subject tells the lag's finding from others about the same container and volume.
func (l *Lag) Subject() string {
	if l.Reason == api.CopyStale {
		return l.Key + " in " + l.Copy.Path()
	}
	return l.Key
}

// behindSince begins a lag, which rests on the absence of events since the key's first change, or else since its last.
func (u *use) behindSince(streams fact.Streams, key string, first time.Time) Lag {
	lag := Lag{Holder: Holder{Key: key}, Reason: api.ReloadMissed}
	for _, since := range []time.Time{first, u.changedAt(key)} {
		gap, missed := u.missed(streams, since, u.Node.Now)
		if since.Before(first) {
			break
		} else if !missed {
			lag.Since = since
			break
		}
		if lag.gap = gap; gap.From.Sub(since) > lag.Was.To.Sub(lag.Was.From) {
			lag.Was = Span{since, gap.From}
		}
		if next, _ := u.missed(streams, since, gap.From); next.Cause == coverage.NotRunning &&
			next.From.After(since) && lag.Carried.IsZero() {
			lag.Carried, lag.Away = since, Span{next.From, next.To}
		}
	}
	return lag
}

// explain finds out why a process still holds an old version.
func (u *use) explain(s standing, drains bool, fresh []Holder) Lag {
	p, h, streams := s.Process, s.Holding, fact.Opens
	if h.Copy != nil {
		streams |= fact.Copies
	}
	if s.cause == api.KeyRemoved {
		streams |= fact.Lookups
	}
	if !p.Opened(h) && !p.Listens {
		streams |= fact.Processes // a child may have read for it
	}
	lag := u.behindSince(streams, s.Key, s.behindSince)
	lag.Holder, lag.Cause, lag.Draining = s.Holder, s.cause, drains
	watcher, own := u.watcherOf(s.Key, p)
	if s.cause != api.KeyAdded {
		lag.Has = h.File
	}
	if r := u.Pod.Flow.Refusal; r != nil && r.At.After(s.behindSince.Add(-renameReturns)) {
		lag.Refusal = r
	}
	failure, failed := u.Failures[s.Key]
	_, holdsOld := p.Held[u.slot(s.Key, process.Content)]
	// A watch is meant for this process, unless the watcher reads for itself or another has acted on it.
	forOther := slices.ContainsFunc(u.byAge(), func(other *process.Process) bool {
		has := u.holding(other, s.Key)
		return other.Opened(has) && (watcher != nil && other.PID == watcher.PID || has.OpenedAt.After(s.behindSince))
	})
	masterReloaded := slices.ContainsFunc(fresh, func(f Holder) bool { return f.Process.PID == p.Parent })

	switch {
	case drains, p.Listens && h.Taker.ProcessID != p.ProcessID && !p.Execed() && masterReloaded && !u.onDemand(s):
		lag.Cause = api.OldWorker
		return lag
	case s.cause != "":
		lag.Watcher, lag.LookedFor = watcher, h == p.Holds(u.slot(s.Key, process.Absence))
		// A file server has read every key in its time, and a poller may only ask whether one is there.
		lag.OnDemand = watcher == nil && s.Rhythm.Often && (s.Rhythm.Period == 0 || lag.LookedFor)
	case failed && failure.At.After(s.behindSince.Add(-renameReturns)):
		lag.Cause, lag.Failure = api.ReadDenied, &failure
	case holdsOld:
		lag.Cause = api.HoldsOldFile
	case own:
		lag.Cause, lag.Watcher = api.Notified, watcher
	case s.Rhythm.Period > 0 && !u.Volume.IsKubeletsToken(h.File.Credential) && h.Taker == p.Run && h.Copy == nil:
		lag.Cause = api.StoppedPolling
	case u.onDemand(s):
		lag.Cause, lag.OnDemand = api.ReadOnce, true
	case watcher != nil && !forOther:
		lag.Cause, lag.Watcher = api.Notified, watcher
	default:
		lag.Cause = api.ReadOnce
		if !h.KubeletMade {
			lag.Reloader = u.leftOutBy(p)
		}
	}
	if h.Copy != nil {
		u.explainCopy(&lag, s.behindSince)
	}
	return lag
}

// onDemand says whether a program opens a key for each request. The workers of one server share the requests.
func (u *use) onDemand(s standing) bool {
	return slices.ContainsFunc(u.byAge(), func(p *process.Process) bool {
		h := u.holding(p, s.Key)
		if p != s.Process && (p.Program != s.Process.Program || !p.Listens) || h == nil {
			return false
		}
		r := u.rhythmOf(p, h)
		// A master that polls says nothing of its workers.
		return r.Often &&
			(p == s.Process && h.Taker == p.Run || p.Opened(h) && !p.Execed() && r.Period == 0 && p.PID != s.Process.Parent)
	})
}

func (u *use) lagHop(lag *Lag) Hop {
	hop := pending(NotOpenedYet, lag.KnownSince())
	if lag.Unconfirmed() && lag.Since.IsZero() {
		hop.Gap = coverage.NotRunning
	}
	switch cp := lag.Copy; {
	case cp != nil && cp.Doubt.State != "":
		hop = cp.Doubt
	case lag.OnDemand:
		hop = unknown(OnDemand)
	case lag.MayNotNeed:
		hop = unknown(MayNotNeed)
	case hop.Since.IsZero() && (cp == nil || cp.State != Frozen):
		hop = unknown(MayHaveReloaded).because(lag.gap)
	case lag.Presumed && lag.Cause == api.HoldsOldFile:
		hop.Why = KeepsOldFile
	case lag.Presumed:
		hop.Why = RenewedUnseen
	case lag.Draining:
		hop.Why = Draining
	case lag.Cause == api.OldWorker:
		hop.Why = OldWorker
	case cp != nil:
		hop.Why, hop.Detail, hop.Path, hop.Stuck = copyWords[cp.State], cp.WriterTitle, cp.Name, cp.State == Frozen
	case lag.Cause == api.KeyRemoved:
		hop.Why = NotListedYet
	}
	hop.Key, hop.Process = lag.Key, lag.Process.Named()
	if hop.Why != OnDemand && hop.Why != MayNotNeed {
		hop.Stops = []Stop{{api.HopRead, u.Volume.Name, u.Container.ID, lag.Subject()}}
	}
	return hop.unlessAccepted(u.Pod, lag.Reason, lag.Cause, u.Volume.Name)
}
