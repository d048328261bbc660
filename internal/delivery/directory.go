package delivery

import (
	"path"
	"slices"
	"time"

	"github.com/mountsight/mountsight/internal/fact/clock"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/model/coverage"
	"github.com/mountsight/mountsight/pkg/api"
)

// pattern is the keys of one directory that have one extension, such as rules/*.yaml.
type pattern struct{ dir, extension string }

func patternOf(key string) pattern {
	dir, _ := path.Split(key)
	return pattern{path.Clean("/" + dir)[1:], path.Ext(key)}
}

// directory is how one process has treated the directory of a key that came or went.
type directory struct {
	// listing is its last, if it has made one.
	listing *model.Opening
	// reads is set if it holds some key of the directory, and readsAll if it holds
	// every key of the pattern that was there before. There were siblings of those.
	reads, readsAll bool
	siblings        int
	// lastOpen is its latest open of a new version of any key in the directory, and
	// holdsLatest is set if it has a key from the latest generation.
	lastOpen    time.Time
	holdsLatest bool
	// hadKeys is set if the directory held anything before.
	hadKeys bool
	// launcher is set if it opens nothing there itself, and has started a program that does.
	launcher bool
}

// directoryKey lets the thousands of keys that one edit can add or remove share a directory.
type directoryKey struct {
	pid int
	pattern
	at int64
}

func (u *Use) directoryOf(key string, at time.Time, p *model.Process) directory {
	if u.patterns == nil {
		u.patterns, u.directories = map[pattern][]string{}, map[directoryKey]directory{}
		for name := range u.Volume.Content.Files {
			u.patterns[patternOf(name)] = append(u.patterns[patternOf(name)], name)
		}
	}
	id := directoryKey{p.PID, patternOf(key), at.UnixNano()}
	d, known := u.directories[id]
	if !known {
		d = u.surveyReads(id.dir, p)
		u.surveyKeys(&d, id.pattern, at, u.Readers[p.PID])
		u.directories[id] = d
	}
	return d
}

func (u *Use) surveyReads(dir string, p *model.Process) directory {
	reader := u.Readers[p.PID]
	d, holds := directory{listing: reader.Listings[dir]}, false
	for name, read := range reader.Reads {
		d.holdsLatest = d.holdsLatest || read.Generation == u.Volume.Latest
		if patternOf(name).dir != dir {
			continue
		}
		// A shell that runs ls does not load the directory; one that also runs cat may.
		if d.listing == nil || d.listing.Own() || !read.Own() {
			d.reads, d.lastOpen = true, clock.Later(d.lastOpen, read.At)
		}
		holds = holds || read.Own() ||
			slices.ContainsFunc(u.Holders(name), func(h Holder) bool { return h.Process == p })
		d.launcher = !holds
	}
	return d
}

// surveyKeys looks at the keys that were there before a time.
func (u *Use) surveyKeys(d *directory, of pattern, at time.Time, reader *model.Reader) {
	d.readsAll = true
	for other, names := range u.patterns {
		for _, name := range names {
			if other.dir != of.dir || !u.Volume.Changes[name].AddedAt.Before(at) {
				continue
			}
			d.hadKeys = true
			if other == of {
				d.siblings++
				d.readsAll = d.readsAll && reader.Reads[name] != nil
			}
		}
	}
}

// additionLags finds the readers of a whole directory that have not opened a key that was added to it.
func (u *Use) additionLags(key string) (lags []Lag) {
	addedAt := u.Volume.Changes[key].AddedAt
	if addedAt.IsZero() {
		return nil
	}
	for _, p := range u.byAge() {
		reader := u.Readers[p.PID]
		if reader == nil || keeps(reader, key, addedAt) || !p.StartedAt.Before(addedAt) {
			continue
		}
		if d := u.directoryOf(key, addedAt, p); !d.launcher && u.missesAddition(key, addedAt, p, d) {
			lags = u.addDirectoryLag(lags, api.KeyAdded, key, addedAt, p)
		}
	}
	return lags
}

// keeps says whether a reader has a key that was added. One that read it before it
// was removed has dropped it if it has listed the directory since.
func keeps(reader *model.Reader, key string, addedAt time.Time) bool {
	read, listing := reader.Reads[key], reader.Listings[patternOf(key).dir]
	return read != nil && (listing == nil || listing.At.Before(read.At) || listing.At.After(addedAt))
}

func (u *Use) missesAddition(key string, addedAt time.Time, p *model.Process, d directory) bool {
	tookPattern := d.readsAll && d.siblings > 0
	if d.listing == nil {
		// If it has gone over its files again and left this one out, it opens them by name.
		byName := d.lastOpen.After(addedAt) && !u.anyoneLists(key)
		return tookPattern && d.siblings >= 2 && !byName
	}
	if _, watches := u.watcherOf(key, p); !d.reads && (watches && d.hadKeys || !d.listing.Own()) {
		return false // it lists the directory only to watch it
	}
	// The kubelet makes a key's link just after the swap.
	visibleAt := addedAt
	if linked := u.Volume.LinkedAt; linked.After(addedAt) && linked.Sub(addedAt) < renameReturns {
		visibleAt = linked
	}
	return tookPattern || d.listing.At.Before(visibleAt) && (d.reads || !d.hadKeys)
}

func (u *Use) anyoneLists(key string) bool {
	for _, reader := range u.Readers {
		if reader.Listings[patternOf(key).dir] != nil {
			return true
		}
	}
	return false
}

// removalLags finds the readers of a whole directory that have not looked at it since one of their keys went.
func (u *Use) removalLags(key string) (lags []Lag) {
	removedAt := u.Volume.Removed[key]
	if removedAt.IsZero() {
		return nil
	}
	for _, h := range u.holders(u.Readers, key) {
		d := u.directoryOf(key, removedAt, h.Process)
		if whole := d.listing != nil || d.readsAll && d.siblings > 0; whole && !d.lookedSince(removedAt) {
			lags = u.addDirectoryLag(lags, api.KeyRemoved, key, removedAt, h.Process)
		}
	}
	return lags
}

// lookedSince goes by the generation too: a watcher can act just before a swap's time is taken.
func (d directory) lookedSince(swap time.Time) bool {
	return d.holdsLatest || !d.lastOpen.Before(swap) || d.listing != nil && !d.listing.At.Before(swap)
}

// unseenRemoval covers a process that may have loaded a removed key unseen. Its hop is zero if there is none.
func (u *Use) unseenRemoval(key string) Hop {
	removedAt := u.Volume.Removed[key]
	// Whether it reloads is then judged by the key that changed.
	if removedAt.IsZero() || !u.edits().changed[u.Volume.ObjectOf(key)].Before(removedAt) || u.pinned(key) {
		return Hop{}
	}
	var lookers []Holder
	for _, p := range u.byAge() {
		if u.Readers[p.PID] != nil && u.directoryOf(key, removedAt, p).lookedSince(removedAt) {
			lookers = append(lookers, Holder{Process: p, Read: &model.Read{}, Current: true})
		}
	}
	p, gap := u.suspect(lookers, func(p *model.Process) (coverage.Gap, bool) {
		// A program that loads a directory does so as it starts.
		return u.missed(firstOpen(p.StartedAt), clock.Earlier(removedAt, p.StartedAt.Add(startUp)))
	})
	if p == nil {
		return Hop{}
	}
	if u.onlyNotifies(key) && u.podWatchers(key) == 1 {
		if _, told := u.podOpenedSince(key, removedAt); told {
			return Hop{}
		}
	}
	return Hop{State: api.Unknown, Why: MayKeepRemoved, Key: key, Process: p.Process, Gap: gap.Cause}
}

func (u *Use) addDirectoryLag(lags []Lag, cause api.Cause, key string, since time.Time, p *model.Process) []Lag {
	lag, _ := u.behindSince(key, since)
	lag.Cause, lag.Process, lag.Reader = cause, p, u.Readers[p.PID]
	lag.Watcher, _ = u.watcherOf(key, p)
	lag.Draining = u.replaced(p, since)
	// A file server has read every key in its time, and holds none.
	lag.OnDemand = lag.Watcher == nil && len(lag.Reader.Reads) > 0
	for _, read := range lag.Reader.Reads {
		lag.OnDemand = lag.OnDemand && read.Habit.Often && read.Habit.Period == 0
		if !lag.OnDemand {
			break
		}
	}
	return append(lags, lag)
}
