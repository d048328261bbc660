package delivery

import (
	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/credential"
	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/pkg/api"
)

// Certificate is a key that holds certificates, as one container has it.
type Certificate struct {
	// Disk and Read are nil where they are not known.
	Disk, Read *credential.Life
	// Unparsed says why Disk is not.
	Unparsed string
	// Hop is the step from the disk to the container's processes.
	Hop Hop
}

// certificateOf is nil unless the key holds certificates, or seems to. It leaves out
// the cluster's own CA, which every pod has.
func certificateOf(v *model.Volume, key string, consumer *Consumer) *Certificate {
	file, exists := v.File(key)
	if !exists || layout.IsServiceAccountVolume(v.Name) ||
		(file.Credential == nil || file.Credential.Kind != credential.Certificate) && v.Content.Unparsed[key] == "" {
		return nil
	}
	c := &Certificate{Disk: file.Credential, Unparsed: v.Content.Unparsed[key], Hop: consumer.Read}
	if mount := consumer.Container; mount.behind() || !mount.crossed() && mount.rank() > c.Hop.rank() {
		c.Hop = mount
	}
	switch {
	case c.Hop.State == api.OK && c.Hop.Doubt == nil:
		c.Read = c.Disk
	case consumer.Running != nil:
		c.Read = oldest(v, key, consumer)
	}
	return c
}

// oldest finds, among the old versions that a container is known to have, the one that ends first.
func oldest(v *model.Volume, key string, consumer *Consumer) (oldest *credential.Life) {
	note := func(file fact.File) {
		if file.Credential != nil && (oldest == nil || file.Credential.End.Before(oldest.End)) {
			oldest = file.Credential
		}
	}
	for _, lag := range consumer.Lags {
		note(lag.Has)
	}
	for _, m := range consumer.Running.Mounts {
		if m.View != nil && frozen(m, v, key) {
			note(m.View.Files[key])
		}
	}
	return oldest
}
