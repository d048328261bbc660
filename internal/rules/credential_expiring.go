package rules

import (
	"fmt"
	"time"

	"github.com/mountsight/mountsight/internal/delivery"
	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/credential"
	"github.com/mountsight/mountsight/internal/rules/finding"
	"github.com/mountsight/mountsight/internal/view/text"
	"github.com/mountsight/mountsight/pkg/api"
)

// Shares of a credential's life.
const (
	warnAt     = 0.90
	criticalAt = 0.97
	// The kubelet renews a token, which lasts ten minutes at the least, at its
	// first sync after 80%. Syncs are up to 90 s apart.
	renewAt       = 0.80
	renewalSlack  = 100 * time.Second
	shortestToken = 10 * time.Minute
)

// nearlyOver marks a credential past criticalAt.
const nearlyOver finding.Circumstance = "nearly over"

// inUse is a version of a credential that a process has, or is taken to have.
type inUse struct {
	delivery.Holder
	file   fact.File
	cutOff bool
	// lag is set if the process is known to have missed a newer version.
	lag *delivery.Lag
	// kept is set if the version that came after it cannot be used.
	kept bool
}

// credentialExpiring gives one finding for each key, about its gravest holder.
func credentialExpiring(s scope) (findings []finding.Finding) {
	gravest := map[string]*finding.Finding{}
	for _, used := range s.oldCredentials() {
		f, other := s.expiring(used), gravest[used.Key]
		if f != nil && (other == nil || ruleFor(f).severity.Rank() > ruleFor(other).severity.Rank()) {
			gravest[used.Key] = f
		}
	}
	for _, f := range gravest {
		findings = append(findings, *f)
	}
	return findings
}

// oldCredentials lists those past warnAt that the container has: behind a lag, or as it last read them.
func (s scope) oldCredentials() (old []inUse) {
	now := s.Node.Now.Add(s.Node.Skew)
	ending := func(file fact.File) bool { return file.Credential != nil && !now.Before(file.Credential.At(warnAt)) }
	for _, key := range s.keys {
		if c := key.Certificate; c != nil && c.Kept != nil {
			if file := (fact.File{Credential: c.Read}); ending(file) {
				old = append(old, inUse{Holder: *c.Kept, file: file, kept: true})
			}
			continue
		}
		for i := range key.Lags {
			if lag := &key.Lags[i]; ending(lag.Has) {
				old = append(old, inUse{Holder: lag.Holder, file: lag.Has, cutOff: key.CutOff, lag: lag})
			}
		}
		for _, h := range key.Holders {
			if ending(h.Holding.File) && !h.Holding.Unsure {
				old = append(old, inUse{Holder: h, file: h.Holding.File, cutOff: key.CutOff})
			}
		}
	}
	return old
}

func (s scope) expiring(used inUse) *finding.Finding {
	key, life, now := used.Key, used.file.Credential, s.Node.Now.Add(s.Node.Skew)
	onDisk, exists := s.Volume.File(key)
	// A key that was taken out of the volume has been retired, not neglected.
	if !exists && !used.cutOff {
		return nil
	}
	f := s.finding(api.CredentialExpiring, api.NotRenewed, key, used.Process.Named())
	f.Subject, f.Expiry = key, s.expiry(key, life)
	if !now.Before(life.At(criticalAt)) {
		f.Circumstance = nearlyOver
	}
	has := "last read"
	if used.kept {
		has = "still has"
	} else if used.Holding == nil {
		has = "started with"
	}
	which := "that"
	if life.Link > 0 {
		which = "whose " + life.Which()
	}
	f.Message = fmt.Sprintf("%s %s a %s (%s) %s %s", finding.Who(*f.Process), has, life.Kind, key, which,
		ends(life, now))

	renewed := exists && onDisk.Digest != used.file.Digest &&
		(onDisk.Credential == nil || now.Before(onDisk.Credential.At(warnAt)))
	switch {
	case used.kept && s.Volume.Spoilt[key].Lasts():
		f.Message += "; the one that replaced it cannot be used."
		f.Remedy, f.Expiry.Disk = mendFirst(f), time.Time{}
	case used.kept && renewed:
		f.Cause, f.Remedy = api.NotReloaded, tellItToReload+"."
		f.Message += "; it last read a renewal that could not be used, and the disk now has a good one."
	case !renewed && s.kubeletMayYetRenew(life, now):
		return nil
	case !renewed:
		if s.vaultMayYetRenew(key, life, now) || s.sidecarMayYetRenew(key, life, now) {
			f.Circumstance = harmless
		}
		f.Message += "; the disk has no newer one."
		f.Remedy = "Find out why its issuer has not renewed it, or why the kubelet has not delivered the renewal " +
			"(it does not for a terminating pod)."
	case used.cutOff:
		f.Cause = api.NotReloaded
		f.Message += "; the node's disk has a new one, which the container's mount does not show."
		f.Remedy = "Restart the container; a reload would read the same old file."
	case !s.notReloaded(f, used, now):
		return nil
	}
	// Many programs read their token at start-up and never use it.
	if life.Kind == credential.Token && used.Holding != nil && !used.Rhythm.Again {
		f.Circumstance = harmless
	}
	return f
}

// notReloaded completes the finding about a credential that the disk has renewed.
// It is false if the process may have read the new one unseen, or is about to.
func (s scope) notReloaded(f *finding.Finding, used inUse, now time.Time) bool {
	lag, life := used.lag, used.file.Credential
	if lag == nil {
		return false
	}
	missed := s.fromLag(lag)
	if missed == nil {
		return false
	}
	frozen := lag.Copy != nil && lag.Copy.State == delivery.Frozen
	follows := !frozen &&
		(lag.Reason == api.CopyStale || lag.Cause == api.OldWorker || lag.Watcher != nil || lag.Rhythm.Again)
	if follows && s.Node.Now.Before(missed.NotBefore) && now.Before(life.End) {
		return false
	}
	f.Cause, f.Unconfirmed = api.NotReloaded, missed.Unconfirmed
	f.Message += fmt.Sprintf("; the disk has had a new one for %s%s.", s.ago(missed.Since), unconfirmedNote(f))
	f.Remedy = tellItToReload + "."
	if frozen {
		f.Remedy = "Replace the pod: the container has only the copy that container " + lag.Copy.WriterTitle + " made."
	} else if lag.Copy != nil && lag.Copy.State == delivery.Own {
		describeOwnCopy(f, lag)
	}
	// One that opens the file on each use will get the new one when it needs it.
	idleClient := lag.Watcher == nil && lag.Holding != nil && lag.Holding.Habit.Versions > 1 &&
		s.Volume.IsKubeletsToken(life)
	if lag.OnDemand || idleClient || lag.Draining || lag.Presumed || lag.Cause == api.NotOpened && !lag.Wanted {
		f.Circumstance = harmless
	}
	return true
}

func ends(life *credential.Life, now time.Time) string {
	date := life.End.UTC().Format("Mon 2 Jan 2006 15:04 MST")
	if now.After(life.End) {
		return fmt.Sprintf("ended on %s, %s ago", date, text.Duration(now.Sub(life.End)))
	}
	return fmt.Sprintf("ends on %s, in %s", date, text.Duration(life.End.Sub(now)))
}

func (s scope) kubeletMayYetRenew(life *credential.Life, now time.Time) bool {
	return s.Volume.IsKubeletsToken(life) && !s.Pod.Terminating() &&
		life.End.Sub(life.Start) >= shortestToken && now.Before(life.At(renewAt).Add(renewalSlack))
}

// expiry is nil without a credential.
func (s scope) expiry(key string, read *credential.Life) *finding.Expiry {
	if read == nil {
		return nil
	}
	expiry := &finding.Expiry{Read: read.End}
	if onDisk, _ := s.Volume.File(key); onDisk.Credential != nil {
		expiry.Disk = onDisk.Credential.End
	}
	return expiry
}
