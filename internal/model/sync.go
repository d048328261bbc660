package model

import (
	"slices"
	"syscall"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/clock"
	"github.com/mountsight/mountsight/pkg/api"
)

const (
	// lastSyncEnds is how long after a stop signal a sync that began before it can end.
	lastSyncEnds = 5 * time.Second
	// KubeletBackoff is a little over the longest that the kubelet waits between retries.
	KubeletBackoff = 150 * time.Second
)

// Kubelet is what its syncs and /proc say of the kubelet.
type Kubelet struct {
	Process  api.Process
	LastSync time.Time
	// ActiveSince is when it last started, or came back from a long silence.
	ActiveSince time.Time
	fact.Kubelet
	processSince time.Time
}

// KubeletQuietSince is since when the kubelet is known to have synced no volume at all.
func (e *Env) KubeletQuietSince() time.Time {
	return clock.Later(e.Kubelet.LastSync, e.Coverage.CompleteSince(fact.KubeletCalls, ""))
}

func (k *Kubelet) noteSync(sync fact.PathCall, afterSilence bool) {
	restarted := k.Process.PID != sync.Process.PID && k.LastSync.Sub(k.processSince) >= time.Second
	if restarted || afterSilence {
		k.ActiveSince = sync.At
	}
	if k.Process != sync.Process {
		k.Process, k.processSince = sync.Process, sync.At
	}
	k.LastSync = clock.Later(k.LastSync, sync.At)
}

// Stopping says whether the kubelet is waiting for a container to end, and so
// syncs nothing: one was asked to stop, and none has started since, nor has a sync come.
func (p *Pod) Stopping() bool {
	return !p.StopAt.IsZero() && !p.lastSync().After(p.StopAt.Add(lastSyncEnds)) && p.restartedAt().IsZero()
}

func (p *Pod) lastSync() (at time.Time) {
	for _, v := range p.Volumes {
		at = clock.Later(at, v.LastSync)
	}
	return at
}

// restartedAt is when a container last started after a stop signal, if one has.
func (p *Pod) restartedAt() (at time.Time) {
	for _, c := range p.Containers {
		if !p.StopAt.IsZero() && c.StartedAt.After(p.StopAt) {
			at = clock.Later(at, c.StartedAt)
		}
	}
	return at
}

// FreeSince is since when neither a restart nor a hook has kept the kubelet from syncing the pod.
func (p *Pod) FreeSince() time.Time {
	return clock.Later(p.restartedAt(), p.Hook.SeenAt, p.env.Kubelet.ActiveSince)
}

// HookAllowance is how long a preStop hook that nothing on the node shows, such
// as a sleep, could still be holding up the pod's syncs.
func (p *Pod) HookAllowance() time.Duration {
	if p.Spec == nil {
		return 0
	}
	return p.Spec.StopHook
}

// UnsyncedSince is since when the kubelet could have synced the volume and is known not to have.
func (v *Volume) UnsyncedSince() time.Time {
	seen := v.pod.env.Coverage.CompleteSince(fact.KubeletCalls, "")
	return clock.Later(v.LastSync, v.KnownSince, v.pod.RunningSince, v.pod.FreeSince(), seen)
}

// Syncing says whether the kubelet has checked the volume lately.
func (v *Volume) Syncing() bool { return v.pod.env.Now.Sub(v.LastSync) < v.pod.env.Graces.Sync }

// stalledBy says whether a volume had already gone unsynced for too long at that time.
func (p *Pod) stalledBy(at time.Time) bool {
	for _, v := range p.Volumes {
		if v.Type.BuiltIn() && v.Present && at.Sub(v.UnsyncedSince()) >= p.env.Graces.Sync+p.HookAllowance() {
			return true
		}
	}
	return false
}

func (c *Container) applyOutsideSignal(signal fact.OutsideSignal) {
	if p := c.Tree.Find(signal.Target); p != nil {
		p.SignalledAt = signal.At
	}
	if signal.Target == c.First && signal.Signal != syscall.SIGHUP {
		c.pod.askedToStop(signal.At)
	}
}

func (p *Pod) askedToStop(at time.Time) {
	// A signal explains no stall that came before it.
	if p.Hook.Running || !p.stalledBy(at) {
		p.StopAt = clock.Later(p.StopAt, at)
		p.env.Revision++
	}
}

// Hook follows a lifecycle hook, during which the kubelet syncs none of the pod's volumes.
type Hook struct {
	Running bool
	// SeenAt is the last scan that found one running, or just ended.
	SeenAt time.Time
}

func (p *Pod) noteHook(scan *fact.PodScan) {
	running := slices.ContainsFunc(scan.Containers, p.inHook)
	if running || p.Hook.Running {
		p.Hook.SeenAt = scan.At
	}
	p.Hook.Running = running
}

func (p *Pod) inHook(found fact.ContainerScan) bool {
	if spec := p.Containers[found.ID].Spec(); spec != nil {
		// The kubelet reports a container as running only after its postStart hook.
		return spec.StartHook && (spec.ID != found.ID || !spec.Running) && !p.lastSync().After(found.StartedAt)
	}
	// Without the spec, a hook is a lasting command that the runtime started as the syncs stopped.
	return slices.ContainsFunc(found.Processes, func(process fact.ProcessScan) bool {
		lasting := p.SeenAt.Sub(process.StartedAt) >= p.env.Graces.Sync/4
		afterLastSync := process.StartedAt.After(p.lastSync().Add(-time.Second))
		return process.Outsider && lasting && afterLastSync && !p.stalledBy(process.StartedAt)
	})
}
