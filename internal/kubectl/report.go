package kubectl

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/mountsight/mountsight/pkg/api"
)

// report is everything that a command prints, and the form of "-o json".
type report struct {
	Namespace string `json:"namespace,omitempty"`
	// Object is the version that the rows are about.
	Object *api.ObjectVersion `json:"object,omitempty"`
	Rows   []row              `json:"containers,omitempty"`
	// Findings are worst first.
	Findings []nodeFinding `json:"items"`
	// Volumes are a single pod's, with their rollouts.
	Volumes []api.Volume `json:"volumes,omitempty"`
	// History is a pod's or a workload's, oldest first.
	History []nodeRecord `json:"history,omitempty"`
	coverage
	// gone is set if the pod, or every pod of the workload, is.
	gone bool `json:"-"`
	// keys are those that were asked about, and that the object has.
	keys []string `json:"-"`
	// leftOut is set if some pod takes the object as variables, and the survey ignored that.
	leftOut bool `json:"-"`
}

// row is one container's use of one volume, or of its environment.
type row struct {
	Namespace string `json:"namespace,omitempty"`
	Pod       string `json:"pod"`
	PodUID    string `json:"podUID"`
	Workload  string `json:"workload,omitempty"`
	Node      string `json:"node,omitempty"`
	Container string `json:"container,omitempty"`
	// Volume is empty for environment variables.
	Volume      string `json:"volume,omitempty"`
	Env         bool   `json:"env,omitempty"`
	Terminating bool   `json:"terminating,omitempty"`
	// RollingOut is set on a row that is behind while its workload replaces its pods.
	RollingOut bool       `json:"rollingOut,omitempty"`
	Hops       api.Hops   `json:"hops"`
	Copies     []api.Copy `json:"copies,omitempty"`
}

type nodeFinding struct {
	Node string `json:"node"`
	api.Finding
}

// accepted returns the first hop that is behind with the pod's consent, or "".
func (r row) accepted() api.HopName {
	for _, name := range api.HopNames() {
		if r.Hops.At(name).Accepted {
			return name
		}
	}
	return ""
}

// leaving says whether the pod may be about to go, so that it is not to be blamed.
func (r row) leaving() bool { return r.Terminating || r.RollingOut }

// explains reports whether a finding belongs beside the row.
func (r row) explains(f nodeFinding) bool {
	if f.Node != r.Node {
		return false
	}
	if f.Reason == api.IgnoreUnknown && f.PodUID == "" {
		return f.Namespace == r.Namespace
	}
	if f.PodUID != r.PodUID {
		// A finding can speak for a whole node, or for two pods.
		return f.Reason == r.Hops.Disk.Finding && (f.PodUID == "" || f.Reason == api.QuotaOwnerConflict)
	}
	if f.Container != "" && f.Container != r.Container {
		return false
	}
	if r.Env || f.Reason == api.EnvStale {
		return r.Env && f.Reason == api.EnvStale && r.Hops.Container.Finding == api.EnvStale
	}
	return f.Volume == "" || f.Volume == r.Volume
}

// addAnswers takes in the findings that keep accepts, and the silent nodes.
func (r *report) addAnswers(answers map[string]answer, keep func(nodeFinding) bool) {
	r.Findings, r.coverage = []nodeFinding{}, coverageOf(answers)
	for _, node := range slices.Sorted(maps.Keys(answers)) {
		for _, finding := range answers[node].findings {
			if f := (nodeFinding{node, finding}); keep(f) {
				r.Findings = append(r.Findings, f)
			}
		}
	}
	slices.SortStableFunc(r.Findings, func(a, b nodeFinding) int {
		return cmp.Or(b.Severity.Rank()-a.Severity.Rank(), a.Since.Compare(b.Since))
	})
}

func (r row) name() string {
	if r.Container == "" {
		return r.Pod
	}
	return r.Pod + "/" + r.Container
}

// joined is one report for several namespaces. Its items name their own.
func joined(reports []report) report {
	if len(reports) == 1 {
		return reports[0]
	}
	all := report{Findings: []nodeFinding{}, coverage: joinCoverage(reports)}
	for _, r := range reports {
		all.Rows, all.Findings = append(all.Rows, r.Rows...), append(all.Findings, r.Findings...)
		all.Volumes, all.History = append(all.Volumes, r.Volumes...), append(all.History, r.History...)
	}
	return all
}

func (f nodeFinding) title() string {
	return strings.TrimSuffix(string(f.Reason)+"/"+string(f.Cause), "/")
}

func (f nodeFinding) place() string {
	if f.Pod+f.PodUID == "" && f.Namespace != "" {
		return "namespace " + f.Namespace
	} else if f.Pod+f.PodUID == "" {
		return "node " + f.Node
	}
	return row{Pod: cmp.Or(f.Pod, f.PodUID), Container: f.Container}.name()
}
