// Package atomicwriter updates a directory as the kubelet updates a volume.
package atomicwriter

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Files is a volume's content, by path within the volume.
type Files map[string]string

// Step is a point in a write at which the kubelet can die.
type Step int

// Steps, in order. The zero value is a complete write.
const (
	_ Step = iota
	// AfterTmpLink leaves ..data_tmp behind.
	AfterTmpLink
	// AfterCommit leaves ..data new, and the key links and old directory as they were.
	AfterCommit
)

// Writer updates a directory with the syscalls of the kubelet's atomic writer.
// The kubelet is a Go program too, so the same calls of package os give the same
// syscalls, down to the EISDIR and ENOTEMPTY of a successful RemoveAll.
type Writer struct {
	Dir string
	// Mode is that of each file; zero means 0644.
	Mode   fs.FileMode
	StopAt Step
}

// Write is one sync: it swaps in files if they differ from the directory's, and
// otherwise only reads. Either way it begins with the heartbeat.
func (w Writer) Write(files Files) error {
	old, err := os.Readlink(w.path("..data"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	before := w.list(old)
	if old != "" && w.holds(old, before, files) {
		return w.link(files)
	}
	generation, err := w.writeGeneration(files)
	if err != nil {
		return err
	}
	if err := os.Symlink(generation, w.path("..data_tmp")); err != nil {
		return errors.Join(err, os.RemoveAll(w.path(generation)))
	}
	if w.StopAt == AfterTmpLink {
		return nil
	}
	if err := os.Rename(w.path("..data_tmp"), w.path("..data")); err != nil {
		return errors.Join(err, os.Remove(w.path("..data_tmp")), os.RemoveAll(w.path(generation)))
	}
	if w.StopAt == AfterCommit {
		return nil
	}
	if err := w.link(files); err != nil || old == "" {
		return err
	}
	kept := topNames(slices.Collect(maps.Keys(files)))
	for _, name := range topNames(before) {
		if !slices.Contains(kept, name) {
			if err := os.Remove(w.path(name)); err != nil {
				return err
			}
		}
	}
	return os.RemoveAll(w.path(old))
}

func (w Writer) path(elements ...string) string {
	return filepath.Join(append([]string{w.Dir}, elements...)...)
}

// list returns the files of a generation, which a test may have damaged.
func (w Writer) list(generation string) []string {
	if generation == "" {
		return nil
	}
	var names []string
	top := w.path(generation)
	_ = filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, strings.TrimPrefix(path, top+"/"))
		}
		return err
	})
	return names
}

func (w Writer) holds(generation string, names []string, files Files) bool {
	return len(names) == len(files) && !slices.ContainsFunc(names, func(name string) bool {
		want, wanted := files[name]
		got, err := os.ReadFile(w.path(generation, name))
		return !wanted || err != nil || string(got) != want
	})
}

func (w Writer) writeGeneration(files Files) (string, error) {
	dir, err := os.MkdirTemp(w.Dir, time.Now().UTC().Format("..2006_01_02_15_04_05."))
	if err != nil {
		return "", err
	}
	if err := os.Chmod(dir, 0o755); err != nil {
		return "", err
	}
	mode := w.Mode
	if mode == 0 {
		mode = 0o644
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			return "", err
		}
		if err := os.WriteFile(path, []byte(files[name]), mode); err != nil {
			return "", err
		}
		if err := os.Chmod(path, mode); err != nil {
			return "", err
		}
	}
	return filepath.Base(dir), nil
}

func (w Writer) link(files Files) error {
	for _, name := range topNames(slices.Collect(maps.Keys(files))) {
		if _, err := os.Readlink(w.path(name)); errors.Is(err, fs.ErrNotExist) {
			if err := os.Symlink(filepath.Join("..data", name), w.path(name)); err != nil {
				return err
			}
		}
	}
	return nil
}

// topNames returns the names that get a link: the first element of each path.
func topNames(paths []string) []string {
	names := make([]string, len(paths))
	for i, path := range paths {
		names[i], _, _ = strings.Cut(path, "/")
	}
	slices.Sort(names)
	return slices.Compact(names)
}
