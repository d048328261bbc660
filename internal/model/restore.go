package model

import (
	"maps"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/model/coverage"
)

// Continuity says what has lasted since a checkpoint was saved.
type Continuity int

const (
	// Rebooted means that the processes are gone, and so is all that was known of them.
	Rebooted Continuity = iota
	// Interrupted means that events have been missed.
	Interrupted
	// Unbroken means that every event since the checkpoint will follow.
	Unbroken
)

// Saved is the model's part of a checkpoint.
type Saved struct {
	SavedAt  time.Time
	Pods     map[string]*Pod
	Coverage *coverage.Ledger
	Kubelet  Kubelet
}

// Awaits says whether events have been taken in that a checkpoint could not hold, since they wait for a scan.
func (n *Node) Awaits() bool {
	for _, pod := range n.Pods {
		if pod.Awaits() {
			return true
		}
	}
	return false
}

// Save shares the model's memory. It puts in doubt the pods that are left out, and the events that still wait.
func (n *Node) Save(pods map[string]*Pod) Saved {
	seen := n.Coverage.Saved(n.Now)
	lose := func(id string, from time.Time) {
		seen.Lose(id, coverage.Gap{From: from, To: n.Now, Streams: fact.AllStreams, Cause: coverage.NotRunning})
	}
	for id := range n.early.calls {
		lose(id, time.Time{})
	}
	for uid, pod := range n.Pods {
		if pods[uid] == nil {
			lose(uid, time.Time{})
			for id := range pod.Flow.Trees {
				lose(id, time.Time{})
			}
		}
		lost := map[string]bool{}
		for _, call := range pod.waiting.calls {
			if by := call.By(); !lost[by.Container] {
				lost[by.Container] = true
				lose(by.Container, by.At)
			}
		}
	}
	return Saved{SavedAt: n.Now, Pods: pods, Coverage: seen, Kubelet: n.Kubelet}
}

// Restore takes in a checkpoint, before any fact.
func (n *Node) Restore(from Saved, since Continuity) {
	if since != Rebooted {
		n.Coverage.Resume(from.Coverage, from.SavedAt, since == Unbroken)
	}
	if since == Unbroken {
		n.Kubelet = from.Kubelet
	}
	for uid, saved := range from.Pods {
		pod := n.Follow(uid)
		if pod == nil {
			continue
		}
		pod.Namespace, pod.Name = saved.Namespace, saved.Name
		for name, v := range saved.Volumes {
			if v.Place != nil && since == Rebooted {
				continue
			} else if v.Place != nil {
				pod.restorePlace(v)
			}
			switch since {
			case Rebooted:
				// The kubelet's cache is gone, and a tmpfs is written anew.
				v = &Volume{Name: v.Name, Type: v.Type}
			case Interrupted:
				v.LastSync = time.Time{} // the last may have been missed
			case Unbroken:
			}
			pod.Volumes[name], v.pod = v, pod
		}
		if since != Rebooted {
			pod.restore(saved)
			maps.Copy(n.containers, pod.Containers)
		}
	}
}

func (p *Pod) restore(saved *Pod) {
	p.Ends, p.InitEnv, p.StopAt, p.Flow = saved.Ends, saved.InitEnv, saved.StopAt, saved.Flow
	p.RunningSince, p.HasRun, p.Hook = saved.RunningSince, saved.HasRun, saved.Hook
	p.Flow.Log = flowLog{p.env}
	for id, c := range saved.Containers {
		p.Containers[id], c.pod, c.restored = c, p, true
		c.Tree = p.Flow.Tree(id)
	}
	for id := range p.Flow.Trees {
		p.Flow.Tree(id) // ties it to this pod
	}
}

// recall takes in a generation, unless the checkpoint had that or a later one.
func (n *Node) recall(r fact.Recalled) {
	pod := n.Pods[r.Pod]
	if pod == nil {
		return
	}
	if v := pod.volume(r.Volume.Name, r.Volume.Type); v != nil && r.At.After(v.SeenAt) {
		v.applyScan(&r.Volume, r.At)
		pod.settle()
	}
}
