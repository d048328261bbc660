package audit

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/mountsight/mountsight/internal/view/group"
	"github.com/mountsight/mountsight/internal/view/terminal"
	"github.com/mountsight/mountsight/internal/view/text"
	"github.com/mountsight/mountsight/pkg/api"
)

// maxExplained bounds the paragraphs after the table. JSON has every reason.
const maxExplained = 20

var (
	currentColours = map[api.Currency]terminal.Colour{
		api.Current: terminal.Green, api.Stale: terminal.Red, api.CurrencyUnknown: terminal.Yellow,
	}
	changeColours = map[api.OnChange]terminal.Colour{
		api.Reloads: terminal.Green, api.NeedsRestart: terminal.Yellow, api.Broken: terminal.Red,
	}
)

// Print gives the summary, a line for each item, and what to do. Items must not be empty.
func Print(p *terminal.Printer, items []Item) {
	p.Break()
	p.Line(summary(items))
	oneNamespace := !slices.ContainsFunc(items, func(item Item) bool { return item.Namespace != items[0].Namespace })
	lines := [][]terminal.Cell{
		terminal.Cells("NAMESPACE", "WORKLOAD", "CONTAINER", "OBJECT", "PODS", "CURRENT", "ON CHANGE"),
	}
	for _, item := range items {
		line := terminal.Cells(item.Namespace, item.Workload, item.Container, item.Object, fmt.Sprint(item.Pods),
			string(item.Current), string(item.OnChange))
		line[5].Colour, line[6].Colour = currentColours[item.Current], changeColours[item.OnChange]
		if item.ProtectedBy != "" {
			line[6] = terminal.Cell{Words: "protected", Colour: terminal.Green}
		}
		lines = append(lines, line)
	}
	if oneNamespace {
		for i := range lines {
			lines[i] = lines[i][1:]
		}
	}
	p.Table(lines)

	var troubled []Item
	restarts, named := []string(nil), map[[2]string]bool{}
	var someObject, someFile bool
	for _, item := range items {
		id := [2]string{item.Namespace, item.Workload}
		switch {
		case item.standing() == fine:
			continue
		case item.Current != api.Current || item.OnChange != api.NeedsRestart:
			troubled = append(troubled, item)
		case !named[id]:
			restarts = append(restarts, item.Workload)
		}
		if item.Current == api.Current && item.OnChange == api.NeedsRestart {
			someObject, someFile = someObject || !item.isFile(), someFile || item.isFile()
		}
		named[id] = true
	}
	paragraphs := group.By(troubled, func(item Item) string {
		return processIDs.ReplaceAllString(fmt.Sprintf("%s %q", item.label().Words, item.details()), "")
	})
	for _, alike := range paragraphs[:min(len(paragraphs), maxExplained)] {
		explain(p, alike)
	}
	if len(paragraphs) > maxExplained {
		p.Break()
		p.Line(fmt.Sprintf("%d more are explained in -o json.", len(slices.Concat(paragraphs[maxExplained:]...))))
	}
	if len(restarts) > 0 {
		p.Heading(terminal.Cell{Words: "restart:", Colour: terminal.Yellow}, text.List(restarts))
		p.Detail("These are current, and take a change only when their pods are replaced.")
		if someObject {
			p.Detail("Fix: Put a checksum of the object in the pod template's annotations, or make the program reload.")
		}
		if someFile {
			p.Detail("Fix for a file/ object: Have whatever renews the file reload or restart the program.")
		}
	}
}

// standing is the one sum that something counts in. The higher stands for a workload.
type standing int

const (
	fine standing = iota
	unsure
	atRisk
	unknown
	stale
)

func (item Item) standing() standing {
	switch {
	case item.Current == api.Stale:
		return stale
	case item.Current != api.Current:
		return unknown
	case item.needsNewPods() && item.ProtectedBy == "":
		return atRisk
	case item.OnChange == api.OnChangeUnknown:
		return unsure
	default:
		return fine
	}
}

// summary counts each workload once.
func summary(items []Item) string {
	worst, sums := map[[2]string]standing{}, map[standing]int{}
	for _, item := range items {
		id := [2]string{item.Namespace, item.Workload}
		worst[id] = max(worst[id], item.standing())
	}
	for _, s := range worst {
		sums[s]++
	}
	words := fmt.Sprintf("Stale now: %d of %s. Would miss the next change: %d more.",
		sums[stale], text.Count(len(worst), "workload"), sums[atRisk])
	if n := sums[unknown] + sums[unsure]; n > 0 {
		words += fmt.Sprintf(" Cannot tell: %d.", n)
	}
	if sums[fine] > 0 {
		words += fmt.Sprintf(" Fine: %d.", sums[fine])
	}
	return words
}

// processIDs are all that tells some reasons apart.
var processIDs = regexp.MustCompile(`pid \d+`)

func (item Item) label() terminal.Cell {
	switch {
	case item.Accepted:
		return terminal.Cell{Words: "stale, accepted:", Colour: terminal.Yellow}
	case item.Current == api.Stale:
		return terminal.Cell{Words: "stale:", Colour: terminal.Red}
	case item.OnChange == api.Broken:
		return terminal.Cell{Words: "broken:", Colour: terminal.Red}
	default:
		return terminal.Cell{Words: "unknown:", Colour: terminal.Yellow}
	}
}

func (item Item) place() string {
	words := fmt.Sprintf("%s in %s, container %s", item.Object, item.Workload, item.Container)
	if item.Current == api.Stale && !item.Accepted {
		words += fmt.Sprintf(", in %d of %s", len(item.StalePods), text.Count(item.Pods, "pod"))
	}
	return words
}

func (item Item) details() []string {
	details := []string{sentence(item.Reason)}
	if item.nextReason != item.Reason && item.needsNewPods() {
		details = append(details, "Next change: "+sentence(item.nextReason))
	}
	if item.OnChange == api.Broken && !item.onDisk {
		replaced := "..data"
		if item.isFile() {
			replaced = "the file"
		}
		details = append(
			details,
			"Fix: Make it watch the volume's directory and reload when "+replaced+" is replaced; "+
				"until then, restart it after each change.",
		)
	}
	if item.byHand != "" {
		details = append(details, "By hand: "+sentence(item.byHand))
	}
	return details
}

// explain has one paragraph for the items that have the same words.
func explain(p *terminal.Printer, alike []Item) {
	const mostPlaces = 5
	p.Heading(alike[0].label(), alike[0].place())
	for _, item := range alike[1:min(len(alike), mostPlaces)] {
		p.Detail("and " + item.place())
	}
	if len(alike) > mostPlaces {
		p.Detail(fmt.Sprintf("and %d more in the table", len(alike)-mostPlaces))
	}
	for _, words := range alike[0].details() {
		p.Detail(words)
	}
	for _, same := range group.By(alike, func(item Item) string { return item.Command }) {
		p.Run(same[0].Command)
	}
}

func sentence(reason string) string { return strings.TrimSuffix(reason, ".") + "." }
