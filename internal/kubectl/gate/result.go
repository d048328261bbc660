package gate

import (
	"github.com/mountsight/mountsight/internal/kubectl/status"
	"github.com/mountsight/mountsight/pkg/api"
)

// Result is the form of "wait -o json".
type Result struct {
	// State and Reason are the verdict on the whole.
	State  api.State `json:"state"`
	Reason string    `json:"reason"`
	Items  []Item    `json:"items"`
	// Skipped are the objects of the manifests that were not gated.
	Skipped      []string             `json:"skipped,omitempty"`
	UnknownNodes []status.UnknownNode `json:"unknownNodes,omitempty"`
	BlindNodes   []status.BlindNode   `json:"blindNodes,omitempty"`
}

// Item is the verdict on one object.
type Item struct {
	Namespace string `json:"namespace"`
	api.ObjectVersion
	Keys       []string         `json:"keys,omitempty"`
	State      api.State        `json:"state"`
	Reason     string           `json:"reason"`
	Containers []status.Row     `json:"containers"`
	Findings   []status.Finding `json:"findings,omitempty"`
}

// Result describes what Wait returned.
func (g Gate) Result(r Snapshot, verdict error) Result {
	whole, gaps := g.assess(r), status.JoinCoverage(r.Reports)
	result := Result{
		State: whole.state, Reason: g.describe(whole), Items: []Item{}, Skipped: r.Skipped,
		UnknownNodes: gaps.UnknownNodes, BlindNodes: gaps.BlindNodes,
	}
	if verdict != nil {
		result.Reason = verdict.Error()
	}
	for _, one := range r.Reports {
		s := g.assess(Snapshot{Reports: []status.Report{one}})
		item := Item{
			Namespace: one.Namespace, ObjectVersion: *one.Object, Keys: one.Keys, State: s.state, Reason: g.describe(s),
			Containers: append([]status.Row{}, one.Rows...), Findings: one.Findings,
		}
		if len(one.Rows) == 0 {
			item.State = api.Unused
		}
		if len(one.Rows) == 0 && r.restsOn(one) {
			item.Reason = "only Jobs use it, and none is running"
		}
		result.Items = append(result.Items, item)
	}
	return result
}

// Passes says whether one object has reached the goal in all its containers.
func (g Gate) Passes(one status.Report) bool {
	return g.assess(Snapshot{Reports: []status.Report{one}}).state == api.OK
}

// Summary says in one line how far the release has come.
func (g Gate) Summary(r Snapshot) string { return g.describe(g.assess(r)) }

// Command is what to run for more about the cause that holds the gate shut, or "".
func (g Gate) Command(r Snapshot) string { return g.assess(r).command }
