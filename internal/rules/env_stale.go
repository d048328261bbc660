package rules

import (
	"fmt"

	"github.com/mountsight/mountsight/internal/delivery"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/rules/finding"
	"github.com/mountsight/mountsight/internal/view/text"
	"github.com/mountsight/mountsight/pkg/api"
)

func envStale(judge delivery.Judge, pod *model.Pod, c *model.Container) (findings []finding.Finding) {
	for ref, keys := range judge.ChangedEnv(c) {
		f := inContainer(api.EnvStale, "", pod, c)
		f.Object, f.Subject = ref.String(), ref.String()
		if len(keys) == 1 {
			f.Key = keys[0]
		}
		f.Message = fmt.Sprintf("The container's environment comes from %s, where %s changed after it started.", ref,
			text.List(keys))
		f.Remedy = "Restart the pod (kubectl rollout restart): a process's environment never changes."
		findings = append(findings, *f)
	}
	return findings
}
