package agenttest

import (
	"encoding/json"
	"fmt"
	"net/url"

	"github.com/mountsight/mountsight/pkg/api"
)

// Volumes returns the volumes of the pods with this name, or all if it is empty.
func (a *Agent) Volumes(t T, pod string) []api.Volume {
	t.Helper()
	path := api.VolumesPath
	if pod != "" {
		path += "?pod=" + url.QueryEscape(pod)
	}
	body, err := a.Get(a.APIAddress, path)
	Must(t, err)
	var list api.VolumeList
	Must(t, json.Unmarshal(body, &list))
	return list.Items
}

// WaitVolume waits until the agent knows a volume and check accepts it.
func (a *Agent) WaitVolume(t T, pod, volume string, check func(api.Volume) error) api.Volume {
	t.Helper()
	var found api.Volume
	a.wait(t, func() error {
		for _, found = range a.Volumes(t, pod) {
			if found.Name != volume {
				continue
			}
			if err := check(found); err != nil {
				return fmt.Errorf("%w, in %s", err, describe(found))
			}
			return nil
		}
		return fmt.Errorf("the agent knows no volume %q of pod %q", volume, pod)
	})
	return found
}

// WaitGeneration waits until the agent has seen ..data point to generation.
func (a *Agent) WaitGeneration(t T, pod, volume, generation string) api.Volume {
	t.Helper()
	return a.WaitVolume(t, pod, volume, func(v api.Volume) error {
		if v.Generation != generation {
			return fmt.Errorf("want generation %s", generation)
		}
		return nil
	})
}

// WaitHop waits until a hop, summed up over the volume, has a state.
func (a *Agent) WaitHop(t T, pod, volume string, hop api.HopName, want api.State) api.Volume {
	t.Helper()
	return a.WaitVolume(t, pod, volume, func(v api.Volume) error {
		hops := map[api.HopName]api.Hop{
			api.HopDisk:      v.Hops.Disk,
			api.HopContainer: v.Hops.Container,
			api.HopRead:      v.Hops.Read,
		}
		if got := hops[hop]; got.State != want {
			return fmt.Errorf("hop %s is %s (%s), want %s", hop, got.State, got.Reason, want)
		}
		return nil
	})
}

// Consumer returns one container's view of one key, or the zero value.
func Consumer(v api.Volume, key, container string) api.Consumer {
	for _, k := range v.Keys {
		for _, c := range k.Containers {
			if k.Name == key && c.Name == container {
				return c
			}
		}
	}
	return api.Consumer{}
}

// WaitDelivery waits until check accepts the delivery of a pod's volume to one container.
func (a *Agent) WaitDelivery(t T, pod, volume, container string, check func(api.Delivery) error) api.Delivery {
	t.Helper()
	var found api.Delivery
	a.wait(t, func() error {
		body, err := a.Get(a.APIAddress, api.DeliveriesPath+"?pod="+url.QueryEscape(pod))
		Must(t, err)
		var list api.DeliveryList
		Must(t, json.Unmarshal(body, &list))
		for _, found = range list.Items {
			if found.Volume != volume || found.Container != container {
				continue
			}
			if err := check(found); err != nil {
				return fmt.Errorf("%w, in %s", err, body)
			}
			return nil
		}
		return fmt.Errorf("want a delivery of volume %q to container %q, in %s", volume, container, body)
	})
	return found
}
