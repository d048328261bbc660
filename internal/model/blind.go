package model

import (
	"slices"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/blind"
	"github.com/mountsight/mountsight/pkg/api"
)

// SeesPods is false while the agent cannot find the node's pods or their processes.
func (n *Node) SeesPods() bool { return !slices.ContainsFunc(n.BlindSpots, hidesPods) }

func hidesPods(spot api.BlindSpot) bool { return spot.What == blind.Pods }

func (n *Node) blindSpots() []api.BlindSpot {
	spots := slices.Clone(n.Blind)
	running, found := n.runningByTheAPI()
	switch {
	case slices.ContainsFunc(spots, hidesPods):
	case n.wrongRoot || running > 0 && found == 0:
		spots = append(spots, blind.WrongRoot)
	case running > 0 && len(n.containers) == 0:
		spots = append(spots, blind.UnknownCgroups)
	}
	if n.denied() {
		spots = append(spots, n.WhenDenied)
	}
	return spots
}

// runningByTheAPI counts the pods that must have a process, and of those the ones that have a directory.
func (n *Node) runningByTheAPI() (running, found int) {
	if !n.listed || !n.Cluster.Connected() {
		return 0, 0
	}
	for dir, spec := range n.Cluster.Specs {
		pod := n.Pods[dir]
		if !spec.Running || !spec.Deadline.IsZero() || pod != nil && pod.SeenAt.IsZero() {
			continue
		}
		running++
		if pod != nil {
			found++
		}
	}
	return running, found
}

func (n *Node) denied() bool {
	for _, c := range n.containers {
		if fact.IsDenial(c.Unread) {
			return true
		}
	}
	for _, pod := range n.Pods {
		for _, v := range pod.Volumes {
			if fact.IsDenial(v.Unread) {
				return true
			}
		}
	}
	return false
}
