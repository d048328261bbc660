package engine

import (
	"slices"
	"time"

	"github.com/mountsight/mountsight/internal/finding"
	"github.com/mountsight/mountsight/internal/model"
)

const (
	// leastShed keeps ordinary pods from paying for memory that is not theirs.
	leastShed = 256 << 10
	// shedFor keeps a pod from being shed and resumed in turn.
	shedFor = 5 * time.Minute
	// resumeGap lets one pod grow back to its cost before there seems to be room for the next.
	resumeGap = time.Minute
)

// Shed stops following the costliest pods, until about this many bytes are free.
func (e *Engine) Shed(bytes int) (shed []model.Costed) {
	for _, pod := range e.Model.Costliest() {
		if bytes <= 0 || pod.Bytes < leastShed {
			break
		}
		for _, f := range e.Findings.Open {
			if f.PodUID == pod.UID && f.ContainerID != "" {
				f.Unconfirmed, f.Hold, f.Recheck = true, 0, time.Time{}
				e.kept = append(e.kept, f)
			}
		}
		pod.Shed()
		e.Memo.Forget(pod.UID)
		shed, bytes = append(shed, pod), bytes-pod.Bytes
	}
	return shed
}

// Resume follows one shed pod again, if one fits in this many bytes.
func (e *Engine) Resume(bytes int) *model.Pod {
	if e.Model.Now.Sub(e.resumedAt) < resumeGap {
		return nil
	}
	for _, pod := range e.Model.Pods {
		if pod.IsShed() && pod.ShedCost <= bytes && e.Model.Now.Sub(pod.ShedAt) >= shedFor {
			pod.Resume()
			e.resumedAt = e.Model.Now
			return pod
		}
	}
	return nil
}

// keptFindings last as long as their pod is shed and their container runs.
func (e *Engine) keptFindings() []finding.Finding {
	e.kept = slices.DeleteFunc(e.kept, func(f finding.Finding) bool {
		pod := e.Model.Pods[f.PodUID]
		return pod == nil || !pod.IsShed() || pod.Containers[f.ContainerID] == nil
	})
	return e.kept
}
