// Package rules turns the judgement of deliveries, and the state of the node, into
// findings. Each condition is a pure function in a file of its own, which also
// words the message and the remedy. table.go gives it a severity and a grace, and
// this file says which conditions run and what hides what.
package rules

import (
	"cmp"
	"slices"

	"github.com/mountsight/mountsight/internal/delivery"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/rules/finding"
	"github.com/mountsight/mountsight/internal/rules/orphan"
	"github.com/mountsight/mountsight/internal/rules/quota"
	"github.com/mountsight/mountsight/internal/rules/registration"
	"github.com/mountsight/mountsight/pkg/api"
)

// Node is all that the rules look at.
type Node struct {
	Model   *model.Node
	Quotas  *quota.Ledger
	Orphans *orphan.Tracker
	Plugins *registration.Registry
	Memo    *Memo
}

// Conditions, by what they look at.
var (
	// A volume gets only the first of these that holds: the nearest to the cause.
	diskConditions = []func(volume) *finding.Finding{
		kubeletRefused, writeFailed, swapIncomplete, sourceMissing, volumeStale,
	}
	// These say nothing of a key that cannot reach the container.
	useConditions = []func(scope) []finding.Finding{
		watchLost, watchIneffective, reloadMissed, copyStale, credentialExpiring,
	}
)

// Suspicions runs every rule. Those about a pod's containers answer as of the last Memo.Refresh.
func Suspicions(node Node) []finding.Finding {
	n := node.Model
	inPods, findings := node.Memo.suspicions(), node.Quotas.Suspicions()
	onDisk, kubeletDown := diskFindings(node, findings)
	findings = slices.Concat(
		findings,
		onDisk,
		inPods,
		restartedOnUpdate(n),
		namespacesIgnoreUnknown(n),
		node.Orphans.Suspicions(),
		node.Plugins.Suspicions(),
	)
	if kubeletDown {
		findings = slices.DeleteFunc(findings, awaitsKubelet)
	}
	if !n.SeesPods() {
		findings = slices.DeleteFunc(findings, restsOnAbsence)
	}
	for i := range findings {
		grade(n, &findings[i])
	}
	return findings
}

// awaitsKubelet lists what a stopped kubelet hides: it is one finding, whatever else it fails to do.
func awaitsKubelet(f finding.Finding) bool {
	return f.Reason == api.OrphanedPod || f.Cause == api.NoHandshake || f.Cause == api.MissingFromCSINode
}

// restsOnAbsence lists what an agent would report only because it cannot see the node's processes.
func restsOnAbsence(f finding.Finding) bool {
	return f.Reason == api.OrphanedPod || f.Reason == api.SyncStalled || f.Reason == api.PluginNotRegistered
}

func judgePod(n *model.Node, pod *model.Pod) memo {
	verdict := delivery.Of(n, pod, delivery.Question{NoDeliveries: true, Trouble: true})
	m := memo{at: n.Now, findings: finding.Append(nil, podIgnoresUnknown(pod))}
	for _, mount := range verdict.Mounts {
		if mount.Reason == api.MountDetached {
			m.findings = append(m.findings, *mountDetached(pod, mount))
		} else {
			m.findings = append(m.findings, *subPathStale(pod, mount))
		}
	}
	for _, stale := range verdict.Variables {
		m.findings = append(m.findings, envStale(pod, stale))
	}
	for _, refused := range verdict.Refused {
		m.findings = append(m.findings, watchFailed(n, pod, refused))
	}
	for i := range verdict.Volumes {
		m.addVolume(n, pod, &verdict.Volumes[i])
	}
	for i := range m.findings {
		reword(pod, &m.findings[i])
	}
	return m
}

func (m *memo) addVolume(n *model.Node, pod *model.Pod, v *delivery.Volume) {
	if v.Stale != nil || v.Missing != nil {
		if m.disks == nil {
			m.disks = map[string]diskVerdict{}
		}
		m.disks[v.Name] = diskVerdict{v.Stale, v.Missing}
	}
	if v.Content == nil || len(v.Keys)+len(v.Watches) == 0 {
		return
	}
	for _, c := range pod.Containers {
		s := newScope(n, pod, c, v)
		for _, condition := range useConditions {
			m.findings = append(m.findings, gravest(condition(s))...)
		}
	}
}

// maxOfOneKind bounds the findings of one reason for one container and volume. A process
// that misses 4,000 keys has one fault, and the hops of the other keys stay pending.
const maxOfOneKind = 16

func gravest(findings []finding.Finding) []finding.Finding {
	if len(findings) <= maxOfOneKind {
		return findings
	}
	slices.SortFunc(findings, func(a, b finding.Finding) int {
		return cmp.Or(ruleFor(&b).severity.Rank()-ruleFor(&a).severity.Rank(), a.Since.Compare(b.Since),
			cmp.Compare(a.Subject, b.Subject))
	})
	return findings[:maxOfOneKind]
}

// grade applies the table, and the pod's own wishes.
func grade(n *model.Node, f *finding.Finding) {
	r := ruleFor(f)
	f.Severity, f.Hold, f.Stops = r.severity, r.grace(n.Graces), r.stops
	// It outlasted its grace before the events were missed, and nothing can confirm it again.
	if f.Unconfirmed && f.NotBefore.IsZero() {
		f.Hold = 0
	}
	if pod := n.Pods[f.PodUID]; pod != nil && pod.Accepts(f.Reason, f.Cause, f.Volume) {
		f.Severity, f.Accepted = info, true
	}
}

func inContainer(reason api.Reason, cause api.Cause, pod *model.Pod, c *model.Container) *finding.Finding {
	f := finding.OnPod(reason, cause, pod)
	f.Container, f.ContainerID = c.Title(), c.ID
	return f
}
