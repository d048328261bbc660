package delivery

import (
	"path"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/model/coverage"
	"github.com/mountsight/mountsight/internal/model/process"
	"github.com/mountsight/mountsight/pkg/api"
)

// pattern is the keys of one directory that have one extension, such as rules/*.yaml.
type pattern struct{ dir, extension string }

func patternOf(key string) pattern {
	dir, _ := path.Split(key)
	return pattern{path.Clean("/" + dir)[1:], path.Ext(key)}
}

// directory is what one process has of the directory of a key that came or went.
type directory struct {
	// listing is its last, and latest the key there that it has from the latest open.
	listing, latest *process.Holding
	// holdsAll is set if it holds every key of the pattern that was there before. There were siblings of those.
	holdsAll bool
	siblings int
	// holdsLatest is set if it has any key from the latest generation.
	holdsLatest bool
	// hadKeys is set if the directory held anything before.
	hadKeys bool
}

// directoryKey lets the thousands of keys that one edit can add or remove share a directory.
type directoryKey struct {
	pid int
	pattern
	at int64
}

func (u *use) directoryOf(key string, at time.Time, p *process.Process) directory {
	if u.patterns == nil {
		u.patterns, u.directories = map[pattern][]string{}, map[directoryKey]directory{}
		for name := range u.Volume.Content.Files {
			u.patterns[patternOf(name)] = append(u.patterns[patternOf(name)], name)
		}
	}
	id := directoryKey{p.PID, patternOf(key), at.UnixNano()}
	d, known := u.directories[id]
	if !known {
		d = u.surveyHoldings(id.dir, p)
		u.surveyKeys(&d, id.pattern, at, p)
		u.directories[id] = d
	}
	return d
}

func (u *use) surveyHoldings(dir string, p *process.Process) directory {
	d := directory{listing: p.Holds(u.slot(dir, process.Listing))}
	for slot, h := range p.Has.All() {
		if slot.Volume != u.Volume.Name || slot.Kind != process.Content || p.Holds(slot) == nil {
			continue
		}
		d.holdsLatest = d.holdsLatest || h.Generation == u.Volume.Latest
		if patternOf(slot.Key).dir == dir && (d.latest == nil || h.OpenedAt.After(d.latest.OpenedAt)) {
			d.latest = h
		}
	}
	// A script that ran ls does not make a loader of directories of the server that it then starts.
	if d.listing != nil && d.latest != nil && d.latest.Copy == nil && d.latest.Via == process.ByOpen &&
		(d.listing.Taker.Program != d.latest.Taker.Program || d.listing.Via != process.ByOpen) {
		d.listing = nil
	}
	return d
}

// surveyKeys looks at the keys that were there before a time.
func (u *use) surveyKeys(d *directory, of pattern, at time.Time, p *process.Process) {
	d.holdsAll = true
	for other, names := range u.patterns {
		for _, name := range names {
			if other.dir != of.dir || !u.Volume.Changes[name].AddedAt.Before(at) {
				continue
			}
			d.hadKeys = true
			if other == of {
				d.siblings++
				d.holdsAll = d.holdsAll && u.holding(p, name) != nil
			}
		}
	}
}

// visibleAt is when a key that was added could first be found. The kubelet makes its link just after the swap.
func (u *use) visibleAt(key string) time.Time {
	addedAt := u.Volume.Changes[key].AddedAt
	if linked := u.Volume.LinkedAt; linked.After(addedAt) && linked.Sub(addedAt) < renameReturns {
		return linked
	}
	return addedAt
}

// lacks says whether a key was last looked for before it came.
func (u *use) lacks(key string, h, absence *process.Holding) bool {
	return absence != nil && (h == nil || h.OpenedAt.Before(absence.OpenedAt)) &&
		absence.OpenedAt.Before(u.visibleAt(key).Add(renameReturns))
}

// judgeAddition settles how a process stands to a key that was added, and says whether it did.
func (u *use) judgeAddition(s *standing) bool {
	p, key := s.Process, s.Key
	addedAt := u.Volume.Changes[key].AddedAt
	if addedAt.IsZero() {
		return false
	}
	absence := p.Holds(u.slot(key, process.Absence))
	if u.lacks(key, s.Holding, absence) {
		s.Holding, s.cause, s.behindSince = absence, api.KeyAdded, addedAt
		return true
	}
	// One that read the key before it was removed has dropped it if it has listed the directory since.
	listing := p.Holds(u.slot(patternOf(key).dir, process.Listing))
	if h := s.Holding; h != nil &&
		(listing == nil || listing.OpenedAt.Before(h.OpenedAt) || listing.OpenedAt.After(addedAt)) {
		return false
	}
	d := u.directoryOf(key, addedAt, p)
	switch {
	case u.missesAddition(key, p, d):
		s.Holding, s.cause, s.behindSince = d.evidence(), api.KeyAdded, addedAt
	case d.latest != nil && d.lookedSince(addedAt) && s.Holding == nil && u.anyoneLists(key):
		s.Holding, s.Current = d.evidence(), true // it has seen what there is, and has no use for the key
	default:
		return false
	}
	return true
}

func (d directory) evidence() *process.Holding {
	if d.latest != nil {
		return d.latest
	}
	return d.listing
}

func (u *use) missesAddition(key string, p *process.Process, d directory) bool {
	addedAt := u.Volume.Changes[key].AddedAt
	tookPattern := d.holdsAll && d.siblings > 0 && p.StartedAt.Before(addedAt)
	if d.listing == nil {
		// If it has gone over its files again and left this one out, it opens them by name.
		byName := d.latest != nil && d.latest.OpenedAt.After(addedAt) && !u.anyoneLists(key)
		return d.holdsAll && d.siblings >= 2 && !byName && (tookPattern || d.latest.OpenedAt.Before(addedAt))
	}
	if _, watches := u.watcherOf(key, p); d.latest == nil && (watches || d.listing.Via != process.ByOpen) && d.hadKeys {
		return false // it lists the directory only to watch it, or to show it
	}
	return tookPattern || d.listing.OpenedAt.Before(u.visibleAt(key)) && (d.latest != nil || !d.hadKeys)
}

func (u *use) anyoneLists(key string) bool {
	for _, p := range u.byAge() {
		if p.Holds(u.slot(patternOf(key).dir, process.Listing)) != nil {
			return true
		}
	}
	return false
}

// judgeRemoval settles how a process stands to a key that is not on disk.
func (u *use) judgeRemoval(s *standing) {
	removedAt := u.Volume.Removed[s.Key]
	if removedAt.IsZero() || u.Volume.Content == nil {
		s.Holding = nil
		return
	}
	d, absence := u.directoryOf(s.Key, removedAt, s.Process), s.Process.Holds(u.slot(s.Key, process.Absence))
	switch {
	case absence != nil && absence.OpenedAt.After(removedAt.Add(-renameReturns)) &&
		(s.Holding == nil || absence.OpenedAt.After(s.Holding.OpenedAt)):
		s.Holding, s.Current = absence, true
	case d.evidence() != nil && d.lookedSince(removedAt):
		s.Holding, s.Current = d.evidence(), true
	case s.Holding != nil:
		s.cause, s.behindSince = api.KeyRemoved, removedAt
	}
}

// lookedSince goes by the generation too: a watcher can act just before a swap's time is taken.
func (d directory) lookedSince(swap time.Time) bool {
	return d.holdsLatest || d.latest != nil && !d.latest.OpenedAt.Before(swap) ||
		d.listing != nil && !d.listing.OpenedAt.Before(swap)
}

// unseenRemoval covers a process that may have loaded a removed key unseen. Its hop is zero if there is none.
func (u *use) unseenRemoval(key string, r *reading) Hop {
	removedAt := u.Volume.Removed[key]
	// Whether it reloads is then judged by the key that changed.
	if removedAt.IsZero() || !u.edits().changed[u.Volume.ObjectOf(key)].Before(removedAt) || u.pinned(key) {
		return Hop{}
	}
	p, gap := u.suspect(key, r, func(streams fact.Streams, from time.Time) (coverage.Gap, bool) {
		return u.missed(streams, from, removedAt)
	})
	if p == nil || u.hasTold(key) && u.onlyWatches() {
		return Hop{}
	}
	return Hop{State: api.Unknown, Why: MayKeepRemoved, Key: key, Process: p.Named(), Gap: gap.Cause}
}
