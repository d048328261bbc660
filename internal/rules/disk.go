package rules

import (
	"fmt"
	"slices"

	"github.com/mountsight/mountsight/internal/delivery"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/rules/finding"
	"github.com/mountsight/mountsight/pkg/api"
)

// diskVerdict is what package delivery says of a volume's disk hop.
type diskVerdict struct {
	behind  *delivery.StaleDisk
	missing *delivery.MissingSource
}

// volume is what a condition of the disk hop looks at.
type volume struct {
	Node
	pod *model.Pod
	v   *model.Volume
	diskVerdict
	// stale is its VolumeStale/Unknown, if it has no fault with a known cause.
	stale *finding.Finding
}

func (on volume) place() finding.Place { return finding.Place{PodUID: on.pod.UID, Volume: on.v.Name} }

func (on volume) finding(reason api.Reason, cause api.Cause) *finding.Finding {
	f := finding.OnPod(reason, cause, on.pod)
	f.Volume, f.Path, f.Object = on.v.Name, on.v.Dir(), on.v.ObjectOf("")
	return f
}

func (on volume) firstFault() *finding.Finding {
	for _, condition := range diskConditions {
		if f := condition(on); f != nil {
			return f
		}
	}
	return nil
}

// diskFindings gives each volume at most one finding for its disk hop: the one
// nearest to the cause. Those about quotas come before all.
func diskFindings(node Node, quota []finding.Finding) (findings []finding.Finding, down bool) {
	n, taken := node.Model, map[finding.Place]bool{}
	for i := range quota {
		for _, place := range quota[i].Places() {
			taken[place] = taken[place] || ruleFor(&quota[i]).stops == disk
		}
	}
	var rest []volume
	troubled := map[*model.Pod]bool{}
	for _, pod := range n.Pods {
		for _, v := range pod.Volumes {
			on := volume{Node: node, pod: pod, v: v, diskVerdict: node.Memo.disk(pod.UID, v.Name)}
			if !v.Type.BuiltIn() || pod.SeenAt.IsZero() || taken[on.place()] {
				continue
			}
			on.stale = on.firstFault()
			if f := on.stale; f != nil && (f.Reason != api.VolumeStale || f.Cause != api.CauseUnknown) {
				findings, troubled[pod] = append(findings, *f), true
			} else if _, stalled := stalledSince(n, pod, v); stalled || f != nil {
				rest = append(rest, on)
			}
		}
	}
	// One volume that fails can hold up the sync of its whole pod.
	explained := func(on volume) bool { return troubled[on.pod] }
	if f := kubeletDown(n, rest, explained); f != nil {
		return append(findings, *f), true
	}
	for _, on := range rest {
		// After a repair the kubelet still waits out its back-off.
		if mended := on.pod.SourceMendedAt; on.v.LastSync.Before(mended) && n.Now.Sub(mended) < model.KubeletBackoff {
			continue
		}
		if stall := syncStalled(on); stall != nil && (!explained(on) || on.stale != nil) {
			findings = append(findings, *stall)
		} else {
			findings = finding.Append(findings, on.stale)
		}
	}
	return findings, false
}

// kubeletSays adds the kubelet's own words to a message.
func kubeletSays(v *model.Volume) string {
	if v.MountError.Text == "" {
		return ""
	}
	return fmt.Sprintf("; the kubelet says: %s", v.MountError.Text)
}

// NeedMountErrors lists the pods whose FailedMount events would explain a finding
// that holds or soon will. known is set if each such volume has an event already.
func NeedMountErrors(n *model.Node, visit func(pod *model.Pod, known bool)) {
	soon := n.Graces.Sync * 3 / 4
	for _, pod := range n.Pods {
		var troubled []*model.Volume
		for _, v := range pod.Volumes {
			since, watched := silentSince(n, pod, v)
			silent := watched && n.Now.Sub(since) > soon && (n.Kubelet.Running || n.Kubelet.LastSync.After(since))
			if silent || v.Failure != nil || len(v.Undelivered) > 0 && n.Now.Sub(v.Undelivered[0].At) > soon {
				troubled = append(troubled, v)
			}
		}
		if len(troubled) > 0 && pod.Spec != nil && !pod.Terminating() && !pod.Spec.Finished {
			visit(pod, !slices.ContainsFunc(troubled, func(v *model.Volume) bool { return v.MountError.Text == "" }))
		}
	}
}

// NeedKubelet says whether the kubelet has been silent for long enough to ask
// whether its process is still there.
func NeedKubelet(n *model.Node) bool {
	return n.Traced && len(n.Pods) > 0 && n.Now.Sub(n.KubeletQuietSince()) > n.Graces.Sync/2
}
