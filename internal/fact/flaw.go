package fact

import (
	"time"

	"github.com/mountsight/mountsight/internal/fact/credential"
	"github.com/mountsight/mountsight/pkg/api"
)

// Flaw says why a key cannot take the place of good, which holds certificates. It is "" if it can, or may.
func (c *Content) Flaw(key string, good File, now time.Time) api.Cause {
	file, exists := c.Files[key]
	life, was := file.Credential, good.Credential
	_, hasKeyFile := c.Files[was.KeyFile]
	switch unparsed := c.Unparsed[key]; {
	case !exists || !file.Digest.Known():
		return ""
	case life == nil && unparsed == credential.ErrMalformed.Error():
		return api.Unreadable
	case life == nil && unparsed == credential.ErrNeverValid.Error():
		return api.Expired
	case life == nil && (unparsed != "" || was.Embedded): // a configuration file may well lose its certificate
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
	case hasKeyFile && life.KeyFile == "" && !life.KeyUnclear && !life.Embedded && !c.isTrustedOnly(life, was.KeyFile):
		return api.KeyMismatch
	default:
		return ""
	}
}

// isTrustedOnly recognises a CA that had the key only while it was all that was trusted, or was its own leaf.
func (c *Content) isTrustedOnly(life *credential.Life, keyFile string) bool {
	if !life.Named().CA && !life.Authority {
		return false
	}
	for _, other := range c.Files {
		if other.Credential != nil && other.Credential.KeyFile == keyFile {
			return true
		}
	}
	return life.List == nil || len(life.List.Certificates) > 1
}
