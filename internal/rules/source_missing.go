package rules

import (
	"fmt"
	"time"

	"github.com/mountsight/mountsight/internal/fact/clock"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/rules/finding"
	"github.com/mountsight/mountsight/internal/view/text"
	"github.com/mountsight/mountsight/pkg/api"
)

func sourceMissing(on volume) *finding.Finding {
	n, pod, v := on.Model, on.pod, on.v
	watched, ok := comparedSince(n, pod, v)
	if !ok || pod.Terminating() || pod.Stopping() {
		return nil
	}
	for _, source := range v.Wanted.Sources {
		if !source.Absent() {
			continue
		}
		_, delivered := v.Sources[source.Ref.String()]
		outlived := n.Cluster.Objects[source.Ref].Existed && source.Version.At.After(v.KnownSince)
		// A volume with a required source could not have been written without it.
		if source.Optional && !delivered && !outlived {
			continue
		}
		f := on.finding(api.SourceMissing, api.Frozen)
		// The grace covers an object that is deleted and made again, and a namespace that is going away.
		f.Object, f.Since = source.Ref.String(), clock.Later(source.Version.At, watched)
		gone := fmt.Sprintf("%s has been gone for %s", f.Object, text.Duration(n.Now.Sub(source.Version.At)))
		f.Message = gone + ", so the volume keeps its old content and takes no more updates" + kubeletSays(v) + "."
		f.Remedy = "Create " + f.Object + " again; until then no replacement for this pod can start."
		if source.Optional && len(v.Undelivered) == 0 {
			f.Cause = api.Emptied
			f.Message = gone + ", and as it is optional the kubelet has removed its files from the volume."
		}
		if source.Optional {
			f.Remedy = "Create " + f.Object + " again, or replace the pod if it is meant to run without it."
		}
		return f
	}
	return nil
}

// comparedSince says whether the volume can be held against the API now, and
// since when: the kubelet could no more have caught up during an outage than we.
func comparedSince(n *model.Node, pod *model.Pod, v *model.Volume) (time.Time, bool) {
	if !n.Cluster.Connected() || v.Wanted == nil || !v.Present || pod.Spec.Finished {
		return time.Time{}, false
	}
	since := n.Cluster.Since
	for _, source := range v.Wanted.Sources {
		if source.Version == nil {
			continue
		}
		if n.Cluster.Uncompared(source.Ref) != "" {
			return time.Time{}, false
		}
		since = clock.Later(since, n.Cluster.Objects[source.Ref].Since)
	}
	return since, true
}
