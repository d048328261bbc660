package inspect

import (
	"os"
	"path"
	"time"

	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/internal/source/mounts"
	"github.com/mountsight/mountsight/internal/source/proc"
	"github.com/mountsight/mountsight/internal/source/tracer"
)

const (
	maxCallers = 1024
	// keepCallers is short, because PIDs and the numbers of namespaces are reused.
	keepCallers = 10 * time.Second
)

// Writers tells the processes that really write volumes from those that only use
// the same paths. It is for one goroutine.
type Writers struct {
	podsDir string
	proc    proc.FS
	mounts  *mounts.Own
	// The agent's mount namespace and the host's.
	own, host uint64

	callers map[tracer.Caller]standing
	since   time.Time
}

// standing is what a caller is allowed to speak for.
type standing struct {
	// seesPods is set if its paths lead to the node's pods directory.
	seesPods bool
	// tenant is set if it runs in one of the node's pods.
	tenant bool
}

// NewWriters returns a checker that remembers nothing yet.
func NewWriters(kubeletRoot string, procfs proc.FS, own *mounts.Own) *Writers {
	w := &Writers{podsDir: PodsDir(kubeletRoot), proc: procfs, mounts: own}
	// A namespace that cannot be read stays 0, and its callers get the full check.
	self, _, _ := procfs.Self()
	w.own, _ = procfs.Namespace(self, "mnt")
	w.host, _ = procfs.Namespace(1, "mnt")
	return w
}

// SpeaksFor implements tracer.Config.SpeaksFor. The kubelet runs in none of its
// own pods, but a CSI driver does.
func (w *Writers) SpeaksFor(caller tracer.Caller, volume layout.VolumeType) bool {
	if time.Since(w.since) > keepCallers || len(w.callers) >= maxCallers {
		w.callers, w.since = map[tracer.Caller]standing{}, time.Now()
	}
	s, known := w.callers[caller]
	if !known {
		s.tenant = caller.Pod != "" && exists(w.podsDir+"/"+caller.Pod)
		s.seesPods = w.seesPods(caller, s.tenant)
		w.callers[caller] = s
	}
	return s.seesPods && (!s.tenant || volume == layout.CSI)
}

func exists(dir string) bool {
	_, err := os.Lstat(dir)
	return err == nil
}

func (w *Writers) seesPods(caller tracer.Caller, tenant bool) bool {
	if namespace := uint64(caller.MountNamespace); caller.PodsDir == "" || namespace == w.own || namespace == w.host {
		return true
	}
	dir := path.Clean(caller.PodsDir)
	theirs, err := mounts.Read(w.proc.Path(caller.PID, "mountinfo"))
	if err != nil {
		return false
	}
	if ours, err := w.mounts.Table(); err == nil && theirs.Origin(dir) == ours.Origin(w.podsDir) {
		return true
	}
	// The kubelet's root may be a link. A tenant's link could lead to a mount that hangs.
	if tenant || !theirs.Reachable("/", dir) {
		return false
	}
	there, err := w.proc.StatAs(caller.PID, dir)
	here, hereErr := os.Stat(w.podsDir)
	return err == nil && hereErr == nil && os.SameFile(here, there)
}
