package delivery

import (
	"slices"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/credential"
	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/pkg/api"
)

// Certificate is one key that holds certificates, as one container has it.
type Certificate struct {
	Key, ContainerName string
	// Disk and Read are nil where they are not known.
	Disk, Read *credential.Life
	// Unparsed says why Disk is not.
	Unparsed string
	// Hop is the step from the disk to the container's processes.
	Hop   Hop
	Stale bool
}

// CertificateKeys lists the keys that hold certificates, or seem to. It leaves out
// the cluster's own CA, which every pod has.
func CertificateKeys(v *model.Volume) (keys []string) {
	if v.Content == nil || layout.IsServiceAccountVolume(v.Name) {
		return nil
	}
	for key, file := range v.Content.Files {
		if file.Credential != nil && file.Credential.Kind == credential.Certificate || v.Content.Unparsed[key] != "" {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// Certificates says which version of a key each container has.
func (vol *Volume) Certificates(key string) (certificates []Certificate) {
	file, _ := vol.v.File(key)
	for _, consumer := range vol.Consumers(key) {
		c := Certificate{
			Key: key, ContainerName: consumer.Name, Disk: file.Credential, Unparsed: vol.v.Content.Unparsed[key],
			Hop: consumer.Read,
		}
		if consumer.Container.rank() > consumer.Read.rank() && consumer.Container.State != api.OK ||
			consumer.Container.Behind() {
			c.Hop = consumer.Container
		}
		settling := slices.Contains([]Why{BeingRead, CatchingUp, MayYetCopy, NotRunning}, c.Hop.Why)
		c.Stale = c.Hop.Behind() && !settling
		if c.Hop.State == api.OK {
			c.Read = c.Disk
		} else if c.Stale && consumer.use != nil {
			c.Read = consumer.oldest(key)
		}
		certificates = append(certificates, c)
	}
	return certificates
}

// oldest finds, among the old versions that a container is known to have, the one that ends first.
func (c Consumer) oldest(key string) (oldest *credential.Life) {
	note := func(file fact.File) {
		if file.Credential != nil && (oldest == nil || file.Credential.End.Before(oldest.End)) {
			oldest = file.Credential
		}
	}
	for _, lag := range c.Lags {
		note(lag.Has)
	}
	for _, h := range c.Holders {
		if !h.Current {
			note(h.Read.File)
		}
	}
	for _, m := range c.use.Container.Mounts {
		if m.View != nil && frozen(m, c.use.Volume, key) {
			note(m.View.Files[key])
		}
	}
	return oldest
}
