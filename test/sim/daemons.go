//go:build linux

package sim

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/mountsight/mountsight/test/agenttest"
)

// StopAll is Stop for a container with HostPID, whose other processes outlive its
// first. As a runtime does, it kills all that are in the container's cgroup.
func (c *Container) StopAll(t agenttest.T) {
	t.Helper()
	agenttest.Eventually(t, func() error {
		members, err := os.ReadFile(filepath.Join(c.CgroupDir(), "cgroup.procs"))
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		for member := range strings.FieldsSeq(string(members)) {
			if pid, _ := strconv.Atoi(member); pid > 1 {
				_ = unix.Kill(pid, unix.SIGKILL) // It may have ended already.
			}
			err = fmt.Errorf("process %s of container %s still runs", member, c.Name)
		}
		return err
	})
	c.Stop(t)
}
