//go:build linux

package cases

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/sim"
)

func TestOddNamesStayText(t *testing.T) {
	t.Parallel()
	const odd = "a\nFORGED\x1b[2J\xff" // As a process name it fits the kernel's 15 bytes.
	n := startNode(t)
	deaf, frozen, orphan := n.scene(t), n.scene(t), n.scene(t)

	v := deaf.volume(sim.Projected, sim.Files{odd: "one"})
	deaf.pod.Start(t, sim.ContainerSpec{
		Command: []string{"/" + odd, "--mode=watch-writes", "--file=/config/" + odd},
		Mounts:  []sim.Mount{v.At("/config"), {HostPath: agenttest.App(t), Path: "/" + odd}},
	}).WaitLine(t, "ready")
	deaf.hop(api.HopRead, api.OK)
	deaf.swap(v, sim.Files{odd: "two"})

	v = frozen.pod.AddVolume(t, sim.CSI, odd, sim.Files{odd: "one"})
	frozen.pod.Start(t,
		sim.ContainerSpec{Command: sim.App("read-once", "/ "+odd), Mounts: []sim.Mount{v.SubPathAt(odd, "/ "+odd)}})
	v.Update(t, sim.Files{odd: "two"})
	orphan.leaves("volume-subpaths/" + odd + "/app/0")

	deaf.opens(api.WatchLost, api.NotRearmed, api.Warning)
	deaf.opens(api.ReloadMissed, api.Notified, api.Warning)
	frozen.opens(api.SubPathStale, api.Frozen, api.Warning)
	orphan.opens(api.OrphanedPod, api.SubPathFile, "")
	n.agent.WaitMetric(t, 1, "mountsight_findings", "reason=SubPathStale") // The scrape still parses.

	table := agenttest.Run(t, n.Config("--grace.orphan=1s"), "scan")
	for name, text := range map[string]string{"log": n.agent.Output(), "table": table.Stdout} {
		mentions(t, text, "FORGED")
		if strings.Contains(text, "\nFORGED") || strings.Contains(text, "\x1b") || !utf8.ValidString(text) {
			t.Errorf("the %s has the raw name: %q", name, text)
		}
	}
}

// forbidOpens returns a check that nothing has opened the path since the call.
func forbidOpens(t *testing.T, path string) (check func()) {
	t.Helper()
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	agenttest.Must(t, err)
	t.Cleanup(func() { unix.Close(fd) })
	_, err = unix.InotifyAddWatch(fd, path, unix.IN_OPEN)
	agenttest.Must(t, err)
	opened := func() bool {
		length, _ := unix.Read(fd, make([]byte, 4096)) // EAGAIN means no event.
		return length > 0
	}
	return func() {
		t.Helper()
		if opened() {
			t.Errorf("the agent opened %s", path)
		}
		_, err := os.ReadDir(path)
		agenttest.Must(t, err)
		if !opened() {
			t.Errorf("the watch on %s misses even the test's own open", path)
		}
	}
}

func TestOddFilesInCSIVolumes(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	outside := sim.TempDir(t)
	sim.Touch(t, outside+"/k")
	requireNoLinkFollowed := forbidOpens(t, outside)

	s := n.scene(t)
	v := s.volume(sim.CSI, k("one"))
	c := s.pod.Run(t, "watch-dir", v)
	s.hop(api.HopRead, api.OK)
	const generation = "..2030_01_02_03_04_05.6"
	dir := filepath.Join(v.Dir, generation)
	climb, err := filepath.Rel(dir, outside)
	agenttest.Must(t, err)
	sim.Touch(t, dir+"/huge")
	for _, err := range []error{
		os.WriteFile(dir+"/k", []byte("two"), 0o644),
		os.Truncate(dir+"/huge", 1<<40),
		unix.Mkfifo(dir+"/fifo", 0o644),
		os.Symlink(outside+"/k", dir+"/absolute"),
		os.Symlink(climb+"/k", dir+"/relative"),
		os.Symlink(outside, dir+"/directory"),
		os.Symlink("loop", dir+"/loop"),
		os.Symlink(generation, v.Dir+"/..data_tmp"),
		os.Rename(v.Dir+"/..data_tmp", v.Dir+"/..data"),
	} {
		agenttest.Must(t, err)
	}
	s.allow(api.SwapIncomplete) // The odd files have no key links.
	s.seen(v)
	c.WaitRead(t, "two")
	s.consumer("k", "app", api.HopRead, api.OK)

	escaping := n.scene(t)
	escaping.allow(api.SwapIncomplete)
	agenttest.Must(t, os.Symlink(outside, escaping.pod.AddEmptyVolume(t, sim.CSI, "config").Dir+"/..data"))
	s.outwait()
	agenttest.Scan(t, n.Config())
	requireNoLinkFollowed()
}

func TestAgentStaysOutOfOtherVolumes(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	s := n.scene(t)
	v := s.volume(sim.ConfigMap, k("one"))
	c := s.pod.Run(t, "watch-dir", v)
	var checks []func()
	for _, dir := range []string{"kubernetes.io~empty-dir/cache", "kubernetes.io~csi/pvc-1/mount", "kubernetes.io~nfs/share"} {
		// It even looks like a volume that the agent follows.
		writer := sim.Writer{Dir: filepath.Join(s.pod.Dir, "volumes", dir)}
		agenttest.Must(t, os.MkdirAll(writer.Dir, 0o755))
		agenttest.Must(t, writer.Write(k("one")))
		checks = append(checks, forbidOpens(t, writer.Dir+"/..data"))
	}
	n.start(t)
	s.follows(v, c)
	for _, requireUnopened := range checks {
		requireUnopened()
	}
}

// ext4 gives a new file the inode number of one just deleted, so the third
// version of a key often has that of the first.
func TestInodeNumbersAreReused(t *testing.T) {
	t.Parallel()
	n := nodeOnDisk(t, "ext4", false)
	n.start(t)
	for mode, want := range map[string]api.State{"watch-dir": api.OK, "watch-dir-key": api.Failed} {
		s := n.scene(t)
		v, _ := s.run(mode)
		first, err := os.Stat(v.Dir + "/k")
		agenttest.Must(t, err)
		for reused := false; !reused; {
			s.swap(v, k(sim.RandomHex(8)))
			latest, err := os.Stat(v.Dir + "/k")
			agenttest.Must(t, err)
			if reused = os.SameFile(first, latest); !reused && time.Since(first.ModTime()) > agenttest.Patience {
				t.Fatal("the file system did not reuse the inode")
			}
		}
		if want == api.Failed {
			s.opens(api.ReloadMissed, api.Notified, api.Warning)
		}
		s.hop(api.HopRead, want)
	}
}
