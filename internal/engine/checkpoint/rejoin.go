package checkpoint

import (
	"bytes"
	"cmp"
	"maps"
	"math"
	"reflect"
	"slices"
	"time"

	"github.com/mountsight/mountsight/internal/fact/clock"
	"github.com/mountsight/mountsight/pkg/api"
)

// rejoin adds what an agent of an earlier release has stored since a rollback.
func (f *format3) rejoin(since *format3) *format3 {
	history := slices.Concat(f.History, slices.DeleteFunc(since.History, func(r api.Record) bool {
		return slices.ContainsFunc(f.History, func(own api.Record) bool {
			return own.PodUID == r.PodUID && reflect.DeepEqual(own, r)
		})
	}))
	f.History, since.History = history, history
	sameKey := bytes.Equal(f.Key, since.Key)
	if !since.SavedAt.After(f.SavedAt) {
		return f
	} else if sameKey {
		since.Guesses = f.Guesses
	}
	if !sameKey || f.BootID != since.BootID || !f.Epoch.Equal(since.Epoch) {
		return since // their digests or their times cannot be compared
	}
	since.Coverage, since.Waiting = f.rejoinCoverage(since), f.Waiting
	since.Pods = overlay(f.Pods, since.Pods, func(own, later pod) pod { return own.rejoin(later, f.SavedAt) })
	since.Projects = overlay(f.Projects, since.Projects, func(own, later map[string]project) map[string]project {
		return overlay(own, later, func(own, later project) project {
			if own.ID == later.ID {
				return own
			}
			later.Original = own.Original
			return later
		})
	})
	return since
}

// overlay has the entries of both maps. join decides where both have one.
func overlay[K comparable, V any](own, later map[K]V, join func(own, later V) V) map[K]V {
	all := map[K]V{}
	maps.Copy(all, own)
	for key, value := range later {
		if old, both := own[key]; both {
			value = join(old, value)
		}
		all[key] = value
	}
	return all
}

// rejoinCoverage trusts the earlier release only for what rejoin takes from it: swaps and opens.
func (f *format3) rejoinCoverage(since *format3) *ledger {
	until := cmp.Or(f.Until, f.SavedAt)
	meanwhile := func(streams uint8) gap { return gap{until, since.SavedAt, streams, "not-running"} }
	after := func(gaps []gap) (later []gap) {
		for _, g := range gaps {
			if g.From = clock.Later(g.From, until); !g.To.Before(g.From) {
				later = append(later, g)
			}
		}
		return later
	}
	own, other := f.Coverage, since.Coverage
	all := &ledger{
		Node:       append(slices.Concat(own.Node, after(other.Node)), meanwhile(^uint8(kubeletBit|opensBit))),
		Strangers:  slices.Concat(own.Strangers, other.Strangers),
		Containers: overlay(own.Containers, other.Containers, func(a, b []gap) []gap { return slices.Concat(a, b) }),
	}
	// Each agent speaks only for the containers that it stored.
	for uid, p := range f.Pods {
		all.Containers[uid] = slices.Concat(own.Containers[uid], after(other.Containers[uid]))
		for id := range p.Containers {
			all.Containers[id] = slices.Concat(own.Containers[id], after(other.Containers[id]))
			if _, stored := since.Pods[uid].Containers[id]; !stored {
				all.Containers[id] = append(all.Containers[id], meanwhile(math.MaxUint8))
			}
		}
	}
	for uid, p := range since.Pods {
		if _, stored := f.Pods[uid]; !stored {
			all.Containers[uid] = slices.Concat(other.Node, all.Containers[uid])
		}
		for id := range p.Containers {
			if _, stored := f.Pods[uid].Containers[id]; !stored {
				all.Containers[id] = slices.Concat(other.Node, all.Containers[id])
			}
		}
	}
	return all
}

func (p pod) rejoin(later pod, savedAt time.Time) pod {
	p.StopAt, p.Ends = clock.Later(p.StopAt, later.StopAt), overlay(p.Ends, later.Ends, func(_, e end) end { return e })
	p.Volumes = overlay(p.Volumes, later.Volumes, func(own, later volume) volume { return own.rejoin(later, savedAt) })
	p.Containers = overlay(p.Containers, later.Containers, func(own, later container) container {
		own.Uses = overlay(own.Uses, later.Uses, func(own, later use) use {
			own.Watchers = overlay(own.Watchers, later.Watchers, func(own, later watcher) watcher {
				if own.Start == later.Start && (later.Loss == nil || later.Loss.Unwitnessed) {
					return own
				}
				return later
			})
			return own
		})
		return own
	})
	later.renumber(p.Programs, len(p.Holdings))
	p.Programs, p.Holdings = p.Programs+later.Programs, append(p.Holdings, later.Holdings...)
	p.Forgetful, p.Copies = p.Forgetful || later.Forgetful, append(p.Copies, later.Copies...)
	p.Trees = overlay(p.Trees, later.Trees, func(own, later tree) tree {
		for _, next := range later.Processes {
			at := slices.IndexFunc(own.Processes, func(old proc) bool { return old.processID == next.processID })
			if at < 0 {
				own.Processes = append(own.Processes, next)
			} else {
				p.rejoinProcess(&own.Processes[at], next)
			}
		}
		return own
	})
	return p
}

// renumber makes room for so many programs and holdings before its own.
func (p *pod) renumber(programs uint64, holdings int) {
	moved := func(places []int) []int { return each(places, func(at int) int { return at + holdings }) }
	for i := range p.Holdings {
		p.Holdings[i].Taker.Program += programs
	}
	for i := range p.Copies {
		p.Copies[i].Has = moved(p.Copies[i].Has)
	}
	for _, t := range p.Trees {
		for i := range t.Processes {
			t.Processes[i].Program += programs
			t.Processes[i].Has = moved(t.Processes[i].Has)
		}
	}
}

// rejoinProcess gives a process what it took later. As ever, only its own open replaces its own open.
func (p *pod) rejoinProcess(own *proc, later proc) {
	if later.ExecAt.After(own.ExecAt) {
		own.run, own.Name, own.ExecAt = later.run, later.Name, later.ExecAt
	}
	type slot struct{ volume, key, kind string }
	has := map[slot]int{}
	for _, at := range slices.Concat(own.Has, later.Has) {
		h := &p.Holdings[at]
		if h.Taker == later.run {
			h.Taker = own.run
		}
		held := slot{h.Volume, h.Key, h.Kind}
		if old, had := has[held]; !had || h.Via == "open" || p.Holdings[old].Via != "open" ||
			p.Holdings[old].Taker != own.run {
			has[held] = at
		}
	}
	own.Has = slices.Sorted(maps.Values(has))
}

// rejoin is the later state of a volume, with the changes that came before that agent's first look.
func (v volume) rejoin(later volume, savedAt time.Time) volume {
	if v.Content == nil {
		return later
	} else if later.Content == nil || later.Content.Generation == v.Content.Generation {
		return v
	}
	between := change{At: later.SteadySince, OldAt: v.ContentAt}
	if !later.SteadySince.After(savedAt) {
		later.SteadySince = v.SteadySince
	}
	changes, removed := map[string]change{}, map[string]time.Time{}
	maps.Copy(removed, v.Removed)
	for key := range v.Content.Files {
		removed[key] = between.At
	}
	maps.Copy(removed, later.Removed)
	for key, now := range later.Content.Files {
		delete(removed, key)
		before, existed := v.Content.Files[key]
		last, changed := v.Changes[key]
		next, seen := later.Changes[key]
		switch {
		case !seen && existed && before.Digest == now.Digest:
			next = last
		case !seen:
			next, next.Replaced, next.WasSealed = between, before.Credential, before.Sealed
		}
		if next.AddedAt = clock.Later(next.AddedAt, last.AddedAt); !existed && next.AddedAt.IsZero() {
			next.AddedAt = between.At
		}
		if changed || !next.At.IsZero() {
			changes[key] = next
		}
	}
	later.Changes, later.Removed = changes, removed
	later.Spoilt = overlay(v.Spoilt, later.Spoilt, func(_, s spoilt) spoilt { return s })
	later.Sources = overlay(v.Sources, later.Sources, func(_, d delivered) delivered { return d })
	return later
}
