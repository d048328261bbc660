package model

import (
	"cmp"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/clock"
	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/pkg/api"
)

const (
	// maxWrite is the longest that one write of a volume is taken to last.
	maxWrite = 30 * time.Second
	// quietSync is how long a sync must go without a failure to count as a success.
	quietSync = time.Second
	maxSteps  = 32
)

// attempt follows one write, as one event stream tells it.
type attempt struct {
	generation        string
	startedAt         time.Time
	steps             []Step
	committed, failed bool
	rollout           *Rollout
}

// Failure is a failed write that nothing has made good.
type Failure struct {
	Step fact.Step
	// Errno is empty until the cause of an Inferred failure has been looked for.
	Errno api.Cause
	// Inferred is set if the kubelet abandoned a write whose failing call was not traced.
	Inferred   bool
	Generation string
	Inside     string
	Process    api.Process
	Since, At  time.Time
	Count      int

	syncedAt time.Time
	rollout  *Rollout
}

// ErrnoName gives "ENOSPC" and the like.
func ErrnoName(errno syscall.Errno) api.Cause {
	if errno == syscall.EOPNOTSUPP {
		return "EOPNOTSUPP" // x/sys prefers its other name, ENOTSUP
	}
	return cmp.Or(api.Cause(unix.ErrnoName(errno)), api.CauseUnknown)
}

func (v *Volume) attemptVia(source fact.Source) *attempt {
	if v.attempts == nil {
		v.attempts = new([2]attempt)
	}
	if source == fact.BPF {
		return &v.attempts[0]
	}
	return &v.attempts[1]
}

func (v *Volume) forgetAttempt(source fact.Source) {
	if v.attempts != nil {
		*v.attemptVia(source) = attempt{}
	}
}

// applyCall takes in one of the kubelet's calls. top is the first element of its path inside the volume.
func (v *Volume) applyCall(call fact.PathCall, top string) {
	v.touchedAt = v.pod.env.Now
	if call.Step == fact.Readlink {
		v.applyHeartbeat(call)
		return
	}
	switch a := v.attemptVia(call.Via); {
	case call.Errno == 0:
		v.applyStep(a, call)
	case v.Type.BuiltIn() && isWriteFailure(v, a, call, top):
		if call.Step == fact.Mkdir && call.Path.Inside == top {
			*a = attempt{generation: strings.Clone(top), startedAt: call.At}
		}
		v.fail(a, call)
	}
}

func (v *Volume) applyHeartbeat(call fact.PathCall) {
	env := v.pod.env
	// Once the kubelet has been seen by name, an administrator's readlink is not its sync.
	impostor := env.Kubelet.Process.Name == "kubelet" && call.Process.Name != "kubelet"
	if call.Path.Inside != layout.DataLink || !v.Type.BuiltIn() || impostor {
		return
	}
	if !v.pod.SeenAt.IsZero() || !v.KnownSince.IsZero() {
		env.Kubelet.noteSync(call, call.At.Sub(env.KubeletQuietSince()) >= env.Graces.Sync)
	}
	v.LastSync = clock.Later(v.LastSync, call.At)
	v.forgetAttempt(fact.BPF)
	if v.Failure == nil {
		v.MountError = fact.MountError{}
	} else if call.Errno == 0 && v.Failure.syncedAt.IsZero() {
		v.Failure.syncedAt = call.At
	}
}

func (v *Volume) applyStep(a *attempt, call fact.PathCall) {
	env, inside := v.pod.env, call.Path.Inside
	open := a.generation != "" && !a.committed && !a.failed
	switch {
	case call.Step == fact.Mkdir && layout.IsGeneration(inside):
		*a = attempt{generation: strings.Clone(inside), startedAt: call.At}
	case call.Step == fact.Symlink && inside == layout.TmpLink && call.Target != "" && (call.Target != a.generation || !open):
		*a = attempt{generation: strings.Clone(call.Target), startedAt: call.At}
	case call.Step == fact.Symlink && call.Via == fact.BPF && strings.HasPrefix(call.Target, layout.DataLink+"/"):
		v.LinkedAt = call.At
	case call.Step == fact.Rename && inside == layout.DataLink && a.generation != "" && !a.committed:
		a.committed = true
		a.rollout = v.commit(a.generation, call.At, call.Via == fact.BPF)
		if r := a.rollout; r != nil && (call.Via == fact.BPF || r.Steps == nil) {
			r.StartedAt = clock.Earlier(a.startedAt, r.SwappedAt)
		}
	case call.Step == fact.Rmdir && open && (inside == "" || inside == a.generation):
		// Only write(2) can have failed unseen. Of two streams, the better one speaks.
		if !env.SeesWrites && env.Traced == (call.Via == fact.BPF) && v.Type.BuiltIn() &&
			call.At.Sub(a.startedAt) < maxWrite {
			call.Step = fact.Write
			v.fail(a, call)
		}
		a.failed = true
	}
	if call.Via == fact.BPF && a.generation != "" && !a.failed && len(a.steps) < maxSteps &&
		call.At.Sub(a.startedAt) < maxWrite {
		a.steps = append(a.steps, Step{call.Step, call.At})
		if a.rollout != nil {
			a.rollout.Steps = a.steps
		}
	}
}

// isWriteFailure tells a failed step of the atomic write from the errors of a
// healthy clean-up, of the teardown after a failure, and of other people's calls.
func isWriteFailure(v *Volume, a *attempt, call fact.PathCall, top string) bool {
	inside, unpublished := call.Path.Inside, layout.IsGeneration(top) && top != v.Latest
	switch call.Step {
	case fact.Mkdir:
		return call.Errno != syscall.EEXIST && (inside == "" || unpublished && (inside == top || !a.failed))
	case fact.Create, fact.Write, fact.Chmod:
		return unpublished && !a.failed
	case fact.Symlink:
		return (inside == layout.TmpLink || strings.HasPrefix(call.Target, layout.DataLink+"/")) && !a.failed
	case fact.Rename:
		return inside == layout.DataLink && !a.failed
	default:
		routine := call.Errno == syscall.ENOENT || call.Errno == syscall.ENOTEMPTY || call.Errno == syscall.ENOTDIR ||
			call.Errno == syscall.EEXIST
		// The first write has no old generation to remove.
		return !routine && a.rollout != nil && !a.failed && inside != "" && top != a.generation &&
			call.At.Sub(a.startedAt) < maxWrite
	}
}

func (v *Volume) fail(a *attempt, call fact.PathCall) {
	env, pod := v.pod.env, v.pod
	a.failed = true
	if a.rollout == nil {
		a.rollout = v.newRollout(a.generation, cmp.Or(a.startedAt, call.At))
	}
	a.rollout.Steps = append(a.steps, Step{call.Step, call.At})
	failure := &Failure{
		Step: call.Step, Inferred: call.Errno == 0, Generation: a.generation, Inside: strings.Clone(call.Path.Inside),
		Process: call.Process, Since: call.At, At: call.At, Count: 1, rollout: a.rollout,
	}
	if old := v.Failure; old != nil {
		failure.Since, failure.Count, failure.Errno = old.Since, old.Count+1, old.Errno
	}
	v.Failure = failure
	env.WantLook(pod.UID)
	switch {
	case !failure.Inferred:
		v.nameFailure(ErrnoName(call.Errno))
	case env.Traced && v.Type != layout.ConfigMap:
		// On a tmpfs, write(2) has no other way to fail.
		v.nameFailure(ErrnoName(syscall.ENOSPC))
	default:
		env.wants.Space = append(env.wants.Space, fact.Space{Pod: pod.UID, Volume: v.Name})
	}
}

func (v *Volume) nameFailure(errno api.Cause) {
	env, failure := v.pod.env, v.Failure
	failure.Errno = errno
	failure.rollout.Error = string(failure.Step) + ": " + string(errno)
	env.Observer.WriteFailed(failure.Step, errno)
}

// explainFailure names the cause of a failed write whose errno was not traced.
func (v *Volume) explainFailure(space fact.Space) {
	if v.Failure == nil || v.Failure.rollout == nil || v.Failure.rollout.Error != "" {
		return
	}
	if space.Full && v.Type == layout.ConfigMap {
		v.nameFailure(ErrnoName(syscall.ENOSPC))
	} else {
		v.nameFailure(api.CauseUnknown)
	}
}

// expireFailure ends a failure after a sync that went well, or once the kubelet
// has given up on a pod that no longer runs.
func (v *Volume) expireFailure() {
	env, pod, f := v.pod.env, v.pod, v.Failure
	if f == nil {
		return
	}
	a := v.attemptVia(fact.BPF)
	writing := a.generation != "" && !a.committed && env.Now.Sub(a.startedAt) < maxWrite
	synced := !f.syncedAt.IsZero() && env.Coverage.Until.Sub(f.syncedAt) >= quietSync && !writing
	if synced || len(pod.Containers) == 0 && env.Now.Sub(f.At) > 2*KubeletBackoff {
		v.Failure = nil
		env.WantLook(pod.UID)
	}
}
