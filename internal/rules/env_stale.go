package rules

import (
	"fmt"

	"github.com/mountsight/mountsight/internal/delivery"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/rules/finding"
	"github.com/mountsight/mountsight/internal/view/text"
	"github.com/mountsight/mountsight/pkg/api"
)

func envStale(pod *model.Pod, stale delivery.StaleVariables) finding.Finding {
	f := inContainer(api.EnvStale, "", pod, stale.Container)
	f.Object, f.Subject = stale.Ref.String(), stale.Ref.String()
	if len(stale.Keys) == 1 {
		f.Key = stale.Keys[0]
	}
	f.Message = fmt.Sprintf("The container's environment comes from %s, where %s changed after it started.", stale.Ref,
		text.List(stale.Keys))
	f.Remedy = "Restart the pod: a process's environment never changes."
	return *f
}
