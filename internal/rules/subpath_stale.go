package rules

import (
	"fmt"

	"github.com/mountsight/mountsight/internal/delivery"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/rules/finding"
	"github.com/mountsight/mountsight/internal/view/text"
	"github.com/mountsight/mountsight/pkg/api"
)

func subPathStale(pod *model.Pod, m delivery.FrozenMount) *finding.Finding {
	v, keys := pod.Volumes[m.Volume], m.Keys
	f := inContainer(m.Reason, m.Cause, pod, m.Container)
	f.Volume, f.Key, f.Path, f.Subject, f.Object = v.Name, m.SubPath, m.Path, m.Path, v.ObjectOf(keys[0])
	f.Message = fmt.Sprintf(
		"The subPath mount at %s still has the bytes that the container started with, and the volume's differ (%s).",
		m.Path, text.List(keys))
	if m.Cause == api.Emptied {
		f.Message = fmt.Sprintf(
			"An update deleted the directory behind the subPath mount at %s, which is now empty (it should hold %s).",
			m.Path, text.List(keys))
	}
	f.Remedy = "Restart the container; a signal or a reload would only read the same mount. " +
		"To get updates, mount the volume without subPath."
	return f
}
