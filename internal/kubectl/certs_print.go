package kubectl

import (
	"fmt"
	"slices"
	"time"

	"github.com/mountsight/mountsight/internal/kubectl/certs"
	"github.com/mountsight/mountsight/internal/kubectl/cluster"
	"github.com/mountsight/mountsight/internal/view/group"
	"github.com/mountsight/mountsight/internal/view/remedy"
	"github.com/mountsight/mountsight/internal/view/terminal"
	"github.com/mountsight/mountsight/internal/view/text"
	"github.com/mountsight/mountsight/pkg/api"
)

type certsPrinter struct {
	printer
	question certs.Question
	scope    certs.Scope
	survey   *certs.Survey
}

func (p certsPrinter) print(result certsResult, answer certs.Answer) {
	p.coverage(result.Coverage)
	if result.IsEmpty() {
		return
	}
	for _, alike := range group.By(result.Unseen, func(u certs.Unseen) string { return u.Reason }) {
		p.Heading(stateCell(api.Unknown), "volume "+
			group.Names(alike, func(u certs.Unseen) string { return u.Volume + " of " + u.Namespace + "/" + u.Pod }))
		p.Detail(alike[0].Reason)
	}
	p.Break()
	p.Line(p.summary(answer))
	if replicas := group.By(result.Items, func(c certs.Item) string {
		return fmt.Sprintln(c.Namespace, c.Workload, c.Container, c.Object, c.Key, c.DiskNotAfter, c.ReadNotAfter,
			c.Stale, c.State, c.Invalid, c.Match, c.Issuer, c.Serial, c.Probe)
	}); len(replicas) > 0 {
		p.dates(replicas)
		p.names(result.Items)
		for _, alike := range replicas {
			p.explain(alike)
		}
	}
	if result.NotLookedAt != "" {
		p.Break()
		p.Line("Not looked at: " + result.NotLookedAt + ".")
	}
}

func fileOf(c certs.Item) string { return cluster.TargetOf(c.Object).Name + "/" + c.Key }

func (p certsPrinter) dates(replicas [][]certs.Item) {
	lines := [][]terminal.Cell{
		terminal.Cells("WORKLOAD", "CONTAINER", "FILE", "PODS", "READ ENDS", "DISK ENDS", "STALE"),
	}
	for _, alike := range replicas {
		c := alike[0]
		line := terminal.Cells(c.Workload, c.Container, fileOf(c),
			fmt.Sprint(len(alike)), p.ends(c.ReadNotAfter), p.ends(c.DiskNotAfter), "no")
		if p.scope.Namespace == "" {
			line[0].Words = c.Namespace + "/" + cluster.TargetOf(c.Workload).Name
		}
		if c.Invalid != "" {
			line[5] = terminal.Cell{Words: "invalid", Colour: terminal.Red}
		}
		switch {
		case c.Stale:
			line[6] = terminal.Cell{Words: "yes", Colour: terminal.Red}
		case c.State == api.Unused:
			line[4].Words = "never read"
		case c.Currency() == api.CurrencyUnknown:
			line[6] = stateCell(api.Unknown)
		}
		lines = append(lines, line)
	}
	p.Table(lines)
}

// names has each certificate of each file once.
func (p certsPrinter) names(items []certs.Item) {
	lines := [][]terminal.Cell{terminal.Cells("FILE", "SUBJECT", "ISSUER", "SERIAL")}
	for _, alike := range group.By(items, func(c certs.Item) [3]string { return [3]string{fileOf(c), c.Issuer, c.Serial} }) {
		if c := alike[0]; c.Serial != "" {
			lines = append(lines, terminal.Cells(fileOf(c), c.Subject, c.Issuer, c.Serial))
		}
	}
	if len(lines) > 1 {
		p.Table(lines)
	}
}

func (p certsPrinter) summary(answer certs.Answer) string {
	all, where := answer.All, cluster.DescribeNamespace(p.scope.Namespace)
	if len(p.scope.Targets) > 0 || p.scope.Selector != "" {
		where = "this part of " + where
	}
	stale, invalid, unknown := 0, 0, 0
	for _, c := range all {
		stale += count(c.Stale)
		invalid += count(c.Invalid != "")
		unknown += count(c.Currency() == api.CurrencyUnknown && c.Invalid == "")
	}
	words := fmt.Sprintf("Stale: %d of %s in containers.", stale, text.Count(len(all), "certificate"))
	switch q := p.question; {
	case len(all) == 0 && len(q.Lacks) > 0:
		return "Cannot tell: no running pod in " + where + " has read such a trust bundle."
	case len(all) == 0 && q.IsAboutCA():
		return "Cannot tell: no running pod in " + where + " mounts a certificate."
	case len(all) == 0:
		return "No running pod in " + where + " mounts a certificate."
	case len(q.Lacks) > 0:
		words = fmt.Sprintf(
			"Without %s: %d of %s in use.",
			subjects(q.Lacks),
			answer.Left,
			text.Count(len(all), "trust bundle"),
		)
	case q.IsAboutCA():
		words = fmt.Sprintf("Issued by %s: %d of %s in containers.", subjects(q.IssuedBy), answer.Left,
			text.Count(len(all), "certificate"))
	case invalid > 0:
		words += fmt.Sprintf(" Invalid on disk: %d.", invalid)
	}
	if p.question.IsAboutCA() {
		unknown = answer.Unknown
	}
	if unknown > 0 {
		words += fmt.Sprintf(" Cannot tell: %d.", unknown)
	}
	at := slices.IndexFunc(all, func(c certs.Item) bool { return !c.FirstEnd().IsZero() })
	if at >= 0 && !p.question.IsAboutCA() {
		words += " First to end: " + p.ends(all[at].FirstEnd()) + "."
	}
	return words
}

func count(holds bool) int {
	if holds {
		return 1
	}
	return 0
}

func subjects(cas []certs.CA) string {
	return group.Names(cas, func(ca certs.CA) string { return ca.Subject })
}

func (p certsPrinter) ends(at time.Time) string {
	switch {
	case at.IsZero():
		return "unknown"
	case at.Before(p.now):
		return text.Duration(p.now.Sub(at)) + " ago"
	default:
		return "in " + text.Duration(at.Sub(p.now))
	}
}

// label is empty for an item that needs no paragraph.
func (p certsPrinter) label(c certs.Item) terminal.Cell {
	red := func(words string) terminal.Cell { return terminal.Cell{Words: words, Colour: terminal.Red} }
	switch end := c.FirstEnd(); {
	case c.Match == certs.Yes && len(p.question.Lacks) > 0:
		return red("lacks:")
	case c.Match == certs.Yes:
		return red("issued:")
	case c.Match == certs.Unknown:
	case c.Invalid != "":
		return red("invalid:")
	case c.Stale:
		return red("stale:")
	case end.IsZero():
	case end.Before(p.now):
		return red("expired:")
	case c.Link != "leaf" && c.Link != "CA":
		return terminal.Cell{Words: "chain:", Colour: terminal.Yellow}
	case c.Currency() == api.Current && c.Probe != "":
		return terminal.Cell{Words: "probed:"}
	case c.Currency() == api.Current:
		return terminal.Cell{}
	}
	return terminal.Cell{Words: "unknown:", Colour: terminal.Yellow}
}

func (p certsPrinter) explain(alike []certs.Item) {
	c, label := alike[0], p.label(alike[0])
	if label.Words == "" {
		return
	}
	var pods []string
	for _, replica := range alike {
		pods = append(pods, replica.Pod)
	}
	p.Heading(label, fmt.Sprintf("%s of %s, in container %s of %s", c.Key, c.Object, c.Container, text.List(pods)))
	if end := c.FirstEnd(); !end.IsZero() && c.Match == "" && (c.Invalid == "" || !c.ReadNotAfter.IsZero()) {
		p.Detail(fmt.Sprintf("The %s certificate is valid until %s.", c.Link, end.UTC().Format("2 Jan 2006 15:04 MST")))
	}
	if c.Currency() != api.Current || c.DiskNotAfter.IsZero() || c.Match != "" || c.Invalid != "" {
		p.Detail(c.Reason)
	}
	if c.Probe != "" {
		p.Detail("Probe: " + c.Probe + ".")
	}
	switch {
	case !c.Stale && !c.IsSpoilt():
	case p.survey.Spoilt(c.Namespace, c.Workload):
		p.Detail(remedy.MendFirst)
	case !c.OnDisk:
		p.restart(c.Namespace, c.Workload, pods)
	}
}
