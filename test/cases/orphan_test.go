//go:build linux

package cases

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/sim"
)

// sweep is the kubelet's loop over dead pods: it removes directories, and only
// directories, from the bottom up, and gives up on a pod at the first failure.
func sweep(ctx context.Context, pods ...*sim.Pod) {
	for ticks := time.Tick(500 * time.Millisecond); ; {
		for _, pod := range pods {
			var paths []string
			_ = filepath.WalkDir(pod.Dir, func(path string, _ fs.DirEntry, err error) error {
				paths = append(paths, path)
				return err // The pod's directory may be gone.
			})
			for _, path := range slices.Backward(paths) {
				if unix.Rmdir(path) != nil {
					break
				}
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
	}
}

// leaves kills the pod with one file left in its directory, and returns that.
func (s *scene) leaves(file string) string {
	s.Helper()
	s.pod.Die(s)
	path := filepath.Join(s.pod.Dir, file)
	sim.Touch(s, path)
	s.allow(api.OrphanedPod)
	return path
}

func TestOrphans(t *testing.T) {
	t.Parallel()
	n := startNode(t)

	for cause, file := range map[api.Cause]string{
		api.SubPathFile: "volume-subpaths/config/app/0",
		api.CSIMetadata: "volumes/kubernetes.io~csi/pvc-1/vol_data.json",
		api.NotEmpty:    "volumes/kubernetes.io~nfs/share/data",
	} {
		n.each(t, string(cause), func(s *scene) {
			blocker := s.leaves(file)
			s.opens(api.OrphanedPod, cause, api.Info)
			go sweep(s.Context(), s.pod)
			f := s.opens(api.OrphanedPod, cause, api.Warning)
			// The agent does not enter a persistent volume, so it may name that instead.
			if f.Path != blocker && (cause != api.NotEmpty || f.Path != filepath.Dir(blocker)) {
				s.Errorf("the blocking path is %s, want %s", f.Path, blocker)
			}
			agenttest.Must(s, os.Remove(blocker))
			s.clears(api.OrphanedPod)
		})
	}
	n.each(t, "StillMounted", func(s *scene) {
		mount := s.pod.Dir + "/volumes/kubernetes.io~csi/pvc-1/mount"
		sim.MountTmpfs(s, mount, "1m")
		s.leaves("volumes/kubernetes.io~csi/pvc-1/mount/data")
		f := s.opens(api.OrphanedPod, api.StillMounted, "")
		if f.Path != mount {
			s.Errorf("the blocking path is %s, want %s", f.Path, mount)
		}
		mentions(s, f.Remedy, "destroy")
	})
	n.each(t, "a finished pod is none", func(s *scene) {
		v := s.volume(sim.ConfigMap, k("one"))
		s.subPath("read-once", v).Stop(s)
		v.Stall()
		s.outwait()
		s.lacks(api.OrphanedPod)
	})
}

func TestEveryOrphanIsNamed(t *testing.T) {
	t.Parallel()
	const orphans = 118
	n := newNode(t)
	var pods []*sim.Pod
	var blockers []string
	for range orphans {
		s := n.scene(t)
		pods, blockers = append(pods, s.pod), append(blockers, s.leaves("volume-subpaths/config/app/0"))
	}
	slices.Sort(blockers)
	namesAll := func(who string, found agenttest.Findings) {
		var paths []string
		for _, f := range found.Matching(agenttest.Match{Reason: api.OrphanedPod, Cause: api.SubPathFile}) {
			paths = append(paths, f.Path)
		}
		if slices.Sort(paths); !slices.Equal(paths, blockers) {
			t.Errorf("%s names %d paths, want each of the %d:\n%v", who, len(paths), orphans, found)
		}
	}

	n.start(t)
	go sweep(t.Context(), pods...)
	namesAll("the agent",
		n.agent.WaitFindings(t, agenttest.Match{Reason: api.OrphanedPod, Severity: api.Warning}, orphans))
	n.agent.WaitMetric(t, orphans, "mountsight_findings", "reason=OrphanedPod", "severity=warning")
	namesAll("scan", agenttest.Scan(t, n.Config("--grace.orphan=1s")))
}

// mountHungFUSE mounts a file system whose server never answers.
func mountHungFUSE(t *testing.T, dir string) {
	t.Helper()
	device, err := unix.Open("/dev/fuse", unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		agenttest.Unavailable(t, "needs /dev/fuse: %v", err)
	}
	t.Cleanup(func() { unix.Close(device) })
	agenttest.Must(t, os.MkdirAll(dir, 0o755))
	agenttest.Must(t,
		unix.Mount("hung", dir, "fuse.hung", 0, fmt.Sprintf("fd=%d,rootmode=40000,user_id=0,group_id=0", device)))
}

func TestHungMountsDoNotHangTheAgent(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	dead, live := n.scene(t), n.scene(t)
	v := live.volume(sim.ConfigMap, k("one"))
	c := live.pod.Run(t, "watch-dir", v)
	dead.leaves("volumes/kubernetes.io~csi/bucket/vol_data.json")
	mountHungFUSE(t, dead.pod.Dir+"/volumes/kubernetes.io~csi/bucket/mount")
	mountHungFUSE(t, dead.pod.Dir+"/volume-subpaths/bucket/app/0")
	mountHungFUSE(t, live.pod.Dir+"/volumes/kubernetes.io~nfs/share")
	n.start(t)

	// These come while the agent runs. Each new directory starts a scan, so among
	// many some are mounted after that scan has read the mount table.
	for i := range 200 {
		mountHungFUSE(t, fmt.Sprint(live.pod.Dir, "/volumes/kubernetes.io~csi/bucket-", i, "/mount"))
		mountHungFUSE(t, fmt.Sprint(live.pod.Dir, "/volumes/kubernetes.io~empty-dir/shared-", i))
		live.seen(v) // A request paces the mounts, so that they span many scans.
	}
	dead.opens(api.OrphanedPod, api.StillMounted, "")
	live.follows(v, c)
	live.outwait()
	if found := agenttest.Scan(
		t, n.Config("--grace.orphan=1s"),
	); len(
		found.Matching(agenttest.Match{Cause: api.StillMounted}),
	) != 1 {
		t.Errorf("want one orphan from scan, have:\n%v", found)
	}
	n.agent.Stop(t) // While the mounts still hang.
}
