package kubectl

import (
	"cmp"
	"fmt"
	"io"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/mountsight/mountsight/internal/terminal"
	"github.com/mountsight/mountsight/internal/text"
	"github.com/mountsight/mountsight/internal/workload"
	"github.com/mountsight/mountsight/pkg/api"
)

var (
	stateColours = map[api.State]terminal.Colour{
		api.OK: terminal.Green, api.Pending: terminal.Yellow, api.Unknown: terminal.Yellow, api.Failed: terminal.Red,
	}
	severityColours = map[api.Severity]terminal.Colour{api.Warning: terminal.Yellow, api.Critical: terminal.Red}
)

// printer writes for people: what is missing from the answer, then the verdict, the evidence, and the command to run.
type printer struct {
	*terminal.Printer
	now time.Time
}

func newPrinter(out io.Writer) printer { return printer{terminal.New(out), time.Now()} }

func stateCell(state api.State) terminal.Cell {
	return terminal.Cell{Words: string(state), Colour: stateColours[state]}
}

// status prints a report about t, or a list of findings if t is zero.
func (p printer) status(r report, t target) {
	p.unknownNodes(r.UnknownNodes, r.NodesAnswered)
	p.Break()
	switch {
	case t == target{}:
		p.findingsTable(r)
	case r.Object != nil && len(r.Rows) == 0:
		p.Line(fmt.Sprintf("No live pod uses %s in namespace %s.", t, r.Namespace))
	case r.Object != nil:
		p.Line(
			fmt.Sprintf("%s (namespace %s, resourceVersion %s) %s.", t, r.Namespace, r.Object.ResourceVersion,
				tally(r.Rows)),
		)
	case len(r.Rows) > 0:
		p.Line(
			fmt.Sprintf("%s (namespace %s) is current in %d of %s.", t, r.Namespace, reached(r.Rows),
				text.Count(len(r.Rows), "mount")),
		)
	case len(r.UnknownNodes) == 0:
		p.Line("The agent sees no ConfigMap, Secret, projected, downwardAPI or CSI volume of this pod.")
	}
	p.evidence(r)
	p.timeline(r.Volumes)
}

func reached(rows []row) (count int) {
	for _, r := range rows {
		if _, stopped := r.stop(api.HopRead); !stopped && r.accepted() == "" {
			count++
		}
	}
	return count
}

func tally(rows []row) string {
	return fmt.Sprintf("has reached %d of %s", reached(rows), text.Count(len(rows), "container"))
}

func (p printer) evidence(r report) {
	p.hopsTable(r.Rows)
	p.stops(r)
	p.copies(r.Rows)
	p.findings(slices.DeleteFunc(slices.Clone(r.Findings), func(f nodeFinding) bool {
		return slices.ContainsFunc(r.Rows, func(r row) bool { return r.leaving() && r.PodUID == f.PodUID })
	}))
}

// outcome prints the end of a wait. verdict is nil if the release has arrived.
func (p printer) outcome(r release, g gate, verdict error) {
	unused, onlyAtStart := r.unused()
	if len(onlyAtStart) > 0 {
		p.Labelled(terminal.Cell{Words: "unused:", Colour: terminal.Yellow},
			"only init containers, which have finished, use "+text.List(onlyAtStart))
	}
	if len(unused) > 0 {
		p.Labelled(terminal.Cell{Words: "unused:", Colour: terminal.Yellow}, "no live pod uses "+text.List(unused))
	}
	if len(r.idle) > 0 {
		p.Labelled(terminal.Cell{Words: "unused:", Colour: terminal.Yellow},
			"no ConfigMap or Secret is used by "+text.List(r.idle))
	}
	p.unknownNodes(r.unknownNodes(), -1)
	p.Break()
	if verdict != nil {
		word, rest, _ := strings.Cut(verdict.Error(), " ")
		p.Labelled(terminal.Cell{Words: word, Colour: terminal.Red}, rest)
	} else if len(r.reports) > 1 {
		p.Labelled(terminal.Cell{Words: "ok:", Colour: terminal.Green}, g.describe(g.stand(r)))
	}
	var behind []report
	for _, one := range r.reports {
		if len(one.Rows) == 0 {
			continue
		} else if g.stand(release{reports: []report{one}}).state != api.OK {
			behind = append(behind, one)
			continue
		}
		p.reached(one, g.goal)
	}
	for _, one := range r.reports {
		if !slices.ContainsFunc(behind, func(other report) bool { return other.Object == one.Object }) {
			p.accepted(one)
			p.copies(one.Rows)
		}
	}
	for _, one := range behind {
		p.Break()
		p.Line(
			fmt.Sprintf("%s (namespace %s, resourceVersion %s) %s.", one.Object.Object, one.Namespace,
				one.Object.ResourceVersion, tally(one.Rows)),
		)
		p.evidence(one)
	}
}

func (p printer) reached(r report, goal api.HopName) {
	pods, unused, accepted := map[string]bool{}, 0, 0
	for _, row := range r.Rows {
		pods[row.PodUID] = true
		if row.accepted() != "" {
			accepted++
		} else if row.hop(goal).State == api.Unused && !row.Env {
			unused++
		}
	}
	words := fmt.Sprintf("%s (resourceVersion %s) reached %s in %s", r.Object.Object, r.Object.ResourceVersion, goal,
		text.Count(len(pods), "pod"))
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
		hop := alike[0].hop(alike[0].accepted())
		p.Heading(terminal.Cell{Words: "accepted", Colour: terminal.Yellow},
			strings.TrimSpace(string(hop.Finding)+" by "+api.IgnoreAnnotation)+": "+list(alike, row.name))
		p.Detail(hop.Reason)
	}
}

// copies states the copies that no other container of their pod mounts, which the agent cannot follow.
func (p printer) copies(rows []row) {
	var names []string
	for _, r := range rows {
		for _, cp := range r.Copies {
			if !cp.Followed {
				names = append(names,
					fmt.Sprintf("%s (from %s, by container %s)", path.Base(cp.Path), cp.Key, cp.Writer))
			}
		}
	}
	if len(names) > 0 {
		p.Heading(terminal.Cell{Words: "Not followed:"},
			"files that were written just after a read, and that no other container mounts")
		p.Detail(text.List(distinct(names)))
	}
}

// hopsTable has one line for the replicas that stand alike.
func (p printer) hopsTable(rows []row) {
	if len(rows) == 0 {
		return
	}
	lines := [][]terminal.Cell{terminal.Cells("POD/CONTAINER", "NODE", "VOLUME", "DISK", "CONTAINER", "READ")}
	for _, alike := range groupBy(rows, func(r row) string {
		return fmt.Sprintln(cmp.Or(r.Workload, r.Pod), r.Container, r.Volume, r.leaving(), r.Hops.Disk.State,
			r.Hops.Container.State, r.Hops.Read.State)
	}) {
		r := alike[0]
		line := terminal.Cells(r.name(), r.Node, r.Volume)
		if len(alike) > 1 {
			line[0].Words = fmt.Sprintf("%s (%d pods)",
				row{Pod: targetOf(r.Workload).name, Container: r.Container}.name(), len(alike))
		}
		if nodes := groupBy(alike, func(r row) string { return r.Node }); len(nodes) > 1 {
			line[1].Words = text.Count(len(nodes), "node")
		}
		if r.Env {
			line[2].Words = "(env)"
		}
		if r.Terminating {
			line[0].Words += " (terminating)"
		} else if r.RollingOut {
			line[0].Words += " (rolling out)"
		}
		for _, name := range hopOrder {
			line = append(line, p.hopCell(r.hop(name)))
		}
		lines = append(lines, line)
	}
	p.Table(lines)
}

func (p printer) hopCell(hop api.Hop) terminal.Cell {
	c := stateCell(hop.State)
	switch {
	case hop.Accepted:
		c = terminal.Cell{Words: "accepted", Colour: terminal.Yellow}
	case hop.State == api.Pending && !hop.Since.IsZero():
		c.Words += " " + text.Duration(p.now.Sub(hop.Since))
	}
	return c
}

// stops explains each row's first broken hop, unless a finding or a silent node
// will, or the pod is leaving. Replicas that stopped alike share a paragraph.
func (p printer) stops(r report) {
	unexplained := slices.DeleteFunc(slices.Clone(r.Rows), func(row row) bool {
		name, stopped := row.stop(api.HopRead)
		explains := func(f nodeFinding) bool { return f.Reason == row.hop(name).Finding && row.explains(f) }
		return !stopped || row.leaving() || slices.ContainsFunc(r.Findings, explains) ||
			slices.ContainsFunc(r.UnknownNodes, func(n unknownNode) bool { return n.Node == row.Node })
	})
	for _, rows := range groupBy(unexplained, func(row row) [4]string {
		name, _ := row.stop(api.HopRead)
		return [4]string{row.Workload, string(name), string(row.hop(name).State), processIDs.ReplaceAllString(row.hop(name).Reason, "")}
	}) {
		name, _ := rows[0].stop(api.HopRead)
		hop := rows[0].hop(name)
		p.Heading(stateCell(hop.State), fmt.Sprintf("at %s: %s", name, list(rows, row.name)))
		p.Detail(hop.Reason)
		if hop.Stuck && name != api.HopDisk {
			p.Run(workload.RestartCommand(r.Namespace, rows[0].Workload, rows[0].Pod))
		}
	}
}

// processIDs are all that tells the reasons of replicas apart.
var processIDs = regexp.MustCompile(`pid \d+`)

// unknownNodes comes first in every command. answered is -1 where it is not known.
func (p printer) unknownNodes(nodes []unknownNode, answered int) {
	if answered == 0 && len(nodes) > 0 {
		p.Line("Nothing is known: no agent answered.")
	}
	for _, alike := range groupBy(nodes, func(n unknownNode) string { return agentNames.ReplaceAllString(n.Reason, "") }) {
		p.Heading(stateCell(api.Unknown),
			"on node "+list(alike, func(n unknownNode) string { return n.Node })+": no answer from its agent")
		p.Detail(alike[0].Reason)
	}
	if len(nodes) > 0 {
		p.Run("kubectl get pods -A -o wide -l " + agentLabel)
	}
}

var agentNames = regexp.MustCompile(`^agent \S+`)
