package status

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/mountsight/mountsight/internal/kubectl/agents"
	"github.com/mountsight/mountsight/internal/kubectl/cluster"
	"github.com/mountsight/mountsight/internal/kubectl/release"
	"github.com/mountsight/mountsight/internal/view/workload"
	"github.com/mountsight/mountsight/pkg/api"
)

// objectRows has the agent's answer for each of the pod's uses of an object. It
// decides a hop itself only where the agent has not answered about this version.
func objectRows(version api.ObjectVersion, pod *corev1.Pod, uses []release.Use, a agents.Answer) []Row {
	var rows []Row
	for _, u := range uses {
		rows = append(rows, rowOf(version, pod, u, a))
	}
	// A container can also take the object from another container's copy, which no spec shows.
	for _, d := range a.Deliveries {
		if d.PodUID == string(pod.UID) && d.Object == version.Object && d.Container != "" &&
			!slices.ContainsFunc(rows, func(r Row) bool { return r.is(d) }) && !d.Env {
			rows = append(rows, deliveryRow(pod, d, about(version, d)))
		}
	}
	return markSpoilt(rows, pod, a)
}

func markSpoilt(rows []Row, pod *corev1.Pod, a agents.Answer) []Row {
	spoilt := IsSpoilt(pod, a)
	for i := range rows {
		rows[i].Spoilt = spoilt
	}
	return rows
}

// IsSpoilt says whether a pod has a certificate on which it could not start again.
func IsSpoilt(pod *corev1.Pod, a agents.Answer) bool {
	return slices.ContainsFunc(a.Findings, func(f api.Finding) bool {
		return f.Reason == api.CredentialInvalid && !f.Accepted && f.PodUID == cluster.DirectoryUID(pod)
	})
}

func podRow(pod *corev1.Pod) Row {
	return Row{
		Namespace:   pod.Namespace,
		Pod:         pod.Name,
		PodUID:      string(pod.UID),
		Workload:    workload.Of(pod),
		Node:        pod.Spec.NodeName,
		Terminating: pod.DeletionTimestamp != nil,
	}
}

func deliveryRow(pod *corev1.Pod, d api.Delivery, hops api.Hops) Row {
	r := podRow(pod)
	r.Container, r.Volume, r.Env, r.Hops, r.Copies = d.Container, d.Volume, d.Env, hops, d.Copies
	r.ReadsOnce = d.ReadsOnce
	for _, reader := range d.Readers {
		if reader.Current && reader.ReadAt.After(r.ReadAt) {
			r.ReadAt = reader.ReadAt
		}
	}
	return r
}

// is says whether a delivery of the row's pod is for the row's container and volume.
func (r Row) is(d api.Delivery) bool {
	return d.Container == r.Container && d.Volume == r.Volume && d.Env == r.Env
}

// rowOf has the agent's delivery for one use, or else says why there is none.
func rowOf(version api.ObjectVersion, pod *corev1.Pod, u release.Use, a agents.Answer) Row {
	r := podRow(pod)
	r.Container, r.Env, r.Hops = u.Container, u.Volume == nil, unseen(pod, u, a.Err)
	if !r.Env {
		r.Volume = u.Volume.Name
	}
	for _, d := range a.Deliveries {
		switch {
		case a.Err != nil || r.Node == "" || d.PodUID != r.PodUID || d.Volume != r.Volume:
		case r.is(d) && d.Object == version.Object:
			return deliveryRow(pod, d, about(version, d))
		case d.Object == "" && d.Hops.Disk.State == api.Unknown:
			// The agent knows neither the volume's objects nor, perhaps, the container's name.
			r.Hops = EveryHop(api.Unknown, d.Hops.Disk.Reason)
		}
	}
	return r
}

// about returns a delivery's hops, unless they speak of another version, which says nothing about this one.
func about(version api.ObjectVersion, d api.Delivery) api.Hops {
	first := d.Hops.Disk
	if d.Env {
		first = d.Hops.Container
	}
	switch {
	case d.ObjectVersion == version || first.State == api.Unknown:
		return d.Hops
	case d.UID != version.UID:
		return EveryHop(api.Unknown, "the agent has not yet seen that the object was created again")
	default:
		return EveryHop(api.Unknown, fmt.Sprintf("the agent's answer is about resourceVersion %s, not %s",
			d.ResourceVersion, version.ResourceVersion))
	}
}

// unseen covers a use of which the agent has said nothing.
func unseen(pod *corev1.Pod, u release.Use, err error) api.Hops {
	switch {
	case pod.Spec.NodeName == "":
		return EveryHop(api.Pending, "the pod is not scheduled yet")
	case errors.Is(err, agents.ErrTooOld):
		return EveryHop(api.Unknown, agents.ErrTooOld.Error())
	case err != nil:
		return EveryHop(api.Unknown, "the node's agent did not answer")
	case pod.Status.Phase == corev1.PodPending:
		return EveryHop(api.Pending, "the kubelet has not set the pod up yet")
	case u.Volume == nil:
		return EveryHop(api.Unknown,
			"the agent does not know this container's variables; does it use the Kubernetes API?")
	default:
		return EveryHop(api.Unknown, "the agent does not see this volume; is its kubelet root right?")
	}
}

// EveryHop gives all three hops one state.
func EveryHop(state api.State, reason string) api.Hops {
	// The plugin itself says pending only of a pod that has not started, which has no old content.
	hop := api.Hop{State: state, Reason: reason, Unsettled: state == api.Pending}
	return api.Hops{Disk: hop, Container: hop, Read: hop}
}

// podRows has a row for each container and volume of one pod, which stands for all the volume's objects.
func podRows(pod *corev1.Pod, deliveries []api.Delivery) (rows []Row) {
	for _, d := range deliveries {
		at := slices.IndexFunc(rows, func(r Row) bool { return r.is(d) })
		if at < 0 {
			d.Copies = nil // they are shown by object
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

// Unanswered stands in for each use in a pod's spec of which its agent has said nothing.
func Unanswered(pod *corev1.Pod, a agents.Answer) (deliveries []api.Delivery) {
	for _, s := range release.SourcesOf(&pod.Spec) {
		version := api.ObjectVersion{Object: s.String()}
		for _, u := range release.UsesOf(pod, s.Target) {
			r := rowOf(version, pod, u, a)
			answers := func(d api.Delivery) bool { return r.is(d) && d.Object == s.String() }
			if slices.ContainsFunc(a.Deliveries, answers) {
				continue
			}
			why := r.Hops.Disk.Reason
			deliveries = append(deliveries, api.Delivery{
				Container: r.Container, Volume: r.Volume, Env: r.Env, ObjectVersion: version,
				Hops: EveryHop(api.Unknown, why), OnChange: api.OnChangeUnknown, OnChangeReason: why,
			})
		}
	}
	return deliveries
}
