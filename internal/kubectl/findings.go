package kubectl

import (
	"cmp"
	"fmt"

	"github.com/mountsight/mountsight/internal/kubectl/cluster"
	"github.com/mountsight/mountsight/internal/kubectl/status"
	"github.com/mountsight/mountsight/internal/view/group"
	"github.com/mountsight/mountsight/internal/view/remedy"
	"github.com/mountsight/mountsight/internal/view/terminal"
	"github.com/mountsight/mountsight/internal/view/text"
)

// replicasOf groups the findings that the replicas of one workload have alike.
func replicasOf(findings []status.Finding) [][]status.Finding {
	return group.By(findings, func(f status.Finding) [8]string {
		return [8]string{string(f.Severity), f.Title(), f.Namespace, f.Workload, f.Container, f.Volume, f.Object, f.Key}
	})
}

func (p printer) findingsTable(r status.Report) {
	if r.IsEmpty() && len(r.Findings) == 0 {
		return
	}
	from := text.Count(r.NodesAnswered, "node")
	if len(r.Findings) == 0 {
		p.Line(fmt.Sprintf("No findings from %s.", from))
		return
	}
	p.Line(
		fmt.Sprintf("%s from %s; the worst is %s.", text.Count(len(r.Findings), "finding"), from,
			r.Findings[0].Severity),
	)
	lines := [][]terminal.Cell{terminal.Cells("SEVERITY", "FINDING", "NAMESPACE", "POD", "NODE", "VOLUME", "AGE")}
	for _, alike := range group.By(r.Findings, func(f status.Finding) [5]string {
		return [5]string{string(f.Severity), f.Title(), f.Namespace, cmp.Or(f.Workload, f.Node+f.PodUID), f.Volume}
	}) {
		f := alike[0]
		line := terminal.Cells(string(f.Severity), f.Title(), f.Namespace, cmp.Or(f.Pod, f.PodUID), f.Node, f.Volume,
			text.Duration(p.now.Sub(f.Since)))
		line[0].Colour = severityColours[f.Severity]
		if pods := group.By(alike, func(f status.Finding) string { return f.PodUID }); len(pods) > 1 {
			line[3].Words = fmt.Sprintf("%s (%d pods)", cluster.TargetOf(f.Workload).Name, len(pods))
		}
		if nodes := group.By(alike, func(f status.Finding) string { return f.Node }); len(nodes) > 1 {
			line[4].Words = text.Count(len(nodes), "node")
		}
		lines = append(lines, line)
	}
	p.Table(lines)
}

// findings gives the evidence and remedy of the first of each kind, and only
// names the others: replicas fail alike.
func (p printer) findings(findings []status.Finding) {
	for _, alike := range replicasOf(findings) {
		f := alike[0]
		label := terminal.Cell{Words: string(f.Severity), Colour: severityColours[f.Severity]}
		if f.Accepted {
			label.Words = "accepted"
		}
		p.Heading(label, fmt.Sprintf("%s: %s, for %s", f.Title(), f.Place(), text.Duration(p.now.Sub(f.Since))))
		p.Detail(f.Message)
		if len(alike) > 1 {
			p.Detail(fmt.Sprintf("And %d like it: %s", len(alike)-1, group.Names(alike[1:], status.Finding.Place)))
		}
		p.Detail("Fix: " + f.Remedy)
		var pods []string
		for _, f := range alike {
			pods = append(pods, f.Pod)
		}
		p.Run(remedy.ForFinding(f.Finding, f.Node, group.Distinct(pods),
			func() remedy.Workload { return p.workload(f.Namespace, f.Workload) }))
	}
}
