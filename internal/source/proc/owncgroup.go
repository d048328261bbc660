package proc

import (
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/mountsight/mountsight/internal/fact/layout"
)

// maxCgroupDepth bounds the search for the agent's own container.
const maxCgroupDepth = 8

// cgroupBase is the path of the agent's cgroup namespace, or "" if it has none or is in no container.
// Under cgroup v2 each container has one, and /proc gives every path from there: the
// agent's own as "/", and its neighbours' as "/../NAME", without the pod's name.
func (f FS) cgroupBase() (base string) {
	if unifiedPath(f.text("self/cgroup")) != "/" || !strings.HasPrefix(unifiedPath(f.text("1/cgroup")), "/..") {
		return ""
	}
	self, _ := os.Readlink(f.dir + "/self")
	for _, mount := range []string{"root/sys/fs/cgroup/unified", "root/sys/fs/cgroup"} {
		tree := os.DirFS(f.Path(1, mount))
		// What cannot be read is not where the agent is.
		_ = fs.WalkDir(tree, ".", func(dir string, entry fs.DirEntry, _ error) error {
			switch {
			case entry == nil || !entry.IsDir():
			case strings.Count(dir, "/") > maxCgroupDepth:
				return fs.SkipDir
			case layout.ContainerID(dir) != "": // crun's processes are a level below the container's
				members, _ := fs.ReadFile(tree, dir+"/cgroup.procs")
				if slices.Contains(strings.Fields(string(members)), self) {
					base = "/" + dir
					return fs.SkipAll
				}
			}
			return nil
		})
		if base != "" {
			break
		}
	}
	return base
}

// unifiedPath is the cgroup v2 path in the text of /proc/PID/cgroup, which is its last line.
func unifiedPath(cgroups string) string {
	_, rest, _ := strings.Cut("\n"+cgroups, "\n0::")
	return strings.TrimSpace(rest)
}

// withBase adds a process's whole cgroup v2 path to the text of its /proc/PID/cgroup.
func withBase(cgroups, base string) string {
	if base == "" || cgroups == "" {
		return cgroups
	}
	return cgroups + path.Clean(base+unifiedPath(cgroups))
}
