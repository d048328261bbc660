package kubectl

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/mountsight/mountsight/internal/view/workload"
	"github.com/mountsight/mountsight/pkg/api"
)

// objectRows has the agent's answer for each of the pod's uses of an object. It
// decides a hop itself only where the agent has not answered about this version.
func objectRows(version api.ObjectVersion, pod *corev1.Pod, uses []use, a answer) []row {
	var rows []row
	for _, u := range uses {
		r := useRow(pod, u)
		r.Hops = hopsOf(version, pod, u, r, a)
		rows = append(rows, r)
	}
	// A container can also take the object from another container's copy, which no spec shows.
	for _, d := range a.deliveries {
		if d.PodUID == string(pod.UID) && d.Object == version.Object && d.Container != "" &&
			!slices.ContainsFunc(rows, func(r row) bool { return r.is(d) }) && !d.Env {
			rows = append(rows, deliveryRow(pod, d, about(version, d)))
		}
	}
	for i := range rows {
		rows[i].Copies = copiesOf(version, rows[i], a)
	}
	return rows
}

func useRow(pod *corev1.Pod, u use) row {
	r := podRow(pod)
	r.Container, r.Env = u.container, u.volume == nil
	if !r.Env {
		r.Volume = u.volume.Name
	}
	return r
}

func podRow(pod *corev1.Pod) row {
	return row{
		Namespace:   pod.Namespace,
		Pod:         pod.Name,
		PodUID:      string(pod.UID),
		Workload:    workload.Of(pod),
		Node:        pod.Spec.NodeName,
		Terminating: pod.DeletionTimestamp != nil,
	}
}

func deliveryRow(pod *corev1.Pod, d api.Delivery, hops api.Hops) row {
	r := podRow(pod)
	r.Container, r.Volume, r.Env, r.Hops = d.Container, d.Volume, d.Env, hops
	return r
}

// is says whether a delivery of the row's pod is for the row's container and volume.
func (r row) is(d api.Delivery) bool {
	return d.Container == r.Container && d.Volume == r.Volume && d.Env == r.Env
}

func hopsOf(version api.ObjectVersion, pod *corev1.Pod, u use, r row, a answer) api.Hops {
	switch {
	case pod.Spec.NodeName == "":
		return everyHop(api.Pending, "the pod is not scheduled yet")
	case errors.Is(a.err, errOldAgent):
		return everyHop(api.Unknown, errOldAgent.Error())
	case a.err != nil:
		return everyHop(api.Unknown, "the node's agent did not answer")
	}
	hops := unseen(pod, u)
	for _, d := range a.deliveries {
		switch {
		case d.PodUID != r.PodUID || d.Volume != r.Volume:
		case r.is(d) && d.Object == version.Object:
			return about(version, d)
		case d.Object == "" && d.Hops.Disk.State == api.Unknown:
			// The agent knows neither the volume's objects nor, perhaps, the container's name.
			hops = everyHop(api.Unknown, d.Hops.Disk.Reason)
		}
	}
	return hops
}

// about returns a delivery's hops, unless they speak of another version, which says nothing about this one.
func about(version api.ObjectVersion, d api.Delivery) api.Hops {
	first := d.Hops.Disk
	if d.Env {
		first = d.Hops.Container
	}
	if d.ObjectVersion == version || first.State == api.Unknown {
		return d.Hops
	}
	return everyHop(api.Unknown, otherVersion(d.ObjectVersion, version))
}

func otherVersion(answered, asked api.ObjectVersion) string {
	if answered.UID != asked.UID {
		return "the agent has not yet seen that the object was created again"
	}
	return fmt.Sprintf("the agent's answer is about resourceVersion %s, not %s", answered.ResourceVersion,
		asked.ResourceVersion)
}

// unseen covers a use of which the agent has said nothing.
func unseen(pod *corev1.Pod, u use) api.Hops {
	switch {
	case pod.Status.Phase == corev1.PodPending:
		return everyHop(api.Pending, "the kubelet has not set the pod up yet")
	case u.volume == nil:
		return everyHop(api.Unknown,
			"the agent does not know this container's variables; does it use the Kubernetes API?")
	default:
		return everyHop(api.Unknown, "the agent does not see this volume; is its kubelet root right?")
	}
}

func everyHop(state api.State, reason string) api.Hops {
	// The plugin itself says pending only of a pod that has not started, which has no old content.
	hop := api.Hop{State: state, Reason: reason, Unsettled: state == api.Pending}
	return api.Hops{Disk: hop, Container: hop, Read: hop}
}

func copiesOf(version api.ObjectVersion, r row, a answer) []api.Copy {
	for _, d := range a.deliveries {
		if d.PodUID == r.PodUID && d.Object == version.Object && r.is(d) {
			return d.Copies
		}
	}
	return nil
}

// podRows has a row for each container and volume of one pod, which stands for all the volume's objects.
func podRows(pod *corev1.Pod, deliveries []api.Delivery) (rows []row) {
	for _, d := range deliveries {
		at := slices.IndexFunc(rows, func(r row) bool { return r.is(d) })
		if at < 0 {
			rows = append(rows, deliveryRow(pod, d, d.Hops))
			continue
		}
		hops := &rows[at].Hops
		hops.Disk, hops.Container = worst(hops.Disk, d.Hops.Disk), worst(hops.Container, d.Hops.Container)
		hops.Read = worst(hops.Read, d.Hops.Read)
	}
	return rows
}

// worst returns the hop that stands for both.
func worst(a, b api.Hop) api.Hop {
	order := cmp.Or(b.Currency().Rank()-a.Currency().Rank(), b.State.Rank()-a.State.Rank())
	if order > 0 || order == 0 && a.Accepted {
		return b
	}
	return a
}

// unanswered stands in for each use in a pod's spec of which its agent has said nothing.
func unanswered(pod *corev1.Pod, a answer) (deliveries []api.Delivery) {
	for _, s := range sourcesOf(&pod.Spec) {
		version := api.ObjectVersion{Object: s.String()}
		for _, u := range usesOf(pod, s.target) {
			r := useRow(pod, u)
			if slices.ContainsFunc(
				a.deliveries, func(d api.Delivery) bool { return r.is(d) && d.Object == s.String() },
			) {
				continue
			}
			why := hopsOf(version, pod, u, r, a).Disk.Reason
			deliveries = append(deliveries, api.Delivery{
				Container: r.Container, Volume: r.Volume, Env: r.Env, ObjectVersion: version,
				Hops: everyHop(api.Unknown, why), OnChange: api.OnChangeUnknown, OnChangeReason: why,
			})
		}
	}
	return deliveries
}
