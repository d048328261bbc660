package orphan

import (
	"cmp"
	"fmt"

	"github.com/mountsight/mountsight/internal/fact"

	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/rules/finding"
	"github.com/mountsight/mountsight/internal/view/text"
	"github.com/mountsight/mountsight/pkg/api"
)

// MayBeStarting marks a pod that only its missing log directory shows to be dead.
const MayBeStarting finding.Circumstance = "may be starting"

func (r *remains) orphanedPod(n *model.Node, pod *model.Pod) *finding.Finding {
	blocker := pod.Blocker
	// Once its blocker has been removed, the kubelet needs time to sweep the rest.
	if blocker == nil || blocker.Cause == "" && n.Now.Sub(r.blockedAt) < n.Graces.Orphan {
		return nil
	}
	f := finding.OnPod(api.OrphanedPod, cmp.Or(blocker.Cause, api.NotEmpty), pod)
	// Once the blocker has been removed, the kubelet gets a new grace to sweep up.
	if blocker.Cause == "" {
		f.Subject = "unblocked"
	}
	if n.Once {
		f.Since = pod.Modified
	}
	path, removal := r.longestRemoval(n, pod)

	var why string
	switch {
	case n.Cluster.Connected() && pod.Terminating():
		// A finalizer can keep a pod, and so its emptied directory, for as long as it likes.
		f.Since = pod.Spec.Deadline.Add(-n.Skew)
		if blocker.Cause == "" {
			return nil
		}
		why = fmt.Sprintf("The pod is %s past its deletion deadline and has no process",
			text.Duration(n.Now.Sub(f.Since)))
	case pod.Spec != nil:
		return nil
	case n.Cluster.Connected() && !layout.IsStaticPod(pod.UID):
		why = "The pod has no process and is not in the API"
	case removal != nil:
		f.Since = removal.First
		why = fmt.Sprintf("The pod has no process, and the kubelet has failed for %s to remove its directory (%s)",
			text.Duration(n.Now.Sub(removal.First)), model.ErrnoName(removal.Errno))
	case !pod.HasLogs:
		f.Circumstance, why = MayBeStarting, "The pod has neither a process nor a log directory"
	default:
		return nil
	}

	if blocker.Cause != "" || removal == nil {
		path = blocker.Path
	}
	place, _ := layout.Parse(path)
	f.Path, f.Volume = n.PodsDir+"/"+path, place.Volume
	what, remedy := describeBlocker(pod)
	f.Message = fmt.Sprintf("%s; its directory, last changed %s ago, %s.", why, text.Duration(n.Now.Sub(pod.Modified)),
		fmt.Sprintf(what, f.Path))
	f.Remedy = remedy
	if len(blocker.Keepers) > 0 {
		f.Process = new(blocker.Keepers[0].Process)
		f.Message += " The mount is kept busy by " + keepers(n, blocker.Keepers) + "."
		f.Remedy = "First stop or restart " + finding.Who(*f.Process) + ", so that the kubelet can unmount. " +
			"If that is not enough: " + remedy
	}
	if f.Circumstance == MayBeStarting {
		f.Remedy = "First confirm with kubectl that the pod is gone, and not still starting. " + remedy
	}
	return f
}

func keepers(n *model.Node, all []fact.Keeper) string {
	names := make([]string, len(all))
	for i, keeper := range all {
		names[i] = finding.Who(keeper.Process)
		if pod := n.Pods[keeper.Pod]; pod != nil {
			names[i] += " in pod " + pod.Title()
		}
	}
	return text.List(names)
}

// longestRemoval finds a path that has resisted removal for the grace, and still does.
func (r *remains) longestRemoval(n *model.Node, pod *model.Pod) (path string, longest *removal) {
	for _, v := range pod.Volumes {
		if v.Failure != nil {
			return "", nil // the kubelet is tearing down a failed write, not a pod
		}
	}
	for _, candidate := range model.SortedKeys(r.removals) {
		run := r.removals[candidate]
		persists := run.Last.Sub(run.First) >= n.Graces.Orphan && n.Now.Sub(run.Last) < model.KubeletBackoff
		if persists && len(candidate) > len(path) {
			path, longest = candidate, run
		}
	}
	return path, longest
}

// describeBlocker's first result has a verb for the path.
func describeBlocker(pod *model.Pod) (what, remedy string) {
	const sweeps = " The kubelet then removes the rest."
	switch b := pod.Blocker; {
	case b.Cause == api.StillMounted && b.Data:
		return "is held by a mount at %s", "Do not delete anything: that would destroy live data on the mounted volume. Unmount it first." + sweeps
	case b.Cause == api.StillMounted:
		return "is held by a tmpfs at %s", "Unmount it before deleting anything; it holds only the kubelet's copy of the data, so that is safe." + sweeps
	case b.Data:
		return "is held by %s, which may be application data", "Not safe to delete unseen: it was written where a volume should have been mounted. Copy it away, then remove it." + sweeps
	case b.Cause == api.SubPathFile:
		return "is held by the subPath placeholder file %s, which rmdir cannot remove",
			"Safe to delete that file: nothing is mounted on it." + sweeps + " Kubelets from 1.27.12, 1.28.8, 1.29.3 and 1.30 do so themselves."
	case b.Cause == api.CSIMetadata:
		return "is held by the CSI driver's leftover %s", "Safe to delete that file, as nothing is mounted; check that the driver has detached the volume." + sweeps
	case b.Cause == api.NotEmpty:
		return "is held by %s", "Safe to delete that path, as nothing is mounted under the pod (lsattr shows an immutable flag)." + sweeps
	default:
		return "is still there, at %s", "Nothing is mounted under it, so it is safe to delete; the kubelet's log should say why it has not."
	}
}
