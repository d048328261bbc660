package report

import (
	"strings"

	"github.com/mountsight/mountsight/internal/delivery"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/pkg/api"
)

func (b builder) certificates(pod *model.Pod, v *model.Volume) (out []api.Certificate) {
	keys := delivery.CertificateKeys(v)
	if len(keys) == 0 {
		return nil
	}
	judged := b.Volume(pod, v)
	for _, key := range keys {
		for _, c := range judged.Certificates(key) {
			item := api.Certificate{
				Namespace: pod.Namespace, Pod: pod.Name, PodUID: pod.UID, Workload: pod.Workload(),
				Container: c.ContainerName, Volume: v.Name, Object: v.ObjectOf(key), Key: key,
				Stale: c.Stale, State: c.Hop.State, Accepted: c.Hop.Accepted, Reason: reason(c.Hop),
			}
			if c.Disk != nil {
				item.DiskNotAfter, item.Link = c.Disk.End, c.Disk.Which()
			} else {
				item.Reason = strings.TrimSuffix("expiry unknown: "+c.Unparsed+"; "+item.Reason, "; ")
			}
			if c.Read != nil {
				item.ReadNotAfter, item.Link = c.Read.End, c.Read.Which()
			}
			out = append(out, item)
		}
	}
	return out
}
