package released

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// page is one Markdown file of the manual.
type page struct {
	// path is from the top of the source tree.
	path string
	// prose is all that is outside the fenced blocks, and shell the lines of those that show commands.
	prose string
	shell []string
}

var (
	fencedBlock = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```$")
	codeSpan    = regexp.MustCompile("`([^`]+)`")
	link        = regexp.MustCompile(`\]\(([^):]+)\)`) // A URL has a colon.
	heading     = regexp.MustCompile(`(?m)^#+ (.+)$`)
	notInAnchor = regexp.MustCompile(`[^\w -]`)
	makeCommand = regexp.MustCompile(`^(?:\$ |sudo )*make ([a-z][\w-]*)`)
	makeRule    = regexp.MustCompile(`(?m)^(\w[\w -]*):`)
)

// sources returns the paths that match the patterns, from the top of the source tree.
func sources(t *testing.T, patterns ...string) []string {
	t.Helper()
	var paths []string
	for _, pattern := range patterns {
		matches, err := filepath.Glob("../../" + pattern)
		if len(matches) == 0 {
			t.Fatalf("nothing matches %s: %v", pattern, err)
		}
		for _, match := range matches {
			paths = append(paths, strings.TrimPrefix(match, "../../"))
		}
	}
	return paths
}

func readPage(t *testing.T, path string) page {
	t.Helper()
	text := string(readSource(t, path))
	p := page{path: path, prose: fencedBlock.ReplaceAllString(text, "")}
	for _, block := range fencedBlock.FindAllStringSubmatch(text, -1) {
		if language := block[1]; language == "sh" || language == "console" {
			for line := range strings.Lines(strings.ReplaceAll(block[2], "\\\n", "")) {
				p.shell = append(p.shell, strings.TrimSpace(line))
			}
		}
	}
	return p
}

func readManual(t *testing.T) []page {
	t.Helper()
	var pages []page
	for _, path := range sources(t, "*.md", "docs/*.md") {
		pages = append(pages, readPage(t, path))
	}
	return pages
}

// captures returns the first group of each match.
func captures(pattern *regexp.Regexp, text string) []string {
	var found []string
	for _, match := range pattern.FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

// hasAnchor names headings as GitHub does.
func (p page) hasAnchor(anchor string) bool {
	return slices.ContainsFunc(captures(heading, p.prose), func(title string) bool {
		return anchor == strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(title), ""), " ", "-")
	})
}

func TestManualLinksResolve(t *testing.T) {
	pages := map[string]page{}
	for _, p := range readManual(t) {
		pages[p.path] = p
	}
	linked := map[string]bool{"README.md": true}
	for _, p := range pages {
		for _, target := range captures(link, p.prose) {
			file, anchor, _ := strings.Cut(target, "#")
			path := p.path
			if file != "" {
				path = filepath.Join(filepath.Dir(p.path), file)
				linked[path] = true
			}
			if _, err := os.Stat(filepath.Join("..", "..", path)); err != nil {
				t.Errorf("%s links to %s: no such file", p.path, target)
			} else if anchor != "" && !pages[path].hasAnchor(anchor) {
				t.Errorf("%s links to %s: no such heading", p.path, target)
			}
		}
	}
	for path := range pages {
		if !linked[path] {
			t.Errorf("no page links to %s", path)
		}
	}
}

func TestManualMakeTargetsExist(t *testing.T) {
	var targets []string
	for _, path := range sources(t, "Makefile", "*/*.mk") {
		for _, names := range captures(makeRule, string(readSource(t, path))) {
			targets = append(targets, strings.Fields(names)...)
		}
	}
	for _, p := range readManual(t) {
		for _, code := range slices.Concat(p.shell, captures(codeSpan, p.prose)) {
			for _, target := range without(captures(makeCommand, code), targets) {
				t.Errorf("%s shows make %s, which has no rule", p.path, target)
			}
		}
	}
}
