package quota

import (
	"fmt"
	"maps"
	"slices"

	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/rules/finding"
	"github.com/mountsight/mountsight/pkg/api"
)

// operationsFailed reports each directory's first failure; the rest follow from it.
func (l audit) operationsFailed() []finding.Finding {
	var findings []finding.Finding
	failures := slices.SortedFunc(maps.Values(l.failures), func(a, b *failure) int { return a.Since.Compare(b.Since) })
	for _, failure := range failures {
		pod, path := l.n.Pods[failure.Path.Pod], failure.Path.Relative
		if path == "" {
			pod, path = l.owner(failure.Dev, failure.ID)
		}
		if pod == nil || l.reported[path] {
			continue
		}
		f := l.onDir(api.QuotaOperationFailed, model.ErrnoName(failure.Errno), pod, path)
		f.Since, f.Process = failure.Since, new(failure.Process)
		f.Message = fmt.Sprintf("%s by %s failed with %s for %s", failure.Operation, finding.Who(failure.Process),
			f.Cause, directory{pod: pod, path: path})
		if failure.ID != 0 {
			f.Message += fmt.Sprintf(" (project ID %d)", failure.ID)
		}
		f.Message += ", and has not succeeded since."
		f.Remedy = "Check that the filesystem is mounted with prjquota (ext4 also needs its project feature), " +
			"or turn off the feature gate LocalStorageCapacityIsolationFSQuotaMonitoring."
		if f.Cause == "EPERM" || f.Cause == "EACCES" {
			f.Remedy = "Check the caller's privileges, and the directory's immutable flag (lsattr -d)."
		}
		findings = append(findings, *f)
	}
	return findings
}
