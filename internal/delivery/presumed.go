package delivery

import (
	"path"
	"slices"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/clock"
	"github.com/mountsight/mountsight/internal/fact/credential"
	"github.com/mountsight/mountsight/internal/model"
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
func (u *Use) swappedUnseen() bool {
	return u.Volume.SteadySince.After(firstOpen(u.Container.StartedAt))
}

// changedUnseen lists the keys that the two cases can be about.
func (u *Use) changedUnseen() (keys []string) {
	if !u.swappedUnseen() {
		return nil
	}
	for key, file := range u.Volume.Content.Files {
		if isServed(file) {
			keys = append(keys, key)
		}
	}
	for _, reader := range u.Readers {
		for key := range reader.Held {
			keys = append(keys, key)
		}
	}
	return keys
}

func (u *Use) presume(key string, cause api.Cause, p *model.Process) Lag {
	lag := Lag{Key: key, Cause: cause, Presumed: true, Since: clock.Later(u.Volume.SteadySince, u.changedAt(key))}
	lag.Process = p
	return lag
}

// heldLags finds the processes that have other bytes open than the key has, and were not seen to open any.
func (u *Use) heldLags(key string) (lags []Lag) {
	file, _ := u.Volume.File(key)
	for pid, reader := range u.Readers {
		old := reader.Held[key]
		if reader.Reads[key] == nil && old.Digest.Known() && file.Digest.Known() && old.Digest != file.Digest {
			lag := u.presume(key, api.HoldsOldFile, u.Container.Processes[pid])
			lag.Has = old
			lags = append(lags, lag)
		}
	}
	slices.SortFunc(lags, func(a, b Lag) int { return a.Process.PID - b.Process.PID })
	return lags
}

// issuedUnseen says whether a certificate that the agent never saw change is younger than the container.
func (u *Use) issuedUnseen(key string) bool {
	file, _ := u.Volume.File(key)
	_, seen := u.Volume.Changes[key]
	return !seen && isServed(file) && file.Credential != nil &&
		file.Credential.Start.After(u.Node.Wall(u.Container.StartedAt))
}

// renewedUnseen says whether a certificate was renewed under the container before
// the agent came, and nothing shows a reload: no watch, no polling, no newer process.
func (u *Use) renewedUnseen(key string) bool {
	v := u.Volume
	file, _ := v.File(key)
	if _, seen := v.Changes[key]; seen || !isServed(file) || !u.swappedUnseen() || v.KubeletMade(key) {
		return false
	}
	if !u.issuedUnseen(key) && !onlyKeyPairs(v) {
		return false // the swap may have been for another key
	}
	for _, c := range u.Pod.Containers {
		if other := u.Judge.Use(u.Pod, c, v); other.follows().OnChange != "" {
			return false
		}
	}
	return !slices.ContainsFunc(u.byAge(), func(p *model.Process) bool {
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
