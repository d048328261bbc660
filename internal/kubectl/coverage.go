package kubectl

import (
	"regexp"

	"github.com/mountsight/mountsight/pkg/api"
)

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
