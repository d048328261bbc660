// Package status joins the pods' specs with the agents' answers, into a row for each container and volume.
package status

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/mountsight/mountsight/internal/kubectl/agents"
	"github.com/mountsight/mountsight/pkg/api"
)

// Report is everything that a command prints, and the form of "-o json".
type Report struct {
	Namespace string `json:"namespace,omitempty"`
	// Object is the version that the rows are about.
	Object *api.ObjectVersion `json:"object,omitempty"`
	Rows   []Row              `json:"containers,omitempty"`
	// Findings are worst first.
	Findings []Finding `json:"items"`
	// Volumes are a single pod's, with their rollouts.
	Volumes []api.Volume `json:"volumes,omitempty"`
	// History is a pod's or a workload's, oldest first.
	History []Record `json:"history,omitempty"`
	Coverage
	// Gone is set if the pod, or every pod of the workload, is.
	Gone bool `json:"-"`
	// Keys are those that were asked about, and that the object has.
	Keys []string `json:"-"`
	// LeftOut is set if some pod takes the object as variables, and the Scope skipped that.
	LeftOut bool `json:"-"`
}

// Row is one container's use of one volume, or of its environment.
type Row struct {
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
	// ReadsOnce is as in api.Delivery.
	ReadsOnce bool `json:"-"`
	// Spoilt is set if the pod has a certificate that cannot be used, in whichever volume.
	Spoilt bool `json:"-"`
	// ReadAt is when a process last took up a key's present bytes, if one has.
	ReadAt time.Time `json:"-"`
	// Until is when a gate will stop waiting for the row, if that is before its timeout.
	Until time.Time `json:"-"`
}

// Finding is a finding with its node.
type Finding struct {
	Node string `json:"node"`
	api.Finding
}

// Accepted returns the first hop that is behind with the pod's consent, or "".
func (r Row) Accepted() api.HopName {
	for _, name := range api.HopNames() {
		if r.Hops.At(name).Accepted {
			return name
		}
	}
	return ""
}

// Leaving says whether the pod may be about to go, so that it is not to be blamed.
func (r Row) Leaving() bool { return r.Terminating || r.RollingOut }

// Explains reports whether a finding belongs beside the row.
func (r Row) Explains(f Finding) bool {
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

// AddAnswers takes in the findings that keep accepts, and the silent nodes.
func (r *Report) AddAnswers(answers map[string]agents.Answer, keep func(Finding) bool) {
	r.Findings, r.Coverage = []Finding{}, CoverageOf(answers)
	for _, node := range slices.Sorted(maps.Keys(answers)) {
		for _, finding := range answers[node].Findings {
			if f := (Finding{node, finding}); keep(f) {
				r.Findings = append(r.Findings, f)
			}
		}
	}
	slices.SortStableFunc(r.Findings, func(a, b Finding) int {
		return cmp.Or(b.Severity.Rank()-a.Severity.Rank(), a.Since.Compare(b.Since))
	})
}

// Name is "POD/CONTAINER", or "POD" without a container.
func (r Row) Name() string {
	if r.Container == "" {
		return r.Pod
	}
	return r.Pod + "/" + r.Container
}

// Join is one report for several namespaces. Its items name their own.
func Join(reports []Report) Report {
	if len(reports) == 1 {
		return reports[0]
	}
	all := Report{Findings: []Finding{}, Coverage: JoinCoverage(reports)}
	for _, r := range reports {
		all.Rows, all.Findings = append(all.Rows, r.Rows...), append(all.Findings, r.Findings...)
		all.Volumes, all.History = append(all.Volumes, r.Volumes...), append(all.History, r.History...)
	}
	return all
}

// Title is "Reason/Cause".
func (f Finding) Title() string {
	return strings.TrimSuffix(string(f.Reason)+"/"+string(f.Cause), "/")
}

// Place names the container, pod, namespace or node that the finding is about.
func (f Finding) Place() string {
	if f.Pod+f.PodUID == "" && f.Namespace != "" {
		return "namespace " + f.Namespace
	} else if f.Pod+f.PodUID == "" {
		return "node " + f.Node
	}
	return Row{Pod: cmp.Or(f.Pod, f.PodUID), Container: f.Container}.Name()
}
