package delivery

import (
	"path"
	"slices"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/clock"
	"github.com/mountsight/mountsight/internal/fact/credential"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/model/process"
	"github.com/mountsight/mountsight/pkg/api"
)

// A change from before the agent left no event. These are the two cases in which
// what is there now still shows that a process missed it.

// isServed says whether a file is a certificate that a program presents, or a keystore that may hold one.
func isServed(file fact.File) bool {
	life := file.Credential
	return file.Sealed || life != nil && life.Kind == credential.Certificate && !life.Authority
}

// swappedUnseen says whether the volume was last compared only after it had changed under the container.
func (u *use) swappedUnseen() bool {
	return u.Volume.SteadySince.After(firstOpen(u.Container.StartedAt))
}

func (u *use) presume(key string, cause api.Cause, p *process.Process) Lag {
	since := clock.Later(u.Volume.SteadySince, u.changedAt(key))
	return Lag{
		Holder:   Holder{Key: key, Process: p},
		Reason:   api.ReloadMissed,
		Cause:    cause,
		Presumed: true,
		Since:    since,
	}
}

// holdsReplaced says whether a process has a replaced version of a key open.
func (u *use) holdsReplaced(key string) bool {
	for _, p := range u.Container.Tree.Processes {
		if len(p.Held) > 0 && p.Held[u.slot(key, process.Content)].Digest.Known() {
			return true
		}
	}
	return false
}

// heldLags finds the processes that have other bytes open than the key has, and were not seen to open any.
func (u *use) heldLags(key string) (lags []Lag) {
	file, _ := u.Volume.File(key)
	for _, p := range u.byAge() {
		old := p.Held[u.slot(key, process.Content)]
		if old.Digest.Known() && file.Digest.Known() && old.Digest != file.Digest && u.holding(p, key) == nil {
			lag := u.presume(key, api.HoldsOldFile, p)
			lag.Has = old
			lags = append(lags, lag)
		}
	}
	return lags
}

// issuedUnseen says whether a certificate that the agent never saw change is younger than the container.
func (u *use) issuedUnseen(key string) bool {
	file, _ := u.Volume.File(key)
	_, seen := u.Volume.Changes[key]
	return !seen && isServed(file) && file.Credential != nil &&
		file.Credential.Start.After(u.Node.Wall(u.Container.StartedAt))
}

// renewedUnseen says whether a certificate was renewed under the container before
// the agent came, and nothing shows a reload: no watch, no polling, no newer process.
func (u *use) renewedUnseen(key string) bool {
	v := u.Volume
	file, _ := v.File(key)
	if _, seen := v.Changes[key]; seen || !isServed(file) || !u.swappedUnseen() || v.KubeletMade(key) {
		return false
	}
	if loose := v.LooseKey(key); loose != nil && !loose.FirstWrittenAt.After(firstOpen(u.Container.StartedAt)) ||
		loose == nil && !u.issuedUnseen(key) && !onlyKeyPairs(v) {
		return false // the swap may have been for another key
	}
	if slices.ContainsFunc(append(u.others(), u), func(other *use) bool { return other.follows().OnChange != "" }) {
		return false
	}
	return !slices.ContainsFunc(u.byAge(), func(p *process.Process) bool {
		return !p.IsWrapper() && firstOpen(p.StartedAt).After(v.SteadySince)
	})
}

// onlyKeyPairs says whether a volume holds nothing but certificates and their keys.
func onlyKeyPairs(v *model.Volume) bool {
	for key, file := range v.Content.Files {
		name := path.Base(key)
		if file.Credential == nil && !file.Sealed && name != "key" && name != "key.pem" && path.Ext(name) != ".key" {
			return false
		}
	}
	return true
}
