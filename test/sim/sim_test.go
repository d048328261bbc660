//go:build linux

package sim_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/sim"
)

const victimEnv = "MOUNTSIGHT_SIM_VICTIM"

func TestMain(m *testing.M) { sim.Main(m.Run) }

func procFile(t *testing.T, c *sim.Container, name string) string {
	t.Helper()
	content, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", c.PID(), name))
	agenttest.Must(t, err)
	return string(content)
}

// The expected events are those measured under a real kubelet.
func TestDirectoryWatcherSeesTheKubeletsEvents(t *testing.T) {
	pod := sim.NewNode(t, sim.Options{AllowPlain: true}).AddPod(t, "web")
	v := pod.AddVolume(t, sim.ConfigMap, "config", sim.Files{"k": "one"})
	c := pod.Run(t, "watch-dir", v)
	old := v.Generation(t)
	v.Update(t, sim.Files{"k": "two"})
	c.WaitRead(t, "two")

	want := fmt.Sprintf(`event %[1]q 0x40000100
event %[1]q 0x40000004
event "..data_tmp" 0x100
event "..data_tmp" 0x40
event "..data" 0x80
event %[2]q 0x40000200`, v.Generation(t), old)
	if got := strings.Join(c.WaitLines(t, 6, "event "), "\n"); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestContainerSeesOnlyItsOwnMounts(t *testing.T) {
	pod := sim.NewNode(t, sim.Options{}).AddPod(t, "web")
	v := pod.AddVolume(t, sim.Secret, "tls", sim.Files{"k": "one"})
	pod.AddVolume(t, sim.Secret, "other", sim.Files{"k": "one"})
	c := pod.Start(t,
		sim.ContainerSpec{Command: sim.App("read-once", "/k"), Mounts: []sim.Mount{v.SubPathAt("k", "/k")}})
	v.Update(t, sim.Files{"k": "two"})

	if mounts := procFile(t, c, "mountinfo"); !strings.Contains(mounts, "/k//deleted /k ") ||
		strings.Contains(mounts, "other") {
		t.Errorf("want a frozen subPath and no other volume in:\n%s", mounts)
	}
	if cgroup := procFile(t, c, "cgroup"); !strings.Contains(cgroup, "pod"+pod.UID+"/"+c.ID) {
		t.Errorf("want the container's cgroup in:\n%s", cgroup)
	}
	c.Exec(t, sim.App("read-once", "/k")...).WaitLine(t, `read /k "one"`)
	c.Restart(t).WaitRead(t, "two")
}

func TestInotifyLimitsAreTheContainersOwn(t *testing.T) {
	pod := sim.NewNode(t, sim.Options{}).AddPod(t, "web")
	c := pod.Start(t,
		sim.ContainerSpec{Command: sim.App("hog-instances", "/"), Inotify: sim.InotifyLimits{Watches: 1, Instances: 2}})
	c.WaitLine(t, "watch-failed", "EMFILE")
	v := pod.AddVolume(t, sim.ConfigMap, "config", sim.Files{"k": "one"})
	pod.Run(t, "watch-dir", v).WaitLine(t, "watch /config")
}

func TestNothingOutlivesKill(t *testing.T) {
	sim.NeedIsolation(t)
	if os.Getenv(victimEnv) != "" {
		pod := sim.NewNode(t, sim.Options{}).AddPod(t, "web")
		c := pod.Run(t, "idle", pod.AddVolume(t, sim.Secret, "tls", sim.Files{"k": "one"}))
		fmt.Println("running in", os.TempDir())
		c.WaitExit(t)
		return
	}
	cmd := exec.Command("/proc/self/exe", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), victimEnv+"=1")
	victim := agenttest.StartProcess(t, cmd)
	dir := strings.TrimPrefix(victim.WaitLine(t, "running in "), "running in ")
	leftovers := func() (found []string) {
		for _, pattern := range []string{dir, "/sys/fs/cgroup/" + filepath.Base(dir), "/sys/fs/cgroup/*/" + filepath.Base(dir)} {
			matches, err := filepath.Glob(pattern)
			agenttest.Must(t, err)
			found = append(found, matches...)
		}
		return found
	}
	if found := leftovers(); len(found) < 2 {
		t.Fatalf("want a directory and a cgroup before the kill, have %q", found)
	}
	victim.Kill()
	agenttest.Eventually(t, func() error {
		if found := leftovers(); len(found) > 0 {
			return fmt.Errorf("left behind: %q", found)
		}
		return nil
	})
}
