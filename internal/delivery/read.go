package delivery

import (
	"maps"
	"slices"
	"time"

	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/pkg/api"
)

// Reading is the read hop of one key in one container, with its evidence.
type Reading struct {
	Hop     Hop
	Holders []Holder
	// Lags are the processes that have not caught up.
	Lags []Lag
}

// Read judges one key. The hop is OK only if every process that holds the key
// has its present bytes, and none can hold others unseen.
func (u *Use) Read(key string) Reading {
	v := u.Volume
	var r Reading
	_, exists := v.File(key)
	switch {
	case v.Content == nil:
		r.Hop = unknown(NoContent)
		return r
	case !exists:
		r.Hop, r.Lags = Worse(unused(KeyAbsent), u.unseenRemoval(key)), u.removalLags(key)
	default:
		r.Holders = u.Holders(key)
		u.judgeHolders(key, &r)
		r.Lags = append(r.Lags, u.additionLags(key)...)
		r.Lags = append(r.Lags, u.heldLags(key)...)
		u.judgeUnseen(key, &r)
	}
	for i := range r.Lags {
		r.Hop = Worse(r.Hop, u.lagHop(&r.Lags[i]))
	}
	switch {
	case r.Hop.Behind():
	case !v.Present:
		r.Hop = unknown(NoContent)
	case !v.Current():
		r.Hop = pending(BeingRead, v.SwappedAt)
	case u.catchingUp(u.changedAt(key)):
		r.Hop = pending(CatchingUp, u.changedAt(key))
	}
	return r
}

// Holders lists the processes that hold a key. Read also says which of them are current.
func (u *Use) Holders(key string) []Holder { return u.holders(u.Readers, key) }

// ChangedKeys lists the keys that can have a Lag.
func (u *Use) ChangedKeys() []string {
	v := u.Volume
	keys := slices.AppendSeq(slices.Collect(maps.Keys(v.Changes)), maps.Keys(v.Removed))
	keys = append(keys, u.changedUnseen()...)
	slices.Sort(keys)
	return slices.Compact(keys)
}

// catchingUp says whether events from before a change could still bring up another reader.
func (u *Use) catchingUp(changedAt time.Time) bool {
	n := u.Node
	return n.Traced && changedAt.After(u.Container.StartedAt) &&
		(n.Coverage.Until.Before(changedAt) || n.Awaits(u.Container))
}

func (u *Use) judgeHolders(key string, r *Reading) {
	for i := range r.Holders {
		h := &r.Holders[i]
		hop := u.holderHop(key, *h)
		h.Current = hop.State == api.OK
		if !h.Current {
			hop.Key, hop.Process = key, h.Process.Process
		}
		r.Hop = Worse(r.Hop, hop)
	}
	for _, h := range r.Holders {
		if isStale(h.Read) && !h.Read.Unsure {
			r.Lags = append(r.Lags, u.explain(key, h, r.Holders))
		}
	}
}

func isStale(read *model.Read) bool { return !read.StaleSince.IsZero() || read.WasStale != nil }

// holderHop is the zero Hop for a process that is known to be behind, which makes a Lag.
func (u *Use) holderHop(key string, h Holder) Hop {
	v, read := u.Volume, h.Read
	file, _ := v.File(key)
	switch {
	case read.Generation == v.Content.Generation:
		return ok(NoReason)
	case isStale(read) && read.Unsure:
		return unknown(ReaderEnded)
	case isStale(read):
		return Hop{}
	case !file.Digest.Known():
		return unknown(TooLarge)
	case h.Process.UnseenRing && u.changedAt(key).After(read.At):
		return unknown(UnseenRing)
	case read.File.Digest == file.Digest:
		// Equal bytes prove nothing if it may have read a change that was then undone.
		if gap, unsettled := u.unsettled(key, read.At); unsettled && !u.pinned(key) {
			return Hop{State: api.Unknown, Why: MayHaveRead, Gap: gap.Cause}
		}
		return ok(NoReason)
	}
	if gap, missed := u.missed(read.At, u.Node.Now); missed {
		return Hop{State: api.Unknown, Why: MayHaveReloaded, Gap: gap.Cause}
	}
	return unknown(VersionUnread)
}
