package model

import (
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/clock"
	"github.com/mountsight/mountsight/internal/model/process"
	"github.com/mountsight/mountsight/pkg/api"
)

// Limits for one container and volume.
const (
	maxWatchers  = 256
	maxWatches   = 4096 // of one process
	maxWatched   = 4096
	maxWatchedBy = 32 // of one key
)

// swapEvents are what a swap does in the volume's own directory.
const swapEvents = unix.IN_CREATE | unix.IN_MOVED_TO | unix.IN_MOVED_FROM | unix.IN_DELETE | unix.IN_ATTRIB |
	unix.IN_OPEN | unix.IN_ACCESS | unix.IN_CLOSE_NOWRITE

// reaction is how soon after a swap a read is put down to it, and how long a
// vanished watch waits for news of the swap that ended it.
const reaction = 2 * time.Second

// Watcher is one process's watches on one volume.
type Watcher struct {
	Process api.Process
	Start   uint64
	Watches []Watch
	// Loss is set if a swap ended a watch and no working one has been set since.
	Loss *Loss
	// RearmErrno is why its last attempt to watch the volume again failed.
	RearmErrno api.Cause

	Parent   int
	Outsider bool
	// SeenAt is the last look that saw all its watches, and that no event overtook.
	SeenAt time.Time

	changedAt time.Time
}

// Watch is a watch that was alive at SeenAt.
type Watch struct {
	fact.Watch
	SeenAt time.Time
	// EndedAt is when it was found gone, with no swap known yet to explain that.
	EndedAt time.Time
}

// Loss is the end of a watch by a swap.
type Loss struct {
	Watch fact.Watch
	At    time.Time
	// Unwitnessed is set if the process could have removed the watch itself, unseen.
	Unwitnessed bool
}

// Fires says whether the next swap of v would make the watch report anything.
func (w Watch) Fires(v *Volume) bool {
	return w.Target == fact.OnVolume && (w.Mask&swapEvents != 0 || v.Place != nil) ||
		w.Target == fact.OnGeneration && w.Generation == v.Latest
}

func (w Watch) is(other fact.Watch) bool { return w.FD == other.FD && w.WD == other.WD }

// Armed says whether the process would hear of the next swap.
func (w *Watcher) Armed(v *Volume) bool {
	return slices.ContainsFunc(w.Watches, func(watch Watch) bool { return watch.Fires(v) && watch.EndedAt.IsZero() })
}

// watching counts a watch that has just vanished: the swap being recorded may be what ended it.
func (use *Use) watching(v *Volume) bool {
	for _, w := range use.Watchers {
		if slices.ContainsFunc(w.Watches, func(watch Watch) bool { return watch.Fires(v) }) {
			return true
		}
	}
	return false
}

func (c *Container) watcher(v *Volume, process api.Process) *Watcher {
	use := c.use(v)
	if use.Watchers == nil {
		use.Watchers = map[int]*Watcher{}
	}
	if use.Watchers[process.PID] == nil {
		if len(use.Watchers) >= maxWatchers {
			c.pod.env.Observer.Dropped(DroppedByModel, 1)
			c.pod.env.WantLook(c.pod.UID) // which forgets those that have exited
			return nil
		}
		use.Watchers[process.PID] = &Watcher{Process: process}
	}
	return use.Watchers[process.PID]
}

func (c *Container) applyWatchAdded(v *Volume, added fact.WatchAdded) {
	w := c.watcher(v, added.Process)
	if w == nil {
		return
	}
	if added.At.Before(w.changedAt) {
		c.pod.env.WantLook(c.pod.UID) // its removal may have overtaken it
		return
	}
	watch := Watch{Watch: added.Watch, SeenAt: added.At}
	watch.Key, watch.Generation = strings.Clone(watch.Key), strings.Clone(watch.Generation)
	if watch.Target == fact.OnGeneration && watch.Generation == "" {
		watch.Generation = v.Latest // it is on the link ..data
	}
	w.Outsider, w.changedAt = c.isOutsider(added.Caller), clock.Later(w.changedAt, added.At)
	w.Watches = slices.DeleteFunc(w.Watches, func(old Watch) bool { return old.is(watch.Watch) })
	c.noteWatch(v, w, watch)
	if len(w.Watches) < maxWatches {
		w.Watches = append(w.Watches, watch)
	}
}

// noteWatch takes in a watch that is not yet among the process's.
func (c *Container) noteWatch(v *Volume, w *Watcher, watch Watch) {
	use := c.use(v)
	if !w.Outsider {
		use.noteWatched(watch.Key, w.Process)
	}
	c.pod.env.Revision++
	if !watch.Fires(v) {
		return
	}
	replaced := func(old Watch) bool { return old.Target == fact.OnGeneration && !old.Fires(v) }
	if r := v.Rollout(v.Latest); r != nil && (w.Loss != nil || slices.ContainsFunc(w.Watches, replaced)) {
		rearm := api.Reaction{
			At:        clock.Later(watch.SeenAt, r.SwappedAt),
			Container: c.Title(),
			Key:       watch.Key,
			Process:   w.Process,
		}
		if r.react(rearm, true) {
			c.pod.env.Observer.Rearmed(RearmOK)
		}
	}
	w.Loss, w.RearmErrno = nil, ""
}

func (c *Container) applyWatchRemoved(removed fact.WatchRemoved) {
	gone := fact.Watch{FD: removed.FD, WD: removed.WD}
	for name, use := range c.Uses {
		w, v := use.Watchers[removed.Process.PID], c.pod.Volumes[name]
		if w == nil || v == nil {
			continue
		}
		if w.Loss != nil && (Watch{Watch: w.Loss.Watch}).is(gone) && removed.At.Before(w.Loss.At) {
			w.Loss = nil
		}
		at := slices.IndexFunc(w.Watches, func(watch Watch) bool { return watch.is(gone) })
		if w.changedAt = clock.Later(w.changedAt, removed.At); at < 0 {
			continue
		}
		watch := w.Watches[at]
		w.Watches = slices.Delete(w.Watches, at, at+1)
		// Tidying up after the swap is not the same as choosing to stop before it.
		if swap := v.replacedAt(watch.Generation); watch.Target == fact.OnGeneration && !swap.IsZero() &&
			swap.Before(removed.At) {
			c.lose(v, w, watch, removed.At)
			c.pod.env.WantLook(c.pod.UID)
		}
		c.pod.env.Revision++
	}
}

func (c *Container) lose(v *Volume, w *Watcher, watch Watch, at time.Time) {
	if w.Loss == nil && !w.Armed(v) {
		blind := c.pod.env.Coverage.CompleteSince(fact.Watches, c.ID)
		w.Loss = &Loss{Watch: watch.Watch, At: at, Unwitnessed: watch.SeenAt.Before(blind)}
		c.pod.env.Revision++
	}
}

// applyWatches makes the container's watches on v agree with fdinfo.
func (c *Container) applyWatches(v *Volume, found *fact.ContainerScan, at time.Time) {
	var known map[int]*Watcher
	if use := c.Uses[v.Name]; use != nil {
		known = use.Watchers
	}
	for pid, w := range known {
		alive := func(p fact.ProcessScan) bool { return p.PID == pid && (w.Start == 0 || w.Start == p.Start) }
		if w.changedAt.Before(at) && !slices.ContainsFunc(found.Processes, alive) {
			delete(known, pid)
			c.pod.env.Revision++
		}
	}
	for i := range found.Processes {
		process := &found.Processes[i]
		w := known[process.PID]
		if w == nil &&
			slices.ContainsFunc(process.Watches, func(watch fact.Watch) bool { return watch.Volume == v.Name }) {
			w = c.watcher(v, process.Process)
		}
		if w != nil && w.changedAt.Before(at) && !process.Partial {
			p := c.Tree.Processes[process.PID]
			outsider := p == nil || c.Tree.IsOutsider(p)
			w.Process, w.Start, w.Parent, w.Outsider, w.SeenAt = process.Process, process.Start, process.Parent, outsider, at
			c.mergeWatches(v, w, process, at)
		}
	}
}

func (c *Container) mergeWatches(v *Volume, w *Watcher, process *fact.ProcessScan, at time.Time) {
	type id struct{ fd, wd int }
	before := make(map[id]Watch, len(w.Watches))
	for _, watch := range w.Watches {
		before[id{watch.FD, watch.WD}] = watch
	}
	var alive []Watch
	for _, found := range process.Watches {
		old, known := before[id{found.FD, found.WD}]
		known = known && old.Inode == found.Inode
		if found.Target == fact.OnOther && known {
			// Still on the same inode, which a swap has deleted and something keeps alive.
			old.Mask = found.Mask
			found = old.Watch
		} else if found.Volume != v.Name {
			continue
		}
		watch := Watch{Watch: found, SeenAt: at}
		if known {
			delete(before, id{found.FD, found.WD})
		} else {
			c.noteWatch(v, w, watch)
		}
		alive = append(alive, watch)
	}
	w.Watches = alive[:min(len(alive), maxWatches)]

	for _, watch := range before {
		if watch.Target != fact.OnGeneration {
			continue
		}
		if watch.EndedAt.IsZero() {
			watch.EndedAt = c.pod.env.Now
		}
		// A process that closed its instance chose to stop, unless the swap made it do so.
		swap := v.replacedAt(watch.Generation)
		if swap.IsZero() && c.pod.env.Now.Sub(watch.EndedAt) < reaction {
			w.Watches = append(w.Watches, watch)
		} else if !swap.IsZero() && swap.Before(watch.EndedAt.Add(reaction)) &&
			(slices.Contains(process.Instances, watch.FD) || c.readAround(v, w.Process.PID, watch.Key, swap)) {
			c.lose(v, w, watch, clock.Later(swap, watch.SeenAt))
		}
	}
	if w.Armed(v) {
		w.Loss = nil
	} else if len(w.Watches) == 0 && w.Loss == nil {
		delete(c.Uses[v.Name].Watchers, w.Process.PID)
	}
}

// readAround says whether the process, or a child for it, read the key just as the swap came.
func (c *Container) readAround(v *Volume, pid int, key string, swap time.Time) bool {
	p := c.Tree.Processes[pid]
	if p == nil {
		return false
	}
	h := p.Holds(process.Slot{Volume: v.Name, Key: key})
	return h != nil && h.Habit.Versions > 1 && h.At.Sub(swap).Abs() < reaction
}

// noteWatched keeps the latest processes to have watched a key.
func (use *Use) noteWatched(key string, by api.Process) {
	before, known := use.WatchedBy[key]
	if !known && len(use.WatchedBy) >= maxWatched || slices.Contains(before, by) {
		return
	}
	put(&use.WatchedBy, key, append(before[max(0, len(before)+1-maxWatchedBy):], by))
}

// WatchersOf lists the processes that have had a watch on a key or on a directory above it, nearest and latest last.
func (use *Use) WatchersOf(key string) []api.Process {
	if use == nil || len(use.WatchedBy) == 0 {
		return nil
	}
	watchers := slices.Clone(use.WatchedBy[""])
	for end := range len(key) + 1 {
		if end > 0 && (end == len(key) || key[end] == '/') {
			watchers = append(watchers, use.WatchedBy[key[:end]]...)
		}
	}
	return watchers
}
