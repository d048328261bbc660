package model

import (
	"maps"
	"slices"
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
	// Waiting has, by container, the first of the calls that still wait for a scan. None of them is saved.
	Waiting map[string]time.Time
}

// Save shares the model's memory. It puts in doubt the pods that are left out, and the containers that are in none.
func (n *Node) Save(pods map[string]*Pod) Saved {
	seen := n.Coverage.Saved(n.Now)
	lose := func(id string) {
		seen.Lose(id, coverage.Gap{To: n.Now, Streams: fact.AllStreams, Cause: coverage.NotRunning})
	}
	for id := range n.early.calls {
		lose(id)
	}
	saved := Saved{SavedAt: n.Now, Pods: pods, Coverage: seen, Kubelet: n.Kubelet}
	for uid, pod := range n.Pods {
		if pods[uid] == nil {
			lose(uid)
			for id := range pod.Flow.Trees {
				lose(id)
			}
		}
		for _, call := range slices.Backward(pod.waiting.calls) {
			put(&saved.Waiting, call.By().Container, call.By().At)
		}
	}
	return saved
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
			pod.Flow.Forgetful = pod.Flow.Forgetful || saved.Awaited && since == Interrupted
			maps.Copy(n.containers, pod.Containers)
		}
	}
	if since == Interrupted {
		n.loseWaiting(from)
	}
}

func (n *Node) loseWaiting(saved Saved) {
	for id, at := range saved.Waiting {
		n.Coverage.Lose(id, coverage.Gap{From: at, To: n.Now, Streams: fact.AllStreams, Cause: coverage.NotRunning})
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
