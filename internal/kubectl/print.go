package kubectl

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"path"
	"regexp"
	"slices"
	"time"

	"github.com/mountsight/mountsight/internal/kubectl/agents"
	"github.com/mountsight/mountsight/internal/kubectl/cluster"
	"github.com/mountsight/mountsight/internal/kubectl/fix"
	"github.com/mountsight/mountsight/internal/kubectl/status"
	"github.com/mountsight/mountsight/internal/view/group"
	"github.com/mountsight/mountsight/internal/view/remedy"
	"github.com/mountsight/mountsight/internal/view/terminal"
	"github.com/mountsight/mountsight/internal/view/text"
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
	// workload says how the pods of one can be replaced.
	workload func(namespace, name string) remedy.Workload
}

func newPrinter(out io.Writer) printer { return printer{terminal.New(out), time.Now(), remedy.Named} }

// knowing has the printer read each workload that it would restart.
func (p printer) knowing(ctx context.Context, c *agents.Client) printer {
	p.workload = inspector(ctx, c)
	return p
}

func inspector(ctx context.Context, c *agents.Client) func(namespace, name string) remedy.Workload {
	seen := map[[2]string]remedy.Workload{}
	return func(namespace, name string) remedy.Workload {
		id := [2]string{namespace, name}
		if _, read := seen[id]; !read {
			seen[id] = fix.Inspect(ctx, c.Cluster, namespace, name)
		}
		return seen[id]
	}
}

// restart ends a paragraph with the command that replaces these pods, or with why there is none.
func (p printer) restart(namespace, name string, pods []string) {
	w := p.workload(namespace, name)
	if p.Run(w.Restart(group.Distinct(pods)...)); w.Manner == remedy.ByHand {
		p.Detail("By hand: " + w.Note + ".")
	}
}

func stateCell(state api.State) terminal.Cell {
	return terminal.Cell{Words: string(state), Colour: stateColours[state]}
}

// status prints a report about t, or a list of findings if t is zero.
func (p printer) status(r status.Report, t cluster.Target) {
	p.coverage(r.Coverage)
	p.Break()
	switch {
	case t == cluster.Target{}:
		p.findingsTable(r)
	case r.Object != nil && len(r.Rows) == 0:
		p.Line(fmt.Sprintf("No live pod uses %s in namespace %s.", t, r.Namespace))
	case r.Object != nil:
		p.headline(r)
	case len(r.Rows) > 0:
		p.Line(fmt.Sprintf("%s (namespace %s) is current in %s.", t, r.Namespace, tally(r.Rows, "mount")))
	case r.Gone:
		p.Line(fmt.Sprintf("%s (namespace %s) is not running. The agents remember %s.", t, r.Namespace,
			text.Count(len(r.History), "event")))
	case len(r.UnknownNodes) == 0:
		p.Line("The agent sees no ConfigMap, Secret, projected, downwardAPI or CSI volume of " + t.String() + ".")
	}
	p.evidence(r)
	p.history(r.History)
}

// tally counts the rows that are current, and apart from the rest those of which that is not known.
func tally(rows []status.Row, noun string) string {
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

func (p printer) headline(r status.Report) {
	p.Line(fmt.Sprintf("%s in %s (resourceVersion %s) has reached %s.",
		r.Object.Object, r.Namespace, r.Object.ResourceVersion, tally(r.Rows, "container")))
}

func (p printer) evidence(r status.Report) {
	p.hopsTable(r.Rows)
	p.stops(r)
	p.doubts(r.Rows)
	p.copies(r.Rows)
	p.findings(slices.DeleteFunc(slices.Clone(r.Findings), func(f status.Finding) bool {
		return slices.ContainsFunc(r.Rows, func(r status.Row) bool { return r.Leaving() && r.PodUID == f.PodUID })
	}))
}

// copies states the copies that no other container of their pod mounts, which the agent cannot follow.
func (p printer) copies(rows []status.Row) {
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
		p.Detail(text.List(group.Distinct(names)))
	}
}

// hopsTable has one line for the replicas that stand alike.
func (p printer) hopsTable(rows []status.Row) {
	if len(rows) == 0 {
		return
	}
	lines := [][]terminal.Cell{terminal.Cells("POD/CONTAINER", "NODE", "VOLUME", "DISK", "CONTAINER", "READ")}
	for _, alike := range group.By(rows, func(r status.Row) string {
		return fmt.Sprintln(cmp.Or(r.Workload, r.Pod), r.Container, r.Volume, r.Leaving(), r.Hops.Disk.State,
			r.Hops.Container.State, r.Hops.Read.State)
	}) {
		r := alike[0]
		line := terminal.Cells(r.Name(), r.Node, r.Volume)
		if len(alike) > 1 {
			line[0].Words = fmt.Sprintf("%s (%d pods)",
				status.Row{Pod: cluster.TargetOf(r.Workload).Name, Container: r.Container}.Name(), len(alike))
		}
		if nodes := group.By(alike, func(r status.Row) string { return r.Node }); len(nodes) > 1 {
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
func (p printer) stops(r status.Report) {
	unexplained := slices.DeleteFunc(slices.Clone(r.Rows), func(row status.Row) bool {
		name, stopped := row.Hops.Stop(api.HopRead)
		explains := func(f status.Finding) bool { return f.Reason == row.Hops.At(name).Finding && row.Explains(f) }
		return !stopped || row.Leaving() || slices.ContainsFunc(r.Findings, explains) ||
			slices.ContainsFunc(r.UnknownNodes, func(n status.UnknownNode) bool { return n.Node == row.Node })
	})
	for _, rows := range group.By(unexplained, func(row status.Row) [4]string {
		name, _ := row.Hops.Stop(api.HopRead)
		hop := row.Hops.At(name)
		return [4]string{row.Workload, string(name), string(hop.State), processIDs.ReplaceAllString(hop.Reason, "")}
	}) {
		name, _ := rows[0].Hops.Stop(api.HopRead)
		hop := rows[0].Hops.At(name)
		p.Heading(stateCell(hop.State), fmt.Sprintf("at %s: %s", name, group.Names(rows, status.Row.Name)))
		p.Detail(hop.Reason)
		// A rollout would replace the workload's other pods too.
		spoilt := slices.ContainsFunc(r.Rows, func(row status.Row) bool {
			return row.Spoilt && row.Workload == rows[0].Workload
		})
		if hop.Stuck && name != api.HopDisk && !spoilt {
			var pods []string
			for _, row := range rows {
				pods = append(pods, row.Pod)
			}
			p.restart(r.Namespace, rows[0].Workload, pods)
		}
	}
}

// doubts explains the rows that every change the agent saw has reached, and that still are not known to be current.
func (p printer) doubts(rows []status.Row) {
	doubt := func(r status.Row) string {
		currency, name := r.Hops.Currency()
		if _, stopped := r.Hops.Stop(api.HopRead); stopped || currency != api.CurrencyUnknown {
			return ""
		}
		return r.Hops.At(name).Doubt
	}
	for _, alike := range group.By(rows, func(r status.Row) [2]string {
		return [2]string{r.Workload, processIDs.ReplaceAllString(doubt(r), "")}
	}) {
		if why := doubt(alike[0]); why != "" {
			p.Heading(stateCell(api.Unknown), "about earlier changes: "+group.Names(alike, status.Row.Name))
			p.Detail(why)
		}
	}
}

// processIDs are all that tells the reasons of replicas apart.
var processIDs = regexp.MustCompile(`pid \d+`)

// coverage comes first in every command.
func (p printer) coverage(c status.Coverage) {
	if c.IsEmpty() && len(c.BlindNodes) == 0 {
		p.Line("Nothing is known: no agent answered.")
	} else if c.IsEmpty() {
		p.Line("Nothing is known: no agent can see its node's pods.")
	}
	p.gaps(c)
}

var (
	agentNames = regexp.MustCompile(`^agent \S+`)
	downAgent  = regexp.MustCompile(`^agent (\S+)/(\S+): ` + agents.IsDown)
)

func (p printer) gaps(c status.Coverage) {
	for _, alike := range group.By(c.BlindNodes, func(n status.BlindNode) api.BlindSpot { return n.BlindSpot }) {
		nodes := group.Names(alike, func(n status.BlindNode) string { return n.Node })
		p.Heading(stateCell(api.Unknown), "on node "+nodes+": its agent cannot see "+alike[0].What)
		p.Detail("Cause: " + alike[0].Message + ".")
		p.Detail("Fix: " + alike[0].Fix + ".")
	}
	reason := func(n status.UnknownNode) string { return agentNames.ReplaceAllString(n.Reason, "") }
	for _, alike := range group.By(c.UnknownNodes, reason) {
		nodes := group.Names(alike, func(n status.UnknownNode) string { return n.Node })
		p.Heading(stateCell(api.Unknown), "on node "+nodes+": no answer from its agent")
		p.Detail(alike[0].Reason)
		if down := downAgent.FindStringSubmatch(alike[0].Reason); down != nil {
			p.Run(remedy.LastLog(down[1], down[2], ""))
		}
	}
	if slices.ContainsFunc(
		c.UnknownNodes,
		func(n status.UnknownNode) bool { return !downAgent.MatchString(n.Reason) },
	) {
		p.Run(remedy.ListPods(agents.Label))
	}
}
