package kubectl

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/mountsight/mountsight/pkg/api"
)

// An agent from before api.DeliveriesPath serves only volumes and findings. While
// a cluster is being upgraded, this file works its rows out from those.

// oldEnvironment never says ok. An agent can tell that variables are stale,
// but nothing records which version a container was started with.
func oldEnvironment(version api.ObjectVersion, pod *corev1.Pod, u use, a answer) api.Hops {
	hops := everyHop(api.Unused, "")
	if u.lifecycle(pod) == ended {
		return hops
	}
	hops.Container = api.Hop{State: api.Unknown,
		Reason: "nothing records which version a container's environment variables came from"}
	for _, f := range a.findings {
		if f.Reason == api.EnvStale && f.PodUID == string(pod.UID) && f.Container == u.container.Name &&
			f.Object == version.Object {
			hops.Container = api.Hop{State: api.Failed, Reason: f.Message, Finding: f.Reason, Since: f.Since}
		}
	}
	return hops
}

func oldMount(version api.ObjectVersion, pod *corev1.Pod, u use, a answer) api.Hops {
	life := u.lifecycle(pod)
	i := slices.IndexFunc(a.volumes,
		func(v api.Volume) bool { return v.PodUID == string(pod.UID) && v.Name == u.volume.Name })
	if i < 0 {
		return unseen(pod, u)
	}
	volume := a.volumes[i]
	disk, current := diskHop(version, volume)
	if !current {
		return everyHop(api.Unknown, disk.Reason)
	}
	keys := slices.DeleteFunc(slices.Clone(volume.Keys), func(key api.Key) bool {
		return u.volume.Projected != nil && key.Object != version.Object && key.FormerObject != version.Object
	})
	// A key that a source has dropped lives on in a subPath mount, and names no object.
	unowned := slices.DeleteFunc(slices.Clone(volume.Keys), func(key api.Key) bool { return key.Object != "" })
	hops := containerHops(keys, u.container.Name)
	hops.Disk = disk
	for _, key := range keys {
		hops.Disk = worst(hops.Disk, key.Disk)
	}

	var later api.Hop
	switch {
	case life == ended:
		later = api.Hop{State: api.Unused, Reason: "the container has finished"}
	case life == awaited:
		later = api.Hop{State: api.Pending, Reason: "the container is not running"}
	case len(volume.Keys) == 0 && volume.Hops.Container.State.Rank() > api.OK.Rank():
		later = volume.Hops.Container // the container may still have the keys that were removed
	case len(keys) == 0 && disk.State == api.Unknown:
		later = disk // nothing says which of the volume's files are this object's
	case !slices.Contains(consumers(volume), u.container.Name) &&
		slices.ContainsFunc(keys, func(key api.Key) bool { return u.mayMount(key.Name) }):
		later = api.Hop{State: api.Unknown, Reason: "the agent has not seen this container's mount"}
	case !isBehind(hops.Container) && isBehind(containerHops(unowned, u.container.Name).Container):
		later = api.Hop{
			State:  api.Unknown,
			Reason: "the container has a stale file that may have come from this object",
		}
	default:
		return heldBack(hops)
	}
	hops.Container, hops.Read = later, later
	return hops
}

// diskHop is the agent's word on the object. It is not current if it speaks of
// another version, which says nothing about this one.
func diskHop(version api.ObjectVersion, volume api.Volume) (hop api.Hop, current bool) {
	for _, source := range volume.Objects {
		switch {
		case source.Object != version.Object:
		case source.ObjectVersion == version, source.Disk.State == api.Unknown:
			return source.Disk, true
		default:
			return api.Hop{Reason: otherVersion(source.ObjectVersion, version)}, false
		}
	}
	if volume.Hops.Disk.State == api.Unknown {
		return volume.Hops.Disk, true // it says why
	}
	return api.Hop{State: api.Unknown, Reason: "the agent has not compared the volume with the Kubernetes API"}, true
}

// containerHops sums up one container's view of the keys.
func containerHops(keys []api.Key, container string) api.Hops {
	hops := everyHop(api.Unused, "")
	for _, key := range keys {
		for _, consumer := range key.Containers {
			if consumer.Name == container {
				hops.Container = worst(hops.Container, consumer.Container)
				hops.Read = worst(hops.Read, consumer.Read)
			}
		}
	}
	return hops
}

// heldBack withdraws an ok that only says "as old as the hop before".
func heldBack(hops api.Hops) api.Hops {
	behind := false
	for _, hop := range []*api.Hop{&hops.Disk, &hops.Container, &hops.Read} {
		if behind && hop.State == api.OK {
			*hop = api.Hop{State: api.Pending, Reason: "the change has not come this far"}
		}
		behind = behind || isBehind(*hop)
	}
	return hops
}

func isBehind(hop api.Hop) bool { return hop.State == api.Pending || hop.State == api.Failed }

// consumers names the containers in which the agent sees the volume.
func consumers(volume api.Volume) []string {
	var names []string
	for _, key := range volume.Keys {
		for _, consumer := range key.Containers {
			names = append(names, consumer.Name)
		}
	}
	return distinct(names)
}

// oldVolumeRows is the agent's own view of one of a pod's volumes.
func oldVolumeRows(pod *corev1.Pod, volume api.Volume) []row {
	r := podRow(pod)
	r.Volume, r.Hops = volume.Name, volume.Hops
	var rows []row
	for _, container := range consumers(volume) {
		hops := containerHops(volume.Keys, container)
		hops.Disk = volume.Hops.Disk
		r.Container, r.Hops = container, heldBack(hops)
		rows = append(rows, r)
	}
	if len(rows) == 0 {
		return []row{r}
	}
	return rows
}
