// Package released holds mountsight to what its user docs show, and to no more.
// Each file in testdata lists one part of that, one fact on a line. A test fails
// if a fact is no longer true, and passes if there are new ones.
//
// When a page shows something new, add its line; "go test -v" lists the candidates.
// To break a promise, delete its line and say so in CHANGELOG.md.
package released

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mountsight/mountsight/test/agenttest"
)

// pinned returns the lines of a file in testdata, without its comments.
func pinned(t *testing.T, name string) []string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join("testdata", name))
	agenttest.Must(t, err)
	var facts []string
	for line := range strings.Lines(string(content)) {
		line = strings.TrimSpace(line)
		if line != "" && !strings.HasPrefix(line, "#") {
			facts = append(facts, line)
		}
	}
	if len(facts) == 0 {
		t.Fatalf("testdata/%s pins nothing", name)
	}
	return facts
}

// requirePinned fails for each line of a file in testdata that is not among the current facts.
func requirePinned(t *testing.T, name string, current []string) {
	t.Helper()
	released := pinned(t, name)
	for _, fact := range without(released, current) {
		t.Errorf("testdata/%s: this was released, and is no longer true: %s", name, fact)
	}
	t.Logf("true now, and not pinned:\n%s", strings.Join(without(current, released), "\n"))
}

// without returns the facts that are not among the others, sorted and each once.
func without(facts, others []string) []string {
	rest := slices.DeleteFunc(slices.Clone(facts), func(fact string) bool { return slices.Contains(others, fact) })
	slices.Sort(rest)
	return slices.Compact(rest)
}

// readSource reads a file by its path from the top of the source tree.
func readSource(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(filepath.Join("..", "..", path))
	agenttest.Must(t, err)
	return content
}
