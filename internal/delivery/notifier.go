package delivery

import (
	"slices"
	"time"

	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/pkg/api"
)

// A helper that watches a volume and signals the application never opens a key. If it
// is older than the agent, only the application's read can show that it is no reader.

// someoneWasTold says whether a process that neither watches nor polls the volume
// opened a key just after it changed, so that a watcher must have told it.
func (u *Use) someoneWasTold(key string) bool {
	if u.podWatchers(key) != 1 {
		return false // nothing shows which of them did
	}
	const promptly = 30 * time.Second
	change, changed := u.Volume.Changes[key]
	for _, c := range u.Pod.Containers {
		use := c.Uses[u.Volume.Name]
		if !changed || use == nil || use.FileStats.Polls {
			continue
		}
		for pid, reader := range use.Readers {
			read := reader.Reads[key]
			watches := slices.ContainsFunc(use.WatchersOf(key), func(p api.Process) bool { return p.PID == pid })
			if read != nil && !watches && !read.Habit.Often &&
				read.FirstAt.Sub(change.At).Abs() < promptly &&
				c.Processes[pid].StartedAt.Before(change.At) {
				return true
			}
		}
	}
	return false
}

// onlyNotifies says whether the container runs nothing but one watcher and the scripts around it.
func (u *Use) onlyNotifies(key string) bool {
	watchers := u.WatchersOf(key)
	return len(watchers) == 1 && !slices.ContainsFunc(u.byAge(), func(p *model.Process) bool {
		return !p.IsWrapper() && p.PID != watchers[0].PID
	})
}

func (u *Use) podWatchers(key string) (count int) {
	for _, c := range u.Pod.Containers {
		count += len(c.Uses[u.Volume.Name].WatchersOf(key))
	}
	return count
}

// mayOnlyNotify says whether the container can be a helper that tells another of a change.
func (u *Use) mayOnlyNotify(key string) bool {
	if u.FileStats.Polls || len(u.WatchersOf(key)) > 0 && u.someoneWasTold(key) {
		return true
	}
	return !slices.ContainsFunc(u.byAge(), func(p *model.Process) bool {
		return !p.IsWrapper() && u.Watchers[p.PID] == nil
	})
}
