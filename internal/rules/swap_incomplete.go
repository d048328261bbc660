package rules

import (
	"fmt"
	"path"

	"github.com/mountsight/mountsight/internal/rules/finding"
	"github.com/mountsight/mountsight/pkg/api"
)

func swapIncomplete(on volume) *finding.Finding {
	pod, v := on.pod, on.v
	// A teardown that is stuck halfway is OrphanedPod's to report.
	if v.Fault == "" ||
		pod.Blocker != nil && (!pod.HasLogs && pod.Spec == nil && v.Fault == api.DanglingData || pod.Ending()) {
		return nil
	}
	// Thousands of keys take a busy node a while to link.
	if v.Fault == api.KeyLinkMissing && on.Model.Now.Sub(v.LinkedAt) < on.Model.Graces.Settle {
		return nil
	}
	f := on.finding(api.SwapIncomplete, v.Fault)
	f.Path, f.Sighting = path.Join(f.Path, v.FaultAt), string(v.Fault)+v.Latest
	switch v.Fault {
	case api.LeftoverTmpLink:
		f.Message = "An interrupted update left the link ..data_tmp behind, so the kubelet's next write will fail " +
			"and tear the volume down."
		f.Remedy = "Delete that link now, or replace the pod."
	case api.DanglingData:
		f.Message = fmt.Sprintf("The link %s leads nowhere, so containers cannot open what it should hold.", v.FaultAt)
		f.Remedy = "Annotate the pod to make the kubelet write the volume again; if it stays broken, replace the pod."
	default:
		f.Key = v.FaultAt
		f.Message = fmt.Sprintf(
			"Key %s is in the current generation but has no link in the volume, so containers cannot see it.",
			v.FaultAt)
		f.Remedy = "Replace the pod if a directory has the key's name, as when a subPath named it before it existed. " +
			"Otherwise kubelet 1.30 and later add the link at the next sync, and an older one at the next edit."
	}
	return f
}
