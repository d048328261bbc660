package model

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/model/process"
)

// About how many bytes an entry of each table takes, with its share of the map.
const (
	fileCost    = 130
	changeCost  = 170
	readCost    = 450
	packedCost  = 100
	processCost = 550
	copyCost    = 500
	callCost    = 400
	watchCost   = 130
	listedCost  = 40
)

// Cost estimates the memory that a pod would take if it shared nothing. The work of
// scanning, judging or saving it is in proportion.
func (p *Pod) Cost() int {
	bytes := p.cost(nil) + p.savedListCost()
	for _, c := range p.Containers {
		for _, keys := range c.Env {
			bytes += len(keys) * fileCost
		}
	}
	return bytes
}

// IsHeavy marks a pod with thousands of keys or processes, whose scans and judgements wait for the other pods'.
func (p *Pod) IsHeavy() bool {
	const heavy = 128 << 10
	processes := 0
	for _, c := range p.Containers {
		processes += len(c.Tree.Processes)
	}
	return processes*processCost > heavy || p.Cost() > heavy // the cost takes a pass over the processes
}

// cost covers what shedding frees. It divides a shared table among those that have it, if sharers counts them.
func (p *Pod) cost(sharers map[*fact.SharedFiles]int) (bytes int) {
	content := func(c *fact.Content) {
		if c != nil {
			bytes += len(c.Files) * fileCost / max(1, sharers[c.Shared])
		}
	}
	for _, v := range p.Volumes {
		content(v.Content)
		for _, earlier := range v.earlier {
			content(earlier)
		}
		bytes += (len(v.Changes) + len(v.Removed)) * changeCost
		if v.Wanted != nil && !v.Wanted.shared {
			bytes += len(v.Wanted.Files) * (1 + len(v.Undelivered)) * fileCost
		}
	}
	for _, c := range p.Containers {
		bytes += len(c.Tree.Processes) * processCost
		for _, m := range c.Mounts {
			content(m.View)
		}
		for _, use := range c.Uses {
			for _, watcher := range use.Watchers {
				bytes += len(watcher.Watches) * watchCost
			}
		}
	}
	reads, packed := p.Flow.Size()
	if sharers != nil {
		bytes -= packed * (readCost - packedCost)
	}
	return bytes + reads*readCost + len(p.Flow.Copies)*copyCost + len(p.waiting.calls)*callCost
}

// Costed is a pod and the memory that it alone takes.
type Costed struct {
	*Pod
	Bytes int
}

// Costliest lists the pods by what shedding each would free, most first.
func (n *Node) Costliest() (pods []Costed) {
	sharers := map[*fact.SharedFiles]int{}
	for _, pod := range n.Pods {
		for _, v := range pod.Volumes {
			for _, c := range append([]*fact.Content{v.Content}, v.earlier...) {
				if c != nil && c.Shared != nil {
					sharers[c.Shared]++
				}
			}
		}
	}
	lists := n.listCosts()
	for _, pod := range n.Pods {
		pods = append(pods, Costed{pod, pod.cost(sharers) + lists[pod]})
	}
	slices.SortFunc(pods, func(a, b Costed) int { return cmp.Or(b.Bytes-a.Bytes, cmp.Compare(a.UID, b.UID)) })
	return pods
}

// Cheapest returns as many pods as cost no more than this together, and none that is shed.
func (n *Node) Cheapest(bytes int) map[string]*Pod {
	costs := make(map[*Pod]int, len(n.Pods))
	for _, pod := range n.Pods {
		costs[pod] = pod.Cost()
		// A checkpoint lists what each process has, though forks share it in memory.
		for _, t := range pod.Flow.Trees {
			for _, p := range t.Processes {
				costs[pod] += p.Has.Most() * listedCost
			}
		}
	}
	pods := map[string]*Pod{}
	for _, pod := range slices.SortedFunc(maps.Keys(costs), func(a, b *Pod) int { return costs[a] - costs[b] }) {
		if bytes -= costs[pod]; bytes >= 0 && !pod.IsShed() {
			pods[pod.UID] = pod
		}
	}
	return pods
}

// IsShed says whether the agent has stopped following the pod's keys and reads, for lack of memory.
func (p *Pod) IsShed() bool { return !p.ShedAt.IsZero() }

// Shed forgets the pod's keys and reads, and takes no more until Resume.
func (p *Pod) Shed() {
	p.ShedAt, p.ShedCost, p.waiting = p.env.Now, p.Cost(), waitingCalls{}
	p.Flow = process.Flow{Log: p.Flow.Log, Forgetful: true}
	p.Places, p.writes = nil, recentWrites{forgetful: true}
	for name, v := range p.Volumes {
		v.retire()
		if v.Place != nil {
			delete(p.Volumes, name)
			continue
		}
		p.Volumes[name] = &Volume{
			pod: p, Name: v.Name, Type: v.Type, Latest: v.Latest, SwappedAt: v.SwappedAt, Unread: fact.Shed,
		}
		// A rollout that is waiting to be announced still points at the old one.
		*v = *p.Volumes[name]
	}
	for _, c := range p.Containers {
		c.Uses, c.Tree, c.Mounts, c.Refusal = nil, p.Flow.Tree(c.ID), nil, nil
	}
	p.env.Revision++
	p.env.WantLook(p.UID)
}

// Resume follows a shed pod again, as if the agent had never seen it.
func (p *Pod) Resume() {
	p.ShedAt, p.ResumedAt = time.Time{}, p.env.Now
	p.loseAll()
	p.env.WantLook(p.UID)
}
