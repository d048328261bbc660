// Package table prints findings for a person at a terminal.
package table

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/mountsight/mountsight/internal/view/terminal"
	"github.com/mountsight/mountsight/internal/view/text"
	"github.com/mountsight/mountsight/pkg/api"
)

// width leaves room for a paragraph's label.
const width = terminal.Width - len("    what: ")

// Findings prints one row for each finding, and under it what is wrong and what to do.
func Findings(w io.Writer, findings []api.Finding, now time.Time) error {
	var rows strings.Builder
	columns := tabwriter.NewWriter(&rows, 0, 0, 2, ' ', 0)
	fmt.Fprintln(columns, "SEVERITY\tFINDING\tPOD\tCONTAINER\tVOLUME\tSINCE")
	for _, f := range findings {
		pod := cmp.Or(f.PodUID, "(node)")
		if f.Pod != "" {
			pod = f.Namespace + "/" + f.Pod
		}
		since := "this scan"
		if age := now.Sub(f.Since); age > 5*time.Second {
			since = text.Duration(age) + " ago"
		}
		cells := []string{
			string(f.Severity),
			strings.TrimSuffix(string(f.Reason)+"/"+string(f.Cause), "/"),
			pod,
			f.Container,
			f.Volume,
			since,
		}
		for i, cell := range cells {
			cells[i] = text.Printable(cmp.Or(cell, "-"))
		}
		fmt.Fprintln(columns, strings.Join(cells, "\t"))
	}
	columns.Flush()

	var out strings.Builder
	for i, row := range strings.Split(strings.TrimSuffix(rows.String(), "\n"), "\n") {
		out.WriteString(row + "\n")
		if i == 0 {
			continue
		}
		f := findings[i-1]
		paragraph(&out, "what", f.Message)
		if !strings.Contains(f.Message, f.Path) {
			paragraph(&out, "path", f.Path)
		}
		paragraph(&out, "fix", f.Remedy)
		out.WriteString("\n")
	}
	_, err := io.WriteString(w, out.String())
	return err
}

func paragraph(out *strings.Builder, label, content string) {
	label += ":"
	for _, line := range text.Wrap(text.Printable(content), width) {
		fmt.Fprintf(out, "    %-5s %s\n", label, line)
		label = ""
	}
}
