package model

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
)

const (
	// justAfterSwap is how soon after a swap a container's end is put down to it.
	justAfterSwap = 10 * time.Second
	// keepEnd is how long the kubelet, too, counts an end towards its back-off.
	keepEnd = 10 * time.Minute
)

// End is the last of a run of ends of one container, each within keepEnd of the one before.
type End struct {
	At    time.Time
	Count int
	// Update is nil if the first of them did not follow one.
	Update *Update
	// Restarts is the kubelet's count before the first, or -1. No scan may see a container that fails at once.
	Restarts int
}

// Update is a swap that a container did not outlive.
type Update struct {
	At     time.Time
	Volume string
	Key    string
}

// noteEnds takes in the containers that a scan no longer finds.
func (p *Pod) noteEnds(before map[string]*Container, at time.Time) {
	for id, c := range before {
		// Nothing says when or why one ended while no agent ran: the whole node may have restarted.
		unseen := c.restored && c.exitedAt.IsZero()
		if p.Containers[id] != nil || c.Infra || c.Name == "" || unseen {
			continue
		}
		endedAt := cmp.Or(c.exitedAt, at)
		update, end := c.updateBefore(endedAt), p.Ends[c.Name]
		if end == nil {
			end = &End{Update: update, Restarts: c.instance - 1}
			put(&p.Ends, c.Name, end)
		} else if end.Update != nil && update != nil {
			end.Update = update
		}
		end.At, end.Count = endedAt, end.Count+1
	}
}

// updateBefore finds an edit that reached one of the container's mounts just before it ended by itself.
func (c *Container) updateBefore(endedAt time.Time) *Update {
	if c.pod.StopAt.After(c.StartedAt) && endedAt.Sub(c.pod.StopAt) < keepEnd {
		return nil
	}
	for _, name := range SortedKeys(c.pod.Volumes) {
		v := c.pod.Volumes[name]
		// A watcher can exit before the rename has returned.
		fresh := endedAt.Sub(v.SwappedAt) < justAfterSwap && v.SwappedAt.Sub(endedAt) < time.Second
		follows := func(m fact.Mount) bool { return m.Volume == name && m.SubPath == "" && !m.Detached && !m.Loose }
		r := v.Rollout(v.Latest)
		if fresh && r != nil && !r.IsRoutine() && c.ranAt(v.SwappedAt) &&
			slices.ContainsFunc(c.Mounts, follows) {
			update := &Update{At: v.SwappedAt, Volume: name}
			if len(r.ChangedKeys) > 0 {
				update.Key = r.ChangedKeys[0]
			}
			return update
		}
	}
	return nil
}

// ranAt is false if the container had not started by then, or had been replaced already.
func (c *Container) ranAt(at time.Time) bool {
	for _, other := range c.pod.Containers {
		if other.Name == c.Name && other.StartedAt.Before(at) {
			return false
		}
	}
	return c.StartedAt.Before(at)
}

// SpecOf finds a container in the pod's spec, or returns nil.
func (p *Pod) SpecOf(name string) *fact.ContainerSpec { return p.specOf("-", name) }

func (p *Pod) expireEnds() {
	maps.DeleteFunc(p.Ends, func(name string, e *End) bool {
		if spec := p.SpecOf(name); spec != nil && e.Restarts >= 0 && spec.Restarts-e.Restarts > e.Count {
			e.At, e.Count = p.env.Now, spec.Restarts-e.Restarts
		}
		return p.env.Now.Sub(e.At) > keepEnd
	})
}

// Restarted is false only if the API says that this is the container's first run.
func (c *Container) Restarted() bool { return c.instance != 1 }

func (c *Container) noteInstance() {
	if spec := c.Spec(); spec != nil && spec.ID == c.ID {
		c.instance = spec.Restarts + 1
	}
}
