package delivery

import (
	"path"
	"slices"
	"time"

	"github.com/mountsight/mountsight/internal/clock"
	"github.com/mountsight/mountsight/internal/model"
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
	// lastOpen is its latest open of a new version of any key in the directory.
	lastOpen time.Time
}

func (u *Use) directoryOf(key string, at time.Time, reader *model.Reader) directory {
	v, of := u.Volume, patternOf(key)
	if u.patterns == nil {
		u.patterns = map[pattern][]string{}
		for name := range v.Content.Files {
			u.patterns[patternOf(name)] = append(u.patterns[patternOf(name)], name)
		}
	}
	d := directory{listing: reader.Listings[of.dir], readsAll: true}
	for name, read := range reader.Reads {
		// A shell that runs ls does not load the directory; one that also runs cat may.
		if patternOf(name).dir == of.dir && (d.listing == nil || d.listing.Own() || !read.Own()) {
			d.reads, d.lastOpen = true, clock.Later(d.lastOpen, read.At)
		}
	}
	for _, name := range u.patterns[of] {
		if name == key || !v.Changes[name].AddedAt.Before(at) {
			continue
		}
		d.siblings++
		if reader.Reads[name] == nil {
			d.readsAll = false
			break
		}
	}
	return d
}

// additionLags finds the readers of a whole directory that have not opened a key that was added to it.
func (u *Use) additionLags(key string) (lags []Lag) {
	addedAt := u.Volume.Changes[key].AddedAt
	if addedAt.IsZero() {
		return nil
	}
	for _, p := range u.byAge() {
		reader := u.Readers[p.PID]
		if reader == nil || reader.Reads[key] != nil || !p.StartedAt.Before(addedAt) {
			continue
		}
		if u.missesAddition(key, addedAt, p, u.directoryOf(key, addedAt, reader)) && !u.launches(p, key) {
			lags = u.addDirectoryLag(lags, api.KeyAdded, key, addedAt, p)
		}
	}
	return lags
}

func (u *Use) missesAddition(key string, addedAt time.Time, p *model.Process, d directory) bool {
	tookPattern := d.readsAll && d.siblings > 0
	if d.listing == nil {
		// If it has gone over its files again and left this one out, it opens them by name.
		byName := d.lastOpen.After(addedAt) && !u.anyoneLists(key)
		return tookPattern && d.siblings >= 2 && !byName
	}
	if _, watches := u.watcherOf(key, p); !d.reads && (watches && u.hadKeys(key, addedAt) || !d.listing.Own()) {
		return false // it lists the directory only to watch it
	}
	// The kubelet makes a key's link just after the swap.
	visibleAt := addedAt
	if linked := u.Volume.LinkedAt; linked.After(addedAt) && linked.Sub(addedAt) < renameReturns {
		visibleAt = linked
	}
	return tookPattern || d.listing.At.Before(visibleAt) && (d.reads || !u.hadKeys(key, addedAt))
}

// hadKeys says whether the key's directory held anything before it was added.
func (u *Use) hadKeys(key string, addedAt time.Time) bool {
	older := func(name string) bool { return u.Volume.Changes[name].AddedAt.Before(addedAt) }
	for of, names := range u.patterns {
		if of.dir == patternOf(key).dir && slices.ContainsFunc(names, older) {
			return true
		}
	}
	return false
}

func (u *Use) anyoneLists(key string) bool {
	for _, reader := range u.Readers {
		if reader.Listings[patternOf(key).dir] != nil {
			return true
		}
	}
	return false
}

// launches says whether p opens nothing in the key's directory itself, and has started a program that does.
func (u *Use) launches(p *model.Process, key string) bool {
	reader, launcher := u.Readers[p.PID], false
	for name, read := range reader.Reads {
		if patternOf(name).dir != patternOf(key).dir {
			continue
		}
		holds := func(h Holder) bool { return h.Process == p }
		if read.Own() || slices.ContainsFunc(u.holders(u.Readers, name), holds) {
			return false
		}
		launcher = true
	}
	return launcher
}

// removalLags finds the readers of a whole directory that have not looked at it since one of their keys went.
func (u *Use) removalLags(key string) (lags []Lag) {
	removedAt := u.Volume.Removed[key]
	if removedAt.IsZero() {
		return nil
	}
	for _, h := range u.holders(u.Readers, key) {
		d := u.directoryOf(key, removedAt, h.Reader)
		lookedAt := d.lastOpen
		if d.listing != nil {
			lookedAt = clock.Later(lookedAt, d.listing.At)
		}
		whole := d.listing != nil || d.readsAll && d.siblings > 0
		// A watcher can list the directory just before the swap's time is taken.
		if whole && lookedAt.Before(removedAt) && !u.holdsLatest(h.Reader) {
			lags = u.addDirectoryLag(lags, api.KeyRemoved, key, removedAt, h.Process)
		}
	}
	return lags
}

func (u *Use) holdsLatest(reader *model.Reader) bool {
	for _, read := range reader.Reads {
		if read.Generation == u.Volume.Latest {
			return true
		}
	}
	return false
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
	}
	return append(lags, lag)
}
