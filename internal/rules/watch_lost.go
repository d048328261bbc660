package rules

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/rules/finding"
	"github.com/mountsight/mountsight/internal/view/text"
	"github.com/mountsight/mountsight/pkg/api"
)

const watchTheDirectory = "Make the application watch the volume's directory and reload when ..data is replaced"

func watchLost(s scope) []finding.Finding { return s.eachWatcher(lostWatch) }

func lostWatch(s scope, w *model.Watcher) *finding.Finding {
	loss := w.Loss
	if loss == nil || w.Armed(s.Volume) || s.CutOff(loss.Watch.Key) {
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
	case excuse(s, w) != "":
		f.Circumstance, f.Message = harmless, f.Message+excuse(s, w)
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
func excuse(s scope, w *model.Watcher) string {
	switch {
	case s.Container.Polls(s.Volume.Name, w.Process.PID) || s.FileStats.Polls && s.FileStats.Process == w.Process:
		return "; the container polls the volume as well"
	case w.Visitor:
		return "; the process was started by kubectl exec or a probe"
	default:
		return ""
	}
}

// eachWatcher applies a condition to each watcher but a forked child, which shares its parent's instance and fault.
func (s scope) eachWatcher(condition func(scope, *model.Watcher) *finding.Finding) (findings []finding.Finding) {
	for _, w := range s.Watchers {
		if parent := s.Watchers[w.Parent]; parent == nil || !sameWatches(parent, w) {
			findings = finding.Append(findings, condition(s, w))
		}
	}
	return findings
}

func sameWatches(a, b *model.Watcher) bool {
	same := func(x, y model.Watch) bool { return x.FD == y.FD && x.WD == y.WD && x.Inode == y.Inode }
	if a.Loss != nil && b.Loss != nil {
		return same(model.Watch{Watch: a.Loss.Watch}, model.Watch{Watch: b.Loss.Watch})
	}
	return a.Loss == b.Loss && slices.EqualFunc(a.Watches, b.Watches, same)
}
