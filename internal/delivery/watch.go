package delivery

import (
	"maps"
	"slices"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/model/process"
	"github.com/mountsight/mountsight/pkg/api"
)

// Watch is a process that has watched a volume, and that the next change would not reach that way.
type Watch struct {
	*model.Watcher
	Container *model.Container
	// Useless is a watch that can never fire. It is nil if an update ended the process's last, as Loss says.
	Useless *model.Watch
	// Polls is set if the container would notice a change anyway.
	Polls bool
	// Pinned is set if the watch is on a subPath mount whose bytes are still current.
	Pinned bool
}

// watches leaves out a forked child, which shares its parent's instance, and a key that cannot reach the container.
func (u *use) watches() (dead []Watch) {
	for _, pid := range slices.Sorted(maps.Keys(u.Watchers)) {
		w := u.Watchers[pid]
		if parent := u.Watchers[w.Parent]; w.Armed(u.Volume) || parent != nil && sameWatches(parent, w) {
			continue
		}
		out := Watch{Watcher: w, Container: u.Container, Polls: u.pollsFor(pid)}
		at := slices.IndexFunc(
			w.Watches,
			func(watch model.Watch) bool { return watch.EndedAt.IsZero() && !u.cutOff(watch.Key) },
		)
		switch {
		case w.Loss != nil && u.cutOff(w.Loss.Watch.Key), w.Loss == nil && at < 0:
			continue
		case w.Loss == nil:
			out.Useless = &w.Watches[at]
			out.Pinned = slices.ContainsFunc(u.Container.Mounts, func(m fact.Mount) bool {
				return m.SubPath != "" && shows(m, u.Volume, out.Useless.Key)
			})
		}
		dead = append(dead, out)
	}
	return dead
}

func sameWatches(a, b *model.Watcher) bool {
	same := func(x, y model.Watch) bool { return x.FD == y.FD && x.WD == y.WD && x.Inode == y.Inode }
	if a.Loss != nil && b.Loss != nil {
		return same(model.Watch{Watch: a.Loss.Watch}, model.Watch{Watch: b.Loss.Watch})
	}
	return a.Loss == b.Loss && slices.EqualFunc(a.Watches, b.Watches, same)
}

// RefusedWatch is a container that the kernel has refused a watch.
type RefusedWatch struct {
	Container *model.Container
	// Polls is set if it would notice a change anyway.
	Polls bool
}

func (j *judge) addRefusedWatch(c *model.Container) {
	if c.Refusal == nil {
		return
	}
	refused := RefusedWatch{Container: c}
	for name, v := range j.Pod.Volumes {
		// Every API client rereads its token, which says nothing of how it follows its configuration.
		refused.Polls = refused.Polls ||
			!layout.IsServiceAccountVolume(name) && j.use(c, v).pollsFor(c.Refusal.Process.PID)
	}
	j.verdict.Refused = append(j.verdict.Refused, refused)
}

// watcherOf returns the process that has watched a key: p itself, or else the latest other.
func (u *use) watcherOf(key string, p *process.Process) (watcher *api.Process, own bool) {
	watchers := u.WatchersOf(key)
	for i := range watchers {
		if watchers[i].PID == p.PID {
			return new(p.Named()), true
		}
		watcher = &watchers[i]
	}
	return watcher, false
}

// Reloader is a helper that watches one of a process's volumes on its behalf.
type Reloader struct {
	Process           api.Process
	Container, Volume string
}

// leftOutBy finds a helper that would reload a process for another of its volumes, while nothing watches this one.
func (u *use) leftOutBy(p *process.Process) *Reloader {
	if slices.ContainsFunc(append(u.others(), u), func(other *use) bool { return len(other.WatchedBy) > 0 }) {
		return nil
	}
	for _, name := range model.SortedKeys(u.Pod.Volumes) {
		// A process that watches a volume itself needs no helper for it.
		own := u.use(u.Container, u.Pod.Volumes[name])
		if layout.IsServiceAccountVolume(name) || own.Watchers[p.PID] != nil || !own.takes(p) {
			continue
		}
		if own.Volume.Type == layout.EmptyDir {
			continue // a log shipper watches such a directory too
		}
		for _, other := range append(own.others(), own) {
			if helper := other.helper(); helper != nil {
				return &Reloader{helper.Named(), other.Container.Title(), name}
			}
		}
	}
	return nil
}

// helper finds a process that watches the volume and has read none of it, so that it watches for another's sake.
func (u *use) helper() *process.Process {
	for _, p := range u.byAge() {
		_, unseen := u.missed(fact.Opens, p.StartedAt, u.Node.Now)
		if w := u.Watchers[p.PID]; w != nil && w.Armed(u.Volume) && !u.takes(p) && !unseen {
			return p
		}
	}
	return nil
}

// A helper that watches a volume and signals the application never opens a key. If it
// is older than the agent, only the application's read can show that it is no reader.

// hasTold says whether this is the pod's only container to watch a key, and a process that
// neither watches nor polls has taken up its change, so that it must have been told.
func (u *use) hasTold(key string) bool {
	watches := func(other *use) bool { return len(other.WatchersOf(key)) > 0 }
	if !watches(u) || slices.ContainsFunc(u.others(), watches) {
		return false
	}
	return slices.ContainsFunc(append(u.others(), u), func(other *use) bool {
		return slices.ContainsFunc(other.byAge(), func(p *process.Process) bool {
			s := other.standing(p, key)
			_, own := other.watcherOf(key, p)
			byHand := p.SignalledAt.After(u.changedAt(key))
			return s.Current && !own && !byHand && !s.Rhythm.Often && !statsPoll(other.FileStats) &&
				other.Container.StartedAt.Before(u.changedAt(key))
		})
	})
}

// onlyWatches says whether the container runs nothing but watchers and the scripts around them.
func (u *use) onlyWatches() bool {
	return !slices.ContainsFunc(u.byAge(), func(p *process.Process) bool {
		return !p.IsWrapper() && !p.Gone() && u.Watchers[p.PID] == nil && !p.Inotify
	})
}
