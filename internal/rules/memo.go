package rules

import (
	"maps"
	"slices"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/rules/finding"
)

// The passing of time alone can bring a condition about. It is noticed within shortestLife in a pod that has
// any, and in a sound one within half the time since its last fact.
const (
	shortestLife = time.Second
	longestLife  = 2 * time.Minute
	// HeavyLife is the shortest for a heavy pod.
	HeavyLife = 10 * time.Second
)

// Memo keeps the suspicions about each pod's containers until a fact concerns that pod.
// Every request runs the rules, and without it a change to one pod would cost a pass over all.
type Memo struct{ pods map[string]*memo }

type memo struct {
	// at is when the pod was judged, and changedAt its last fact before then.
	at, changedAt  time.Time
	changed, heavy bool
	findings       []finding.Finding
	// disks has the volumes that are not as the API has them.
	disks map[string]diskVerdict
}

// NewMemo returns an empty one.
func NewMemo() *Memo { return &Memo{pods: map[string]*memo{}} }

// Touch notes that a fact can have changed a pod.
func (m *Memo) Touch(pod *model.Pod, f fact.Fact) {
	// A sync says nothing of a pod's containers, unless they were taken to be stopping.
	if call, is := f.(fact.PathCall); is && call.Step == fact.Readlink && pod.StopAt.IsZero() {
		return
	}
	if old := m.pods[pod.UID]; old != nil {
		old.changed = true
	}
}

// Forget is for a pod that has changed without a fact.
func (m *Memo) Forget(pod string) { delete(m.pods, pod) }

func (m *memo) isCurrent(now time.Time) bool {
	life := shortestLife
	if len(m.findings)+len(m.disks) == 0 {
		life = min(max(m.at.Sub(m.changedAt)/2, shortestLife), longestLife)
	}
	if m.heavy {
		life = max(life, HeavyLife)
	}
	return !m.changed && now.Sub(m.at) < life
}

// Refresh judges the pods that need it, but of the heavy ones only so many, longest waiting first.
// It returns the heavy ones that it judged, and how many wait.
func (m *Memo) Refresh(n *model.Node, mostHeavy int) (judged []*model.Pod, waiting int) {
	isJudged := func(pod *model.Pod) bool { return pod != nil && !pod.SeenAt.IsZero() && !pod.IsShed() }
	maps.DeleteFunc(m.pods, func(uid string, _ *memo) bool { return !isJudged(n.Pods[uid]) })
	var heavy []*model.Pod
	for uid, pod := range n.Pods {
		if !isJudged(pod) {
			continue
		} else if m.pods[uid] == nil {
			m.pods[uid] = &memo{changed: true}
		}
		switch {
		case m.pods[uid].isCurrent(n.Now):
		case pod.IsHeavy():
			heavy = append(heavy, pod)
		default:
			m.judge(n, pod)
		}
	}
	slices.SortFunc(heavy, func(a, b *model.Pod) int { return m.pods[a.UID].at.Compare(m.pods[b.UID].at) })
	judged = heavy[:min(mostHeavy, len(heavy))]
	for _, pod := range judged {
		m.judge(n, pod)
	}
	return judged, len(heavy) - len(judged)
}

func (m *Memo) judge(n *model.Node, pod *model.Pod) {
	old, next := m.pods[pod.UID], judgePod(n, pod)
	if next.heavy, next.changedAt = pod.IsHeavy(), old.changedAt; old.changed {
		next.changedAt = n.Now
	}
	*old = next
}

func (m *Memo) suspicions() (findings []finding.Finding) {
	for _, known := range m.pods {
		findings = append(findings, known.findings...)
	}
	return findings
}

func (m *Memo) disk(pod, volume string) (verdict diskVerdict) {
	if known := m.pods[pod]; known != nil {
		verdict = known.disks[volume]
	}
	return verdict
}
