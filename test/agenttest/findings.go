package agenttest

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/mountsight/mountsight/pkg/api"
)

// Match selects findings. An empty field matches anything.
type Match struct {
	Reason    api.Reason   `json:"reason,omitempty"`
	Cause     api.Cause    `json:"cause,omitempty"`
	Severity  api.Severity `json:"severity,omitempty"`
	Namespace string       `json:"namespace,omitempty"`
	Pod       string       `json:"pod,omitempty"`
	PodUID    string       `json:"podUID,omitempty"`
	Container string       `json:"container,omitempty"`
	Volume    string       `json:"volume,omitempty"`
	Key       string       `json:"key,omitempty"`
	Object    string       `json:"object,omitempty"`
	// Mentions is part of the message or the path.
	Mentions string `json:"mentions,omitempty"`
}

func (m Match) String() string { return describe(m) }

func describe[V Match | api.Volume](value V) string {
	text, _ := json.Marshal(value) // Both types always marshal.
	return string(text)
}

func fits[S ~string](want, got S) bool { return want == "" || want == got }

func (m Match) matches(f api.Finding) bool {
	return fits(m.Reason, f.Reason) && fits(m.Cause, f.Cause) && fits(m.Severity, f.Severity) &&
		fits(m.Namespace, f.Namespace) && fits(m.Pod, f.Pod) && fits(m.PodUID, f.PodUID) &&
		fits(m.Container, f.Container) && fits(m.Volume, f.Volume) && fits(m.Key, f.Key) && fits(m.Object, f.Object) &&
		(strings.Contains(f.Message, m.Mentions) || strings.Contains(f.Path, m.Mentions))
}

// Findings is a list that prints well in a failure.
type Findings []api.Finding

// Matching returns the findings that m selects.
func (list Findings) Matching(m Match) Findings {
	return slices.DeleteFunc(slices.Clone(list), func(f api.Finding) bool { return !m.matches(f) })
}

// AboveInfo returns the findings that would alert.
func (list Findings) AboveInfo() Findings {
	return slices.DeleteFunc(slices.Clone(list), func(f api.Finding) bool { return f.Severity == api.Info })
}

func (list Findings) String() string {
	if len(list) == 0 {
		return "  (no findings)"
	}
	var lines []string
	for _, f := range list[:min(len(list), shownLines)] {
		lines = append(lines, fmt.Sprintf("  %s %s/%s pod=%q container=%q volume=%q key=%q: %q",
			f.Severity, f.Reason, f.Cause, f.Pod, f.Container, f.Volume, f.Key, f.Message))
	}
	return strings.Join(lines, "\n")
}

// Findings returns what holds now.
func (a *Agent) Findings(t T) Findings {
	t.Helper()
	body, err := a.Get(a.APIAddress, api.FindingsPath)
	Must(t, err)
	var list api.FindingList
	Must(t, json.Unmarshal(body, &list))
	return list.Items
}

// WaitFinding waits for a finding and returns it.
func (a *Agent) WaitFinding(t T, m Match) api.Finding {
	t.Helper()
	return a.WaitFindings(t, m, 1)[0]
}

// WaitFindings waits for at least n findings that m selects.
func (a *Agent) WaitFindings(t T, m Match, n int) Findings {
	t.Helper()
	var found Findings
	a.wait(t, func() error {
		all := a.Findings(t)
		if found = all.Matching(m); len(found) < n {
			return fmt.Errorf("want %d of %v, have %d among:\n%v", n, m, len(found), all)
		}
		return nil
	})
	return found
}

// WaitCleared waits until m selects no finding.
func (a *Agent) WaitCleared(t T, m Match) {
	t.Helper()
	a.wait(t, func() error {
		if found := a.Findings(t).Matching(m); len(found) > 0 {
			return fmt.Errorf("%v has not cleared:\n%v", m, found)
		}
		return nil
	})
}
