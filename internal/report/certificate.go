package report

import (
	"strings"

	"github.com/mountsight/mountsight/internal/delivery"
	"github.com/mountsight/mountsight/pkg/api"
)

func (b builder) certificates(v delivery.Volume) (out []api.Certificate) {
	for _, key := range v.Keys {
		for _, consumer := range key.Consumers {
			if consumer.Certificate != nil {
				out = append(out, b.certificate(v, key.Name, consumer))
			}
		}
	}
	return out
}

func (b builder) certificate(v delivery.Volume, key string, consumer delivery.Consumer) api.Certificate {
	pod, c := b.pod, consumer.Certificate
	hop := b.hop(c.Hop)
	currency, _ := api.Hops{Disk: api.Hop{State: api.OK}, Container: hop, Read: hop}.Currency()
	item := api.Certificate{
		Namespace: pod.Namespace, Pod: pod.Name, PodUID: pod.UID, Workload: pod.Workload(),
		Container: consumer.Name, Volume: v.Name, Object: v.ObjectOf(key), Key: key,
		Stale: currency == api.Stale, State: hop.State, Accepted: hop.Accepted, Reason: hop.Reason,
	}
	if hop.Doubt != "" {
		item.State, item.Reason = api.Unknown, hop.Doubt
	}
	if c.Disk != nil {
		item.DiskNotAfter, item.Link = c.Disk.End, c.Disk.Which()
	} else {
		item.Reason = strings.TrimSuffix("expiry unknown: "+c.Unparsed+"; "+item.Reason, "; ")
	}
	if c.Read != nil && (item.Stale || item.State == api.OK) {
		item.ReadNotAfter, item.Link = c.Read.End, c.Read.Which()
	}
	return item
}
