package audit

import (
	"fmt"
	"slices"
	"strings"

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
		lines = append(lines, line)
	}
	if oneNamespace {
		for i := range lines {
			lines[i] = lines[i][1:]
		}
	}
	p.Table(lines)

	explained, restarts, named := 0, []string(nil), map[[2]string]bool{}
	for _, item := range items {
		id := [2]string{item.Namespace, item.Workload}
		if item.Current != api.Current || item.OnChange == api.Broken || item.OnChange == api.OnChangeUnknown {
			explained++
			if explained <= maxExplained {
				explain(p, item)
			}
		} else if item.OnChange == api.NeedsRestart && !named[id] {
			restarts = append(restarts, item.Workload)
		}
		named[id] = true
	}
	if explained > maxExplained {
		p.Break()
		p.Line(fmt.Sprintf("%d more are explained in -o json.", explained-maxExplained))
	}
	if len(restarts) > 0 {
		p.Heading(terminal.Cell{Words: "restart:", Colour: terminal.Yellow}, text.List(restarts))
		p.Detail("These are current, and take a change only when their pods are replaced.")
		p.Detail("Fix: Put a checksum of the object in the pod template's annotations, or make the program reload.")
	}
}

// summary counts each workload once, by its worst item, which comes first.
func summary(items []Item) string {
	stale, missing, unknown := map[string]bool{}, map[string]bool{}, map[string]bool{}
	all := map[string]bool{}
	for _, item := range items {
		id := item.Namespace + "/" + item.Workload
		all[id] = true
		switch {
		case item.Current == api.Stale:
			stale[id] = true
		case stale[id]:
		case item.OnChange == api.NeedsRestart || item.OnChange == api.Broken:
			missing[id] = true
		}
		if item.Current == api.CurrencyUnknown && !stale[id] {
			unknown[id] = true
		}
	}
	words := fmt.Sprintf("Stale now: %d of %s. Would miss the next change: %d more.",
		len(stale), text.Count(len(all), "workload"), len(missing))
	if len(unknown) > 0 {
		words += fmt.Sprintf(" Cannot tell: %d.", len(unknown))
	}
	return words
}

func explain(p *terminal.Printer, item Item) {
	label, place := terminal.Cell{Words: "unknown:", Colour: terminal.Yellow}, ""
	switch {
	case item.Accepted:
		label.Words = "stale, accepted:"
	case item.Current == api.Stale:
		label = terminal.Cell{Words: "stale:", Colour: terminal.Red}
		place = fmt.Sprintf(", in %d of %s", len(item.StalePods), text.Count(item.Pods, "pod"))
	case item.OnChange == api.Broken:
		label = terminal.Cell{Words: "broken:", Colour: terminal.Red}
	}
	p.Heading(label, fmt.Sprintf("%s in %s, container %s%s", item.Object, item.Workload, item.Container, place))
	p.Detail(sentence(item.Reason))
	if item.nextReason != item.Reason && (item.OnChange == api.Broken || item.OnChange == api.NeedsRestart) {
		p.Detail("Next change: " + sentence(item.nextReason))
	}
	if item.OnChange == api.Broken && !item.onDisk {
		p.Detail("Fix: Make it watch the volume's directory and reload when ..data is replaced; " +
			"until then, restart it after each change.")
	}
	p.Run(item.Command)
}

func sentence(reason string) string { return strings.TrimSuffix(reason, ".") + "." }
