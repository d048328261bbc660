package rules

import (
	"fmt"

	"github.com/mountsight/mountsight/internal/delivery"
	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/rules/finding"
	"github.com/mountsight/mountsight/pkg/api"
)

func mountDetached(_ delivery.Judge, pod *model.Pod, c *model.Container) (findings []finding.Finding) {
	for _, m := range c.Mounts {
		if m.Detached {
			findings = append(findings, *detached(pod, c, m))
		}
	}
	return findings
}

func detached(pod *model.Pod, c *model.Container, m fact.Mount) *finding.Finding {
	v := pod.Volumes[m.Volume]
	f := inContainer(api.MountDetached, api.Frozen, pod, c)
	f.Volume, f.Path, f.Subject, f.Object = m.Volume, m.Path, m.Path, v.ObjectOf("")
	if m.NestedIn != "" {
		f.Cause = api.Nested
		f.Message = fmt.Sprintf("The mount at %s was nested in the volume at %s, and an update of that volume removed "+
			"its mount point, so the container has lost it.", m.Path, m.NestedIn)
		f.Remedy = "Restart the container to get it back until the next update. For good, mount it outside " +
			m.NestedIn + ", or join both in one projected volume."
		return f
	}
	sees := "keeps old content and will get no update"
	// A directory is emptied before it is deleted; a tmpfs is unmounted first.
	if m.View != nil && len(m.View.Files) == 0 || m.View == nil && (v == nil || v.Type == layout.ConfigMap) {
		f.Cause, sees = api.Emptied, "is empty and will stay so"
	}
	f.Message = fmt.Sprintf(
		"The volume's directory on the node was removed or replaced under the container, whose %s %s.", m.Path, sees)
	f.Remedy = "Restart the container or replace the pod, once the volume can be written again. " +
		"Neither a reload nor another edit can help."
	return f
}
