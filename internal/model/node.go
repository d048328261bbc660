// Package model holds what is known of the node. One goroutine owns it. It does
// no I/O and is told the time, and facts may reach it late, twice or never.
//
// Node only routes each fact to the pod, volume or container that it is about.
// Exported fields are for reading.
package model

import (
	"maps"
	"slices"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/clock"
	"github.com/mountsight/mountsight/internal/model/coverage"
	"github.com/mountsight/mountsight/pkg/api"
)

// maxPods bounds the pod directories that are followed.
const maxPods = 8192

// Node is the model.
type Node struct {
	*Env
	Pods map[string]*Pod

	// BlindSpots are as of the last Expire.
	BlindSpots []api.BlindSpot

	listed, wrongRoot bool
	containers        map[string]*Container
	early             earlyCalls
}

// New returns an empty model. BPF events are complete from now on.
func New(config Config, now time.Time) *Node {
	if config.Observer == nil {
		config.Observer = Unobserved{}
	}
	return &Node{
		Env:  &Env{Config: config, Now: now, Coverage: coverage.New(config.Traced, now), Cluster: newCluster(config)},
		Pods: map[string]*Pod{}, containers: map[string]*Container{},
		early: earlyCalls{calls: map[string][]fact.ContainerCall{}},
	}
}

// Apply takes in one fact. Set Now first.
func (n *Node) Apply(f fact.Fact) {
	switch f := f.(type) {
	case fact.PathCall:
		n.applyPathCall(f)
	case fact.ContainerCall:
		n.route(f)
	case fact.OutsideSignal:
		if c := n.containers[f.Container]; c != nil {
			c.applyOutsideSignal(f)
		}
	case fact.Lost:
		n.applyLoss(f)
	case fact.CaughtUp:
		n.Coverage.Until = clock.Later(n.Coverage.Until, f.At)
	case *fact.PodScan:
		n.applyPodScan(f)
	case fact.Recalled:
		n.recall(f)
	case fact.NodeScan:
		n.applyNodeScan(f)
	case fact.Touched:
		for _, uid := range f.Pods {
			if n.Pods[uid] != nil {
				n.WantLook(uid)
			}
		}
	case fact.Space:
		if pod := n.Pods[f.Pod]; pod != nil && pod.Volumes[f.Volume] != nil {
			pod.Volumes[f.Volume].explainFailure(f)
		}
	case fact.Kubelet:
		n.Kubelet.Kubelet = f
	default:
		n.applyAPI(f)
	}
}

// Expire does what only the passing of time causes. Set Now first.
func (n *Node) Expire() {
	n.rollouts.announceDue(n.Now)
	n.Guesses.expire(n.Now)
	n.BlindSpots = n.blindSpots()
	for _, lost := range n.early.expire(n.Now) {
		n.applyLoss(lost)
	}
	n.expireGaps()
	n.Cluster.expireVersions(n.Now)
	for _, pod := range n.Pods {
		pod.askForCounts()
		pod.askForMissing()
		pod.expireTrees()
		pod.expireEnds()
		for _, v := range pod.Volumes {
			v.expireFailure()
		}
		for _, c := range pod.Containers {
			c.expireProcesses()
		}
	}
}

// Flush announces every rollout now.
func (n *Node) Flush() { n.rollouts.flush() }

// Follow returns a pod, adding it if it is new, or nil when the model is full.
// A pod that an event names wrongly is dropped again by its first scan.
func (n *Node) Follow(uid string) *Pod {
	if pod := n.Pods[uid]; pod != nil {
		return pod
	}
	if len(n.Pods) >= maxPods {
		n.Observer.Dropped(DroppedByModel, 1)
		return nil
	}
	pod := newPod(n.Env, uid)
	n.Pods[pod.UID] = pod
	pod.attachSpec()
	n.WantLook(pod.UID)
	return pod
}

// Query says what the next scan of a pod should know. That scan must follow.
func (n *Node) Query(uid string) fact.PodQuery {
	query := fact.PodQuery{UID: uid, At: n.Now}
	if pod := n.Pods[uid]; pod != nil {
		pod.addTo(&query)
	}
	return query
}

// WantsStats says whether any container is new enough for its stat calls to matter.
func (n *Node) WantsStats() bool {
	for _, pod := range n.Pods {
		if pod.wantsStats() {
			return true
		}
	}
	return false
}

func (n *Node) applyPathCall(call fact.PathCall) {
	if n.Pods[call.Path.Pod] == nil && call.Errno != 0 && call.Path.Volume == "" {
		return
	}
	if pod := n.Follow(call.Path.Pod); pod != nil {
		pod.applyPathCall(call)
	}
}

func (n *Node) applyNodeScan(scan fact.NodeScan) {
	n.listed, n.wrongRoot = true, scan.WrongRoot
	for _, uid := range scan.Pods {
		n.Follow(uid)
	}
	for uid := range n.Pods {
		if _, listed := slices.BinarySearch(scan.Pods, uid); !listed {
			n.WantLook(uid)
		}
	}
}

func (n *Node) applyPodScan(scan *fact.PodScan) {
	pod := n.Pods[scan.UID]
	if pod == nil || scan.At.Before(pod.SeenAt) || !scan.At.After(pod.ShedAt) && !scan.Gone {
		return
	}
	// A static pod comes back under the same UID, and its first reads must not go with the old directory.
	if scan.Gone && pod.hasNewContainerSince(scan.At) {
		n.WantLook(scan.UID)
		return
	}
	before := pod.Containers
	if scan.Gone {
		pod.Containers = nil
		for _, v := range pod.Volumes {
			v.retire()
		}
		delete(n.Pods, scan.UID)
		n.Revision++
	} else {
		pod.applyScan(scan)
	}
	for id, c := range before {
		if pod.Containers[id] == nil {
			delete(n.containers, id)
			c.dropGaps()
			n.Revision++
		}
	}
	if scan.Gone {
		n.Coverage.Forget(scan.UID)
	}
	maps.Copy(n.containers, pod.Containers)
	if scan.Gone || pod.IsShed() {
		return
	}
	// The calls that have waited are older than the scan, so they go first.
	for id := range pod.Containers {
		n.handOver(id, pod)
	}
	pod.applyWaiting()
	for i := range scan.Containers {
		pod.Containers[scan.Containers[i].ID].applyProcesses(&scan.Containers[i], scan)
	}
	pod.settle()
}

// route gives a container's call to its pod.
func (n *Node) route(call fact.ContainerCall) {
	by := call.By()
	pod := n.Pods[by.Pod]
	if c := n.containers[by.Container]; c != nil {
		pod = c.pod
	}
	switch {
	case pod != nil && pod.IsShed():
	case pod != nil:
		n.handOver(by.Container, pod)
		pod.applyOrHold(call)
	case namesVolume(call) || n.early.holds(by.Container):
		if first, kept := n.early.add(call); !kept {
			n.applyLoss(lossOf(by, by))
		} else if first {
			n.wants.PIDs = append(n.wants.PIDs, by.Top.PID)
		}
	default:
		// Most likely it is in no pod of this kubelet.
		n.Coverage.Lose(by.Container, coverage.Gap{To: by.At, Streams: sideEffects, Cause: coverage.Lost})
	}
}

// sideEffects are the streams whose events name no volume.
const sideEffects = fact.Processes | fact.Writes | fact.Copies | fact.Lookups | fact.LooseOpens

// handOver gives a pod the calls that one of its containers made before the pod was known.
func (n *Node) handOver(container string, pod *Pod) {
	for _, call := range n.early.take(container) {
		pod.applyOrHold(call)
	}
}

func (n *Node) applyLoss(lost fact.Lost) {
	n.Observer.Dropped(string(lost.Via), lost.Count)
	gap := coverage.Gap{From: lost.From, To: lost.At, Streams: lost.Streams, Cause: coverage.Lost}
	if lost.Streams != 0 {
		n.Coverage.Lose(lost.Container, gap)
		n.Revision++
	}
	if c := n.containers[lost.Container]; c != nil {
		// A container that forks or writes without end is not worth a scan for each loss.
		if lost.Streams&(fact.Opens|fact.Watches) != 0 {
			n.WantLook(c.pod.UID)
		}
	}
	for _, pod := range n.Pods {
		if lost.Streams&fact.Writes != 0 && (lost.Container == "" || pod.Flow.Trees[lost.Container] != nil) {
			pod.Flow.Forgetful = true
		}
	}
	if lost.Container != "" || lost.Streams&^fact.Lookups == 0 && lost.Via != fact.Inotify {
		return
	}
	n.wants.Node = true
	for uid, pod := range n.Pods {
		n.WantLook(uid)
		for _, v := range pod.Volumes {
			if lost.Streams&fact.KubeletCalls != 0 || lost.Via == fact.Inotify {
				v.forgetAttempt(lost.Via)
			}
		}
	}
}

// Sizes counts the entries of each table. All are zero on an empty node.
func (n *Node) Sizes() map[string]int {
	sizes := map[string]int{
		"pods": len(n.Pods), "containers": len(n.containers), "held_events": n.early.count,
		"objects": len(n.Cluster.Objects), "volumes": 0, "reads": 0, "watchers": 0, "processes": 0, "copies": 0,
		"shed_pods": 0,
	}
	for _, pod := range n.Pods {
		sizes["volumes"] += len(pod.Volumes)
		if pod.IsShed() {
			sizes["shed_pods"]++
		}
		sizes["copies"] += len(pod.Flow.Copies)
		reads, _ := pod.Flow.Size()
		sizes["reads"] += reads
		sizes["held_events"] += len(pod.waiting.calls)
	}
	for _, c := range n.containers {
		sizes["processes"] += len(c.Tree.Processes)
		for _, use := range c.Uses {
			sizes["watchers"] += len(use.Watchers)
		}
	}
	return sizes
}
