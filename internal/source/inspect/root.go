package inspect

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/source/disk"
	"github.com/mountsight/mountsight/internal/source/mounts"
)

// maxRootPaths leaves one entry of the tracer's table for its self-test.
const maxRootPaths = 15

// usualRoots may be links to the root that the agent was given.
var usualRoots = []string{"/var/lib/kubelet", "/var/lib/k0s/kubelet", "/var/snap/microk8s/common/var/lib/kubelet"}

// root is the pods directory, and the paths by which the kubelet may know it.
type root struct {
	inode fact.Inode
	paths []string
}

func (in *Inspector) findRoot() error {
	given := PodsDir(in.KubeletRoot)
	dir, err := filepath.EvalSymlinks(given)
	if err != nil {
		return err
	}
	info, err := os.Stat(dir)
	if err != nil {
		return err
	}
	origin := in.pods.Mounts.Origin(dir)
	inode := fact.Inode{Dev: origin.Dev, Number: disk.InodeOf(info)}
	if inode == in.root.inode && dir == in.pods.Dir {
		return nil
	}

	paths := append([]string{given, dir}, in.pods.Mounts.PathsTo(origin)...)
	if host, err := mounts.Read(in.Proc.Path(1, "mountinfo")); err == nil {
		paths = append(paths, host.PathsTo(origin)...)
	}
	candidates := slices.Clone(usualRoots)
	for _, pid := range in.Proc.Find("kubelet") {
		candidates = append(candidates, in.Proc.Flag(pid, "root-dir"))
	}
	for _, candidate := range candidates {
		if there, err := in.Proc.StatAs(1, PodsDir(candidate)); err == nil && filepath.IsAbs(candidate) &&
			os.SameFile(info, there) {
			paths = append(paths, PodsDir(candidate))
		}
	}
	in.root = root{inode: inode}
	for _, path := range paths {
		if !slices.Contains(in.root.paths, path) && len(in.root.paths) < maxRootPaths {
			in.root.paths = append(in.root.paths, path)
		}
	}
	in.pods.Dir = dir

	if in.Watcher != nil {
		in.Watcher.SetPods(dir)
	}
	if in.Tracer != nil {
		if err := in.Tracer.SetRoot(inode, in.root.paths); err != nil {
			in.Log.Warn("the tracer may miss the kubelet's calls", "error", err)
		}
	}
	return nil
}

// podsAreElsewhere says whether the node's pods are running, and none is among those listed.
// A log directory tells them from the pods of a cluster that is nested in this node.
func (in *Inspector) podsAreElsewhere(listed []string) bool {
	running := in.census.Pods()
	isListed := func(uid string) bool { _, found := slices.BinarySearch(listed, uid); return found }
	return !slices.ContainsFunc(running, isListed) && slices.ContainsFunc(running, func(uid string) bool {
		if _, _, hasLogs := in.logs.Pod(uid); !hasLogs {
			return false
		}
		// The census may be older than the end of the node's last pod.
		for _, pids := range in.census.Containers(uid) {
			if pod, _ := in.census.Place(pids[0]); pod == uid {
				return true
			}
		}
		return false
	})
}
