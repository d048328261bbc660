package model

import (
	"slices"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/model/coverage"
)

// Limits of one pod.
const (
	maxWaiting = 16384
	maxTrees   = 256
)

// waitingCalls are those that name a volume or a container which no scan has found yet, and all
// that came after. Their order counts across the pod, since one container reads what another writes.
type waitingCalls struct {
	calls []fact.ContainerCall
	// asked is how many of them were there when the last scan was asked for.
	asked int
}

// flowLog lets a pod's processes speak to the rest of the model.
type flowLog struct{ env *Env }

func (l flowLog) Changed() { l.env.Revision++ }

func (l flowLog) Lost(container string, streams fact.Streams, at time.Time) {
	source := DroppedByModel
	if streams&fact.Opens == 0 {
		source = string(fact.Busy)
	}
	l.env.Observer.Dropped(source, 1)
	l.env.Coverage.Lose(container, coverage.Gap{From: at, To: at, Streams: streams, Cause: coverage.Lost})
}

// Awaits says whether calls of the pod are still waiting for a scan.
func (p *Pod) Awaits() bool { return len(p.waiting.calls) > 0 }

// HasStranger says whether a container has started that no scan has had the chance to find.
func (p *Pod) HasStranger() bool { return p.strangerAt.After(p.SeenAt) }

func (p *Pod) hasNewContainerSince(at time.Time) bool {
	for id, t := range p.Flow.Trees {
		if p.Containers[id] == nil && t.HeardAt.After(at) {
			return true
		}
	}
	return slices.ContainsFunc(p.waiting.calls, func(call fact.ContainerCall) bool {
		return p.Containers[call.By().Container] == nil && call.By().At.After(at)
	})
}

func namesVolume(call fact.ContainerCall) bool {
	switch call.(type) {
	case fact.Opened, fact.Listed, fact.WatchAdded, fact.WatchRefused:
		return true
	default:
		return false
	}
}

func (p *Pod) applyOrHold(call fact.ContainerCall) {
	by := call.By()
	if written, is := call.(fact.Written); is {
		p.noteWrite(written)
	}
	switch {
	case p.Flow.Trees[by.Container] == nil && len(p.Flow.Trees) >= maxTrees, len(p.waiting.calls) >= maxWaiting:
		p.Flow.Log.Lost(by.Container, fact.ContainerCalls, by.At)
		p.Flow.Forgetful = true
	case p.Awaits() || p.needsScan(call):
		p.waiting.calls = append(p.waiting.calls, call)
		p.env.WantLook(p.UID)
	default:
		p.apply(call)
	}
}

// applyWaiting follows a scan. What that could not explain, nothing will.
func (p *Pod) applyWaiting() {
	waiting := p.waiting
	p.waiting = waitingCalls{}
	for _, call := range waiting.calls[:waiting.asked] {
		p.apply(call)
	}
	for _, call := range waiting.calls[waiting.asked:] {
		p.applyOrHold(call)
	}
}

func (p *Pod) needsScan(call fact.ContainerCall) bool {
	by := call.By()
	c := p.Containers[by.Container]
	unknown := func(root fact.Inode, generation string) bool {
		return p.volumeOf(c, root, generation) == nil && p.SeenAt.Before(by.At)
	}
	switch call := call.(type) {
	case fact.Opened:
		if open, is := p.asLoose(call); is {
			return p.awaitsScan(open)
		}
		return unknown(call.Volume, call.Generation)
	case fact.LooseOpened:
		return p.awaitsScan(call)
	case fact.Listed:
		// A log shipper lists the volumes of every pod, and no scan would find them in its own.
		return unknown(call.Volume, call.Generation) && (c == nil || p.hasUnscannedVolume())
	case fact.WatchAdded:
		return c == nil || unknown(call.Volume, call.Watch.Generation)
	case fact.OpenFailed, fact.WatchRefused:
		return c == nil
	default:
		return false
	}
}

func (p *Pod) apply(call fact.ContainerCall) {
	call = fact.Renamed(call, p.shown)
	by := call.By()
	c := p.Containers[by.Container]
	switch call := call.(type) {
	case fact.Opened:
		if open, is := p.asLoose(call); is {
			p.applyLooseOpen(open)
		} else {
			p.applyOpen(p.volumeOf(c, call.Volume, call.Generation), call)
		}
	case fact.LooseOpened:
		p.applyLooseOpen(call)
	case fact.Written:
		p.applyWrite(c, call)
	case fact.CopyOpened:
		p.forgetOwnKeys(call.File)
	case fact.Listed:
		p.applyListing(p.volumeOf(c, call.Volume, call.Generation), call)
	case fact.OpenFailed:
		p.applyFailedOpen(call)
	case fact.Execed:
		if c == nil {
			p.strangerAt = by.At
			p.env.WantLook(p.UID)
		}
	}
	p.Flow.Apply(call)
	if c != nil {
		c.apply(call)
	}
}

// apply takes in the calls that concern only a container which is still running.
func (c *Container) apply(call fact.ContainerCall) {
	switch call := call.(type) {
	case fact.Statted:
		if v := c.pod.volumeAt(call.Volume); v != nil {
			c.applyStat(v, call)
		}
	case fact.WatchAdded:
		if v := c.pod.volumeOf(c, call.Volume, call.Watch.Generation); v != nil && v.Place == nil {
			c.applyWatchAdded(v, call)
		}
	case fact.WatchRemoved:
		c.applyWatchRemoved(call)
	case fact.WatchRefused:
		c.applyWatchRefused(call)
	case fact.WatchGranted:
		c.applyWatchGranted(call)
	case fact.Exited:
		for _, use := range c.Uses {
			delete(use.Watchers, call.Process.PID)
		}
		if call.ID() == c.First {
			c.exitedAt = call.At
			c.pod.env.WantLook(c.pod.UID)
		}
	}
}

func (p *Pod) hasUnscannedVolume() bool {
	for _, v := range p.Volumes {
		if v.Root == (fact.Inode{}) && v.Place == nil {
			return true
		}
	}
	return false
}

// volumeOf finds a volume of the pod itself. Those of other pods, which a log shipper can reach,
// are none of its business. c may be nil.
func (p *Pod) volumeOf(c *Container, root fact.Inode, generation string) *Volume {
	if v := p.volumeAt(root); v != nil || c == nil {
		return v
	}
	for _, m := range c.Mounts {
		if m.View != nil && generation != "" && m.View.Generation == generation {
			return p.Volumes[m.Volume]
		}
	}
	return nil
}

// askOfFlow adds to a query what only the events can tell the scan.
func (p *Pod) askOfFlow(query *fact.PodQuery) {
	p.waiting.asked = len(p.waiting.calls)
	for _, call := range p.waiting.calls {
		query.PIDs = append(query.PIDs, call.By().Top.PID)
	}
	for _, t := range p.Flow.Trees {
		query.PIDs = append(query.PIDs, t.Ask()...)
	}
	slices.Sort(query.PIDs)
	query.PIDs = slices.Compact(query.PIDs)
	for _, h := range p.Flow.Holdings() {
		if h.Copy != nil && h.Copy.Growing && !slices.Contains(query.Streams, h.Copy.Name) {
			query.Streams = append(query.Streams, h.Copy.Name)
		}
	}
	for file, cp := range p.Flow.Copies {
		if cp.Opened {
			put(&query.Copies, file, cp.Stamp)
		}
	}
}

// expireTrees forgets the processes of containers that have ended, once their last events are in.
func (p *Pod) expireTrees() {
	env := p.env
	for id, t := range p.Flow.Trees {
		caughtUp := !env.Traced || env.Coverage.Until.After(p.SeenAt) && !p.Awaits()
		if p.Containers[id] != nil || !caughtUp || !p.SeenAt.After(t.HeardAt) {
			continue
		}
		if len(t.Processes) == 0 || t.Origin.PID != 0 {
			delete(p.Flow.Trees, id)
		} else if env.Now.Sub(t.HeardAt) > keepEarly {
			delete(p.Flow.Trees, id)
			env.Coverage.Lose(id, coverage.Gap{To: t.HeardAt, Streams: fact.ContainerCalls, Cause: coverage.Lost})
		}
	}
}
