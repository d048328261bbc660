package engine

import (
	"slices"
	"time"

	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/rules/finding"
	"github.com/mountsight/mountsight/pkg/api"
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
		e.kept = slices.DeleteFunc(e.kept, func(f finding.Finding) bool { return f.PodUID == pod.UID })
		for _, f := range e.Findings.Open {
			if f.PodUID == pod.UID && hopOf(f.Reason) != "" {
				f.Unconfirmed, f.Hold, f.Recheck = true, 0, time.Time{}
				e.kept = append(e.kept, f)
			}
		}
		pod.Shed()
		e.Memo.Forget(pod.UID)
		delete(e.drafted, pod.UID)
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

// keptFindings are those that shed pods had, until there is evidence again.
func (e *Engine) keptFindings() []finding.Finding {
	e.kept = slices.DeleteFunc(
		e.kept,
		func(f finding.Finding) bool { return !stillUnsettled(e.Model.Pods[f.PodUID], f) },
	)
	return e.kept
}

func stillUnsettled(pod *model.Pod, f finding.Finding) bool {
	switch {
	case pod == nil || f.ContainerID != "" && pod.Containers[f.ContainerID] == nil:
		return false
	case f.Severity != api.Info && pod.Accepts(f.Reason, f.Cause, f.Volume):
		return false
	case pod.IsShed() || !pod.SeenAt.After(pod.ResumedAt):
		return true
	default:
		// A scan finds the other faults again. What a process has read shows only when it next reads.
		return hopOf(f.Reason) == api.HopRead && f.ContainerID != "" &&
			!pod.Containers[f.ContainerID].HasOpened(f.Volume, f.Key)
	}
}

func hopOf(reason api.Reason) api.HopName {
	for _, entry := range api.Catalogue() {
		if entry.Reason == reason {
			return entry.Hop
		}
	}
	return ""
}
