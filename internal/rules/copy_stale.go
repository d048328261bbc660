package rules

import (
	"fmt"
	"time"

	"github.com/mountsight/mountsight/internal/delivery"
	"github.com/mountsight/mountsight/internal/rules/finding"
	"github.com/mountsight/mountsight/pkg/api"
)

func copyStale(s scope) (findings []finding.Finding) {
	for _, lags := range s.lags {
		if lags[0].Copy != nil {
			findings = finding.Append(findings, worst(lags, s.staleCopy))
		}
	}
	return findings
}

func (s scope) staleCopy(lag *delivery.Lag) *finding.Finding {
	f := s.fromLag(api.CopyStale, lag)
	if f == nil {
		return nil
	}
	cp := lag.Copy
	f.Path = cp.Path
	if lag.Cause == api.InitContainer {
		if lag.Frozen {
			f.NotBefore = time.Time{} // no reload could help
		}
		f.Message = fmt.Sprintf("Key %s changed %s ago, and this container has only the copy %s, "+
			"which container %s made before it finished", lag.Key, s.ago(f.Since), cp.Place.Name, cp.WriterTitle())
		f.Remedy = "Replace the pod (kubectl rollout restart): a restart of this container alone runs no init " +
			"container. " +
			"To get updates, mount the volume here, or make the copy in a sidecar."
		return f
	}
	f.Message = fmt.Sprintf("Container %s wrote %s from the new %s %s ago, and %s has not opened it since",
		cp.WriterTitle(), cp.Place.Name, lag.Key, s.ago(f.Since), reader(lag))
	f.Remedy = tellItToReload + ". Make the sidecar do so after each write."
	switch {
	case lag.OnDemand:
		f.Circumstance, f.Message = harmless, f.Message+"; it opens the file only now and then"
	case lag.Draining:
		f.Circumstance, f.Message = harmless, f.Message+"; a newer process has taken its place"
	case !lag.Wanted:
		f.Circumstance, f.Message = unproven, f.Message+"; it was never seen to"
	}
	return f
}
