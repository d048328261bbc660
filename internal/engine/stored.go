package engine

import (
	"maps"

	"github.com/mountsight/mountsight/internal/delivery"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/report"
)

// store keeps what a scrape needs of the heavy pods that have just been judged, so that no scrape waits for one.
func (e *Engine) store(judged []*model.Pod) {
	n := e.Model
	maps.DeleteFunc(e.stored, func(uid string, _ *report.Snapshot) bool {
		return n.Pods[uid] == nil || !n.Pods[uid].IsHeavy()
	})
	for _, pod := range judged {
		request := report.Request{Volumes: true, Certificates: true, Rest: []string{pod.UID}}
		e.stored[pod.UID] = report.Take(n, e.judge, e.Findings.Open, request)
	}
}

// scrape answers for a heavy pod as of its last judgement.
func (e *Engine) scrape(request report.Request) *report.Snapshot {
	var stored []*report.Snapshot
	judge := func(pod *model.Pod, question delivery.Question) (verdict delivery.Verdict) {
		if rows := e.stored[pod.UID]; rows != nil {
			stored = append(stored, rows)
		} else if !pod.IsHeavy() {
			verdict = e.judge(pod, question)
		}
		return verdict
	}
	s := report.Take(e.Model, judge, e.Findings.Open, request)
	for _, rows := range stored {
		s.Volumes, s.Certificates = append(s.Volumes, rows.Volumes...), append(s.Certificates, rows.Certificates...)
	}
	return s
}
