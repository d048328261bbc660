package report

import (
	"slices"

	"github.com/mountsight/mountsight/internal/delivery"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/pkg/api"
)

// deliveries lists a pod's, or only those of one object. A volume whose objects
// are not known could be any object's, so it is always listed.
func (b builder) deliveries(pod *model.Pod, object string) (out []api.Delivery) {
	for _, name := range model.SortedKeys(pod.Volumes) {
		judged := b.Volume(pod, pod.Volumes[name])
		sources := judged.Disk.Sources
		anonymous := len(sources) == 0 && (pod.Spec == nil || pod.Spec.Volumes[name] == nil)
		wanted := func(source delivery.Source) bool { return source.Object == object }
		if object != "" && !anonymous && !slices.ContainsFunc(sources, wanted) {
			continue
		}
		for _, d := range judged.Deliveries() {
			if object == "" || anonymous || d.Object == object {
				out = append(out, b.delivery(pod, name, d))
			}
		}
	}
	for _, d := range b.Environments(pod) {
		if object == "" || d.Object == object {
			out = append(out, b.delivery(pod, "", d))
		}
	}
	return out
}

func (b builder) delivery(pod *model.Pod, volume string, d delivery.Delivery) api.Delivery {
	out := api.Delivery{
		Namespace: pod.Namespace, Pod: pod.Name, PodUID: pod.UID, Container: d.ContainerName,
		Volume: volume, Env: d.Env, ObjectVersion: d.ObjectVersion, Hops: b.hops(d.Hops),
		Workload: pod.Workload(), WantsDigests: d.WantsDigests, OnChange: d.Outlook.OnChange,
	}
	out.OnChangeReason = reason(delivery.Hop{
		Why: d.Outlook.Why, Process: d.Outlook.Process, Detail: d.Outlook.Detail, Gap: d.Outlook.Gap,
	})
	for _, r := range d.Readers {
		reader := api.Reader{Key: r.Key, Process: r.Process.Process, ReadAt: b.wall(r.Read.At), Current: r.Current}
		if !r.Read.Own() {
			reader.OpenedBy = new(r.Read.By)
		}
		out.Readers = append(out.Readers, reader)
	}
	for _, cp := range d.Copies {
		out.Copies = append(out.Copies, api.Copy{
			Key: cp.Source.Key, Path: cp.Path, Writer: cp.WriterTitle(), WrittenAt: b.wall(cp.WrittenAt),
			Followed: cp.Followed(pod),
		})
	}
	return out
}
