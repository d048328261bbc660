//go:build linux

package sim

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/mountsight/mountsight/test/agenttest"
)

// CgroupLayout is one of the ways in which nodes name a container's cgroup.
type CgroupLayout int

// Layouts, by cgroup driver and runtime.
const (
	Cgroupfs CgroupLayout = iota
	CgroupfsCRIO
	Systemd
	SystemdCRIO
)

func (l CgroupLayout) paths(podUID, id string) (pod, container string) {
	pod = "kubepods/burstable/pod" + podUID
	if l == Systemd || l == SystemdCRIO {
		pod = "kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod" + strings.ReplaceAll(podUID, "-",
			"_") + ".slice"
	}
	leaf := map[CgroupLayout]string{Cgroupfs: "%s", CgroupfsCRIO: "crio-%s", Systemd: "cri-containerd-%s.scope", SystemdCRIO: "crio-%s.scope"}[l]
	return pod, pod + "/" + fmt.Sprintf(leaf, id)
}

// hierarchies returns where the unified and the v1 pids hierarchy are mounted,
// as far as they are, in that order.
func hierarchies() []string {
	return slices.DeleteFunc(
		[]string{"/sys/fs/cgroup", "/sys/fs/cgroup/unified", "/sys/fs/cgroup/pids"},
		func(dir string) bool {
			_, err := os.Stat(dir + "/cgroup.procs")
			return err != nil
		},
	)
}

func makeTopCgroups() error {
	mounted := hierarchies()
	if len(mounted) == 0 {
		return errors.New("no cgroup hierarchy is mounted")
	}
	for _, hierarchy := range mounted {
		if err := os.Mkdir(filepath.Join(hierarchy, sandbox), 0o755); err != nil {
			return fmt.Errorf("make a cgroup: %w", err)
		}
	}
	return nil
}

func joinCgroup(path string, preferV1 bool, pid int) error {
	mounted := hierarchies()
	hierarchy := mounted[0]
	if preferV1 {
		hierarchy = mounted[len(mounted)-1]
	}
	dir := filepath.Join(hierarchy, sandbox, path)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, "cgroup.procs"), []byte(strconv.Itoa(pid)), 0)
}

// removeCgroups removes a cgroup of the sandbox, and those below it, from every
// hierarchy.
func removeCgroups(path string) error {
	var errs []error
	for _, hierarchy := range hierarchies() {
		var dirs []string
		_ = filepath.WalkDir(
			filepath.Join(hierarchy, sandbox, path),
			func(dir string, entry fs.DirEntry, err error) error {
				if err == nil && entry.IsDir() {
					dirs = append(dirs, dir)
				}
				return err // A cgroup that was never made needs no removal.
			},
		)
		for _, dir := range slices.Backward(dirs) {
			errs = append(errs, os.Remove(dir))
		}
	}
	return errors.Join(errs...)
}

// CgroupDir is the directory of the container's cgroup, unless its pod has CgroupV1.
func (c *Container) CgroupDir() string { return filepath.Join(hierarchies()[0], sandbox, c.cgroup()) }

// MemoryLimit makes a cgroup with a real limit, and returns a command prefix that runs a program in it.
func MemoryLimit(t agenttest.T, bytes int) (prefix []string) {
	t.Helper()
	return newGroup(t, "memory", setting{"memory.limit_in_bytes", bytes}, setting{"memory.max", bytes}).Prefix()
}

// CPURequest makes a cgroup with the weight that the kubelet gives a request of so many thousandths of a core.
func CPURequest(t agenttest.T, milli int) Group {
	t.Helper()
	shares := milli * 1024 / 1000
	return newGroup(t, "cpu", setting{"cpu.shares", shares}, setting{"cpu.weight", 1 + (shares-2)*9999/262142})
}

// Group is the directory of a cgroup that limits or weighs its processes.
type Group string

type setting struct {
	file  string
	value int
}

func newGroup(t agenttest.T, controller string, v1, v2 setting) Group {
	t.Helper()
	parent, set := "/sys/fs/cgroup", v2
	cgroups, err := os.ReadFile("/proc/self/cgroup")
	agenttest.Must(t, err)
	if own := regexp.MustCompile(`[:,]` + controller + `(?:,.*)?:(.*)`).FindSubmatch(cgroups); own != nil {
		parent, set = "/sys/fs/cgroup/"+controller+string(own[1]), v1
	}
	dir, err := os.MkdirTemp(parent, sandbox+"-")
	if err == nil {
		t.Cleanup(func() { agenttest.Eventually(t, func() error { return os.Remove(dir) }) })
		err = os.WriteFile(filepath.Join(dir, set.file), []byte(strconv.Itoa(set.value)), 0)
	}
	if err != nil {
		agenttest.Unavailable(t, "needs a %s cgroup: %v", controller, err)
	}
	return Group(dir)
}

// Prefix is a command that runs a program in the group.
func (g Group) Prefix() []string {
	return []string{"sh", "-ec", `echo $$ >"$0/cgroup.procs"; exec "$@"`, string(g)}
}
