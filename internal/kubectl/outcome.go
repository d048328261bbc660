package kubectl

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mountsight/mountsight/internal/view/terminal"
	"github.com/mountsight/mountsight/internal/view/text"
	"github.com/mountsight/mountsight/pkg/api"
)

// outcome prints the end of a wait. verdict is nil if the release has arrived.
func (p printer) outcome(r release, g gate, verdict error) {
	unused, leftOut := r.unused()
	if len(leftOut) > 0 {
		p.Labelled(terminal.Cell{Words: "left out:", Colour: terminal.Yellow},
			"pods use "+text.List(leftOut)+" only as environment variables")
	}
	if len(unused) > 0 {
		p.Labelled(terminal.Cell{Words: "unused:", Colour: terminal.Yellow}, "no live pod uses "+text.List(unused))
	}
	if len(r.idle) > 0 {
		p.Labelled(terminal.Cell{Words: "unused:", Colour: terminal.Yellow},
			"no ConfigMap or Secret is used by "+text.List(r.idle))
	}
	p.gaps(joinCoverage(r.reports))
	p.Break()
	if verdict != nil {
		word, rest, _ := strings.Cut(verdict.Error(), " ")
		p.Labelled(terminal.Cell{Words: word, Colour: terminal.Red}, rest)
	}
	byKey := slices.ContainsFunc(r.reports, func(one report) bool { return len(one.keys) > 0 })
	var behind []report
	for _, one := range r.reports {
		if len(one.Rows) == 0 {
			continue
		} else if !g.passes(one) {
			behind = append(behind, one)
			continue
		}
		p.reached(one, g.goal, byKey)
	}
	for _, one := range r.reports {
		if !slices.ContainsFunc(behind, func(other report) bool { return other.Object == one.Object }) {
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
		p.Labelled(terminal.Cell{Words: "ok:", Colour: terminal.Green}, g.summary(r))
	}
}

func (p printer) reached(r report, goal api.HopName, byKey bool) {
	if byKey && len(r.keys) == 0 {
		goal = api.HopDisk // no more was asked of it
	}
	pods, unused, accepted := map[string]bool{}, 0, 0
	for _, row := range r.Rows {
		pods[row.PodUID] = true
		if row.accepted() != "" {
			accepted++
		} else if row.Hops.At(goal).State == api.Unused && (!row.Env || row.Hops.Container.State == api.Unused) {
			unused++
		}
	}
	words := fmt.Sprintf("%s (resourceVersion %s) reached %s in %s", r.Object.Object, r.Object.ResourceVersion, goal,
		text.Count(len(pods), "pod"))
	if len(r.keys) > 0 && goal != api.HopDisk {
		words += ", for " + text.List(r.keys)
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
func (p printer) accepted(r report) {
	rows := slices.DeleteFunc(slices.Clone(r.Rows), func(r row) bool { return r.accepted() == "" })
	for _, alike := range groupBy(rows, func(r row) [2]string { return [2]string{r.Workload, r.Container} }) {
		hop := alike[0].Hops.At(alike[0].accepted())
		p.Heading(terminal.Cell{Words: "accepted", Colour: terminal.Yellow},
			strings.TrimSpace(string(hop.Finding)+" by "+api.IgnoreAnnotation)+": "+list(alike, row.name))
		p.Detail(hop.Reason)
	}
}
