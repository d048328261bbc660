package rules

import (
	"fmt"

	"github.com/mountsight/mountsight/internal/delivery"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/rules/finding"
	"github.com/mountsight/mountsight/pkg/api"
)

func mountDetached(pod *model.Pod, m delivery.FrozenMount) *finding.Finding {
	v := pod.Volumes[m.Volume]
	f := inContainer(m.Reason, m.Cause, pod, m.Container)
	f.Volume, f.Path, f.Subject, f.Object = m.Volume, m.Path, m.Path, v.ObjectOf("")
	if m.NestedIn != "" {
		f.Message = fmt.Sprintf("The mount at %s was nested in the volume at %s, and an update of that volume removed "+
			"its mount point, so the container has lost it.", m.Path, m.NestedIn)
		f.Remedy = "Restart the container to get it back until the next update. For good, mount it outside " +
			m.NestedIn + ", or join both in one projected volume."
		return f
	}
	sees := "keeps old content and will get no update"
	if m.Cause == api.Emptied {
		sees = "is empty and will stay so"
	}
	f.Message = fmt.Sprintf(
		"The volume's directory on the node was removed or replaced under the container, whose %s %s.", m.Path, sees)
	f.Remedy = "Restart the container or replace the pod, once the volume can be written again. " +
		"Neither a reload nor another edit can help."
	return f
}
