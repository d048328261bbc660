package delivery

import (
	"slices"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/clock"
	"github.com/mountsight/mountsight/internal/model/process"
	"github.com/mountsight/mountsight/pkg/api"
)

const (
	// statsReported is how long a container's stat calls are seen.
	statsReported = 2 * time.Minute
	// loaderStats is how long a loader goes on looking at its files.
	loaderStats = 5 * time.Second
)

// readsOnce says whether a process is behind, and waiting for it is of no use. The agent must have watched it
// for a whole reload grace, since a poller that would beat that grace has then come back at least once.
func (s *sum) readsOnce() bool {
	u, lag := s.use, s.missed
	if u == nil || lag == nil || s.Outlook.OnChange != api.NeedsRestart || lag.Cause != api.ReadOnce ||
		lag.Holding == nil || lag.Reloader != nil || lag.Refusal != nil {
		return false
	}
	// One that has ever come back to the key can do so again, on a timer or a signal.
	if h := lag.Holding; h.Habit.Versions > 1 || h.Habit.Opens.Spaced > 1 || h.At.Sub(u.Container.StartedAt) > startUp {
		return false
	}
	if stats := u.FileStats; stats.Last.Sub(stats.First) > loaderStats || stats.Last.Sub(lag.Holding.At) > loaderStats {
		return false
	}
	gap, _ := u.missed(fact.Opens, u.Container.StartedAt, u.Node.Now)
	quietSince := clock.Later(clock.Later(u.Container.FoundAt, gap.To), clock.Later(lag.Holding.At, lag.Rhythm.LastAt))
	return u.Node.Now.Sub(quietSince) >= max(u.Node.Graces.Reload, statsReported) && u.isAlone(lag.Process)
}

// isAlone says whether nothing else runs in the pod. A helper can hear of a change from the API, and
// order a reload over the network, so that it need never touch the volume.
func (u *use) isAlone(reader *process.Process) bool {
	return len(u.others()) == 0 && !slices.ContainsFunc(u.byAge(), func(p *process.Process) bool {
		return p.Program != reader.Program && !p.IsWrapper()
	})
}
