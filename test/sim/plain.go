//go:build linux

package sim

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/moby/sys/mountinfo"

	"github.com/mountsight/mountsight/test/agenttest"
)

// startPlain starts a container without privileges: an ordinary process that
// uses its volumes at their paths on the host. The node's Procfs shows it through
// links to its real entries, but for the two files that privileges would have
// changed: cgroup and mountinfo.
func (c *Container) startPlain(app string, mounts []Mount) (*agenttest.Process, error) {
	argv := slices.Clone(c.Command)
	if argv[0] == AppPath {
		argv[0] = app
	}
	var table strings.Builder
	for _, m := range mounts {
		for i := 1; i < len(argv); i++ {
			argv[i] = strings.Replace(argv[i], m.Path, m.HostPath, 1)
		}
		line, err := bindLine(m.HostPath, m.Path)
		if err != nil {
			return nil, err
		}
		table.WriteString(line)
	}
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	process, err := agenttest.Spawn(cmd)
	if err != nil {
		return nil, err
	}
	// The rename shows the agent a whole process or none.
	draft := filepath.Join(c.pod.node.dir, c.ID)
	isReal := func(name string) bool { return name != "cgroup" && name != "mountinfo" }
	return process, errors.Join(linkEntries(fmt.Sprintf("/proc/%d", process.PID()), draft, isReal),
		os.WriteFile(draft+"/cgroup", []byte("0::/"+c.cgroup()+"\n"), 0o644),
		os.WriteFile(draft+"/mountinfo", []byte(table.String()), 0o644), os.Rename(draft, c.viewDir(process.PID())))
}

func (c *Container) viewDir(pid int) string {
	return filepath.Join(c.pod.node.Procfs, strconv.Itoa(pid))
}

// bindLine returns the mountinfo line that a bind mount of dir at point would have.
func bindLine(dir, point string) (string, error) {
	mounts, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) {
		return m.Mountpoint != "/" && !strings.HasPrefix(dir, m.Mountpoint+"/"), false
	})
	if err != nil || len(mounts) == 0 {
		return "", errors.Join(fmt.Errorf("find the mount that holds %s", dir), err)
	}
	slices.Reverse(mounts) // Of two on one path, the later counts.
	m := slices.MaxFunc(mounts, func(a, b *mountinfo.Info) int { return len(a.Mountpoint) - len(b.Mountpoint) })
	root := filepath.Join(m.Root, strings.TrimPrefix(dir, m.Mountpoint))
	escape := strings.NewReplacer(" ", `\040`).Replace
	return fmt.Sprintf("%d %d %d:%d %s %s ro - %s none rw\n", m.ID, m.Parent, m.Major, m.Minor, escape(root),
		escape(point), m.FSType), nil
}

func isNotProcess(name string) bool {
	_, err := strconv.Atoi(name)
	return err != nil
}

// linkEntries fills a new directory with links to the chosen entries of another.
func linkEntries(from, to string, chosen func(name string) bool) error {
	entries, err := os.ReadDir(from)
	errs := []error{err, os.Mkdir(to, 0o755)}
	for _, entry := range entries {
		if chosen(entry.Name()) {
			errs = append(errs, os.Symlink(filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name())))
		}
	}
	return errors.Join(errs...)
}
