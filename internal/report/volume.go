package report

import (
	"slices"

	"github.com/mountsight/mountsight/internal/delivery"
	"github.com/mountsight/mountsight/pkg/api"
)

// maxListed bounds each list of a rollout.
const maxListed = 64

func (b builder) volume(v delivery.Volume, details bool) api.Volume {
	pod := b.pod
	out := api.Volume{
		Namespace: pod.Namespace, Pod: pod.Name, PodUID: pod.UID, Name: v.Name, Type: string(v.Type),
		Path: v.Dir(), Generation: v.Latest, LastSync: b.wall(v.LastSync), Keys: []api.Key{}, Rollouts: []api.Rollout{},
		Hops: b.hops(v.Name, v.Hops),
	}
	for _, source := range v.Sources {
		out.Objects = append(
			out.Objects,
			api.Object{ObjectVersion: source.ObjectVersion, Disk: b.diskHop(v.Name, source.Hop)},
		)
	}
	for _, key := range v.Keys {
		if details && key.Name != "" {
			out.Keys = append(out.Keys, b.key(v, key))
		}
	}
	for _, r := range slices.Backward(v.Rollouts) {
		if details {
			out.Rollouts = append(out.Rollouts, r.Shown(maxListed))
		}
	}
	return out
}

func (b builder) key(v delivery.Volume, judged delivery.Key) api.Key {
	name, object := judged.Name, judged.Object
	key := api.Key{
		Name:      name,
		Object:    object,
		Disk:      b.diskHop(v.Name, judged.Disk),
		ChangedAt: b.wall(v.Changes[name].At),
	}
	if former := v.FormerSources[name]; former != object {
		key.FormerObject = former
	}
	if file, exists := v.File(name); file.Credential != nil {
		key.Expires = file.Credential.End
	} else if exists {
		key.Unparsed = v.Content.Unparsed[name]
	}
	for _, consumer := range judged.Consumers {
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
		if shown.Current && (!h.Current || h.Holding.At.After(shown.Holding.At)) {
			shown = h
		}
	}
	out.ReadAt, out.Process = b.wall(shown.Holding.At), new(shown.Process.Named())
	if shown.Holding.Copy == nil {
		out.Process = new(shown.Holding.OpenedBy)
	}
	if life := shown.Holding.File.Credential; life != nil {
		out.Expires = life.End
	}
	return out
}
