package delivery

import (
	"cmp"
	"slices"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/clock"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/model/coverage"
	"github.com/mountsight/mountsight/internal/model/process"
	"github.com/mountsight/mountsight/pkg/api"
)

// listening is how long the agent must have watched a container that is older than
// itself before it takes the absence of any polling as an answer.
const listening = 30 * time.Second

// Outlook is what would become of the next change in one container.
type Outlook struct {
	OnChange api.OnChange
	Why      Why
	Process  api.Process
	Detail   string
	Gap      coverage.Cause
}

// setOutlook takes the first that applies: what keeps a change from the container,
// what it did with the last change, and how it is set up to notice the next.
func (j *judge) setOutlook(s *sum, v *model.Volume) {
	spec, u := j.Pod.SpecOf(s.ContainerName), s.use
	if spec != nil && spec.Init {
		s.Outlook = Outlook{OnChange: api.NeedsRestart, Why: RunsOnlyAtStart, Detail: s.ContainerName}
		if !handsOn(j.Pod, spec) && !onlyInitMounts(j.Pod, v) {
			s.Outlook = Outlook{OnChange: api.OnChangeUnused, Why: LeavesNothing}
		}
		return
	}
	s.IfDiskFails = Outlook{OnChange: api.Broken, Why: VolumeFrozen}
	switch hop := s.Hops.Container; {
	case s.Hops.Disk.Stuck:
		s.Outlook = s.IfDiskFails
	case u == nil && hop.State == api.Unused:
		s.Outlook = Outlook{OnChange: api.OnChangeUnused, Why: hop.Why}
	case u == nil || hop.Why == Sandboxed || hop.Why == Shed || hop.Why == ContainerUnread || hop.Why == MountNotFound:
		s.Outlook = Outlook{OnChange: api.OnChangeUnknown, Why: hop.Why, Detail: hop.Detail}
	default:
		if s.Outlook = cmp.Or(u.unreached(s), u.deaf()); s.Outlook.OnChange == "" {
			s.Outlook, s.IfReadFails = cmp.Or(s.lastTime(), u.follows(), u.sidecar(), u.idle(s)), s.ifMissed()
		}
	}
}

// unreached covers the mounts and copies that no update reaches.
func (u *use) unreached(s *sum) Outlook {
	whole, part := false, false
	for _, m := range u.Container.Mounts {
		if m.Volume == u.Volume.Name && m.Detached {
			return Outlook{OnChange: api.Broken, Why: MountDetached}
		} else if m.Volume == u.Volume.Name {
			whole, part = whole || m.SubPath == "", part || m.SubPath != ""
		}
	}
	if part {
		return Outlook{OnChange: api.NeedsRestart, Why: BySubPath}
	}
	for _, h := range s.Readers {
		if cp := h.Holding.Copy; cp != nil && u.finished(cp.Writer) && len(u.writersOf(h.Key, cp.Writer)) == 0 {
			return Outlook{OnChange: api.NeedsRestart, Why: RunsOnlyAtStart, Detail: u.titleOf(cp.Writer)}
		}
	}
	if init := u.initContainer(); init != nil && u.Volume.Place == nil && !whole && onlyInitMounts(u.Pod, u.Volume) {
		return Outlook{OnChange: api.NeedsRestart, Why: RunsOnlyAtStart, Detail: init.Name}
	}
	return Outlook{}
}

// deaf finds a process whose way of noticing a change cannot work.
func (u *use) deaf() Outlook {
	v := u.Volume
	for _, p := range u.byAge() {
		w := u.Watchers[p.PID]
		rearming := w != nil && u.Node.Now.Sub(v.SwappedAt) < renameReturns
		if w != nil && !w.Armed(v) && !rearming && !u.pollsFor(p.PID) {
			return Outlook{OnChange: api.Broken, Why: WatchIsDead, Process: p.Named()}
		}
	}
	if statsPoll(u.LinkStats) && u.follows().OnChange == "" {
		return Outlook{OnChange: api.Broken, Why: PollsLink, Process: u.LinkStats.Process}
	}
	return Outlook{}
}

// readChange says whether a process that is older than a key's last change has taken it up.
func (u *use) readChange(h Holder) bool {
	changedAt := u.changedAt(h.Key)
	return h.Current && h.Process.StartedAt.Before(changedAt) && h.Holding.At.After(changedAt.Add(-renameReturns))
}

func (s *sum) lastTime() Outlook {
	if s.missed != nil || s.reloaded == nil {
		return Outlook{}
	}
	return Outlook{OnChange: api.Reloads, Why: ReadChange, Process: s.reloaded.Process.Named()}
}

func (s *sum) ifMissed() Outlook {
	meant := []api.Cause{api.StoppedPolling, api.ReadDenied, api.NotRead, api.OldWorker}
	switch lag := s.missed; {
	case lag != nil && (lag.Watcher != nil || lag.Refusal != nil || slices.Contains(meant, lag.Cause)):
		return Outlook{OnChange: api.Broken, Why: MissedChange, Process: lag.Process.Named()}
	case lag != nil && lag.Holding != nil:
		return Outlook{OnChange: api.NeedsRestart, Why: ReadAtStart, Process: lag.Process.Named()}
	default:
		return Outlook{}
	}
}

// follows finds a live watch, or polling.
func (u *use) follows() Outlook {
	for _, p := range u.byAge() {
		w := u.Watchers[p.PID]
		if w == nil || !w.Armed(u.Volume) {
			continue
		}
		onVolume := func(watch model.Watch) bool { return watch.Target == fact.OnVolume && watch.Fires(u.Volume) }
		if slices.ContainsFunc(w.Watches, onVolume) {
			return Outlook{OnChange: api.Watches, Why: WatchesDirectory, Process: p.Named()}
		}
		return Outlook{OnChange: api.Watches, Why: WatchesFile, Process: p.Named()}
	}
	if statsPoll(u.FileStats) {
		return Outlook{OnChange: api.Watches, Why: PollsWithStat, Process: u.FileStats.Process}
	}
	for _, p := range u.byAge() {
		if u.comesBack(p) {
			return Outlook{OnChange: api.Watches, Why: OpensAgain, Process: p.Named()}
		}
	}
	return Outlook{}
}

// comesBack says whether a process polls, or has opened a key again at a time that was no longer its start.
func (u *use) comesBack(p *process.Process) bool {
	_, startUnseen := u.missed(fact.Opens, p.StartedAt, firstOpen(p.StartedAt))
	for slot, h := range p.Has.Glance() {
		if slot.Volume != u.Volume.Name || h.Taker != p.Run || slot.Kind == process.Absence || h.Copy != nil {
			continue
		}
		r := u.rhythmOf(p, h)
		if late := r.LastAt.Sub(
			clock.Later(p.StartedAt, p.ExecAt),
		) > startUp; r.Often ||
			late && (r.Again || startUnseen) {
			return true
		}
	}
	return u.polls(p)
}

// sidecar finds another container that follows the volume, and may tell this one.
func (u *use) sidecar() (found Outlook) {
	for _, other := range u.others() {
		if outlook := other.follows(); outlook.OnChange != "" {
			return Outlook{OnChange: api.Watches, Why: SidecarWatches, Detail: other.Container.Title()}
		} else if outlook := other.deaf(); outlook.OnChange != "" && !slices.ContainsFunc(other.byAge(), other.takes) {
			found = outlook
		}
	}
	return found
}

func runsProgram(h Holder) bool { return !h.Process.IsWrapper() }

// idle covers a container that shows no way of noticing a change.
func (u *use) idle(d *sum) Outlook {
	gap, missed := u.missed(fact.Opens, u.Container.StartedAt, u.Node.Now)
	listened := u.Node.Now.Sub(clock.Later(u.Container.FoundAt, gap.To))
	// A watch on a file ends with the first swap, and leaves only its instance.
	idle := slices.IndexFunc(u.byAge(), func(p *process.Process) bool { return p.IdleInstance })
	switch {
	case !missed && len(d.Readers) == 0:
		return Outlook{OnChange: api.OnChangeUnused, Why: NeverOpened}
	case !missed:
		return Outlook{
			OnChange: api.NeedsRestart,
			Why:      ReadAtStart,
			Process:  d.Readers[max(0, slices.IndexFunc(d.Readers, runsProgram))].Process.Named(),
		}
	case idle >= 0 && u.Volume.SteadySince.After(u.byAge()[idle].StartedAt):
		return Outlook{OnChange: api.Broken, Why: WatchHasGone, Process: u.byAge()[idle].Named()}
	case u.Container.Unread != "":
		return Outlook{OnChange: api.OnChangeUnknown, Why: ContainerUnread, Detail: u.Container.Unread}
	case gap.Cause == coverage.NoBPF:
		return Outlook{OnChange: api.OnChangeUnknown, Gap: gap.Cause}
	case listened < listening:
		return Outlook{OnChange: api.OnChangeUnknown, Why: StillListening}
	default:
		return Outlook{OnChange: api.NeedsRestart, Why: NoSignOfReload}
	}
}
