package rules

import (
	"cmp"
	"fmt"
	"path"

	"github.com/mountsight/mountsight/internal/rules/finding"
	"github.com/mountsight/mountsight/pkg/api"
)

func writeFailed(on volume) *finding.Finding {
	v := on.v
	failure := v.Failure
	if failure == nil || failure.Errno == "" {
		return nil
	}
	f := on.finding(api.WriteFailed, failure.Errno)
	f.Since, f.Path = failure.Since, path.Join(f.Path, failure.Inside)
	if failure.Process.PID != 0 {
		f.Process = &failure.Process
	}
	switch {
	case !failure.Inferred:
		f.Message = fmt.Sprintf("The kubelet's %s of %s failed with %s", failure.Step,
			cmp.Or(failure.Inside, "the volume's directory"), failure.Errno)
	case failure.Errno == api.CauseUnknown:
		f.Message = "The kubelet abandoned a write before its commit, with an error that this tracer cannot see"
	default:
		f.Message = fmt.Sprintf(
			"The kubelet abandoned a write before its commit, and the filesystem's state implies %s", failure.Errno)
	}
	if failure.Count > 1 {
		f.Message += fmt.Sprintf(" (%d attempts)", failure.Count)
	}
	f.Message += ", and no write or sync has succeeded since" + kubeletSays(v) + "."

	switch failure.Errno {
	case "ENOSPC", "EDQUOT":
		f.Remedy = "Free space or inodes on the volume's filesystem (for a Secret: its tmpfs)."
	case "EPERM", "EACCES":
		f.Remedy = "Look for an immutable flag (lsattr, then chattr -i) or a security policy on the volume's directory."
	case "EROFS", "EIO":
		f.Remedy = "Check the node's disk and kernel log, and drain the node if the filesystem has gone read-only."
	case "EEXIST":
		f.Remedy = "Remove the leftover ..data_tmp link from the volume's directory."
	default:
		f.Remedy = "Read the pod's FailedMount event or the kubelet's log for the error, and remove its cause."
	}
	f.Remedy += " The kubelet retries by itself; restart any container that is then reported as MountDetached."
	return f
}
