package delivery

import (
	"slices"

	"github.com/mountsight/mountsight/internal/coverage"
	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/pkg/api"
)

// initContainer names a finished init container that had the volume, and could
// write to storage that this container mounts. It is nil if there is none.
func (u *Use) initContainer() *fact.ContainerSpec {
	spec := u.Container.Spec()
	if spec == nil {
		return nil
	}
	shared := func(m fact.MountHint) bool {
		return !m.ReadOnly && u.Pod.Spec.Volumes[m.Volume] == nil && declares(spec, m.Volume)
	}
	for i := range u.Pod.Spec.Containers {
		init := &u.Pod.Spec.Containers[i]
		if init.Init && init.Done && declares(init, u.Volume.Name) && slices.ContainsFunc(init.Mounts, shared) {
			return init
		}
	}
	return nil
}

// ranUnseen says whether the agent missed what an init container wrote.
func (u *Use) ranUnseen(init *fact.ContainerSpec) (coverage.Gap, bool) {
	for _, owner := range []string{u.Pod.UID, init.ID} {
		if gap, missed := u.Node.Coverage.Missed(
			fact.Opens|fact.Copies,
			owner,
			u.podStart(),
			u.Container.StartedAt,
		); missed {
			return gap, true
		}
	}
	return coverage.Gap{}, false
}

// onlyInitMounts says whether no lasting container of the pod has the volume.
func (u *Use) onlyInitMounts() bool {
	return !slices.ContainsFunc(u.Pod.Spec.Containers, func(spec fact.ContainerSpec) bool {
		return !spec.Init && declares(&spec, u.Volume.Name)
	})
}

// unseenInit covers such an init container that ran unseen. Its hop is zero if there was none.
func (u *Use) unseenInit(key string) Hop {
	init, v := u.initContainer(), u.Volume
	if init == nil || v.KubeletMade(key) {
		return Hop{}
	}
	gap, missed := u.ranUnseen(init)
	unchanged := !u.mayDifferUntil(key, gap.Cause).After(firstOpen(u.podStart()))
	switch {
	case missed && unchanged && u.onlyInitMounts():
		return ok(UnchangedSinceStart)
	case !missed || unchanged || u.rewritten(key):
		return Hop{}
	}
	// With one source, any swap is a change of that object.
	changed := u.changedAt(key).After(u.Container.StartedAt) ||
		len(u.Pod.Spec.Volumes[v.Name]) == 1 && u.swappedUnseen()
	if changed && u.onlyInitMounts() {
		hop := Hop{State: api.Failed, Why: OnlyInitHadIt, Key: key, Detail: init.Name, Stuck: true}
		return hop.unlessAccepted(u.Pod, api.CopyStale, api.InitContainer, v.Name)
	}
	return Hop{State: api.Unknown, Why: InitUnseen, Key: key, Detail: init.Name, Gap: gap.Cause}
}

// rewritten says whether a running container has written this one a copy of a key since it changed.
func (u *Use) rewritten(key string) bool {
	return slices.ContainsFunc(Copies(u.Pod, u.Volume)[key], func(cp Copy) bool {
		return cp.MountedIn(u.Container) && cp.Opened && !cp.Source.Since().Before(u.changedAt(key))
	})
}
