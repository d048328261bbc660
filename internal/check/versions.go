package check

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/mountsight/mountsight/internal/check/atomicwriter"
	"github.com/mountsight/mountsight/internal/fact"
)

// Limits of one version. Kubernetes allows 1 MiB.
const (
	maxFiles = 4096
	maxBytes = 4 << 20
)

type files = atomicwriter.Files

// versions returns what the volume holds at the start, and after each update.
// No two are alike, or a program that never reloads would be right again by the end.
func versions(fromDir, toDir string) ([]files, error) {
	from, err := load("--from", fromDir)
	if err != nil {
		return nil, err
	}
	to := withNewline(from, func(string) bool { return true })
	if toDir != "" {
		if to, err = load("--to", toDir); err != nil {
			return nil, err
		}
	}
	switch {
	case !maps.Equal(from, to):
	case toDir == "":
		return nil, errors.New("--from has no text file that a line can be added to: give the new content with --to")
	default:
		return nil, errors.New("--from and --to have the same content, so there is no update to make")
	}
	if toDir == "" {
		return []files{from, to, withNewline(to, func(string) bool { return true })}, nil
	}
	back := withNewline(from, func(key string) bool { return from[key] != to[key] })
	for key := range back {
		if back[key] == to[key] && from[key] != to[key] {
			back[key] += "\n"
		}
	}
	return []files{from, to, back}, nil
}

// withNewline changes the bytes of text files, and to nearly any program not their meaning.
func withNewline(old files, wanted func(key string) bool) files {
	changed := maps.Clone(old)
	for key, value := range old {
		if wanted(key) && utf8.ValidString(value) && !strings.Contains(value, "\x00") {
			changed[key] += "\n"
		}
	}
	return changed
}

func load(flag, dir string) (files, error) {
	l := loader{top: dir, files: files{}}
	if err := l.read(""); err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	} else if len(l.files) == 0 {
		return nil, fmt.Errorf("%s: %s has no files", flag, dir)
	}
	return l.files, nil
}

type loader struct {
	top   string
	files files
	bytes int64
}

// read follows links and skips the kubelet's own names, so a copy of a real volume will do.
func (l *loader) read(dir string) error {
	entries, err := os.ReadDir(filepath.Join(l.top, dir))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), "..") {
			if err := l.add(path.Join(dir, entry.Name())); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *loader) add(key string) error {
	file := filepath.Join(l.top, key)
	info, err := os.Stat(file)
	switch {
	case err != nil:
		return err
	case strings.Count(key, "/") >= fact.KeyDepth:
		return fmt.Errorf("%s is over %d levels deep", file, fact.KeyDepth)
	case info.IsDir():
		return l.read(key)
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a regular file", file)
	}
	if l.bytes += info.Size(); l.bytes > maxBytes || len(l.files) >= maxFiles {
		return fmt.Errorf("%s has over %d files or %d MiB", l.top, maxFiles, maxBytes>>20)
	}
	content, err := os.ReadFile(file)
	l.files[key] = string(content)
	return err
}

// changedKeys lists the keys that an update adds, changes or removes.
func changedKeys(old, next files) (keys []string) {
	for _, version := range []files{old, next} {
		for key := range version {
			before, was := old[key]
			if after, is := next[key]; was != is || before != after {
				keys = append(keys, key)
			}
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}
