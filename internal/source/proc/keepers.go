package proc

import (
	"os"
	"slices"
	"strings"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/layout"
)

// maxKept bounds the paths that one survey keeps.
const maxKept = 8192

// Kept has the processes that use each path in a pod's volumes. A path begins with the pod's UID.
type Kept map[string][]fact.Keeper

// Kept surveys every process. It reads only links, so a hung mount cannot hold it up.
func (c *Census) Kept() Kept {
	kept := Kept{}
	pids, _ := c.fs.PIDs() // without a list nobody is named
	for _, pid := range pids {
		note := func(_ int, target string) {
			// A process may know the pods directory by any path.
			at := strings.Index(target, "/volumes/"+layout.PluginPrefix)
			if at < 0 {
				at = strings.Index(target, "/volume-subpaths/")
			}
			if at < 0 || len(kept) >= maxKept {
				return
			}
			if process, err := c.fs.Stat(pid); err == nil {
				path := strings.TrimSuffix(target[1+strings.LastIndexByte(target[:at], '/'):], " (deleted)")
				kept[path] = append(kept[path], fact.Keeper{Process: process.Process, Pod: c.PodOf(pid)})
			}
		}
		_, _ = c.fs.Descriptors(pid, note) // one that has ended keeps nothing
		for _, link := range []string{"cwd", "root", "exe"} {
			target, _ := os.Readlink(c.fs.Path(pid, link))
			note(0, target)
		}
	}
	return kept
}

// Under lists the processes that use a directory or anything in it, lowest PID first.
func (k Kept) Under(dir string) (keepers []fact.Keeper) {
	for path, some := range k {
		if layout.Within(path, dir) {
			keepers = append(keepers, some...)
		}
	}
	slices.SortFunc(keepers, func(a, b fact.Keeper) int { return a.PID - b.PID })
	return slices.Compact(keepers)
}
