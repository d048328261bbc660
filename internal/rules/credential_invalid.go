package rules

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/rules/finding"
	"github.com/mountsight/mountsight/pkg/api"
)

// credentialInvalid gives one finding for each certificate that a renewal has spoilt.
func credentialInvalid(s scope) (findings []finding.Finding) {
	for _, key := range s.keys {
		spoilt := s.Volume.Spoilt[key.name]
		if !spoilt.Lasts() || key.Certificate == nil || key.Certificate.Invalid == "" {
			continue
		}
		c, good := key.Certificate, spoilt.Good.Credential
		f := inContainer(api.CredentialInvalid, spoilt.Cause, s.Pod, s.Container)
		f.Volume, f.Key, f.Subject, f.Since = s.Volume.Name, key.name, key.name, spoilt.Since
		f.Object = s.Volume.ObjectOf(key.name)
		switch deadline := spoilt.Since.Add(s.Node.Graces.Reload); {
		case key.Read.State == api.Unused && s.isReadElsewhere(key.name):
			continue
		case key.Read.State == api.Unused:
			f.Circumstance = harmless
		case good.Authority && len(key.Holders) == 0:
			f.Circumstance = unproven
		case s.Volume.Place != nil && spoilt.Cause == api.KeyMismatch && s.Node.Now.Before(deadline):
			// Its writer has no swap, and may make the key before it asks for the certificate.
			f.Circumstance, f.Recheck = unproven, deadline
		}
		f.Message = fmt.Sprintf("Key %s %s since an update %s ago", key.name, flaw(spoilt), s.ago(spoilt.Since))
		if c.Kept != nil && c.Read != nil {
			f.Process, f.Expiry = new(c.Kept.Process.Named()), &finding.Expiry{Read: c.Read.End}
			f.Message += fmt.Sprintf("; at best, %s goes on with the old certificate, which %s",
				finding.Who(*f.Process), ends(c.Read, s.Node.Now.Add(s.Node.Skew)))
		}
		f.Message += "."
		f.Remedy = "Put a good certificate and its key back, or have them issued again. " +
			"Do not restart or reload the container until then: it would lose the one that works."
		findings = append(findings, *f)
	}
	return findings
}

func flaw(s *model.Spoilt) string {
	switch s.Cause {
	case api.Empty:
		return "has been empty"
	case api.Expired:
		return "has held a certificate that had already ended,"
	case api.KeyMismatch:
		return "has not matched the private key in " + s.KeyFile
	default:
		return "has not been a readable certificate"
	}
}

// isReadElsewhere says whether another container gets the finding, as a reader of the key.
func (s scope) isReadElsewhere(name string) bool {
	for _, key := range s.verdict.Keys {
		for _, consumer := range key.Consumers {
			if key.Name == name && consumer.Running != nil && consumer.Read.State != api.Unused {
				return true
			}
		}
	}
	return false
}

// mendFirst is the remedy of any other finding in a pod that has a spoilt certificate.
func mendFirst(invalid *finding.Finding) string {
	return fmt.Sprintf("First mend key %s of volume %s (%s). Until then, leave the pod running as it is.",
		invalid.Key, invalid.Volume, api.CredentialInvalid)
}

// yieldToInvalid drops what a spoilt certificate explains, and takes back all advice to load the pod's files afresh.
func yieldToInvalid(pod *model.Pod, findings []finding.Finding) []finding.Finding {
	var invalid []finding.Finding
	for _, f := range findings {
		if f.Reason == api.CredentialInvalid && f.Circumstance != harmless &&
			!pod.Accepts(f.Reason, f.Cause, f.Volume) {
			invalid = append(invalid, f)
		}
	}
	if len(invalid) == 0 {
		return findings
	}
	findings = slices.DeleteFunc(findings, func(f finding.Finding) bool {
		return (f.Reason == api.ReloadMissed || f.Reason == api.CopyStale) &&
			slices.ContainsFunc(invalid, func(cause finding.Finding) bool {
				keyFile := pod.Volumes[cause.Volume].Spoilt[cause.Key].KeyFile
				return f.Volume == cause.Volume && (f.Key == cause.Key || f.Key == keyFile)
			})
	})
	first := slices.MinFunc(invalid, func(a, b finding.Finding) int { return strings.Compare(a.Key, b.Key) })
	for i := range findings {
		if f := &findings[i]; f.Reason != api.CredentialInvalid && f.ContainerID != "" {
			f.Remedy = mendFirst(&first)
		}
	}
	return findings
}
