package kubectl

import (
	"cmp"
	"fmt"
	"io"
	"path"
	"regexp"
	"slices"
	"time"

	"github.com/mountsight/mountsight/internal/view/terminal"
	"github.com/mountsight/mountsight/internal/view/text"
	"github.com/mountsight/mountsight/internal/view/workload"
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
	p.coverage(r.coverage)
	p.Break()
	switch {
	case t == target{}:
		p.findingsTable(r)
	case r.Object != nil && len(r.Rows) == 0:
		p.Line(fmt.Sprintf("No live pod uses %s in namespace %s.", t, r.Namespace))
	case r.Object != nil:
		p.headline(r)
	case len(r.Rows) > 0:
		p.Line(fmt.Sprintf("%s (namespace %s) is current in %s.", t, r.Namespace, tally(r.Rows, "mount")))
	case r.gone:
		p.Line(fmt.Sprintf("%s (namespace %s) is not running. The agents remember %s.", t, r.Namespace,
			text.Count(len(r.History), "event")))
	case len(r.UnknownNodes) == 0:
		p.Line("The agent sees no ConfigMap, Secret, projected, downwardAPI or CSI volume of " + t.String() + ".")
	}
	p.evidence(r)
	p.history(r.History)
}

// tally counts the rows that are current, and apart from the rest those of which that is not known.
func tally(rows []row, noun string) string {
	counts := map[api.Currency]int{}
	for _, r := range rows {
		currency, _ := r.Hops.Currency()
		counts[currency]++
	}
	words := fmt.Sprintf("%d of %s", counts[api.Current], text.Count(len(rows), noun))
	if unknown := counts[api.CurrencyUnknown]; unknown > 0 {
		words += fmt.Sprintf("; cannot tell for %d", unknown)
	}
	return words
}

func (p printer) headline(r report) {
	p.Line(fmt.Sprintf("%s in %s (resourceVersion %s) has reached %s.",
		r.Object.Object, r.Namespace, r.Object.ResourceVersion, tally(r.Rows, "container")))
}

func (p printer) evidence(r report) {
	p.hopsTable(r.Rows)
	p.stops(r)
	p.doubts(r.Rows)
	p.copies(r.Rows)
	p.findings(slices.DeleteFunc(slices.Clone(r.Findings), func(f nodeFinding) bool {
		return slices.ContainsFunc(r.Rows, func(r row) bool { return r.leaving() && r.PodUID == f.PodUID })
	}))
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
		for _, name := range api.HopNames() {
			line = append(line, p.hopCell(r.Hops.At(name)))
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
		name, stopped := row.Hops.Stop(api.HopRead)
		explains := func(f nodeFinding) bool { return f.Reason == row.Hops.At(name).Finding && row.explains(f) }
		return !stopped || row.leaving() || slices.ContainsFunc(r.Findings, explains) ||
			slices.ContainsFunc(r.UnknownNodes, func(n unknownNode) bool { return n.Node == row.Node })
	})
	for _, rows := range groupBy(unexplained, func(row row) [4]string {
		name, _ := row.Hops.Stop(api.HopRead)
		return [4]string{row.Workload, string(name), string(row.Hops.At(name).State), processIDs.ReplaceAllString(row.Hops.At(name).Reason, "")}
	}) {
		name, _ := rows[0].Hops.Stop(api.HopRead)
		hop := rows[0].Hops.At(name)
		p.Heading(stateCell(hop.State), fmt.Sprintf("at %s: %s", name, list(rows, row.name)))
		p.Detail(hop.Reason)
		if hop.Stuck && name != api.HopDisk {
			p.Run(workload.RestartCommand(r.Namespace, rows[0].Workload, rows[0].Pod))
		}
	}
}

// doubts explains the rows that every change the agent saw has reached, and that still are not known to be current.
func (p printer) doubts(rows []row) {
	doubt := func(r row) string {
		currency, name := r.Hops.Currency()
		if _, stopped := r.Hops.Stop(api.HopRead); stopped || currency != api.CurrencyUnknown {
			return ""
		}
		return r.Hops.At(name).Doubt
	}
	for _, alike := range groupBy(rows, func(r row) [2]string {
		return [2]string{r.Workload, processIDs.ReplaceAllString(doubt(r), "")}
	}) {
		if why := doubt(alike[0]); why != "" {
			p.Heading(stateCell(api.Unknown), "about earlier changes: "+list(alike, row.name))
			p.Detail(why)
		}
	}
}

// processIDs are all that tells the reasons of replicas apart.
var processIDs = regexp.MustCompile(`pid \d+`)
