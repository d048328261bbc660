package engine

import (
	"maps"
	"time"

	"github.com/mountsight/mountsight/internal/delivery"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/report"
	"github.com/mountsight/mountsight/internal/rules"
)

// stored is what a scrape needs of a heavy pod.
type stored struct {
	*report.Snapshot
	at time.Time
}

// store keeps that for the pods that have just been judged, so that no scrape waits for one. It passes over
// a pod that it has done lately, whose next judgement is never far off.
func (e *Engine) store(judged []*model.Pod) {
	n := e.Model
	maps.DeleteFunc(e.stored, func(uid string, _ stored) bool {
		return n.Pods[uid] == nil || !n.Pods[uid].IsHeavy()
	})
	for _, pod := range judged {
		if n.Now.Sub(e.stored[pod.UID].at) < rules.HeavyLife {
			continue
		}
		request := report.Request{Volumes: true, Certificates: true, Rest: []string{pod.UID}}
		e.stored[pod.UID] = stored{report.Take(n, e.judge, e.Findings.Open, request), n.Now}
	}
}

// scrape answers for a heavy pod as of when it was last stored.
func (e *Engine) scrape(request report.Request) *report.Snapshot {
	var heavy []stored
	judge := func(pod *model.Pod, question delivery.Question) (verdict delivery.Verdict) {
		if rows, kept := e.stored[pod.UID]; kept {
			heavy = append(heavy, rows)
		} else if !pod.IsHeavy() {
			verdict = e.judge(pod, question)
		}
		return verdict
	}
	s := report.Take(e.Model, judge, e.Findings.Open, request)
	for _, rows := range heavy {
		s.Volumes, s.Certificates = append(s.Volumes, rows.Volumes...), append(s.Certificates, rows.Certificates...)
	}
	return s
}
