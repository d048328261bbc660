package plugin

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/prometheus/procfs"

	"github.com/mountsight/mountsight/pkg/api"
)

// listener is a process that has bound a socket in the registry.
type listener struct {
	process api.Process
	fd      int
	// link is what the descriptor reads in /proc.
	link string
	// bound is the socket's path as the process knows it.
	bound string
}

// updateListeners surveys the node only when something has changed.
func (r *Registry) updateListeners(files, deviceFiles map[string]fs.FileInfo) {
	sockets := map[string]socket{}
	for _, some := range []map[string]fs.FileInfo{files, deviceFiles} {
		for path, info := range some {
			sockets[path] = socketOf(info)
		}
	}
	before := len(r.listeners) + len(r.devices)
	closed := func(_ string, l listener) bool {
		link, _ := os.Readlink(r.Proc.Path(l.process.PID, fmt.Sprint("fd/", l.fd)))
		return link != l.link
	}
	maps.DeleteFunc(r.listeners, closed)
	maps.DeleteFunc(r.devices, closed)
	now := r.Clock.Now()
	if len(r.listeners)+len(r.devices) != before || !maps.Equal(sockets, r.sockets) ||
		now.Sub(r.surveyedAt) > surveyEvery {
		r.sockets, r.surveyedAt, r.listeners = sockets, now, r.survey(files, deviceFiles)
	}
}

// survey reads each network namespace's table of sockets, where a listener keeps
// its path even after the file has been deleted. It adds to r.devices on its way.
func (r *Registry) survey(files, deviceFiles map[string]fs.FileInfo) map[string]listener {
	pids, _ := r.Proc.PIDs()
	// The newest first: of two registrars on one path, that is the one that matters.
	slices.Reverse(pids)
	members := map[uint64][]int{}
	for _, pid := range pids {
		if namespace, err := r.Proc.Namespace(pid, "net"); err == nil {
			members[namespace] = append(members[namespace], pid)
		}
	}
	found := map[string]listener{}
	for _, pids := range members {
		wanted := r.candidates(pids[len(pids)-1], files, deviceFiles)
		for _, pid := range pids {
			if len(wanted) == 0 || len(found) >= maxSockets {
				break
			}
			// A process that cannot be read is not found, and the socket itself is asked instead.
			_, _ = r.Proc.Descriptors(pid, func(fd int, link string) {
				bound, ok := wanted[link]
				if delete(wanted, link); !ok {
					return
				}
				process, err := r.Proc.Stat(pid)
				l := listener{process.Process, fd, link, bound}
				switch path := r.inRegistry(pid, bound, files); {
				case err != nil:
				case path != "" && found[path].link == "":
					found[path] = l
				case path == "" && len(r.devices) < maxSockets && r.isDevice(pid, bound):
					r.devices[link] = l
				}
			})
		}
	}
	return found
}

// candidates returns the paths of the listening sockets that could be in the
// registry, keyed by how their descriptors read.
func (r *Registry) candidates(pid int, files, deviceFiles map[string]fs.FileInfo) map[string]string {
	names := map[string]bool{}
	for path := range files {
		names[filepath.Base(path)] = true
	}
	wanted := map[string]string{}
	for _, line := range r.Proc.UnixSockets(pid) {
		const listening = procfs.NetUNIXFlags(1 << 16)
		likely := names[filepath.Base(line.Path)] || strings.Contains(line.Path, "regist") ||
			strings.HasSuffix(line.Path, "-reg.sock") || mayBeDevice(line.Path, deviceFiles)
		if line.Flags == listening && filepath.IsAbs(line.Path) && likely {
			wanted[fmt.Sprintf("socket:[%d]", line.Inode)] = line.Path
		}
	}
	return wanted
}

// inRegistry translates a path as a process bound it into the agent's, or returns "".
func (r *Registry) inRegistry(pid int, bound string, files map[string]fs.FileInfo) string {
	theirs, err := r.Proc.StatAs(pid, filepath.Dir(bound))
	if err != nil || strings.HasPrefix(filepath.Base(bound), ".") {
		return ""
	}
	dirs := []string{r.dir}
	for path := range files {
		dirs = append(dirs, filepath.Dir(path))
	}
	for _, dir := range dirs {
		if ours, err := os.Stat(dir); err == nil && os.SameFile(theirs, ours) {
			return filepath.Join(dir, filepath.Base(bound))
		}
	}
	return ""
}
