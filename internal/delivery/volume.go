package delivery

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/pkg/api"
)

// Volume is the judgement of one volume.
type Volume struct {
	Disk *Disk

	pod    *model.Pod
	v      *model.Volume
	uses   []*Use
	copies map[string][]Copy
	// absent are the containers that should have the volume and have no process.
	absent []Consumer
}

// Consumer is one container's view of one key. Its hops compare with the node's disk.
type Consumer struct {
	Name            string
	Container, Read Hop
	Holders         []Holder
	Lags            []Lag
	// use is nil if the container has no process.
	use *Use
}

// Volume begins the judgement of one volume.
func (j Judge) Volume(pod *model.Pod, v *model.Volume) *Volume {
	out := &Volume{Disk: j.disk(pod, v), pod: pod, v: v, copies: Copies(pod, v)}
	for _, c := range pod.Containers {
		if !c.Infra {
			out.uses = append(out.uses, j.Use(pod, c, v))
		}
	}
	slices.SortFunc(out.uses, func(a, b *Use) int { return cmp.Compare(a.Container.Title(), b.Container.Title()) })
	specs := pod.ContainerSpecs()
	for i := range specs {
		spec := &specs[i]
		running := slices.ContainsFunc(out.uses, func(u *Use) bool { return u.Container.Name == spec.Name })
		if !running && !spec.Done && !pod.Spec.Finished && declares(spec, v.Name) {
			out.absent = append(out.absent,
				Consumer{Name: spec.Name, Container: absent(pod, spec), Read: absent(pod, spec)})
		}
	}
	return out
}

// absent is the state of a container that has no process on the node.
func absent(pod *model.Pod, spec *fact.ContainerSpec) Hop {
	switch {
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

// Keys lists the keys that the volume has or should have, and those that it has
// lost and some container still has. It is [""] for a volume without any.
func (vol *Volume) Keys() (names []string) {
	v := vol.v
	if v.Content != nil {
		names = slices.AppendSeq(names, maps.Keys(v.Content.Files))
	}
	if v.Wanted != nil {
		for name, file := range v.Wanted.Files {
			if _, onDisk := v.File(name); !onDisk && file.Digest.Known() {
				names = append(names, name)
			}
		}
	}
	for _, u := range vol.uses {
		for _, m := range u.Container.Mounts {
			if m.Volume == v.Name && m.SubPath != "" && m.View != nil {
				names = slices.AppendSeq(names, maps.Keys(m.View.Files))
			}
		}
		for name := range v.Removed {
			if v.Content != nil && (vol.copies[name] != nil || u.Read(name).Hop.State != api.Unused ||
				u.unseenInit(name).Key != "") {
				names = append(names, name)
			}
		}
	}
	if len(names) == 0 {
		return []string{""}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Consumers gives the container and read hops of one key, for each container that has it or should.
func (vol *Volume) Consumers(key string) []Consumer {
	var consumers []Consumer
	for _, u := range vol.uses {
		if consumer := u.consumer(key, vol.copies[key]); consumer.Read.State != "" {
			consumers = append(consumers, consumer)
		}
	}
	return append(consumers, vol.absent...)
}

// consumer has zero hops if the container has nothing to do with the key.
func (u *Use) consumer(key string, copies []Copy) Consumer {
	c, spec := u.Container, u.Container.Spec()
	out := Consumer{Name: c.Title(), use: u}
	declared := spec != nil && declares(spec, u.Volume.Name)
	mounted := slices.ContainsFunc(c.Mounts, func(m fact.Mount) bool { return m.Volume == u.Volume.Name })
	switch {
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
		out.Read = out.Container
	case u.Reaches(key):
		reading := u.Read(key)
		out.Container, out.Read, out.Holders, out.Lags = u.mount(key), reading.Hop, reading.Holders, reading.Lags
	case declared && !mounted:
		out.Container, out.Read = unknown(MountNotFound), unknown(MountNotFound)
	}
	out.Read = Worse(Worse(out.Read, u.unseenInit(key)), u.untrackedCopy(key))
	out.Read = Worse(out.Read, u.mayYetCopy(key, out.Holders, copies))
	for _, cp := range copies {
		reading := u.ReadCopy(cp)
		out.Read, out.Holders = Worse(out.Read, reading.Hop), append(out.Holders, reading.Holders...)
		out.Lags = append(out.Lags, reading.Lags...)
	}
	// Whoever accepts a frozen mount accepts what is read from it.
	if out.Container.Accepted {
		out.Read = out.Container
	}
	out.Container = cmp.Or(out.Container, unused(NoReason))
	return out
}

// NoConsumer is both later hops of a volume that no container is seen to have.
func (vol *Volume) NoConsumer() Hop {
	if vol.pod.Spec == nil && vol.pod.RunningSince.IsZero() {
		return unknown(NoContainer)
	}
	return unused(Unmounted)
}
