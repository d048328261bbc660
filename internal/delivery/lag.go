package delivery

import (
	"slices"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/pkg/api"
)

// renameReturns bounds how late a swap's time can be. That is taken when rename(2)
// returns, and a watcher that it wakes can run first.
const renameReturns = time.Second

// Lag is a process that has not caught up with a key, and what is known of why.
type Lag struct {
	Key string
	// Read is nil if the process has never been seen to open the file.
	Holder
	// Has is the version that it has, or is taken to have. It is zero if that is not known.
	Has   fact.File
	Cause api.Cause
	// Since is when it fell behind. It is zero if events have been missed since, and
	// Was is then a stretch for which it is proven to have been behind.
	Since time.Time
	Was   *model.Span

	// Watcher has had an inotify watch on the key. It is the process itself, or a helper.
	Watcher *api.Process
	// OnDemand is set if it opens the file when it needs it, so that it may hold nothing.
	OnDemand bool
	// Draining is set if a newer process has taken its place.
	Draining bool
	// Sidelined is set if nothing shows that it needs the key, and the pod has taken up the change without it.
	Sidelined bool
	// Wanted is set if something shows that it needs a key that it was never seen to open.
	Wanted bool
	// Presumed is set if the change came before the agent, and only the absence of any sign of a reload speaks.
	Presumed bool
	// Copy is set if it takes the key from another container's copy.
	Copy *model.Copy
	// Frozen is set if no running container could write that copy again.
	Frozen bool
}

func (l Lag) holdsUp() bool { return !l.OnDemand && !l.Sidelined && !l.Draining }

// Subject tells the lag's finding from others about the same container and volume.
func (l *Lag) Subject() string {
	if l.Copy != nil {
		return l.Key + " in " + l.Copy.Path
	}
	return l.Key
}

// behindSince begins a lag that rests only on the absence of events since a time.
// It is false if they were not being seen even then.
func (u *Use) behindSince(key string, since time.Time) (Lag, bool) {
	gap, missed := u.missed(since, u.Node.Now)
	if !missed {
		return Lag{Key: key, Since: since}, true
	}
	return Lag{Key: key, Was: &model.Span{From: since, To: gap.From}}, gap.From.After(since)
}

func (u *Use) lagHop(lag *Lag) Hop {
	hop := pending(NotOpenedYet, lag.Since)
	switch {
	case lag.OnDemand:
		hop = unknown(OnDemand)
	case lag.Sidelined:
		hop = unknown(MayNotNeed)
	case lag.Since.IsZero():
		gap, _ := u.missed(lag.Was.To, u.Node.Now)
		hop = Hop{State: api.Unknown, Why: MayHaveReloaded, Gap: gap.Cause}
	case lag.Presumed && lag.Cause == api.HoldsOldFile:
		hop.Why = KeepsOldFile
	case lag.Presumed:
		hop.Why = RenewedUnseen
	case lag.Cause == api.KeyRemoved:
		hop.Why = NotListedYet
	case lag.Cause == api.InitContainer:
		hop.Why, hop.Detail = CopyFrozen, lag.Copy.WriterTitle()
	case lag.Cause == api.NotRead:
		hop.Why, hop.Detail = CopyNotOpenedYet, lag.Copy.WriterTitle()
	}
	hop.Key, hop.Process = lag.Key, lag.Process.Process
	if lag.OnDemand || lag.Sidelined {
		return hop
	}
	reason := api.ReloadMissed
	if lag.Copy != nil {
		reason = api.CopyStale
	}
	hop.Stuck = lag.Frozen
	return u.orFailed(hop, u.stop(api.HopRead, lag.Subject())).unlessAccepted(u.Pod, reason, lag.Cause, u.Volume.Name)
}

// explain finds out why a process still holds an old version.
func (u *Use) explain(key string, h Holder, all []Holder) Lag {
	read := h.Read
	lag := Lag{Key: key, Holder: h, Has: read.File, Cause: api.ReadOnce, Since: read.StaleSince, Was: read.WasStale}
	since := lag.Since
	if lag.Was != nil {
		since = lag.Was.From
	}
	lag.Draining = u.replaced(h.Process, since)
	watcher, own := u.watcherOf(key, h.Process)
	keepsOpening := read.Habit.Often && !OnlyWhileStarting(h, since)
	_, holdsOld := h.Reader.Held[key]
	reloaded := func(other Holder) bool {
		return other.Read.Own() && (other.Current || other.Read.FirstAt.After(since) && other.Process != h.Process)
	}

	switch {
	case read.Denial != nil && read.Denial.At.After(since.Add(-renameReturns)):
		lag.Cause = api.ReadDenied
	case holdsOld:
		lag.Cause = api.HoldsOldFile
	case own:
		lag.Cause, lag.Watcher = api.Notified, watcher
	case keepsOpening && read.Habit.Period > 0 && !u.Volume.IsKubeletsToken(read.File.Credential):
		lag.Cause = api.StoppedPolling
	case keepsOpening:
		lag.OnDemand = true
	case watcher != nil && !slices.ContainsFunc(all, reloaded):
		// The watch is meant for this process, unless another has acted on it.
		lag.Cause, lag.Watcher = api.Notified, watcher
	}
	return lag
}

// watcherOf returns the process that has watched a key: p itself, or else the latest other.
func (u *Use) watcherOf(key string, p *model.Process) (watcher *api.Process, own bool) {
	watchers := u.WatchersOf(key)
	for i := range watchers {
		// A version 1 checkpoint does not say who watched.
		if watchers[i].PID == p.PID || watchers[i].PID == 0 {
			return &p.Process, true
		}
		watcher = &watchers[i]
	}
	return watcher, false
}

// replaced says whether a process's parent has started another like it since a change.
func (u *Use) replaced(p *model.Process, since time.Time) bool {
	return slices.ContainsFunc(u.byAge(), func(other *model.Process) bool {
		return other != p && other.Parent == p.Parent && other.Name == p.Name && other.StartedAt.After(since)
	})
}

// OnlyWhileStarting tells an entrypoint that retried until its database was up,
// long before the given time, from a program that goes on using the file.
func OnlyWhileStarting(h Holder, before time.Time) bool {
	const longestStart = 5 * time.Minute
	opening := h.Read.Habit.LastOpen.Sub(h.Process.StartedAt)
	return opening < longestStart && before.Sub(h.Read.Habit.LastOpen) > max(3*opening, time.Minute)
}
