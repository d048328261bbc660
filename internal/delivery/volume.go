package delivery

import (
	"maps"
	"slices"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/pkg/api"
)

// Volume is the judgement of one volume.
type Volume struct {
	*model.Volume
	// Hops has the worst of its keys and containers.
	Hops    Hops
	Sources []Source
	// Stale and Missing say why the disk is not as the API has it, if it is not.
	Stale   *StaleDisk
	Missing *MissingSource
	Keys    []Key
	Watches []Watch
}

// Key is the judgement of one file. A volume without any has the one Key "".
type Key struct {
	Name, Object string
	Disk         Hop
	Consumers    []Consumer
}

// Consumer is one container's view of one key. Its hops compare with the node's disk.
type Consumer struct {
	Name string
	// Running is nil if the container has no process.
	Running         *model.Container
	Container, Read Hop
	// CutOff is set if no mount can show it the key's present bytes.
	CutOff  bool
	Holders []Holder
	// Lags are the processes that have not caught up.
	Lags        []Lag
	Certificate *Certificate

	// others is Read without the Lags.
	others Hop
}

func (j *judge) addVolume(v *model.Volume) {
	if v.Place != nil && !slices.ContainsFunc(model.SortedKeys(v.Content.Files), func(key string) bool {
		return j.standsAlone(v, key)
	}) {
		return
	}
	d := j.disk(v)
	out := Volume{Volume: v, Hops: Hops{Disk: d.summary}, Sources: d.sources, Stale: d.stale(), Missing: d.missing()}
	var uses []*use
	for _, c := range j.containers() {
		uses = append(uses, j.use(c, v))
		out.Watches = append(out.Watches, j.use(c, v).watches()...)
	}
	absent := j.absentFrom(v)
	for _, name := range j.keysOf(v, uses) {
		key := Key{Name: name}
		key.Object, key.Disk = d.key(name)
		for _, u := range uses {
			if consumer := u.consumer(name); consumer.Read.State != "" {
				key.Consumers = append(key.Consumers, consumer)
			}
		}
		key.Consumers = append(key.Consumers, absent...)
		for i := range key.Consumers {
			consumer := &key.Consumers[i]
			j.judgeCertificate(v, name, consumer)
			j.stopIfSpoilt(v, name, consumer)
			out.Hops.Container, out.Hops.Read = worse(
				out.Hops.Container,
				consumer.Container,
			), worse(
				out.Hops.Read,
				consumer.Read,
			)
		}
		out.Keys = append(out.Keys, key)
	}
	if out.Hops.Container.State == "" {
		out.Hops.Container, out.Hops.Read = j.noConsumer(), j.noConsumer()
	}
	j.verdict.Volumes = append(j.verdict.Volumes, out)
	if !j.NoDeliveries {
		j.addDeliveries(&out, absent)
	}
}

// absentFrom lists the containers that should have the volume, or may come to an old copy, and that no scan has found.
func (j *judge) absentFrom(v *model.Volume) (consumers []Consumer) {
	specs, oldCopy := j.Pod.ContainerSpecs(), j.hasOldCopy(v)
	for i := range specs {
		spec := &specs[i]
		running := slices.ContainsFunc(j.containers(), func(c *model.Container) bool { return c.Name == spec.Name })
		if !running && !spec.Done && !j.Pod.Spec.Finished && (declares(spec, v.Name) || oldCopy && j.hasStorage(spec)) {
			consumers = append(consumers, Consumer{Name: spec.Name, Container: j.absent(spec), Read: j.absent(spec)})
		}
	}
	for _, id := range model.SortedKeys(j.Pod.Flow.Trees) {
		if t := j.Pod.Flow.Trees[id]; j.Pod.Containers[id] == nil && len(t.Processes) > 0 &&
			j.Pod.SeenAt.Before(t.HeardAt) {
			starting := pending(CatchingUp, t.HeardAt)
			consumers = append(consumers, Consumer{Name: j.Pod.TitleOf(id), Container: starting, Read: starting})
		}
	}
	return consumers
}

// absent is the state of a container that has no process on the node.
func (j *judge) absent(spec *fact.ContainerSpec) Hop {
	switch pod := j.Pod; {
	case spec.Done || pod.Spec.Finished:
		return unused(Finished)
	case !spec.Running:
		return pending(NotRunning, time.Time{})
	case pod.Spec.Sandboxed || pod.HasSandbox():
		return unknown(Sandboxed)
	default:
		return unknown(NoProcess)
	}
}

func declares(spec *fact.ContainerSpec, volume string) bool {
	return slices.ContainsFunc(spec.Mounts, func(m fact.MountHint) bool { return m.Volume == volume })
}

// keysOf lists the keys that the volume has or should have, and those that it has lost and some container still has.
func (j *judge) keysOf(v *model.Volume, uses []*use) (names []string) {
	if v.Content != nil {
		for name, file := range v.Content.Files {
			_, changed := v.Changes[name]
			heldOpen := func(u *use) bool { return !u.crowded() && u.holdsReplaced(name) }
			if !j.Trouble || changed || file.Credential != nil || file.Sealed || slices.ContainsFunc(uses, heldOpen) {
				names = append(names, name)
			}
		}
	}
	if v.Wanted != nil && !j.Trouble {
		for name, file := range v.Wanted.Files {
			if _, onDisk := v.File(name); !onDisk && file.Digest.Known() {
				names = append(names, name)
			}
		}
	}
	for _, u := range uses {
		for _, m := range u.Container.Mounts {
			if m.Volume == v.Name && m.SubPath != "" && m.View != nil {
				names = slices.AppendSeq(names, maps.Keys(m.View.Files))
			}
		}
		for name := range v.Removed {
			if state := u.consumer(name).Read.State; state != "" && state != api.Unused {
				names = append(names, name)
			}
		}
	}
	names = slices.DeleteFunc(
		names,
		func(name string) bool { return !j.asksAboutFile(v, name) || !j.standsAlone(v, name) },
	)
	if len(names) == 0 && !j.Trouble && len(j.Keys) == 0 {
		return []string{""}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// consumer has zero hops if the container has nothing to do with the key.
func (u *use) consumer(key string) Consumer {
	c, spec := u.Container, u.Container.Spec()
	out := Consumer{Name: c.Title(), Running: c}
	declared := spec != nil && declares(spec, u.Volume.Name)
	mounted := slices.ContainsFunc(c.Mounts, func(m fact.Mount) bool { return m.Volume == u.Volume.Name })
	var r reading
	switch {
	case u.writes(key):
		return out
	case c.Sandbox || u.Pod.Spec != nil && u.Pod.Spec.Sandboxed:
		if declared || u.Pod.Spec == nil {
			out.Container, out.Read = unknown(Sandboxed), unknown(Sandboxed)
		}
		return out
	case u.Pod.IsShed():
		out.Container, out.Read = unknown(Shed), unknown(Shed)
		return out
	case c.Unread != "" && c.Mounts == nil:
		out.Container = unknown(ContainerUnread).with(c.Unread)
		r.hop = out.Container
	case u.crowded():
		out.Container, out.Read = unused(NoReason), unknown(Crowded)
		if slices.ContainsFunc(c.Mounts, func(m fact.Mount) bool { return shows(m, u.Volume, key) }) {
			out.Container, out.CutOff = u.mount(key), u.cutOff(key)
		} else if declared && !mounted {
			out.Container = unknown(MountNotFound)
		}
		return out
	case u.reaches(key):
		out.Container, out.CutOff, r = u.mount(key), u.cutOff(key), u.readWithDoubt(key)
	case declared && !mounted:
		out.Container, r.hop = unknown(MountNotFound), unknown(MountNotFound)
	case u.holds(key):
		r = u.readWithDoubt(key)
	}
	out.Holders, out.Lags, out.others = r.holders, r.lags, r.others
	// The containers that share a loose file have it from the one mount, and need no copy of it.
	if out.Read = r.hop; u.Volume.Place == nil {
		out.Read = worse(r.hop, u.unseenInit(key, &r))
		if doubt := u.unseenCopy(key, &r); doubt.State != "" && !u.stillRests() {
			out.Read = worse(out.Read, doubt)
		}
	}
	// Whoever accepts a frozen mount accepts what is read from it.
	if out.Container.Accepted {
		out.Read = out.Container
	}
	out.Container = out.Container.or(unused(NoReason))
	return out
}

// noConsumer is both later hops of a volume that no container is seen to have.
func (j *judge) noConsumer() Hop {
	if j.Pod.Spec == nil && j.Pod.RunningSince.IsZero() {
		return unknown(NoContainer)
	}
	return unused(Unmounted)
}
