//go:build e2e

package e2e

import (
	"fmt"
	"path"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/lab"
)

// tooLarge is a value that cannot fit in a filesystem's last few blocks.
var tooLarge = strings.Repeat("x", 900<<10)

func frozenSubPath(s *scene) {
	pod := s.deploy(withSubPath(configMapPod("subpath", app("poll"))))
	s.Apply(configMap(pod.Name, data{"key": "old", "other": "added"}))
	s.awaitDisk(pod, "other", "added")
	s.outlast(pod, 0)
	s.awaitHop(pod, api.HopContainer, api.OK) // on a deleted inode, but with the right bytes
	s.expect()

	s.update(pod, "new")
	s.requireSees(pod, "cat "+keyFile, "old")
	s.outlast(pod, graceReload)
	s.expect(
		match{
			Reason:    api.SubPathStale,
			Cause:     api.Frozen,
			Severity:  api.Warning,
			Pod:       pod.Name,
			Container: "app",
			Key:       "key",
		},
	)
	s.awaitHop(pod, api.HopContainer, api.Failed)

	s.restartContainer(pod)
	s.awaitLog(pod, `"new"`)
	s.expect()
}

// keyAfterItsSubPath meets the directory that the kubelet makes for a subPath
// that names no key, and never replaces.
func keyAfterItsSubPath(s *scene) {
	pod := withSubPath(configMapPod("late-key", app("idle")))
	s.Apply(configMap(pod.Name, data{"other": "old"}))
	s.Start(pod)
	s.Apply(configMap(pod.Name, data{"other": "new", "key": "added"}))
	s.awaitDisk(pod, "other", "new")
	s.requireSees(pod, "test -d "+keyFile+" && echo -n directory", "directory")
	s.expect(
		match{Reason: api.SwapIncomplete, Cause: api.KeyLinkMissing, Severity: api.Warning, Pod: pod.Name, Key: "key"})
	s.deletePod(pod)
	s.expect()
}

func mountOverKeys(s *scene) {
	pod := configMapPod("nested", app("watch-dir"))
	pod.Spec.Volumes[0].ConfigMap.Items = []corev1.KeyToPath{{Key: "key", Path: "key"}, {Key: "key", Path: "cache/key"}}
	addVolume(pod, "cache", corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})
	pod.Spec.Containers[0].VolumeMounts[1].MountPath = path.Join(path.Dir(keyFile), "cache")
	s.requireQuiet(s.deploy(pod))
}

// detachSecret makes a write to a Secret's tmpfs fail. The kubelet then mounts
// a new tmpfs, and the container keeps the old one.
func (s *scene) detachSecret(name string) *corev1.Pod {
	pod := podWith(name, fromSecret(name), app("poll"))
	s.Apply(secret(name, data{"key": "old"}))
	s.Start(pod)
	s.Node.Run(s.t, "mount", "--options-mode=ignore", "-o", "remount,size=64k", volumeDir(pod, "config"))
	s.Apply(secret(name, data{"key": tooLarge}))
	s.awaitDisk(pod, "key", tooLarge)
	s.requireSees(pod, "cat "+keyFile, "old")
	return pod
}

func detachedSecret(s *scene) {
	s.agent.announce(match{Reason: api.WriteFailed, Cause: "ENOSPC", Namespace: s.Name})
	pod := s.detachSecret("detached")
	s.outlast(pod, graceReload)
	s.expect(
		match{
			Reason:    api.MountDetached,
			Cause:     api.Frozen,
			Severity:  api.Critical,
			Pod:       pod.Name,
			Container: "app",
			Volume:    "config",
		},
	)
	s.restartContainer(pod)
	s.awaitLog(pod, "xxx")
	s.expect()
}

func immutableDirectory(s *scene) {
	pod := s.deploy(configMapPod("chattr", app("idle")))
	s.Node.Run(s.t, "chattr", "+i", volumeDir(pod, "config"))
	repair := sync.OnceFunc(func() { s.Node.Run(s.t, "chattr", "-i", volumeDir(pod, "config")) })
	defer repair()
	s.Apply(configMap(pod.Name, data{"key": "new"}))
	s.expect(match{Reason: api.WriteFailed, Cause: "EPERM", Severity: api.Warning, Pod: pod.Name, Volume: "config"})
	s.agent.WaitMetricAbove(s.t, 0, "mountsight_write_errors_total", "errno=EPERM")

	repair()
	s.awaitDisk(pod, "key", "new")
	s.requireSees(pod, "cat "+keyFile, "new")
	s.expect()
}

func TestFaultsOlderThanTheAgent(t *testing.T) {
	node := sharedNode(t)
	awaitNoPodDirs(t, node) // A scan would also report on what the last test's pods left.
	s := &scene{Namespace: node.Namespace(t), t: t}
	healthy := s.deploy(configMapPod("healthy", app("watch-dir")))
	deaf := s.deploy(configMapPod("deaf", app("watch-once")))
	subPath := s.deploy(withSubPath(configMapPod("subpath", app("poll"))))
	s.update(healthy, "new")
	if found := agenttest.Scan(t, withoutAPI(node)); len(found) > 0 {
		t.Fatalf("scan of a healthy node:\n%v", found)
	}

	s.update(subPath, "new")
	detached := s.detachSecret("detached")
	want := []match{
		{Reason: api.SubPathStale, Cause: api.Frozen, Pod: subPath.Name, Container: "app", Key: "key"},
		{Reason: api.MountDetached, Cause: api.Frozen, Pod: detached.Name, Container: "app"},
	}
	_, err := exactly(agenttest.Scan(t, withoutAPI(node)), want...)
	agenttest.Must(t, err)
	table := agenttest.Run(t, withoutAPI(node), "scan").Stdout
	requireContains(t, table, "SubPathStale", "MountDetached", s.Name+"/subpath", s.Name+"/detached")

	s.agent = observe(t, node, withoutAPI(node))
	s.expect(want...)
	s.awaitHop(healthy, api.HopRead, api.Unknown)
	s.update(deaf, "new")
	s.expect(append(want, match{Reason: api.WatchLost, Cause: api.NotRearmed, Pod: deaf.Name})...)
}

func TestSmallXFS(t *testing.T) {
	node := ownNode(t, lab.Config{SmallDisk: true})
	agent := observe(t, node, withoutAPI(node))
	t.Run("full disk", func(t *testing.T) { fullDisk(agent.scene(t)) })
	t.Run("shared project ID", func(t *testing.T) { sharedProjectID(agent.scene(t)) })
}

func fullDisk(s *scene) {
	pod := s.deploy(configMapPod("full", app("watch-dir")))
	detached := match{
		Reason:    api.MountDetached,
		Cause:     api.Emptied,
		Severity:  api.Critical,
		Pod:       pod.Name,
		Container: "app",
	}
	var disk unix.Statfs_t
	agenttest.Must(s.t, unix.Statfs(s.Node.Path(s.t, lab.KubeletRoot), &disk))
	ballast := path.Join(lab.KubeletRoot, "ballast")
	s.Node.Run(s.t, "fallocate", "-l", fmt.Sprint(int64(disk.Bavail)*disk.Bsize-int64(len(tooLarge)/2)), ballast)
	s.Apply(configMap(pod.Name, data{"key": tooLarge}))
	s.expect(match{Reason: api.WriteFailed, Cause: "ENOSPC", Pod: pod.Name, Volume: "config"}, detached)

	s.Node.Run(s.t, "rm", ballast)
	s.awaitDisk(pod, "key", tooLarge)
	s.update(pod, "recovered")
	s.requireSees(pod, "ls -A "+configDir, "")
	s.outlast(pod, graceReload)
	s.expect(detached)

	s.restartContainer(pod)
	s.awaitLog(pod, "recovered")
	s.expect()
}

func sharedProjectID(s *scene) {
	first := s.deploy(configMapPod("first", app("idle")))
	second := s.deploy(configMapPod("second", app("idle")))
	conflict := match{Reason: api.QuotaOwnerConflict, Cause: api.SharedProjectID}
	s.agent.announce(conflict)
	setProject := func(pod *corev1.Pod, id string) {
		s.Node.Run(s.t, "xfs_io", "-c", "chproj "+id, "-c", "chattr +P", volumeDir(pod, "config"))
	}
	setProject(first, "1048577")
	setProject(second, "1048577")
	found := s.agent.WaitFinding(s.t, conflict)
	requireContains(s.t, found.Message, "1048577", first.Name, second.Name)
	if scanned := agenttest.Scan(s.t, withoutAPI(s.Node)); len(scanned.Matching(conflict)) == 0 {
		s.t.Errorf("scan missed the conflict:\n%v", scanned)
	}

	s.deletePod(second)
	s.agent.expect(s.t, match{})
}
