package delivery

import (
	"path"
	"slices"
	"strings"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/credential"
	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/model/process"
	"github.com/mountsight/mountsight/pkg/api"
)

// maxHeld bounds the old versions that are listed for one key and container.
const maxHeld = 16

// Certificate is a key that holds certificates, as one container has it.
type Certificate struct {
	// Disk and Read are nil where they are not known. Of several versions, Read is the one that ends first.
	Disk, Read *credential.Life
	// Unparsed says why Disk is not.
	Unparsed string
	// Hop is the step from the disk to the container's processes.
	Hop Hop
	// Invalid says why the file on disk cannot be used.
	Invalid api.Cause
	// Kept is set for a process that goes on with an older version, since it could not use a later one.
	Kept *Holder

	// Held, Complete and Witnessed are as in api.Versions.
	Held                []*credential.Life
	Complete, Witnessed bool
	// Readers are the processes that have the key, or may have.
	Readers []*process.Process
}

func isCertificate(life *credential.Life) bool {
	return life != nil && life.Kind == credential.Certificate
}

// judgeCertificate sets a consumer's Certificate if the key holds certificates, seems to or did.
// It leaves out the cluster's own CA, which every pod has.
func (j *judge) judgeCertificate(v *model.Volume, key string, consumer *Consumer) {
	if v.Content == nil || layout.IsServiceAccountVolume(v.Name) {
		return
	}
	file, _ := v.File(key)
	c := Certificate{Unparsed: v.Content.Unparsed[key], Hop: consumer.Read, Invalid: j.invalid(v, key)}
	// Some issuers fill ca.crt and others leave it empty, which matters only to its readers.
	if s := v.Spoilt[key]; s.Lasts() && s.Good.Credential.Authority && consumer.Read.State == api.Unused {
		c.Invalid = ""
	}
	if isCertificate(file.Credential) {
		c.Disk = file.Credential
	}
	if mount := consumer.Container; mount.behind() || !mount.crossed() && mount.rank() > c.Hop.rank() {
		c.Hop = mount
	}
	settled := c.Hop.crossed() && c.Hop.Doubt == nil
	c.Complete = settled || c.Hop.Why == NotRunning ||
		c.Hop.behind() && !c.Hop.Unsettled() && (consumer.others.State == "" || consumer.others.crossed())
	if consumer.Running != nil {
		j.use(consumer.Running, v).addHeld(&c, key, consumer)
	}
	if c.Disk == nil && c.Unparsed == "" && c.Invalid == "" && len(c.Held) == 0 {
		return
	}
	if len(c.Held) > 0 {
		c.Read = slices.MinFunc(c.Held, func(a, b *credential.Life) int { return a.End.Compare(b.End) })
	} else if settled && c.Hop.State == api.OK && c.Invalid == "" {
		c.Read = c.Disk
	}
	if consumer.Running != nil && consumer.Read.State != api.Unused {
		c.Readers = j.use(consumer.Running, v).mayHave(consumer)
	}
	consumer.Certificate = new(c)
}

// stopIfSpoilt holds up a certificate that cannot be used, and its private key, whoever has read them.
func (j *judge) stopIfSpoilt(v *model.Volume, key string, consumer *Consumer) {
	if len(v.Spoilt) == 0 || consumer.Running == nil || consumer.Read.State == api.Unused {
		return
	}
	for _, name := range model.SortedKeys(v.Spoilt) {
		s := v.Spoilt[name]
		if s.Lasts() && (name == key || s.KeyFile == key && key != "") &&
			!j.Pod.Accepts(api.CredentialInvalid, s.Cause, v.Name) {
			hop := pending(Unusable, s.Since)
			hop.Key, hop.Stops = name, []Stop{{api.HopContainer, v.Name, consumer.Running.ID, name}}
			consumer.Container, consumer.Read = hop, hop
		}
	}
}

// invalid also knows the names that Kubernetes gives a pair, for a renewal that came before the agent.
// That is a guess, which withholds advice and makes no finding.
func (j *judge) invalid(v *model.Volume, key string) api.Cause {
	if s := v.Spoilt[key]; s.Lasts() {
		return s.Cause
	} else if path.Base(key) != "tls.crt" {
		return ""
	}
	keyFile := strings.TrimSuffix(key, "crt") + "key"
	if _, paired := v.File(keyFile); !paired {
		return ""
	}
	file, _ := v.File(key)
	return v.Content.Flaw(
		key,
		fact.File{Digest: file.Digest, Credential: &credential.Life{Bare: true}},
		keyFile,
		j.Node.Now,
	)
}

// addHeld lists the versions other than the disk's that the container has.
func (u *use) addHeld(c *Certificate, key string, consumer *Consumer) {
	v, spoilt := u.Volume, u.Volume.Spoilt[key]
	note := func(life *credential.Life, witnessed bool) {
		known := isCertificate(life) && len(c.Held) < maxHeld
		if known && !slices.Contains(c.Held, life) {
			c.Held = append(c.Held, life)
		}
		c.Complete, c.Witnessed = c.Complete && known && witnessed, c.Witnessed || witnessed
	}
	keeps := func(h Holder) bool {
		refused := h.Holding != nil && spoilt.Covers(&h.Holding.Version) && spoilt.Kept(u.Container) != nil &&
			(spoilt.Lasts() || !u.triedAgain(h, spoilt))
		if refused {
			c.Kept = new(h)
			note(spoilt.Kept(u.Container), true)
		}
		return refused
	}
	for _, lag := range consumer.Lags {
		switch {
		case keeps(lag.Holder):
		case lag.Holding == nil && spoilt.Lasts() && spoilt.Kept(u.Container) != nil:
		case lag.Cause == api.KeyAdded:
			c.Complete = false
		default:
			note(lag.Has.Credential, lag.Holding != nil || lag.Cause == api.HoldsOldFile)
		}
	}
	for _, h := range consumer.Holders {
		if h.Current {
			keeps(h)
		}
	}
	for _, m := range u.Container.Mounts {
		if m.View != nil && frozen(m, v, key) {
			note(m.View.Files[key].Credential, true)
		}
	}
	// Whatever it has read or not, it cannot have taken up what is there now.
	if spoilt.Lasts() && c.Kept == nil && consumer.Read.State != api.Unused && len(u.byAge()) > 0 {
		if kept := spoilt.Kept(u.Container); kept != nil {
			c.Kept = &Holder{Key: key, Process: u.mayHave(consumer)[0]}
			if !c.Witnessed {
				note(kept, len(consumer.Holders) > 0)
			}
		}
	}
}

// triedAgain says whether a process may have got a pair that works, since that was mended. A certificate that is
// written before its key is spoilt for a moment, and is no new file afterwards.
func (u *use) triedAgain(h Holder, s *model.Spoilt) bool {
	if !h.Current {
		return s.Cause == api.KeyMismatch && h.Rhythm.LastAt.After(s.Until)
	}
	return s.KeyFile == "" ||
		!slices.ContainsFunc(u.read(s.KeyFile).lags, func(lag Lag) bool { return lag.Process == h.Process })
}

// mayHave lists the processes that were seen to take a key. Where that says too little, it lists all.
func (u *use) mayHave(consumer *Consumer) (readers []*process.Process) {
	for _, h := range consumer.Holders {
		readers = append(readers, h.Process)
	}
	if len(readers) > 0 && consumer.others.State != api.Unknown || len(u.byAge()) == 0 {
		return readers
	}
	return slices.Concat(readers, []*process.Process{u.application()}, u.byAge())
}
