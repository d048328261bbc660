package kubectl

import (
	"maps"
	"regexp"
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

// coverage comes first in every command.
func (p printer) coverage(c coverage) {
	if c.isEmpty() && len(c.BlindNodes) == 0 {
		p.Line("Nothing is known: no agent answered.")
	} else if c.isEmpty() {
		p.Line("Nothing is known: no agent can see its node's pods.")
	}
	p.gaps(c)
}

var agentNames = regexp.MustCompile(`^agent \S+`)

func (p printer) gaps(c coverage) {
	for _, alike := range groupBy(c.BlindNodes, func(n blindNode) api.BlindSpot { return n.BlindSpot }) {
		p.Heading(stateCell(api.Unknown),
			"on node "+list(alike, func(n blindNode) string { return n.Node })+": its agent cannot see "+alike[0].What)
		p.Detail("Cause: " + alike[0].Message + ".")
		p.Detail("Fix: " + alike[0].Fix + ".")
	}
	reason := func(n unknownNode) string { return agentNames.ReplaceAllString(n.Reason, "") }
	for _, alike := range groupBy(c.UnknownNodes, reason) {
		p.Heading(stateCell(api.Unknown),
			"on node "+list(alike, func(n unknownNode) string { return n.Node })+": no answer from its agent")
		p.Detail(alike[0].Reason)
	}
	if len(c.UnknownNodes) > 0 {
		p.Run("kubectl get pods -A -o wide -l " + agentLabel)
	}
}
