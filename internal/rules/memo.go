package rules

import (
	"maps"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/rules/finding"
)

// memoLife is how late a condition can be that only the passing of time brings about.
const memoLife = time.Second

// Memo keeps the suspicions about each pod's containers until a fact concerns that pod.
// Every request runs the rules, and without it a change to one pod would cost a pass over all.
type Memo struct{ pods map[string]memo }

type memo struct {
	at       time.Time
	findings []finding.Finding
	// disks has the volumes that are not as the API has them.
	disks map[string]diskVerdict
}

// NewMemo returns an empty one.
func NewMemo() *Memo { return &Memo{pods: map[string]memo{}} }

// Apply forgets what a fact can have changed.
func (m *Memo) Apply(f fact.Fact) {
	pod := ""
	switch f := f.(type) {
	case fact.CaughtUp, fact.NodeScan, fact.Touched, fact.Kubelet, fact.ProjectFiles, fact.Plugins:
		return
	case *fact.PodScan:
		pod = f.UID
	case fact.PathCall:
		pod = f.Path.Pod
	case fact.ContainerCall:
		pod = f.By().Pod
	}
	delete(m.pods, pod)
	if pod == "" {
		clear(m.pods)
	}
}

// Forget is for a pod that has changed without a fact.
func (m *Memo) Forget(pod string) { delete(m.pods, pod) }

// suspicions brings every pod up to date.
func (m *Memo) suspicions(n *model.Node) (findings []finding.Finding) {
	maps.DeleteFunc(m.pods, func(_ string, old memo) bool { return n.Now.Sub(old.at) >= memoLife })
	for uid, pod := range n.Pods {
		if pod.SeenAt.IsZero() || pod.IsShed() {
			continue
		}
		if _, known := m.pods[uid]; !known {
			m.pods[uid] = judgePod(n, pod)
		}
		findings = append(findings, m.pods[uid].findings...)
	}
	return findings
}
