package kubectl

import (
	"github.com/mountsight/mountsight/pkg/api"
)

// waitResult is the form of "wait -o json".
type waitResult struct {
	// State and Reason are the verdict on the whole.
	State        api.State     `json:"state"`
	Reason       string        `json:"reason"`
	Items        []waitItem    `json:"items"`
	UnknownNodes []unknownNode `json:"unknownNodes,omitempty"`
	BlindNodes   []blindNode   `json:"blindNodes,omitempty"`
}

type waitItem struct {
	Namespace string `json:"namespace"`
	api.ObjectVersion
	Keys       []string      `json:"keys,omitempty"`
	State      api.State     `json:"state"`
	Reason     string        `json:"reason"`
	Containers []row         `json:"containers"`
	Findings   []nodeFinding `json:"findings,omitempty"`
}

func (g gate) result(r release, verdict error) waitResult {
	whole, gaps := g.stand(r), joinCoverage(r.reports)
	result := waitResult{
		State:        whole.state,
		Reason:       g.describe(whole),
		Items:        []waitItem{},
		UnknownNodes: gaps.UnknownNodes,
		BlindNodes:   gaps.BlindNodes,
	}
	if verdict != nil {
		result.Reason = verdict.Error()
	}
	for _, one := range r.reports {
		s := g.stand(release{reports: []report{one}})
		item := waitItem{
			Namespace: one.Namespace, ObjectVersion: *one.Object, Keys: one.keys, State: s.state, Reason: g.describe(s),
			Containers: append([]row{}, one.Rows...), Findings: one.Findings,
		}
		if len(one.Rows) == 0 {
			item.State = api.Unused
		}
		result.Items = append(result.Items, item)
	}
	return result
}

// passes says whether one object has reached the goal in all its containers.
func (g gate) passes(one report) bool {
	return g.stand(release{reports: []report{one}}).state == api.OK
}

// summary says in one line how far the release has come.
func (g gate) summary(r release) string { return g.describe(g.stand(r)) }
