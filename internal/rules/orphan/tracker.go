// Package orphan finds the directories of dead pods that the kubelet cannot remove.
package orphan

import (
	"maps"
	"syscall"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/rules/finding"
)

const maxRemovals = 16 // of one pod

// Tracker follows the pods that have no process.
type Tracker struct {
	n    *model.Node
	pods map[string]*remains
}

// remains is what is known of one dead pod's directory.
type remains struct {
	// blockedAt is the last scan at which some path blocked its removal.
	blockedAt time.Time
	// removals are the paths that someone has tried in vain to remove.
	removals map[string]*removal
}

// removal is a run of failures to remove one path.
type removal struct {
	First, Last time.Time
	Errno       syscall.Errno
}

// New returns a tracker of the pods of n.
func New(n *model.Node) *Tracker { return &Tracker{n: n, pods: map[string]*remains{}} }

// Apply takes in a fact that the model has already had.
func (t *Tracker) Apply(f fact.Fact) {
	switch f := f.(type) {
	case *fact.PodScan:
		t.applyScan(f.UID, t.n.Pods[f.UID])
	case fact.PathCall:
		if r := t.pods[f.Path.Pod]; r != nil && f.Via == fact.BPF && (f.Step == fact.Unlink || f.Step == fact.Rmdir) {
			r.noteRemoval(f)
		}
	}
}

func (t *Tracker) applyScan(uid string, pod *model.Pod) {
	if pod == nil || pod.Blocker == nil {
		delete(t.pods, uid)
		return
	}
	if t.pods[uid] == nil {
		t.pods[uid] = &remains{removals: map[string]*removal{}}
	}
	if pod.Blocker.Cause != "" {
		t.pods[uid].blockedAt = pod.SeenAt
	}
}

// noteRemoval keeps the failures to remove a path that no success has followed.
func (r *remains) noteRemoval(call fact.PathCall) {
	path := call.Path.Relative
	if call.Errno == 0 || call.Errno == syscall.ENOENT {
		delete(r.removals, path)
		return
	}
	// Every swap meets ENOTEMPTY on the old generation.
	if call.Errno == syscall.ENOTEMPTY && layout.IsGeneration(call.Path.Inside) {
		return
	}
	maps.DeleteFunc(r.removals,
		func(_ string, run *removal) bool { return call.At.Sub(run.Last) > model.KubeletBackoff })
	if run := r.removals[path]; run != nil {
		run.Last, run.Errno = call.At, call.Errno
	} else if len(r.removals) < maxRemovals {
		r.removals[path] = &removal{First: call.At, Last: call.At, Errno: call.Errno}
	}
}

// Suspicions lists the directories that should have gone.
func (t *Tracker) Suspicions() (findings []finding.Finding) {
	for uid, r := range t.pods {
		findings = finding.Append(findings, r.orphanedPod(t.n, t.n.Pods[uid]))
	}
	return findings
}
