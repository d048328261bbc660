package delivery

import (
	"slices"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/model/coverage"
	"github.com/mountsight/mountsight/internal/model/process"
)

// A file that the kubelet does not write is judged as a key is. This file says what differs:
// the disk is its source, its writer is no reader of it, and it may be only a copy of a true key.

// ownSource is the one source of such a volume.
func (d *disk) ownSource() Source {
	v, source := d.v, Source{Hop: d.forAll}
	source.Object = v.ObjectOf("")
	if source.Hop.Why != WrittenBy || v.Content == nil {
		return source
	}
	latest := ""
	for _, name := range model.SortedKeys(v.Content.Files) {
		if latest == "" || v.Changes[name].At.After(v.Changes[latest].At) {
			latest = name
		}
	}
	source.Hop.Detail = v.WriterOf(latest)
	return source
}

// standsAlone says whether a key has anything to tell that no other does.
func (j *judge) standsAlone(v *model.Volume, name string) bool {
	key := v.LooseKey(name)
	if key == nil {
		return v.Place == nil
	}
	file, _ := v.File(name)
	_, changed := v.Changes[name]
	if v.Type != layout.EmptyDir || v.Place.Asked {
		return !changed || !j.isCopy(v, name)
	}
	// What an init container has left never changes.
	return !j.isCopy(v, name) && (changed || file.Credential != nil || file.Sealed || j.mountedTwice(v))
}

func (j *judge) mountedTwice(v *model.Volume) bool {
	has := func(c *model.Container) bool {
		return slices.ContainsFunc(c.Mounts, func(m fact.Mount) bool { return m.Volume == v.Name })
	}
	first := slices.IndexFunc(j.containers(), has)
	return first >= 0 && slices.ContainsFunc(j.containers()[first+1:], has)
}

// isCopy says whether the keys that a file's writer held account for it, so that their verdicts cover its readers.
// A Vault agent holds its own configuration, and that explains neither a certificate nor a new password.
func (j *judge) isCopy(v *model.Volume, name string) bool {
	key := v.LooseKey(name)
	cp := j.Pod.Flow.Copies[key.File]
	if cp == nil {
		return false
	}
	file, _ := v.File(name)
	_, changed := v.Changes[name]
	for slot, h := range cp.Has.All() {
		source := j.Pod.Volumes[slot.Volume]
		if source == nil || source == v || slot.Kind != process.Content {
			continue
		}
		has, sourceChangedAt := h.File.Credential, source.Changes[slot.Key].At
		switch {
		case h.File.Digest == file.Digest:
			return true
		case file.Credential != nil:
			if has != nil && has.End.Equal(file.Credential.End) {
				return true
			}
		case !changed, sourceChangedAt.After(key.BeforeAt) && h.OpenedAt.After(key.BeforeAt):
			return true
		}
	}
	return false
}

// writes says whether the container is the writer of a key, or with "" of any. In a volume that
// the pod has asked for, one container may be both, and only the program that writes is left out.
func (u *use) writes(name string) bool {
	return u.Volume.Place != nil && !u.Volume.Place.Asked &&
		u.hasWriter(name, func(model.LooseWriter) bool { return true })
}

func (u *use) isWriter(p *process.Process) bool {
	return u.Volume.Place != nil && u.Volume.Place.Asked && !p.IsWrapper() && !p.Listens &&
		u.hasWriter("", func(w model.LooseWriter) bool { return w.Process.Name == p.Name })
}

func (u *use) hasWriter(name string, is func(model.LooseWriter) bool) bool {
	for other, key := range u.Volume.Place.Keys {
		if w := key.Writer; (name == "" || name == other) && !w.Outsider && wrote(u.Container, w.Writer) && is(w) {
			return true
		}
	}
	return false
}

// missedLoose is use.missed for such a volume, whose opens are events of their own kind.
func (u *use) missedLoose(streams fact.Streams, from, to time.Time) (coverage.Gap, bool) {
	if streams&fact.Opens == 0 {
		return u.Node.Coverage.Missed(streams, u.Container.ID, from, to)
	}
	gap, missed := u.Node.Coverage.Missed(streams|fact.LooseOpens, u.Container.ID, from, to)
	if until := u.Volume.Place.UnseenUntil; from.Before(until) && !to.Before(from) {
		if !missed {
			gap.Streams, gap.Cause = fact.LooseOpens, coverage.NotRunning
		}
		if gap.From, missed = (time.Time{}), true; gap.To.Before(until) {
			gap.To = until
		}
	}
	return gap, missed
}

// unsettledSince is set while a key is half written or missing.
func (u *use) unsettledSince(name string) time.Time {
	if key := u.Volume.LooseKey(name); key != nil {
		return key.UnsettledSince
	}
	return time.Time{}
}
