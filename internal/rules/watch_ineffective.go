package rules

import (
	"cmp"
	"fmt"

	"github.com/mountsight/mountsight/internal/delivery"
	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/internal/rules/finding"
	"github.com/mountsight/mountsight/pkg/api"
)

func watchIneffective(s scope) []finding.Finding { return s.eachWatcher(ineffectiveWatch) }

func ineffectiveWatch(s scope, w delivery.Watch) *finding.Finding {
	watch := w.Useless
	if watch == nil {
		return nil
	}
	name := cmp.Or(watch.Key, layout.DataLink)
	f := s.finding(api.WatchIneffective, api.DeletedInode, watch.Key, w.Process)
	f.Seen, f.Subject = w.SeenAt, fmt.Sprint(w.Process.PID)
	switch watch.Target {
	case fact.OnKeyLink:
		f.Cause = api.OnKeyLink
		f.Message = fmt.Sprintf("%s watches the link %s without following it, and no update touches that link",
			finding.Who(w.Process), name)
		f.Remedy = watchTheDirectory + ", or have it poll."
	case fact.OnVolume:
		f.Cause = api.WrongEvents
		f.Message = fmt.Sprintf("%s watches the volume's directory only for events that no update causes (mask %#x)",
			finding.Who(w.Process), watch.Mask)
		f.Remedy = "Make the application watch for IN_MOVED_TO and reload when ..data is replaced, or have it poll."
	default:
		f.Message = fmt.Sprintf(
			"%s watches a deleted version of %s, which an open descriptor or a mount keeps alive, so it hears nothing",
			finding.Who(w.Process), name)
		f.Remedy = "Restart the container. Make the application close the file after reading it, and watch the " +
			"volume's directory."
	}
	note := excuse(w)
	// While the bytes are the same nothing has been missed; once they differ, SubPathStale says so.
	if w.Pinned {
		note, f.Remedy = "; it is a subPath mount, whose bytes are still current", "Mount the volume without subPath."
	}
	f.Message += note + "."
	if note != "" {
		f.Circumstance = harmless
	}
	return f
}
