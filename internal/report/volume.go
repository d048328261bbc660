package report

import (
	"slices"

	"github.com/mountsight/mountsight/internal/delivery"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/pkg/api"
)

// maxListed bounds each list of a rollout.
const maxListed = 64

func (b builder) volume(pod *model.Pod, v *model.Volume, details bool) api.Volume {
	judged := b.Volume(pod, v)
	out := api.Volume{
		Namespace: pod.Namespace, Pod: pod.Name, PodUID: pod.UID, Name: v.Name, Type: string(v.Type),
		Path: v.Dir(), Generation: v.Latest, LastSync: b.wall(v.LastSync), Keys: []api.Key{}, Rollouts: []api.Rollout{},
	}
	for _, source := range judged.Disk.Sources {
		out.Objects = append(out.Objects, api.Object{ObjectVersion: source.ObjectVersion, Disk: b.hop(source.Hop)})
	}
	hops := delivery.Hops{Disk: judged.Disk.Summary}
	for _, name := range judged.Keys() {
		consumers := judged.Consumers(name)
		for _, consumer := range consumers {
			hops.Container = delivery.Worse(hops.Container, consumer.Container)
			hops.Read = delivery.Worse(hops.Read, consumer.Read)
		}
		if details && name != "" {
			out.Keys = append(out.Keys, b.key(v, judged.Disk, name, consumers))
		}
	}
	if hops.Container.State == "" {
		hops.Container, hops.Read = judged.NoConsumer(), judged.NoConsumer()
	}
	out.Hops = b.hops(hops)
	for _, r := range slices.Backward(v.Rollouts) {
		if details {
			out.Rollouts = append(out.Rollouts, r.Shown(maxListed))
		}
	}
	return out
}

func (b builder) key(v *model.Volume, disk *delivery.Disk, name string, consumers []delivery.Consumer) api.Key {
	object, hop := disk.Key(name)
	key := api.Key{Name: name, Object: object, Disk: b.hop(hop), ChangedAt: b.wall(v.Changes[name].At)}
	if former := v.FormerSources[name]; former != object {
		key.FormerObject = former
	}
	if file, exists := v.File(name); file.Credential != nil {
		key.Expires = file.Credential.End
	} else if exists {
		key.Unparsed = v.Content.Unparsed[name]
	}
	for _, consumer := range consumers {
		key.Containers = append(key.Containers, b.consumer(consumer))
	}
	return key
}

// consumer shows the read that matters most: one that is not current, or else the latest.
func (b builder) consumer(consumer delivery.Consumer) api.Consumer {
	out := api.Consumer{Name: consumer.Name, Container: b.hop(consumer.Container), Read: b.hop(consumer.Read)}
	if len(consumer.Holders) == 0 {
		return out
	}
	shown := consumer.Holders[0]
	for _, h := range consumer.Holders {
		if shown.Current && (!h.Current || h.Read.At.After(shown.Read.At)) {
			shown = h
		}
	}
	out.ReadAt, out.Process = b.wall(shown.Read.At), new(shown.Read.By)
	if life := shown.Read.File.Credential; life != nil {
		out.Expires = life.End
	}
	return out
}
