package rules

import (
	"cmp"
	"fmt"

	"github.com/mountsight/mountsight/internal/delivery"
	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/internal/rules/finding"
	"github.com/mountsight/mountsight/internal/view/text"
	"github.com/mountsight/mountsight/pkg/api"
)

const watchTheDirectory = "Make the application watch the volume's directory and reload when ..data is replaced"

func watchLost(s scope) []finding.Finding { return s.eachWatcher(lostWatch) }

func lostWatch(s scope, w delivery.Watch) *finding.Finding {
	loss := w.Loss
	if loss == nil {
		return nil
	}
	f := s.finding(api.WatchLost, api.NotRearmed, loss.Watch.Key, w.Process)
	f.Since, f.Seen, f.Subject = loss.At, w.SeenAt, fmt.Sprint(w.Process.PID)
	then := "it has set no new one"
	f.Remedy = "Restart the container to get this change and the next. " + watchTheDirectory + ", or add its watch again after each event."
	if w.RearmErrno != "" {
		f.Cause, then = api.RearmFailed, fmt.Sprintf("its attempt to set a new one failed with %s", w.RearmErrno)
		f.Remedy = "Restart the container. " + watchTheDirectory + ", or keep retrying its watch until that succeeds."
	}
	f.Message = fmt.Sprintf(
		"An update ended the inotify watch of %s on %s %s ago and %s, so it will not hear of the next",
		finding.Who(w.Process), cmp.Or(loss.Watch.Key, layout.DataLink), text.Duration(s.Node.Now.Sub(loss.At)), then)

	switch deadline := loss.At.Add(s.Node.Graces.Reload); {
	case excuse(w) != "":
		f.Circumstance, f.Message = harmless, f.Message+excuse(w)
	case loss.Unwitnessed:
		f.Circumstance = unproven
		f.Message += "; the agent was not looking at the time, so it may have removed the watch itself"
	case w.SeenAt.Before(deadline):
		// It may yet turn out to poll.
		f.Circumstance, f.Recheck = unproven, deadline
	case !s.Node.Traced:
		f.Message += "; without BPF, polling would not show"
	}
	f.Message += "."
	return f
}

// excuse says why a broken watch does no harm, or is "".
func excuse(w delivery.Watch) string {
	switch {
	case w.Polls:
		return "; the container polls the volume as well"
	case w.Outsider:
		return "; the process was started by kubectl exec or a probe"
	default:
		return ""
	}
}

func (s scope) eachWatcher(condition func(scope, delivery.Watch) *finding.Finding) (findings []finding.Finding) {
	for _, w := range s.watches {
		findings = finding.Append(findings, condition(s, w))
	}
	return findings
}
