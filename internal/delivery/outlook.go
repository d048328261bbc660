package delivery

import (
	"slices"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/clock"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/model/coverage"
	"github.com/mountsight/mountsight/pkg/api"
)

// listening is how long the agent must have watched a container that is older than
// itself before it takes the absence of any polling as an answer.
const listening = 30 * time.Second

// startUp is how long a program is taken to need to load its files.
const startUp = time.Minute

// Outlook is what would become of the next change in one container.
type Outlook struct {
	OnChange api.OnChange
	Why      Why
	Process  api.Process
	Detail   string
	Gap      coverage.Cause
}

// outlook takes the first that applies: what keeps a change from the container,
// what it did with the last change, and how it is set up to notice the next.
func (vol *Volume) outlook(d *Delivery) Outlook {
	at := slices.IndexFunc(vol.uses, func(u *Use) bool { return u.Container.Title() == d.ContainerName })
	spec := vol.pod.SpecOf(d.ContainerName)
	switch hop, isInit := d.Hops.Container, spec != nil && spec.Init; {
	case isInit && !handsOn(vol.pod, spec) && !onlyInitMounts(vol.pod, vol.v):
		return Outlook{OnChange: api.OnChangeUnused, Why: LeavesNothing}
	case isInit:
		return Outlook{OnChange: api.NeedsRestart, Why: RunsOnlyAtStart, Detail: d.ContainerName}
	case d.Hops.Disk.State == api.Failed || d.Hops.Disk.Stuck:
		return Outlook{OnChange: api.Broken, Why: VolumeFrozen}
	case at < 0 && hop.State == api.Unused:
		return Outlook{OnChange: api.OnChangeUnused, Why: hop.Why}
	case at < 0 || hop.Why == Sandboxed || hop.Why == Shed || hop.Why == ContainerUnread || hop.Why == MountNotFound:
		return Outlook{OnChange: api.OnChangeUnknown, Why: hop.Why, Detail: hop.Detail}
	}
	u := vol.uses[at]
	for _, step := range []func() Outlook{
		func() Outlook { return u.cutOff(d) }, u.deaf, func() Outlook { return u.lastTime(d) }, u.follows, u.sidecar,
	} {
		if outlook := step(); outlook.OnChange != "" {
			return outlook
		}
	}
	return u.idle(d)
}

// cutOff covers the mounts and copies that no update reaches.
func (u *Use) cutOff(d *Delivery) Outlook {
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
	for _, cp := range d.Copies {
		if cp.Opened && cp.MountedIn(u.Container) && u.Pod.Finished(cp.Copy) && u.frozenCopy(cp, nil).Frozen {
			return Outlook{OnChange: api.NeedsRestart, Why: RunsOnlyAtStart, Detail: cp.WriterTitle()}
		}
	}
	if init := u.initContainer(); init != nil && !whole && onlyInitMounts(u.Pod, u.Volume) {
		return Outlook{OnChange: api.NeedsRestart, Why: RunsOnlyAtStart, Detail: init.Name}
	}
	return Outlook{}
}

// deaf finds a process whose way of noticing a change cannot work.
func (u *Use) deaf() Outlook {
	v := u.Volume
	for _, p := range u.byAge() {
		w := u.Watchers[p.PID]
		rearming := w != nil && u.Node.Now.Sub(v.SwappedAt) < renameReturns
		if w != nil && !w.Armed(v) && !rearming && !u.Container.Polls(v.Name, p.PID) && !u.FileStats.Polls {
			return Outlook{OnChange: api.Broken, Why: WatchIsDead, Process: p.Process}
		}
	}
	if u.PollsOnlyLinks() && u.follows().OnChange == "" {
		return Outlook{OnChange: api.Broken, Why: PollsLink, Process: u.LinkStats.Process}
	}
	return Outlook{}
}

// readChange says whether a holder opened the key after its last change.
func (u *Use) readChange(key string, h Holder) bool {
	return h.Read.At.After(u.changedAt(key).Add(-renameReturns))
}

func (u *Use) lastTime(d *Delivery) Outlook {
	switch lag := d.missed; {
	case lag != nil && d.Hops.Read.State == api.Failed && (lag.Watcher != nil || lag.Cause == api.StoppedPolling ||
		lag.Cause == api.ReadDenied || lag.Cause == api.NotRead):
		return Outlook{OnChange: api.Broken, Why: MissedChange, Process: lag.Process.Process}
	case lag != nil && d.Hops.Read.State == api.Failed && lag.Read != nil:
		return Outlook{OnChange: api.NeedsRestart, Why: ReadAtStart, Process: lag.Process.Process}
	case lag == nil && d.reloaded != nil:
		return Outlook{OnChange: api.Reloads, Why: ReadChange, Process: d.reloaded.Process.Process}
	default:
		return Outlook{}
	}
}

// follows finds a live watch, or polling.
func (u *Use) follows() Outlook {
	for _, p := range u.byAge() {
		w := u.Watchers[p.PID]
		if w == nil || !w.Armed(u.Volume) {
			continue
		}
		onVolume := func(watch model.Watch) bool { return watch.Target == fact.OnVolume && watch.Fires(u.Volume) }
		if slices.ContainsFunc(w.Watches, onVolume) {
			return Outlook{OnChange: api.Watches, Why: WatchesDirectory, Process: p.Process}
		}
		return Outlook{OnChange: api.Watches, Why: WatchesFile, Process: p.Process}
	}
	for _, p := range u.byAge() {
		if reader := u.Readers[p.PID]; reader != nil && u.comesBack(p, reader) {
			return Outlook{OnChange: api.Watches, Why: OpensAgain, Process: p.Process}
		}
	}
	if u.FileStats.Polls {
		return Outlook{OnChange: api.Watches, Why: PollsWithStat, Process: u.FileStats.Process}
	}
	return Outlook{}
}

// comesBack says whether a process polls, or has opened a key again at a time that was no longer its start.
func (u *Use) comesBack(p *model.Process, reader *model.Reader) bool {
	_, openedUnseen := u.missed(p.StartedAt, firstOpen(p.StartedAt))
	for _, read := range reader.Reads {
		habit := read.Habit
		late := habit.LastOpen.Sub(clock.Later(p.StartedAt, p.ExecAt)) > startUp
		if late && (habit.Again || openedUnseen) ||
			habit.Often && !OnlyWhileStarting(Holder{Process: p, Read: read}, u.Pod.SeenAt) {
			return true
		}
	}
	return reader.Polls(p.StartedAt, u.Pod.SeenAt)
}

// sidecar finds another container that follows the volume, and may tell this one.
func (u *Use) sidecar() (found Outlook) {
	for _, id := range model.SortedKeys(u.Pod.Containers) {
		c := u.Pod.Containers[id]
		if c == u.Container || c.Infra {
			continue
		}
		other := u.Judge.Use(u.Pod, c, u.Volume)
		if outlook := other.follows(); outlook.OnChange != "" {
			return Outlook{OnChange: api.Watches, Why: SidecarWatches, Detail: c.Title()}
		} else if outlook := other.deaf(); outlook.OnChange != "" && len(other.Readers) == 0 {
			found = outlook
		}
	}
	return found
}

// idle covers a container that shows no way of noticing a change.
func (u *Use) idle(d *Delivery) Outlook {
	gap, missed := u.missed(u.Container.StartedAt, u.Node.Now)
	listened := u.Node.Now.Sub(clock.Later(u.Container.FoundAt, gap.To))
	// A watch on a file ends with the first swap, and leaves only its instance.
	idle := slices.IndexFunc(u.byAge(), func(p *model.Process) bool { return p.IdleInstance })
	switch {
	case !missed && len(d.Readers) == 0:
		return Outlook{OnChange: api.OnChangeUnused, Why: NeverOpened}
	case !missed:
		return Outlook{OnChange: api.NeedsRestart, Why: ReadAtStart, Process: d.Readers[0].Process.Process}
	case idle >= 0 && u.Volume.SteadySince.After(u.byAge()[idle].StartedAt):
		return Outlook{OnChange: api.Broken, Why: WatchHasGone, Process: u.byAge()[idle].Process}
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
