// Package history keeps what the model forgets: the rollouts of volumes that have
// gone or that an earlier agent saw, and the findings that have ended. Its times are wall times.
package history

import (
	"cmp"
	"slices"
	"time"

	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/rules/finding"
	"github.com/mountsight/mountsight/pkg/api"
)

const (
	// maxRecords bounds the records of a node. The namespace that has the most gives way.
	maxRecords = 2048
	keep       = 7 * 24 * time.Hour
	// maxListed bounds each list in a record, and maxText a finding's message.
	maxListed = 8
	maxText   = 1024
)

// Log is for the engine's goroutine. A record that it has handed out never changes.
type Log struct {
	n       *model.Node
	records []api.Record
}

// New returns an empty log.
func New(n *model.Node) *Log { return &Log{n: n} }

// Restore takes in what Saved returned.
func (l *Log) Restore(saved []api.Record) {
	l.records = slices.DeleteFunc(saved, func(r api.Record) bool { return r.Rollout == nil && r.Finding == nil })
}

// Update takes in the rollouts that the model has let go, and what became of findings.
func (l *Log) Update(changes finding.Changes) {
	before := len(l.records)
	l.records = l.appendRollouts(l.records, l.n.TakeRetired())
	for _, f := range changes.Ended {
		l.records = append(l.records, l.ended(f))
	}
	if len(l.records) > before {
		l.n.Revision++
	}
	for _, f := range changes.Opened {
		// It did not end when the last agent did.
		l.records = slices.DeleteFunc(l.records, func(r api.Record) bool {
			return r.Interrupted && isSame(r.Finding, &f.Finding)
		})
	}
	// Trimming in batches keeps a burst cheap.
	if len(l.records) > maxRecords+maxRecords/8 {
		l.records = l.trim(l.records)
	}
}

func isSame(a, b *api.Finding) bool {
	return a != nil && a.Reason == b.Reason && a.Namespace == b.Namespace && a.PodUID == b.PodUID &&
		a.Container == b.Container && a.Volume == b.Volume && a.Key == b.Key && a.Path == b.Path
}

// Matching lists the records of the pods that match, with the model's own rollouts, oldest first.
func (l *Log) Matching(matches func(namespace, pod, uid, workload string) bool) []api.Record {
	var records []api.Record
	for _, r := range l.records {
		if matches(r.Namespace, r.Pod, r.PodUID, r.Workload) {
			records = append(records, r)
		}
	}
	for _, pod := range l.n.Pods {
		if !matches(pod.Namespace, pod.Name, pod.UID, pod.Workload()) {
			continue
		}
		for _, v := range pod.Volumes {
			records = l.appendRollouts(records, v.Rollouts)
		}
	}
	return l.trim(records)
}

// Saved is what a checkpoint should hold. The open findings may end while no agent runs.
func (l *Log) Saved(open []finding.Finding) []api.Record {
	records := l.Matching(func(_, _, _, _ string) bool { return true })
	for _, f := range open {
		r := l.ended(f.Finding)
		r.Interrupted = true
		records = append(records, r)
	}
	return l.trim(records)
}

func (l *Log) ended(f api.Finding) api.Record {
	f.Since, f.Message = l.n.Wall(f.Since), f.Message[:min(len(f.Message), maxText)]
	return api.Record{
		Namespace: f.Namespace, Pod: f.Pod, PodUID: f.PodUID, Workload: f.Workload, Volume: f.Volume,
		Finding: &f, EndedAt: l.n.Wall(l.n.Now),
	}
}

func (l *Log) appendRollouts(records []api.Record, rollouts []*model.Rollout) []api.Record {
	for _, r := range rollouts {
		if pod := r.Pod; !r.IsRoutine() {
			records = append(records, api.Record{
				Namespace: pod.Namespace, Pod: pod.Name, PodUID: pod.UID, Workload: pod.Workload(),
				Volume: r.Volume.Name, Rollout: new(r.Shown(maxListed)),
			})
		}
	}
	return records
}

func timeOf(r api.Record) time.Time {
	if r.Rollout != nil {
		return r.Rollout.StartedAt
	}
	return r.EndedAt
}

// trim sorts the records, and keeps as many of each namespace's latest as fit.
func (l *Log) trim(records []api.Record) []api.Record {
	oldest := l.n.Wall(l.n.Now).Add(-keep)
	records = slices.DeleteFunc(records, func(r api.Record) bool { return timeOf(r).Before(oldest) })
	slices.SortStableFunc(records, func(a, b api.Record) int {
		return cmp.Or(timeOf(a).Compare(timeOf(b)), cmp.Compare(a.PodUID, b.PodUID), cmp.Compare(a.Volume, b.Volume))
	})
	if len(records) <= maxRecords {
		return records
	}
	// depth is how many later records the same namespace has.
	depth, counts, order := make([]int, len(records)), map[string]int{}, make([]int, 0, len(records))
	for i, r := range slices.Backward(records) {
		depth[i], order = counts[r.Namespace], append(order, i)
		counts[r.Namespace]++
	}
	slices.SortStableFunc(order, func(a, b int) int { return depth[a] - depth[b] })
	order = order[:maxRecords]
	slices.Sort(order)
	kept := make([]api.Record, len(order))
	for i, at := range order {
		kept[i] = records[at]
	}
	return kept
}
