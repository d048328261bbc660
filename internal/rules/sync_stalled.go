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

// silentSince says whether the kubelet should be syncing the volume, and since
// when it is known not to have.
func silentSince(n *model.Node, pod *model.Pod, v *model.Volume) (time.Time, bool) {
	running := !pod.RunningSince.IsZero() && (pod.Spec == nil || pod.Spec.Running)
	if !n.Traced || !v.Type.BuiltIn() || !v.Present || !running || pod.Ending() {
		return time.Time{}, false
	}
	return v.UnsyncedSince(), true
}

// nodeSilent says whether no volume at all has been synced for the grace, and
// the kubelet's process has been looked for since it fell silent.
func nodeSilent(n *model.Node) bool {
	return n.Coverage.Until.Sub(n.KubeletQuietSince()) >= n.Graces.Sync &&
		n.Kubelet.At.Sub(n.KubeletQuietSince()) > n.Graces.Sync/2
}

// stalledSince measures a volume's silence by the kubelet's other syncs, so that
// the volumes of a kubelet that has just stopped are not reported one by one.
func stalledSince(n *model.Node, pod *model.Pod, v *model.Volume) (time.Time, bool) {
	since, watched := silentSince(n, pod, v)
	until := n.Kubelet.LastSync
	if nodeSilent(n) {
		until = n.Coverage.Until
	}
	return since, watched && until.Sub(since) >= n.Graces.Sync+pod.HookAllowance()
}

func syncStalled(on volume) *finding.Finding {
	n, pod, v := on.Model, on.pod, on.v
	since, stalled := stalledSince(n, pod, v)
	if !stalled {
		return nil
	}
	f := on.finding(api.SyncStalled, api.CauseUnknown)
	f.Since, f.Seen = since, clock.Earlier(f.Seen, n.Coverage.Until)
	f.Message = fmt.Sprintf("The kubelet has not checked this volume for %s, so no change can reach it",
		text.Duration(n.Now.Sub(since)))
	f.Remedy = "Read the pod's FailedMount events (kubectl describe pod): " +
		"a deleted source or a missing key is the usual cause."
	if id := on.Quotas.IDOf(pod, v); id != 0 && v.MountError.Text == "" {
		f.Message += fmt.Sprintf(
			"; it has project ID %d, so suspect the kubelet's \"requesting quota on existing directory\" bug", id)
	}
	f.Message += kubeletSays(v) + "."
	return f
}

func kubeletDown(n *model.Node, volumes []volume, explained func(volume) bool) *finding.Finding {
	if !n.Traced || !nodeSilent(n) {
		return nil
	}
	f := finding.OnNode(api.SyncStalled, api.KubeletDown)
	pods, unexplained := map[*model.Pod]bool{}, 0
	for _, on := range volumes {
		if _, stalled := stalledSince(n, on.pod, on.v); !stalled {
			continue
		}
		f.Involves = append(f.Involves, on.place())
		if !explained(on) {
			pods[on.pod] = true
			unexplained++
		}
	}
	// A live kubelet that neglects its only pod is more likely stuck on that pod.
	if n.Kubelet.Process.Name == "kubelet" || n.Kubelet.Process.Name == "" {
		unexplained = len(pods)
	}
	if len(f.Involves) == 0 || n.Kubelet.Running && unexplained < 2 {
		return nil
	}
	state := "its process is gone or stopped"
	if n.Kubelet.Running {
		state = "its process is still there"
	}
	f.Since, f.Seen = n.KubeletQuietSince(), n.Coverage.Until
	f.Message = fmt.Sprintf("The kubelet has checked none of this node's %d volumes for %s, and %s.", len(f.Involves),
		text.Duration(n.Now.Sub(f.Since)), state)
	f.Remedy = "Check the kubelet's service and log, and restart it; " +
		"no ConfigMap, Secret or token on this node is updated meanwhile."
	return f
}
