package report

import (
	"cmp"

	"github.com/mountsight/mountsight/internal/delivery"
	"github.com/mountsight/mountsight/pkg/api"
)

func (b builder) delivery(d delivery.Delivery) api.Delivery {
	pod := b.pod
	out := api.Delivery{
		Namespace: pod.Namespace, Pod: pod.Name, PodUID: pod.UID, Container: d.ContainerName,
		Volume: d.Volume, Env: d.Volume == "", ObjectVersion: d.ObjectVersion, Hops: b.hops(d.Volume, d.Hops),
		Workload: pod.Workload(), WantsDigests: d.WantsDigests, ReadsOnce: d.ReadsOnce,
	}
	outlook := d.Outlook
	if out.Hops.Disk.State == api.Failed {
		outlook = cmp.Or(d.IfDiskFails, outlook)
	} else if out.Hops.Read.State == api.Failed {
		outlook = cmp.Or(d.IfReadFails, outlook)
	}
	out.OnChange = outlook.OnChange
	out.OnChangeReason = reason(
		delivery.Hop{Why: outlook.Why, Process: outlook.Process, Detail: outlook.Detail, Gap: outlook.Gap},
	)
	holdBack(&out.Hops)
	for _, r := range d.Readers {
		reader := api.Reader{Key: r.Key, Process: r.Process.Named(), ReadAt: b.wall(r.Holding.At), Current: r.Current}
		if !r.Process.Opened(r.Holding) {
			reader.OpenedBy = new(r.Holding.OpenedBy)
		}
		out.Readers = append(out.Readers, reader)
	}
	for _, cp := range d.Copies {
		out.Copies = append(out.Copies, api.Copy{
			Key:       cp.Key,
			Path:      pod.ShownPath(cp.Path),
			Writer:    cp.Writer,
			WrittenAt: b.wall(cp.WrittenAt),
			Followed:  cp.Followed,
		})
	}
	return out
}

// holdBack withdraws an OK that only says "as old as the hop before".
func holdBack(hops *api.Hops) {
	behind := false
	for _, hop := range []*api.Hop{&hops.Disk, &hops.Container, &hops.Read} {
		if behind && hop.State == api.OK {
			*hop = api.Hop{State: api.Pending, Reason: words[delivery.HeldBack], Unsettled: true}
		}
		behind = behind || hop.Behind() && !hop.Accepted
	}
}
