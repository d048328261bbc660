package kubectl

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/mountsight/mountsight/internal/text"
	"github.com/mountsight/mountsight/pkg/api"
)

// status prints a report about t, or a list of findings if t is zero.
func (p printer) status(r report, t target, namespace string) {
	switch {
	case t == target{}:
		p.findingsTable(r)
	case r.Object != nil:
		p.line(fmt.Sprintf("%s in namespace %s, resourceVersion %s", t, namespace, r.Object.ResourceVersion))
		p.line("")
		p.hopsTable(r.Rows, "No live pod uses it.")
	case len(r.UnknownNodes) == 0:
		p.hopsTable(r.Rows, "The agent sees no ConfigMap, Secret, projected, downwardAPI or CSI volume of this pod.")
	}
	p.stops(r)
	p.copies(r.Rows)
	p.findings(r.Findings)
	p.unknownNodes(r.UnknownNodes)
	p.timeline(r.Volumes)
}

// reached prints the good end of a wait.
func (p printer) reached(r report, goal api.HopName) {
	pods, unused := map[string]bool{}, 0
	for _, row := range r.Rows {
		pods[row.PodUID] = true
		if row.hop(goal).State == api.Unused {
			unused++
		}
	}
	words := fmt.Sprintf("%s (resourceVersion %s) reached %s in %s", r.Object.Object, r.Object.ResourceVersion, goal,
		count(len(pods), "pod"))
	if unused > 0 {
		words += fmt.Sprintf("; that hop is unused in %d of %s", unused, count(len(r.Rows), "mount"))
	}
	p.line(words)
	p.copies(r.Rows)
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
		p.heading(cell{words: "Not followed:"},
			"files that were written just after a read, and that no other container of the pod mounts")
		p.detail(text.List(distinct(names)))
	}
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func (p printer) hopsTable(rows []row, ifEmpty string) {
	if len(rows) == 0 {
		p.line(ifEmpty)
		return
	}
	lines := [][]cell{cells("POD/CONTAINER", "NODE", "VOLUME", "DISK", "CONTAINER", "READ")}
	for _, r := range rows {
		line := cells(r.name(), r.Node, r.Volume)
		if r.Env {
			line[2].words = "(env)"
		}
		if r.Terminating {
			line[0].words += " (terminating)"
		}
		for _, name := range hopOrder {
			hop := r.hop(name)
			c := cell{string(hop.State), stateColours[hop.State]}
			if hop.State == api.Pending && !hop.Since.IsZero() {
				c.words += " " + text.Duration(p.now.Sub(hop.Since))
			}
			line = append(line, c)
		}
		lines = append(lines, line)
	}
	p.table(lines)
}

// stops explains each row's first broken hop, unless a finding or a silent
// node will. Rows that stopped for the same reason share a paragraph.
func (p printer) stops(r report) {
	unexplained := slices.DeleteFunc(slices.Clone(r.Rows), func(row row) bool {
		name, stopped := row.stop(api.HopRead)
		return !stopped ||
			slices.ContainsFunc(r.Findings,
				func(f nodeFinding) bool { return f.Reason == row.hop(name).Finding && row.explains(f) }) ||
			slices.ContainsFunc(r.UnknownNodes, func(n unknownNode) bool { return n.Node == row.Node })
	})
	for _, rows := range groupBy(unexplained, func(row row) [3]string {
		name, _ := row.stop(api.HopRead)
		return [3]string{string(name), string(row.hop(name).State), row.hop(name).Reason}
	}) {
		name, _ := rows[0].stop(api.HopRead)
		hop := rows[0].hop(name)
		p.heading(cell{string(hop.State), stateColours[hop.State]},
			fmt.Sprintf("at %s: %s", name, list(rows, row.name)))
		p.detail(hop.Reason)
	}
}

func (p printer) findingsTable(r report) {
	if r.NodesAnswered == 0 && len(r.UnknownNodes) > 0 {
		p.line("Nothing is known: no agent answered.")
		return
	}
	if len(r.Findings) == 0 {
		p.line(fmt.Sprintf("No findings from %s.", count(r.NodesAnswered, "node")))
		return
	}
	lines := [][]cell{cells("SEVERITY", "FINDING", "NAMESPACE", "POD", "NODE", "VOLUME", "AGE")}
	for _, f := range r.Findings {
		line := cells(string(f.Severity), f.title(), f.Namespace, cmp.Or(f.Pod, f.PodUID), f.Node, f.Volume,
			text.Duration(p.now.Sub(f.Since)))
		line[0].colour = severityColours[f.Severity]
		lines = append(lines, line)
	}
	p.table(lines)
}

// findings gives the evidence and remedy of the first of each kind, and only
// names the others: replicas fail alike.
func (p printer) findings(findings []nodeFinding) {
	for _, alike := range groupBy(findings, func(f nodeFinding) [7]string {
		return [7]string{string(f.Severity), f.title(), f.Namespace, f.Container, f.Volume, f.Object, f.Key}
	}) {
		f := alike[0]
		p.heading(cell{string(f.Severity), severityColours[f.Severity]},
			fmt.Sprintf("%s: %s, for %s", f.title(), f.place(), text.Duration(p.now.Sub(f.Since))))
		p.detail(f.Message)
		p.detail("Fix: " + f.Remedy)
		if len(alike) > 1 {
			p.detail(fmt.Sprintf("And %d like it: %s", len(alike)-1, list(alike[1:], nodeFinding.place)))
		}
	}
}

func (f nodeFinding) title() string {
	return strings.TrimSuffix(string(f.Reason)+"/"+string(f.Cause), "/")
}

func (f nodeFinding) place() string {
	if f.Pod+f.PodUID == "" {
		return "node " + f.Node
	}
	return row{Pod: cmp.Or(f.Pod, f.PodUID), Container: f.Container}.name()
}

func (p printer) unknownNodes(nodes []unknownNode) {
	for _, alike := range groupBy(nodes, func(n unknownNode) string { return n.Reason }) {
		p.heading(cell{string(api.Unknown), yellow},
			"on node "+list(alike, func(n unknownNode) string { return n.Node }))
		p.detail(alike[0].Reason)
	}
}

// groupBy keeps the groups in the order of their first items.
func groupBy[Item any, Key comparable](items []Item, key func(Item) Key) [][]Item {
	var groups [][]Item
	index := map[Key]int{}
	for _, item := range items {
		k := key(item)
		if _, seen := index[k]; !seen {
			index[k], groups = len(groups), append(groups, nil)
		}
		groups[index[k]] = append(groups[index[k]], item)
	}
	return groups
}

func list[Item any](items []Item, name func(Item) string) string {
	names := make([]string, len(items))
	for i, item := range items {
		names[i] = name(item)
	}
	return text.List(distinct(names))
}
