package check

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/mountsight/mountsight/internal/check/atomicwriter"
	"github.com/mountsight/mountsight/internal/engine"
	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/clock"
	"github.com/mountsight/mountsight/internal/fact/digest"
	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/source/child"
	"github.com/mountsight/mountsight/internal/source/inspect"
	"github.com/mountsight/mountsight/internal/source/mounts"
	"github.com/mountsight/mountsight/internal/source/proc"
)

const (
	containerName, volumeName = "app", "config"
	// lookEvery is how often watches are looked for.
	lookEvery = 100 * time.Millisecond
)

// pod is a pod's directory with one volume, as the agent's own scans and rules expect it.
// Its one container is this process, as the init, with the keeper and the command below it.
type pod struct {
	*engine.Engine
	uid, root string
	writer    atomicwriter.Writer
	inspector *inspect.Inspector
	calls     *child.Calls
	tree      *child.Tree
	// ended says how the command ended, once it has.
	ended string
	// openedAt is the last open, listing or failed look-up that was a process's first of that version.
	openedAt time.Time
	// opened has the keys that any process has opened.
	opened  map[string]bool
	updated bool
}

// newPod makes the volume. If it returns a pod, close must follow.
func newPod(first files, timeout time.Duration) (*pod, error) {
	procfs, err := proc.Open("/proc")
	if err != nil {
		return nil, err
	}
	self, err := procfs.Stat(os.Getpid())
	if err != nil {
		return nil, err
	}
	own, err := mounts.OpenOwn()
	if err != nil {
		return nil, err
	}
	p, now, key := &pod{uid: uuid.NewString(), opened: map[string]bool{}}, clock.New(time.Now), digest.NewKey()
	if err := p.makeVolume(first); err != nil {
		own.Close()
		return nil, errors.Join(err, os.RemoveAll(p.root))
	}
	p.calls = &child.Calls{
		Proc:  procfs,
		Clock: now,
		Dir:   p.writer.Dir,
		Container: fact.Caller{
			Pod:       p.uid,
			Container: containerName,
			Top:       fact.ProcessID{PID: self.PID, Start: self.Start},
		},
	}
	p.inspector = inspect.New(inspect.Config{
		KubeletRoot: p.root, Logs: p.root, Etc: p.root, Proc: procfs, Mounts: own, Clock: now, Key: key,
		Log: slog.New(slog.DiscardHandler), Tracer: counts{p.calls},
		Placer: func(pid int) (pod, container string) {
			if child.Descends(procfs, pid) {
				return p.uid, containerName
			}
			return "", ""
		},
	})
	const never = 365 * 24 * time.Hour
	p.Engine = engine.New(model.Config{
		Graces: model.Graces{
			Rearm: min(2*time.Second, timeout), Reload: timeout, Settle: time.Second, Sync: never, Orphan: never,
		},
		PodsDir: inspect.PodsDir(p.root), Traced: true, Key: key,
	}, now.FromBoot(time.Duration(self.Start)*fact.Tick).Add(-time.Second))
	p.Model.Follow(p.uid)
	return p, nil
}

func (p *pod) makeVolume(first files) error {
	root, err := os.MkdirTemp("", "mountsight-check-")
	if err != nil {
		return err
	}
	p.root = root
	resolved, err := filepath.EvalSymlinks(root)
	if err != nil {
		return err
	}
	p.writer.Dir = filepath.Join(inspect.PodsDir(resolved), layout.ConfigMap.Dir(p.uid, volumeName))
	if err := os.MkdirAll(p.writer.Dir, 0o755); err != nil {
		return err
	}
	// A server that root starts reads as another user, who can pass but not list.
	if os.Geteuid() == 0 {
		err = errors.Join(os.Chmod(root, 0o711), os.Chmod(inspect.PodsDir(root), 0o711))
	}
	return errors.Join(err, p.writer.Write(first))
}

func (p *pod) close() error {
	if p.tree != nil {
		p.tree.Stop()
	}
	p.inspector.Mounts.Close()
	return os.RemoveAll(p.root)
}

// look scans, takes in the calls, and runs the rules.
func (p *pod) look() error {
	n := p.Model
	if p.tree != nil {
		p.ended = p.tree.Ended(!p.updated)
	}
	n.Now = p.calls.Clock.Now()
	facts, err := p.inspector.Do(inspect.Job{Pods: []fact.PodQuery{n.Query(p.uid)}})
	n.Now = p.calls.Clock.Now()
	for _, f := range slices.Concat(facts, p.calls.Take()) {
		switch f := f.(type) {
		case *fact.PodScan:
			p.asContainer(f)
		case fact.Opened:
			p.openedAt, p.opened[f.Key] = f.At, true
		case fact.Listed:
			p.openedAt = f.At
		case fact.OpenFailed:
			p.openedAt = f.At
		}
		p.Apply(f)
	}
	n.TakeWants()
	p.Update()
	return err
}

// asContainer adds what a real container's mount table would show.
func (p *pod) asContainer(scan *fact.PodScan) {
	if p.tree == nil && len(scan.Volumes) > 0 {
		p.calls.Root = scan.Volumes[0].Root
	}
	if p.ended != "" {
		scan.Containers = nil
	}
	for i := range scan.Containers {
		c := &scan.Containers[i]
		c.Name, c.Infra, c.Mounts = containerName, false, []fact.Mount{{Volume: volumeName, Path: p.writer.Dir}}
		for j := range c.Processes {
			if pid := c.Processes[j].PID; pid == os.Getpid() || p.tree != nil && pid == p.tree.Keeper {
				c.Processes[j].Script = true
			}
		}
	}
}

// await looks until done says so or the command has ended.
func (p *pod) await(ctx context.Context, done func() bool) error {
	ticker := time.NewTicker(lookEvery)
	defer ticker.Stop()
	for {
		if err := p.look(); err != nil || p.ended != "" || done() {
			return err
		}
		select {
		case <-ctx.Done():
			return errors.New("interrupted before the check was done")
		case <-ticker.C:
		}
	}
}

// counts stands in for the tracer, which needs telling what to follow. The filter holds every call.
type counts struct{ *child.Calls }

func (counts) SetRoot(fact.Inode, []string) error        { return nil }
func (counts) FollowVolume(fact.Inode)                   {}
func (counts) FollowStats(fact.Inode, []fact.StatTarget) {}
func (counts) FollowMount(fact.Inode)                    {}
func (counts) FollowCopy(fact.Inode, uint64)             {}
func (counts) FollowWatch(int, fact.Watch)               {}
func (counts) WatchStats(bool) error                     { return nil }
func (counts) SeesRings() bool                           { return false }
