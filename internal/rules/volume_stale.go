package rules

import (
	"fmt"
	"slices"

	"github.com/mountsight/mountsight/internal/fact/clock"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/rules/finding"
	"github.com/mountsight/mountsight/internal/view/text"
	"github.com/mountsight/mountsight/pkg/api"
)

func volumeStale(on volume) *finding.Finding {
	n, pod, v := on.Model, on.pod, on.v
	if len(v.Undelivered) == 0 {
		return nil
	}
	watched, ok := comparedSince(n, pod, v)
	if !ok {
		return nil
	}
	f := on.finding(api.VolumeStale, api.CauseUnknown)
	f.Since = clock.Later(v.Undelivered[0].At, watched, pod.FreeSince())
	waited := text.Duration(n.Now.Sub(v.Undelivered[0].At))
	keys := v.Wanted.Differences(v.Content)
	if len(keys) > 0 && f.Object == "" {
		f.Object = v.ObjectOf(keys[0])
	}
	stale := fmt.Sprintf("The disk has differed from the API for %s (%s)", waited, text.List(keys))

	if pod.Terminating() || pod.Stopping() {
		// Under its own subject, so that a pod that restarts instead gets a new grace.
		f.Cause, f.Subject = api.PodTerminating, string(api.PodTerminating)
		f.Message = fmt.Sprintf(
			"The volume has been behind the API for %s, because the kubelet does not update a terminating pod.", waited)
		f.Remedy = "None is needed if the pod ends soon; its replacement gets the new content."
		return f
	}
	for _, source := range v.Wanted.Sources {
		switch object := source.Ref.String(); {
		case source.MissingKey != "":
			f.Cause, f.Object, f.Key = api.MissingKey, object, source.MissingKey
			f.Message = fmt.Sprintf(
				"The volume's items name key %s, which %s has lacked for %s, so every key is frozen%s.", f.Key, object,
				waited, kubeletSays(v))
			f.Remedy = "Put the key back, or take it out of the volume's items and replace the pod."
			return f
		case wasRecreated(v, source, keys):
			f.Cause, f.Object = api.ImmutableRecreated, object
			f.Message = fmt.Sprintf(
				"%s: %s was immutable and has been made again, and the kubelet does not watch an immutable object.",
				stale, object)
			f.Remedy = "Give the new content a new name. Otherwise delete every pod on this node that uses the old " +
				"object, all at once, or restart the kubelet."
			return f
		}
	}
	f.Message = stale + kubeletSays(v) + "."
	f.Remedy = "Check that the kubelet can reach the API server, and read its log; annotating the pod forces a sync."
	if !v.Syncing() {
		f.NotBefore = f.Since.Add(n.Graces.Sync + pod.HookAllowance())
	}
	// If the kubelet has stopped, KubeletDown is about to say so.
	if !n.Kubelet.LastSync.IsZero() {
		f.Seen = clock.Earlier(f.Seen, n.Kubelet.LastSync)
	}
	return f
}

// wasRecreated needs no history for an object that is immutable now: no edit could have made it differ.
func wasRecreated(v *model.Volume, source model.Source, differing []string) bool {
	if source.Version == nil || source.Absent() {
		return false
	}
	old, known := v.Sources[source.Ref.String()]
	mine := func(key string) bool {
		file, wanted := v.Wanted.Files[key]
		return !wanted || file.Ref == source.Ref
	}
	return (known && old.Immutable && old.UID != source.Version.UID || !known && source.Version.Immutable) &&
		slices.ContainsFunc(differing, mine)
}
