package model

import (
	"slices"

	"github.com/mountsight/mountsight/internal/fact"
)

// EachConcerned visits the pods that a fact can have changed.
func (n *Node) EachConcerned(f fact.Fact, visit func(*Pod)) {
	var uid string // stays empty for a container whose cgroup names no pod
	switch f := f.(type) {
	case fact.CaughtUp, fact.NodeScan, fact.Touched, fact.Kubelet, fact.ProjectFiles, fact.Plugins:
		return
	case *fact.PodScan:
		uid = f.UID
	case fact.PathCall:
		if uid = f.Path.Pod; uid == "" {
			return
		}
	case fact.ContainerCall:
		uid = f.By().Pod
	}
	if pod := n.Pods[uid]; pod != nil {
		visit(pod)
	} else if uid == "" {
		for _, pod := range n.Pods {
			if concerns(f, pod) {
				visit(pod)
			}
		}
	}
}

func concerns(f fact.Fact, pod *Pod) bool {
	uses := func(ref fact.Ref) bool { return ref.Name == "" || ref.Namespace == pod.Namespace }
	isPod := func(spec *fact.PodSpec) bool { return spec.Dir == pod.UID }
	switch f := f.(type) {
	case *fact.Object:
		return uses(f.Ref)
	case fact.Outdated:
		return uses(f.Ref)
	case fact.WatchState:
		return uses(f.Ref)
	case fact.PodSpecs:
		return f.Listed || slices.ContainsFunc(f.Present, isPod) || slices.ContainsFunc(f.Deleted, isPod)
	case fact.OutsideSignal:
		return pod.Containers[f.Container] != nil
	case fact.Lost:
		return f.Streams != 0 && (f.Container == "" || pod.Flow.Trees[f.Container] != nil)
	default:
		return true
	}
}
