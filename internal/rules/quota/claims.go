package quota

import (
	"fmt"
	"slices"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/clock"
	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/rules/finding"
	"github.com/mountsight/mountsight/internal/view/text"
	"github.com/mountsight/mountsight/pkg/api"
)

// claim is a local persistent volume, in one of the pods that use it.
type claim struct {
	pod *model.Pod
	fact.LocalVolume
}

// sharedByClaims finds two local persistent volumes that have one project ID.
func (l *Ledger) sharedByClaims() (findings []finding.Finding) {
	owners := map[projectKey][]claim{}
	for _, uid := range model.SortedKeys(l.local) {
		for _, v := range l.local[uid] {
			key := projectKey{v.Origin.Dev, v.ID}
			// Pods can share a volume, and one volume can be a part of another.
			same := func(other claim) bool {
				return layout.Within(other.Origin.Path, v.Origin.Path) ||
					layout.Within(v.Origin.Path, other.Origin.Path)
			}
			if !slices.ContainsFunc(owners[key], same) {
				owners[key] = append(owners[key], claim{l.n.Pods[uid], v})
			}
		}
	}
	for key, claims := range owners {
		if len(claims) > 1 {
			findings = append(findings, *sharedByClaims(key, claims))
		}
	}
	return findings
}

func sharedByClaims(key projectKey, claims []claim) *finding.Finding {
	f := finding.OnPod(api.QuotaOwnerConflict, api.SharedProjectID, claims[0].pod)
	f.Volume, f.Subject = claims[0].Name, fmt.Sprint("claims", key)
	var names []string
	for _, c := range claims {
		names, f.Seen = append(names, c.String()), clock.Earlier(f.Seen, c.pod.SeenAt)
		f.Involves = append(f.Involves, finding.Place{PodUID: c.pod.UID, Volume: c.Name})
	}
	f.Message = fmt.Sprintf("Project ID %d is on both %s and %s, so they share one limit and each is charged for the "+
		"other's files.", key.id, names[0], text.List(names[1:]))
	f.Remedy = "Give one of the directories an unused ID and its own limit (xfs_quota -x -c 'project -s'). " +
		"Replacing a pod does not help. The provisioner may have made both volumes at the same moment."
	return f
}

func (c claim) String() string {
	for _, container := range c.pod.ContainerSpecs() {
		for _, declared := range container.Mounts {
			here := func(m fact.MountHint) bool { return m.Container == container.Name && m.Path == declared.Path }
			if name := c.pod.Spec.Claims[declared.Volume]; name != "" && slices.ContainsFunc(c.Mounts, here) {
				return fmt.Sprintf("claim %s/%s (persistent volume %s)", c.pod.Namespace, name, c.Name)
			}
		}
	}
	return fmt.Sprintf("persistent volume %s of pod %s", c.Name, c.pod.Title())
}
