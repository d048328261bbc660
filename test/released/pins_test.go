// Package released holds mountsight to what it has released. Each file in
// testdata lists one part of the interface, one fact on a line. A test fails if
// a fact is no longer true, and passes if there are new ones.
//
// At a release, "go test ./test/released -pin" adds the new facts. It removes
// none: to break a promise, delete its line and say why in the commit.
package released

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mountsight/mountsight/test/agenttest"
)

var pinNew = flag.Bool("pin", false, "add the facts that are not pinned yet to testdata")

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
	if len(facts) == 0 && !*pinNew {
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
	added := without(current, released)
	if t.Failed() && len(added) > 0 {
		t.Logf("true now, and not pinned:\n%s", strings.Join(added, "\n"))
	}
	if *pinNew && len(added) > 0 {
		file, err := os.OpenFile(filepath.Join("testdata", name), os.O_WRONLY|os.O_APPEND, 0)
		agenttest.Must(t, err)
		_, err = file.WriteString(strings.Join(added, "\n") + "\n")
		agenttest.Must(t, err)
		agenttest.Must(t, file.Close())
	}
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
