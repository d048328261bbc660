package rules

import (
	"cmp"
	"fmt"

	"github.com/mountsight/mountsight/internal/fact/clock"
	"github.com/mountsight/mountsight/internal/rules/finding"
	"github.com/mountsight/mountsight/internal/view/text"
	"github.com/mountsight/mountsight/pkg/api"
)

func volumeStale(on volume) *finding.Finding {
	n, pod, v, disk := on.Model, on.pod, on.v, on.behind
	if disk == nil {
		return nil
	}
	f := on.finding(api.VolumeStale, disk.Cause)
	f.Since, f.Object, f.Key = disk.Since, cmp.Or(disk.Object, f.Object), disk.Key
	waited, keys := text.Duration(n.Now.Sub(disk.ChangedAt)), disk.Keys
	if len(keys) > 0 && f.Object == "" {
		f.Object = v.ObjectOf(keys[0])
	}
	stale := fmt.Sprintf("The disk has differed from the API for %s (%s)", waited, text.List(keys))

	switch disk.Cause {
	case api.PodTerminating:
		// Under its own subject, so that a pod that restarts instead gets a new grace.
		f.Subject = string(api.PodTerminating)
		f.Message = fmt.Sprintf(
			"The volume has been behind the API for %s, because the kubelet does not update a terminating pod.", waited)
		f.Remedy = "None is needed if the pod ends soon; its replacement gets the new content."
		return f
	case api.MissingKey:
		f.Message = fmt.Sprintf("The volume's items name key %s, which %s has lacked for %s, so every key is frozen%s.",
			f.Key, f.Object, waited, kubeletSays(v))
		f.Remedy = "Put the key back, or take it out of the volume's items and replace the pod."
		return f
	case api.ImmutableRecreated:
		f.Message = fmt.Sprintf(
			"%s: %s was immutable and has been made again, and the kubelet does not watch an immutable object.",
			stale, f.Object)
		f.Remedy = "Give the new content a new name. Otherwise delete every pod on this node that uses the old " +
			"object, all at once, or restart the kubelet."
		return f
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
