package kubectl

import (
	"maps"
	"slices"

	"github.com/mountsight/mountsight/internal/fact/blind"
	"github.com/mountsight/mountsight/pkg/api"
)

// coverage says which nodes an answer speaks for.
type coverage struct {
	UnknownNodes []unknownNode `json:"unknownNodes,omitempty"`
	BlindNodes   []blindNode   `json:"blindNodes,omitempty"`
	// NodesAnswered gives an empty list its weight. It leaves out a node whose agent cannot find the pods.
	NodesAnswered int `json:"nodesAnswered"`
}

type unknownNode struct {
	Node   string `json:"node"`
	Reason string `json:"reason"`
}

type blindNode struct {
	Node string `json:"node"`
	api.BlindSpot
}

func coverageOf(answers map[string]answer) (c coverage) {
	for _, node := range slices.Sorted(maps.Keys(answers)) {
		a := answers[node]
		for _, spot := range a.blind {
			c.BlindNodes = append(c.BlindNodes, blindNode{node, spot})
		}
		if a.err != nil {
			c.UnknownNodes = append(c.UnknownNodes, unknownNode{node, a.err.Error()})
		} else if !slices.ContainsFunc(a.blind, func(spot api.BlindSpot) bool { return spot.What == blind.Pods }) {
			c.NodesAnswered++
		}
	}
	return c
}

// isEmpty says whether nodes were asked, and none could tell.
func (c coverage) isEmpty() bool {
	return c.NodesAnswered == 0 && len(c.UnknownNodes)+len(c.BlindNodes) > 0
}

// joinCoverage has each silent or blind node of the reports once.
func joinCoverage(reports []report) (c coverage) {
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
