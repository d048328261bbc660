// Package projects reads /etc/projects and /etc/projid, where the kubelet
// records its project quotas.
package projects

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/layout"
)

const (
	maxBytes    = 4 << 20
	maxReported = 10 // bad lines in each version of a file
)

// Reader parses the files again only when they change.
type Reader struct {
	Dir string
	Log *slog.Logger

	projects, projid file
	roots            []string
	records          *fact.ProjectRecords
}

type file struct {
	info    fs.FileInfo
	problem string
	entries []fact.ProjectEntry
}

// Read returns the same pointer for as long as nothing has changed. roots are
// the paths by which the pods directory is known.
func (r *Reader) Read(roots []string) *fact.ProjectRecords {
	projectsChanged := r.refresh(&r.projects, "projects", ParseProjects)
	projidChanged := r.refresh(&r.projid, "projid", ParseProjid)
	if r.records != nil && !projectsChanged && !projidChanged && slices.Equal(roots, r.roots) {
		return r.records
	}
	r.roots = roots
	r.records = &fact.ProjectRecords{
		HasProjects: r.projects.info != nil, HasProjid: r.projid.info != nil,
		Listed: map[uint32]bool{}, Names: r.projid.entries,
	}
	for _, entry := range r.projects.entries {
		r.records.Listed[entry.ID] = true
		for _, root := range roots {
			if relative, ok := strings.CutPrefix(entry.Name, root+"/"); ok {
				if place, ok := layout.Parse(relative); ok {
					entry.Name = place.Relative
					r.records.Dirs = append(r.records.Dirs, entry)
				}
				break
			}
		}
	}
	return r.records
}

type parser func(text string) ([]fact.ProjectEntry, []error)

func (r *Reader) refresh(f *file, name string, parse parser) (changed bool) {
	name = path.Join(r.Dir, name)
	info, err := os.Stat(name)
	if err == nil && f.info != nil && os.SameFile(info, f.info) && info.ModTime().Equal(f.info.ModTime()) &&
		info.Size() == f.info.Size() {
		return false
	}
	var text string
	if err == nil {
		text, err = readText(name)
	}
	if err != nil {
		if !errors.Is(err, fs.ErrNotExist) && err.Error() != f.problem {
			r.Log.Warn("cannot read a project file, so its quota records are not checked", "error", err)
		}
		changed = f.info != nil
		*f = file{problem: err.Error()}
		return changed
	}
	entries, bad := parse(text)
	for _, err := range bad[:min(len(bad), maxReported)] {
		r.Log.Warn("skipped a bad line; the rest of the file is used", "file", name, "error", err)
	}
	*f = file{info: info, entries: entries}
	return true
}

func readText(name string) (string, error) {
	f, err := os.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return "", err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, maxBytes+1))
	if len(text) > maxBytes {
		return "", fmt.Errorf("%s is larger than %d MiB", name, maxBytes>>20)
	}
	return string(text), err
}

// ParseProjects reads "ID:PATH" lines, and returns an error for each bad one.
func ParseProjects(text string) ([]fact.ProjectEntry, []error) {
	return parseLines(text, "ID:/PATH", func(id, dir string) (string, string, bool) {
		return id, path.Clean(dir), path.IsAbs(dir)
	})
}

// ParseProjid reads "NAME:ID" lines, and returns an error for each bad one.
func ParseProjid(text string) ([]fact.ProjectEntry, []error) {
	return parseLines(text, "NAME:ID", func(name, id string) (string, string, bool) {
		return id, name, name != ""
	})
}

func parseLines(
	text, form string, split func(left, right string) (id, name string, ok bool),
) (entries []fact.ProjectEntry, bad []error) {
	number := 0
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		number++
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		line, _, _ = strings.Cut(strings.ReplaceAll(line, "\t#", " #"), " #")
		left, right, _ := strings.Cut(line, ":")
		digits, name, ok := split(strings.TrimSpace(left), strings.TrimSpace(right))
		id, err := strconv.ParseUint(digits, 10, 32)
		if !ok || err != nil {
			bad = append(bad, fmt.Errorf("line %d: %.80q is not %s", number, line, form))
			continue
		}
		entries = append(entries, fact.ProjectEntry{Line: number, ID: uint32(id), Name: name})
	}
	return entries, bad
}
