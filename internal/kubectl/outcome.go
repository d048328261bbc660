package kubectl

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mountsight/mountsight/internal/kubectl/gate"
	"github.com/mountsight/mountsight/internal/kubectl/status"
	"github.com/mountsight/mountsight/internal/view/group"
	"github.com/mountsight/mountsight/internal/view/terminal"
	"github.com/mountsight/mountsight/internal/view/text"
	"github.com/mountsight/mountsight/pkg/api"
)

// outcome prints the end of a wait. verdict is nil if the release has arrived.
func (p printer) outcome(r gate.Snapshot, g gate.Gate, verdict error) {
	unused, leftOut := r.Unused()
	if len(leftOut) > 0 {
		p.Labelled(terminal.Cell{Words: "left out:", Colour: terminal.Yellow},
			"pods use "+text.List(leftOut)+" only as environment variables")
	}
	if len(unused) > 0 {
		p.Labelled(terminal.Cell{Words: "unused:", Colour: terminal.Yellow}, "no live pod uses "+text.List(unused))
	}
	if len(r.Idle) > 0 {
		p.Labelled(terminal.Cell{Words: "unused:", Colour: terminal.Yellow},
			"no ConfigMap or Secret is used by "+text.List(r.Idle))
	}
	if len(r.Skipped) > 0 {
		p.Labelled(terminal.Cell{Words: "not gated:", Colour: terminal.Yellow}, strings.Join(r.Skipped, ", "))
	}
	p.gaps(status.JoinCoverage(r.Reports))
	p.Break()
	if verdict != nil {
		word, rest, _ := strings.Cut(verdict.Error(), " ")
		p.Labelled(terminal.Cell{Words: word, Colour: terminal.Red}, rest)
		p.Run(g.Command(r))
	}
	for _, why := range r.Resting {
		p.Line(why)
	}
	spread := slices.ContainsFunc(r.Reports, func(one status.Report) bool {
		return one.Namespace != r.Reports[0].Namespace
	})
	byKey := slices.ContainsFunc(r.Reports, func(one status.Report) bool { return len(one.Keys) > 0 })
	var behind []status.Report
	for _, one := range r.Reports {
		if len(one.Rows) == 0 {
			continue
		} else if !g.Passes(one) {
			behind = append(behind, one)
			continue
		}
		p.reached(one, g.Goal, byKey, spread)
	}
	for _, one := range r.Reports {
		if !slices.ContainsFunc(behind, func(other status.Report) bool { return other.Object == one.Object }) {
			p.accepted(one)
			p.copies(one.Rows)
		}
	}
	for _, one := range behind {
		p.Break()
		p.headline(one)
		p.evidence(one)
	}
	if verdict == nil {
		// This comes last, whatever was shown above, and claims no more than the hop.
		p.Break()
		p.Labelled(terminal.Cell{Words: "ok:", Colour: terminal.Green}, g.Summary(r))
	}
}

func (p printer) reached(r status.Report, goal api.HopName, byKey, withNamespace bool) {
	if byKey && len(r.Keys) == 0 {
		goal = api.HopDisk // no more was asked of it
	}
	pods, unused, accepted := map[string]bool{}, 0, 0
	for _, row := range r.Rows {
		pods[row.PodUID] = true
		if row.Accepted() != "" {
			accepted++
		} else if row.Hops.At(goal).State == api.Unused && (!row.Env || row.Hops.Container.State == api.Unused) {
			unused++
		}
	}
	words := fmt.Sprintf("%s (resourceVersion %s) reached %s in %s", r.Object.Object, r.Object.ResourceVersion, goal,
		text.Count(len(pods), "pod"))
	if withNamespace {
		words += " of namespace " + r.Namespace
	}
	if len(r.Keys) > 0 && goal != api.HopDisk {
		words += ", for " + text.List(r.Keys)
	}
	if unused > 0 {
		words += fmt.Sprintf("; it is unused in %d of %s", unused, text.Count(len(r.Rows), "container"))
	}
	if accepted > 0 {
		words += fmt.Sprintf(", except in %s whose pod accepts that", text.Count(accepted, "container"))
	}
	p.Line(words)
}

// accepted shows what the pods' annotations have kept from failing the wait.
func (p printer) accepted(r status.Report) {
	rows := slices.DeleteFunc(slices.Clone(r.Rows), func(r status.Row) bool { return r.Accepted() == "" })
	for _, alike := range group.By(rows, func(r status.Row) [2]string { return [2]string{r.Workload, r.Container} }) {
		hop := alike[0].Hops.At(alike[0].Accepted())
		p.Heading(terminal.Cell{Words: "accepted", Colour: terminal.Yellow},
			strings.TrimSpace(string(hop.Finding)+" by "+api.IgnoreAnnotation)+": "+group.Names(alike, status.Row.Name))
		p.Detail(hop.Reason)
	}
}
