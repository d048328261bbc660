//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mountsight/mountsight/test/agenttest"
)

// programResult is what a row gave. It is empty if -run left the row out.
type programResult struct {
	row     programRow
	version string
	changes []programChange
}

func (r programResult) incomplete() bool { return len(r.changes) != len(r.row.truth) }

func programTable(results []programResult) string {
	var table strings.Builder
	table.WriteString("| Program | Set-up | Row | Truth 1 | Verdict 1 | Truth 2 | Verdict 2 |\n")
	table.WriteString("|---|---|---|---|---|---|---|\n")
	for _, r := range results {
		if r.incomplete() {
			continue
		}
		fmt.Fprintf(&table, "| %s %s | %s | `%s/%s` |",
			r.row.program.name, r.version, r.row.setUp, r.row.program.id, r.row.id)
		for _, c := range r.changes {
			verdict := exitCodes(c.first.code, c.second.code)
			if len(c.faults) > 0 {
				verdict += " **wrong:** " + strings.Join(c.faults, "; ")
			}
			fmt.Fprintf(&table, " %s | %s |", c.truth, verdict)
		}
		table.WriteString("\n")
	}
	return table.String()
}

// writeProgramTable records wrong verdicts too: the page says what was measured.
func writeProgramTable(t *testing.T, section, table string, complete bool) {
	begin, end := "<!-- begin "+section+" -->\n", "<!-- end "+section+" -->\n"
	if !*allPrograms || !complete {
		t.Fatal("-programs.update needs every row to run to its end")
	}
	file := filepath.Join(agenttest.ModuleRoot(t), "docs", "programs.md")
	page, err := os.ReadFile(file)
	agenttest.Must(t, err)
	before, rest, _ := strings.Cut(string(page), begin)
	_, after, found := strings.Cut(rest, end)
	if !found {
		t.Fatalf("%s lacks the lines %q and %q", file, begin, end)
	}
	agenttest.Must(t, os.WriteFile(file, []byte(before+begin+"\n"+table+"\n"+end+after), 0o644))
}
