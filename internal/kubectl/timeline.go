package kubectl

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mountsight/mountsight/internal/kubectl/status"
	"github.com/mountsight/mountsight/internal/view/group"
	"github.com/mountsight/mountsight/internal/view/terminal"
	"github.com/mountsight/mountsight/internal/view/text"
	"github.com/mountsight/mountsight/pkg/api"
)

// maxShown bounds the changes of one volume, and the kinds of finding that have ended. JSON has all.
const maxShown = 5

type moment struct {
	at time.Time
	terminal.Cell
}

// history prints each volume's last changes, oldest first, and then the findings that have ended.
func (p printer) history(records []status.Record) {
	var rollouts, ended []status.Record
	for _, r := range records {
		if r.Rollout != nil {
			rollouts = append(rollouts, r)
		} else if r.Finding != nil {
			ended = append(ended, r)
		}
	}
	left := 0
	for _, volume := range group.By(rollouts, func(r status.Record) string { return r.Volume }) {
		changes := changesOf(volume)
		left += max(0, len(changes)-maxShown)
		for _, replicas := range changes[max(0, len(changes)-maxShown):] {
			p.change(replicas, len(group.By(rollouts, func(r status.Record) string { return r.PodUID })) > 1)
		}
	}
	kinds := group.By(ended, func(r status.Record) string {
		f := r.Finding
		return fmt.Sprintln(f.Reason, f.Cause, f.Container, f.Volume, f.Since.Truncate(time.Hour))
	})
	// The gravest are shown, not only the latest.
	slices.SortStableFunc(kinds,
		func(a, b []status.Record) int { return a[0].Finding.Severity.Rank() - b[0].Finding.Severity.Rank() })
	for _, alike := range kinds[max(0, len(kinds)-maxShown):] {
		p.ended(alike)
	}
	if left += max(0, len(kinds)-maxShown); left > 0 {
		p.Break()
		p.Line(fmt.Sprintf("%d more are in -o json.", left))
	}
}

// changesOf groups the rollouts by which one edit reached the replicas.
func changesOf(rollouts []status.Record) (changes [][]status.Record) {
	for _, r := range rollouts {
		at := slices.IndexFunc(changes, func(change []status.Record) bool {
			first := change[0].Rollout
			near := r.At().Sub(first.StartedAt) < status.SameChange
			versioned := len(first.Objects) > 0 && first.Objects[0].ResourceVersion != ""
			return slices.Equal(first.Objects, r.Rollout.Objects) && first.Error == r.Rollout.Error &&
				(versioned || near && slices.Equal(first.ChangedKeys, r.Rollout.ChangedKeys)) &&
				!slices.ContainsFunc(change, func(other status.Record) bool { return other.PodUID == r.PodUID })
		})
		if at < 0 {
			at, changes = len(changes), append(changes, nil)
		}
		changes[at] = append(changes[at], r)
	}
	return changes
}

// change gives the times of the replica that took longest, or of one that never read it.
func (p printer) change(replicas []status.Record, namePods bool) {
	var unread []status.Record
	for _, r := range replicas {
		if len(r.Rollout.Reads) == 0 {
			unread = append(unread, r)
		}
	}
	last := func(r status.Record) time.Time { steps := moments(*r.Rollout); return steps[len(steps)-1].at }
	shown := slices.MaxFunc(replicas, func(a, b status.Record) int {
		return cmp.Or(min(len(b.Rollout.Reads), 1)-min(len(a.Rollout.Reads), 1), last(a).Compare(last(b)))
	})
	steps := moments(*shown.Rollout)
	title := fmt.Sprintf("of volume %s, %s ago", shown.Volume, text.Duration(p.now.Sub(steps[0].at)))
	if shown.Rollout.TraceID != "" {
		title += ", trace " + shown.Rollout.TraceID
	}
	p.Heading(terminal.Cell{Words: "Rollout"}, title)
	if namePods {
		p.Detail(fmt.Sprintf("On disk in %s, read in %d. These are the times of %s, on node %s.",
			text.Count(len(replicas), "pod"), len(replicas)-len(unread), shown.Pod, shown.Node))
	}
	var lines [][]terminal.Cell
	for _, step := range steps {
		clock := "  " + step.at.UTC().Format("15:04:05.000Z")
		lines = append(lines, append(terminal.Cells(clock, "+"+text.Duration(step.at.Sub(steps[0].at))), step.Cell))
	}
	p.Rows(lines)
}

func (p printer) ended(alike []status.Record) {
	const layout = "2 Jan 15:04:05Z"
	first := slices.MinFunc(alike, func(a, b status.Record) int { return a.Finding.Since.Compare(b.Finding.Since) })
	last, f := alike[len(alike)-1], status.Finding{Node: first.Node, Finding: *first.Finding}
	until := "to " + last.EndedAt.UTC().Format(layout)
	if last.Interrupted {
		until += " or later; the agent then stopped"
	}
	p.Heading(terminal.Cell{Words: "Ended"},
		fmt.Sprintf("%s %s, from %s %s", f.Severity, f.Title(), f.Since.UTC().Format(layout), until))
	place := func(r status.Record) string { return status.Finding{Node: r.Node, Finding: *r.Finding}.Place() }
	node := func(r status.Record) string { return r.Node }
	p.Detail("In " + group.Names(alike, place) + ", on node " + group.Names(alike, node) + ".")
	p.Detail(f.Message)
}

func moments(rollout api.Rollout) []moment {
	var steps []moment
	add := func(at time.Time, c terminal.Colour, words string) {
		if !at.IsZero() {
			steps = append(steps, moment{at, terminal.Cell{Words: words, Colour: c}})
		}
	}
	for _, write := range rollout.Writes {
		add(write.At, terminal.Plain, write.Manager+" wrote "+write.Object)
	}
	var objects []string
	for _, o := range rollout.Objects {
		objects = append(objects, strings.TrimSuffix(o.Object+"@"+o.ResourceVersion, "@"))
	}
	add(rollout.RequestedAt, terminal.Plain, "changed in the API: "+text.List(objects))
	if len(rollout.Objects) == 0 || !strings.HasPrefix(rollout.Objects[0].Object, api.FilePrefix) {
		steps = append(steps, moment{rollout.StartedAt, terminal.Cell{Words: "the kubelet began to write"}})
	}
	add(rollout.SwappedAt, terminal.Plain,
		"on disk; changed keys: "+cmp.Or(text.List(rollout.ChangedKeys), "none known"))
	if rollout.Error != "" {
		add(steps[len(steps)-1].at, terminal.Red, "the write failed: "+rollout.Error)
	}
	add(rollout.MountedAt, terminal.Plain, "seen in the container's mount")
	for _, r := range rollout.Rearms {
		add(r.At, terminal.Plain, reactor(r)+" set a new watch")
	}
	for _, r := range rollout.Reads {
		add(r.At, terminal.Green, reactor(r)+" read "+r.Key)
	}
	slices.SortStableFunc(steps, func(a, b moment) int { return a.at.Compare(b.at) })
	return steps
}

func reactor(r api.Reaction) string {
	return fmt.Sprintf("%s (pid %d) in container %s", r.Process.Name, r.Process.PID, r.Container)
}
