package report

import (
	"slices"
	"strings"

	"github.com/mountsight/mountsight/internal/delivery"
	"github.com/mountsight/mountsight/internal/fact/credential"
	"github.com/mountsight/mountsight/pkg/api"
)

var flaws = map[api.Cause]string{
	api.Empty:       "the file on disk is empty",
	api.Unreadable:  "the file on disk is not a readable certificate",
	api.Expired:     "the certificate on disk had ended before it came",
	api.KeyMismatch: "the certificate on disk does not match its private key",
}

func (b builder) certificates(v delivery.Volume, versions bool) (out []api.Certificate) {
	for _, key := range v.Keys {
		for _, consumer := range key.Consumers {
			if consumer.Certificate == nil {
				continue
			}
			item := b.certificate(v, key.Name, consumer)
			if versions {
				item.Versions = versionsOf(v, key.Name, consumer.Certificate)
			}
			out = append(out, item)
		}
	}
	if versions {
		whole := api.Certificate{PodUID: b.pod.UID, Volume: v.Name, State: api.OK, Reason: b.unread(v)}
		if whole.Reason != "" {
			whole.State = api.Unknown
		}
		out = append(out, whole)
	}
	return out
}

// unread says why a volume may have certificates that are not listed.
func (b builder) unread(v delivery.Volume) string {
	switch {
	case b.pod.IsShed():
		return words[delivery.Shed]
	case v.Unread != "":
		return reason(delivery.Hop{Why: delivery.VolumeUnread, Detail: v.Unread})
	case !v.Present:
		return words[delivery.NoContent]
	case !v.Current():
		return words[delivery.BeingRead]
	case v.Content.Partial:
		return "the volume has more files than the agent reads"
	}
	for _, file := range v.Content.Files {
		if !file.Digest.Known() {
			return "the volume has a file that is too large to read"
		}
	}
	return ""
}

func (b builder) certificate(v delivery.Volume, key string, consumer delivery.Consumer) api.Certificate {
	pod, c := b.pod, consumer.Certificate
	hop := b.hop(c.Hop)
	currency, _ := api.Hops{Disk: api.Hop{State: api.OK}, Container: hop, Read: hop}.Currency()
	item := api.Certificate{
		Namespace: pod.Namespace, Pod: pod.Name, PodUID: pod.UID, Workload: pod.Workload(),
		Container: consumer.Name, Volume: v.Name, Object: v.ObjectOf(key), Key: key, Invalid: c.Invalid,
		Stale: currency == api.Stale, State: hop.State, Accepted: hop.Accepted, Reason: hop.Reason,
	}
	if hop.Doubt != "" {
		item.State, item.Reason = api.Unknown, hop.Doubt
	}
	if c.Kept != nil && !item.Stale {
		item.Stale, item.State = true, api.Failed
		item.Reason = "it last read a renewal that could not be used, and has not read the file since that was mended"
	}
	if c.Invalid != "" {
		item.Reason, item.Accepted = flaws[c.Invalid], pod.Accepts(api.CredentialInvalid, c.Invalid, v.Name)
		if item.State != api.Unused {
			item.State = api.Failed
		}
	} else if c.Unparsed != "" {
		item.Reason = strings.TrimSuffix("expiry unknown: "+c.Unparsed+"; "+item.Reason, "; ")
	}
	shown := c.Disk
	if c.Disk != nil {
		item.DiskNotAfter = c.Disk.End
	}
	if c.Read != nil && (item.Stale || item.State == api.OK) {
		item.ReadNotAfter, shown = c.Read.End, c.Read
	}
	if shown != nil {
		named := shown.Named()
		item.Link, item.Subject, item.Issuer, item.Serial = shown.Which(), named.Subject, named.Issuer, named.Serial
	}
	return item
}

func versionsOf(v delivery.Volume, key string, c *delivery.Certificate) *api.Versions {
	paired := v.Content.KeyFileOf(key) != "" || v.Spoilt[key].Lasts() && v.Spoilt[key].KeyFile != ""
	out := &api.Versions{
		Disk: c.Disk.Contents(paired), Before: v.Changes[key].Replaced.Contents(paired),
		Closed: c.Unparsed != "" && c.Invalid == "", Complete: c.Complete, Witnessed: c.Witnessed,
		Paired: paired,
	}
	// The one that ends first comes first.
	held := slices.Clone(c.Held)
	slices.SortStableFunc(held, func(a, b *credential.Life) int { return a.End.Compare(b.End) })
	for _, life := range held {
		out.Held = append(out.Held, life.Contents(paired))
	}
	for _, p := range c.Readers {
		out.Ports = append(out.Ports, p.Ports...)
	}
	slices.Sort(out.Ports)
	out.Ports = slices.Compact(out.Ports)
	return out
}
