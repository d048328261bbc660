package rules

import (
	"fmt"
	"time"

	"github.com/mountsight/mountsight/internal/delivery"
	"github.com/mountsight/mountsight/internal/rules/finding"
	"github.com/mountsight/mountsight/pkg/api"
)

// notRewritten: the writer has read the change, and may have found that the copy would come out the same.
const notRewritten finding.Circumstance = "not rewritten"

func copyStale(s scope) []finding.Finding { return s.eachFile(api.CopyStale, s.staleCopy) }

func (s scope) staleCopy(lag *delivery.Lag) *finding.Finding {
	f, cp := s.fromLag(lag), lag.Copy
	switch {
	case f == nil:
	case lag.Cause == api.InitContainer:
		if cp.State == delivery.Frozen {
			f.NotBefore = time.Time{} // no reload could help
		}
		f.Message = fmt.Sprintf(
			"Key %s changed %s ago, and %s has only the copy %s, which container %s made before it finished",
			lag.Key,
			s.ago(f.Since),
			finding.Who(*f.Process),
			cp.Name,
			cp.WriterTitle,
		)
		f.Remedy = "Replace the pod: a restart of this container alone runs no init " +
			"container. To get updates, mount the volume here, or make the copy in a sidecar."
	case cp.State == delivery.Awaited:
		return nil // the fault is the writer's, and so is the finding
	case cp.State == delivery.Kept:
		f.Circumstance, f.Inconclusive = notRewritten, true
		f.Message = fmt.Sprintf("Key %s changed %s ago, and container %s read it and did not rewrite %s, which %s has",
			lag.Key, s.ago(f.Since), cp.WriterTitle, cp.Name, finding.Who(*f.Process))
		f.Remedy = "See that container's log for whether it needed to. If not, gate with --for=container."
	default:
		f.Message = fmt.Sprintf(
			"Key %s changed %s ago. Container %s wrote %s from it, and %s has not opened that since",
			lag.Key,
			s.ago(f.Since),
			cp.WriterTitle,
			cp.Name,
			reader(lag),
		)
		f.Remedy = tellItToReload + ". Make the writer do so after each write."
		if lag.OnDemand {
			f.Circumstance, f.Message = harmless, f.Message+"; it opens the file only now and then"
		}
		s.noteRefusal(f, lag)
	}
	return f
}
