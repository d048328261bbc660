package status

import (
	"maps"
	"slices"

	"github.com/mountsight/mountsight/internal/fact/blind"
	"github.com/mountsight/mountsight/internal/kubectl/agents"
	"github.com/mountsight/mountsight/pkg/api"
)

// Coverage says which nodes an answer speaks for.
type Coverage struct {
	UnknownNodes []UnknownNode `json:"unknownNodes,omitempty"`
	BlindNodes   []BlindNode   `json:"blindNodes,omitempty"`
	// NodesAnswered gives an empty list its weight. It leaves out a node whose agent cannot find the pods.
	NodesAnswered int `json:"nodesAnswered"`
}

// UnknownNode is a node whose agent gave no answer.
type UnknownNode struct {
	Node   string `json:"node"`
	Reason string `json:"reason"`
}

// BlindNode is a node whose agent cannot see something.
type BlindNode struct {
	Node string `json:"node"`
	api.BlindSpot
}

// CoverageOf sums up the answers, which are by node.
func CoverageOf(answers map[string]agents.Answer) (c Coverage) {
	for _, node := range slices.Sorted(maps.Keys(answers)) {
		a := answers[node]
		for _, spot := range a.Blind {
			c.BlindNodes = append(c.BlindNodes, BlindNode{node, spot})
		}
		if a.Err != nil {
			c.UnknownNodes = append(c.UnknownNodes, UnknownNode{node, a.Err.Error()})
		} else if !slices.ContainsFunc(a.Blind, func(spot api.BlindSpot) bool { return spot.What == blind.Pods }) {
			c.NodesAnswered++
		}
	}
	return c
}

// IsEmpty says whether nodes were asked, and none could tell.
func (c Coverage) IsEmpty() bool {
	return c.NodesAnswered == 0 && len(c.UnknownNodes)+len(c.BlindNodes) > 0
}

// JoinCoverage has each silent or blind node of the reports once.
func JoinCoverage(reports []Report) (c Coverage) {
	for _, one := range reports {
		c.UnknownNodes, c.BlindNodes = union(c.UnknownNodes, one.UnknownNodes), union(c.BlindNodes, one.BlindNodes)
		c.NodesAnswered = max(c.NodesAnswered, one.NodesAnswered)
	}
	return c
}

func union[Item comparable](items, more []Item) []Item {
	for _, item := range more {
		if !slices.Contains(items, item) {
			items = append(items, item)
		}
	}
	return items
}
