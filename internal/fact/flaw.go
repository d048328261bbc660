package fact

import (
	"time"

	"github.com/mountsight/mountsight/internal/fact/credential"
	"github.com/mountsight/mountsight/pkg/api"
)

// KeyFileOf names the file that has a certificate's private key, or is "". Of several it takes the
// certificate's own file, and then one that has no certificate.
func (c *Content) KeyFileOf(key string) (found string) {
	own := c.Files[key]
	if own.Credential == nil || own.Credential.Key <= credential.AnyKey {
		return ""
	} else if own.PrivateKey == own.Credential.Key {
		return key
	}
	for name, file := range c.Files {
		if file.PrivateKey == own.Credential.Key && file.Credential == nil && (found == "" || name < found) {
			found = name
		}
	}
	return found
}

// Flaw says why a key cannot take the place of good, which held certificates and may have had its private key in
// keyFile. It is "" if it can, or may.
func (c *Content) Flaw(key string, good File, keyFile string, now time.Time) api.Cause {
	file, exists := c.Files[key]
	life, was := file.Credential, good.Credential
	switch unparsed := c.Unparsed[key]; {
	case !exists || !file.Digest.Known():
		return ""
	case life == nil && unparsed == credential.ErrMalformed.Error():
		return api.Unreadable
	case life == nil && unparsed == credential.ErrNeverValid.Error():
		return api.Expired
	case life == nil && (unparsed != "" || !was.Bare): // a configuration file may well lose its certificate
		return ""
	case file.Empty:
		return api.Empty
	case life == nil:
		return api.Unreadable
	case life.Kind != credential.Certificate:
		return ""
	case life.Damaged && !life.Authority && !was.Damaged:
		return api.Unreadable
	case file.Digest != good.Digest && life.End.Before(now):
		return api.Expired
	case c.lostKey(key, keyFile):
		return api.KeyMismatch
	default:
		return ""
	}
}

// lostKey says whether a certificate's key file is still there, and neither it nor any other has its key.
func (c *Content) lostKey(key, keyFile string) bool {
	life := c.Files[key].Credential
	private, exists := c.Files[keyFile]
	if !exists || !private.Digest.Known() || private.PrivateKey == credential.AnyKey || !life.Bare ||
		life.Key <= credential.AnyKey || life.Key == private.PrivateKey || c.KeyFileOf(key) != "" {
		return false
	}
	// Several certificates that sign themselves are a bundle, whether or not they call themselves CAs.
	named := life.Named()
	if pinned := named.SelfSigned && len(life.List.Certificates) > 1; !named.CA && !life.Authority && !pinned {
		return true
	}
	// A bundle may have had a key only while it was all that was trusted, or was its own leaf.
	for _, other := range c.Files {
		if other.Credential != nil && other.Credential.Key == private.PrivateKey {
			return false
		}
	}
	return life.List != nil && len(life.List.Certificates) == 1
}
