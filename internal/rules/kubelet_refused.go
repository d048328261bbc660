package rules

import (
	"fmt"
	"strings"

	"github.com/mountsight/mountsight/internal/rules/finding"
	"github.com/mountsight/mountsight/internal/view/text"
	"github.com/mountsight/mountsight/pkg/api"
)

// kubeletRefused makes no failing call and leaves the disk consistent, so only
// the kubelet's own event tells it from any other stall.
func kubeletRefused(on volume) *finding.Finding {
	n, pod, v := on.Model, on.pod, on.v
	says := v.MountError.Text
	if !strings.Contains(says, "requesting quota on existing directory") &&
		!strings.Contains(says, "attempt to reassign project ID") {
		return nil
	}
	since, watched := silentSince(n, pod, v)
	if !watched && len(v.Undelivered) > 0 && !pod.Ending() {
		since, watched = v.Undelivered[0].At, true
	}
	if !watched {
		return nil
	}
	f := on.finding(api.QuotaOwnerConflict, api.KubeletRefused)
	f.Since = since
	f.Message = fmt.Sprintf(
		"The kubelet has refused for %s to set up this volume, because it takes project ID %d for another pod's%s.",
		text.Duration(n.Now.Sub(since)), on.Quotas.IDOf(pod, v), kubeletSays(v))
	f.Remedy = "Upgrade the kubelet to 1.24.13, 1.25.9, 1.26.4, 1.27.0 or later, or turn off the feature gate " +
		"LocalStorageCapacityIsolationFSQuotaMonitoring. Restarting the kubelet does not help."
	return f
}
