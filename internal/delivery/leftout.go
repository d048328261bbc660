package delivery

import (
	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/pkg/api"
)

// Reloader is a helper that watches one of a process's volumes on its behalf.
type Reloader struct {
	Process           api.Process
	Container, Volume string
}

// LeftOutBy finds a helper that would reload a process for another of its volumes, while nothing watches this one.
func (u *Use) LeftOutBy(p *model.Process) *Reloader {
	for _, c := range u.Pod.Containers {
		if use := c.Uses[u.Volume.Name]; use != nil && len(use.WatchedBy) > 0 {
			return nil
		}
	}
	for _, name := range model.SortedKeys(u.Container.Uses) {
		use := u.Container.Uses[name]
		reads := use.Readers[p.PID] != nil && len(use.Readers[p.PID].Reads) > 0
		// A process that watches a volume itself needs no helper for it.
		if v := u.Pod.Volumes[name]; v != nil && reads && use.Watchers[p.PID] == nil &&
			!layout.IsServiceAccountVolume(name) {
			if helper := u.helperFor(v); helper != nil {
				return helper
			}
		}
	}
	return nil
}

// helperFor finds a process that watches a volume and has read none of it, so that it watches for another's sake.
func (u *Use) helperFor(v *model.Volume) *Reloader {
	for _, id := range model.SortedKeys(u.Pod.Containers) {
		other := u.Judge.Use(u.Pod, u.Pod.Containers[id], v)
		for _, p := range other.byAge() {
			w, reader := other.Watchers[p.PID], other.Readers[p.PID]
			_, unseen := other.missed(p.StartedAt, u.Node.Now)
			if w != nil && w.Armed(v) && (reader == nil || len(reader.Reads) == 0) && !unseen {
				return &Reloader{p.Process, other.Container.Title(), v.Name}
			}
		}
	}
	return nil
}
