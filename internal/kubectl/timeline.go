package kubectl

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mountsight/mountsight/internal/terminal"
	"github.com/mountsight/mountsight/internal/text"
	"github.com/mountsight/mountsight/pkg/api"
)

type moment struct {
	at time.Time
	terminal.Cell
}

// timeline prints the volumes' recent rollouts, oldest first.
func (p printer) timeline(volumes []api.Volume) {
	for _, volume := range volumes {
		for _, rollout := range slices.Backward(volume.Rollouts) {
			steps := moments(rollout)
			title := fmt.Sprintf("of volume %s, %s ago", volume.Name, text.Duration(p.now.Sub(steps[0].at)))
			if rollout.TraceID != "" {
				title += ", trace " + rollout.TraceID
			}
			p.Heading(terminal.Cell{Words: "Rollout"}, title)
			var lines [][]terminal.Cell
			for _, step := range steps {
				clock := "  " + step.at.UTC().Format("15:04:05.000Z")
				lines = append(lines,
					append(terminal.Cells(clock, "+"+text.Duration(step.at.Sub(steps[0].at))), step.Cell))
			}
			p.Rows(lines)
		}
	}
}

func moments(rollout api.Rollout) []moment {
	var steps []moment
	add := func(at time.Time, c terminal.Colour, words string) {
		steps = append(steps, moment{at, terminal.Cell{Words: words, Colour: c}})
	}
	if !rollout.RequestedAt.IsZero() {
		var objects []string
		for _, o := range rollout.Objects {
			objects = append(objects, strings.TrimSuffix(o.Object+"@"+o.ResourceVersion, "@"))
		}
		add(rollout.RequestedAt, terminal.Plain, "changed in the API: "+text.List(objects))
	}
	add(rollout.StartedAt, terminal.Plain, "the kubelet began to write")
	if !rollout.SwappedAt.IsZero() {
		add(rollout.SwappedAt, terminal.Plain,
			"on disk; changed keys: "+cmp.Or(text.List(rollout.ChangedKeys), "none known"))
	}
	if rollout.Error != "" {
		add(steps[len(steps)-1].at, terminal.Red, "the write failed: "+rollout.Error)
	}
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
