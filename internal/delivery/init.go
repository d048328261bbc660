package delivery

import (
	"maps"
	"slices"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/environ"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/model/coverage"
	"github.com/mountsight/mountsight/pkg/api"
)

// initContainer names a finished init container that had the volume, and could
// write to storage that this container mounts. It is nil if there is none.
func (u *use) initContainer() *fact.ContainerSpec {
	spec := u.Container.Spec()
	if spec == nil {
		return nil
	}
	for i := range u.Pod.Spec.Containers {
		init := &u.Pod.Spec.Containers[i]
		if init.Init && init.Done && declares(init, u.Volume.Name) && writesFor(u.Pod, init, spec) {
			return init
		}
	}
	return nil
}

// writesFor says whether one container can write to storage that another mounts, or takes variables from.
func writesFor(pod *model.Pod, writer, reader *fact.ContainerSpec) bool {
	return slices.ContainsFunc(writer.Mounts, func(m fact.MountHint) bool {
		return !m.ReadOnly && pod.Spec.Volumes[m.Volume] == nil &&
			(declares(reader, m.Volume) || takesFileFrom(reader, m.Volume))
	})
}

// handsOn says whether an init container can leave files for a container that lasts.
func handsOn(pod *model.Pod, init *fact.ContainerSpec) bool {
	return slices.ContainsFunc(pod.Spec.Containers, func(spec fact.ContainerSpec) bool {
		return !spec.Init && writesFor(pod, init, &spec)
	})
}

// ranUnseen says whether the agent missed what an init container wrote.
func (u *use) ranUnseen(init *fact.ContainerSpec) (coverage.Gap, bool) {
	for _, owner := range []string{u.Pod.UID, init.ID} {
		if gap, missed := u.Node.Coverage.Missed(
			fact.Opens|fact.Writes|fact.Processes,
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
func onlyInitMounts(pod *model.Pod, v *model.Volume) bool {
	return !slices.ContainsFunc(pod.Spec.Containers, func(spec fact.ContainerSpec) bool {
		return !spec.Init && declares(&spec, v.Name)
	})
}

// unseenInit covers such an init container that ran unseen. Its hop is zero if there was none.
func (u *use) unseenInit(key string, r *reading) Hop {
	if hop := u.envFile(key); hop.State != "" {
		return hop
	}
	init, v := u.initContainer(), u.Volume
	if init == nil || v.KubeletMade(key) {
		return Hop{}
	}
	gap, missed := u.ranUnseen(init)
	unchanged := !u.mayDifferUntil(key, gap.Cause).After(firstOpen(u.podStart()))
	switch {
	case missed && unchanged && onlyInitMounts(u.Pod, u.Volume):
		return ok(UnchangedSinceStart)
	case !missed || unchanged || slices.ContainsFunc(r.fresh, func(h Holder) bool { return h.Holding.Copy != nil }):
		return Hop{}
	}
	// With one source, any swap is a change of that object.
	changed := u.changedAt(key).After(u.Container.StartedAt) ||
		len(u.Pod.Spec.Volumes[v.Name]) == 1 && u.swappedUnseen()
	if changed && onlyInitMounts(u.Pod, u.Volume) {
		hop := Hop{State: api.Failed, Why: OnlyInitHadIt, Key: key, Detail: init.Name, Stuck: true}
		return hop.unlessAccepted(u.Pod, api.CopyStale, api.InitContainer, v.Name)
	}
	return Hop{State: api.Unknown, Why: InitUnseen, Key: key, Detail: init.Name, Gap: gap.Cause}
}

// initVariables covers an object that a finished init container took as variables, and may have written to a file.
func (j *judge) initVariables(init *fact.ContainerSpec, ref fact.Ref) Hop {
	pod := j.Pod
	if !handsOn(pod, init) {
		return unused(Finished)
	}
	version, took := j.knownVersion(ref), pod.InitTook(init, ref)
	switch {
	case version == nil:
		return unknown(NotCompared).with(j.Node.Cluster.Uncompared(ref))
	case version.UID == "":
		return unused(NoSuchObject)
	case took == nil && pod.PredatesInit(version, init), took != nil && maps.EqualFunc(
		j.resolveWith(init, ref, took), environ.Resolve(init.Env, j.knownVersion), environ.Variable.Same):
		return ok(UnchangedSinceStart)
	case took != nil && writesVariables(pod, init):
		return Hop{State: api.Failed, Why: EnvDiffers, Stuck: true}.unlessAccepted(pod, api.EnvStale, "", "")
	}
	hop := unknown(InitTookVariables)
	hop.Accepted = pod.Accepts(api.EnvStale, "", "")
	return hop
}
