package model

import (
	"maps"
	"slices"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/clock"
	"github.com/mountsight/mountsight/internal/fact/credential"
	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/internal/fact/loose"
	"github.com/mountsight/mountsight/internal/model/process"
	"github.com/mountsight/mountsight/pkg/api"
)

// A place whose files are followed is a Volume like any other. The model gives it a new
// generation whenever the bytes of a key change, and no key comes or goes in one.

const (
	// keepMissing lets a writer remove a file before it writes the next.
	keepMissing = 10 * time.Second
	// A file that changes more than restless times within restlessSpan reports on something, and configures nothing.
	restless, restlessSpan = 10, 2 * time.Minute
	// maxStamps bounds the versions of one key whose opens can still be recognised.
	maxStamps = 4
	maxGone   = 16
)

// Place is a volume that can hold files which the kubelet does not write.
type Place struct {
	fact.Site
	Keys map[string]*LooseKey
	// UnseenUntil is the last time at which a key can have been opened without that being noted.
	UnseenUntil time.Time

	// tried has the files for whose sake a scan was asked, and skipped the keys that have been given up.
	tried, skipped map[string]bool
	// gone has the keys whose files have been removed, and are looked for still.
	gone map[string]bool
	root fact.Inode
}

// LooseKey is a file that is followed.
type LooseKey struct {
	// Writer is zero unless a container of the pod was seen to write it.
	Writer LooseWriter
	// SteadySince and FirstWrittenAt are the ctime and the mtime of the first version that was read.
	SteadySince, FirstWrittenAt time.Time
	// BeforeAt is when the version before the present one came.
	BeforeAt time.Time
	// UnsettledSince is set while it is half written or missing, and the volume still has the version before.
	UnsettledSince time.Time
	File           fact.Inode
	// Stamp is that of the version which the volume has.
	Stamp fact.Stamp

	versions []stamped
	changes  []time.Time
	missing  bool
}

// LooseWriter is who wrote a file. Outsider marks what kubectl exec started.
type LooseWriter struct {
	process.Writer
	Outsider bool
}

type stamped struct {
	fact.Stamp
	generation string
	file       fact.File
}

func (p *Pod) applyPlaces(scan *fact.PodScan) {
	before := p.Places
	p.Places = nil
	for i := range scan.Places {
		found := &scan.Places[i]
		place := before[found.Origin]
		if place == nil {
			place = &Place{Site: fact.Site{Name: found.Name}}
		}
		// The kernel is told of such a volume only now, or its opens were passed over until now.
		if found.Asked && !place.Asked && (found.Type == layout.Other || place.Type != "") {
			place.UnseenUntil = p.env.Now
		}
		if found.Type == layout.Other && p.Spec == nil && place.Type != "" {
			found.Name = renameMounts(scan, found.Name, place.Name) // the API has gone, and its name with it
		}
		p.renameVolume(place, found.Name)
		place.Site, place.root = found.Site, found.Root
		put(&p.Places, found.Origin, place)
		if found.Files != nil {
			p.applyFiles(place, found, scan.At)
		}
	}
	maps.DeleteFunc(p.Volumes, func(_ string, v *Volume) bool {
		gone := v.Place != nil && p.Places[v.Place.Origin] != v.Place
		if gone {
			v.retire()
		}
		return gone
	})
	p.dateWatches(scan)
}

// dateWatches puts a watch on a loose file down to the present generation: it lasts as long as the inode does.
func (p *Pod) dateWatches(scan *fact.PodScan) {
	eachWatch(scan, func(watch *fact.Watch) {
		if v := p.Volumes[watch.Volume]; v != nil && v.Place != nil && watch.Target == fact.OnGeneration {
			watch.Generation = v.Latest
		}
	})
}

func eachWatch(scan *fact.PodScan, visit func(*fact.Watch)) {
	for _, c := range scan.Containers {
		for _, found := range c.Processes {
			for i := range found.Watches {
				visit(&found.Watches[i])
			}
		}
	}
}

func renameMounts(scan *fact.PodScan, from, to string) string {
	for _, c := range scan.Containers {
		for i := range c.Mounts {
			if c.Mounts[i].Loose && c.Mounts[i].Volume == from {
				c.Mounts[i].Volume = to
			}
		}
	}
	eachWatch(scan, func(watch *fact.Watch) {
		if watch.Volume == from {
			watch.Volume = to
		}
	})
	return to
}

// renameVolume keeps what is known of a static pod's volume when the API first gives its name.
func (p *Pod) renameVolume(place *Place, name string) {
	v := p.Volumes[place.Name]
	if v == nil || v.Place != place || name == v.Name {
		return
	}
	delete(p.Volumes, v.Name)
	p.Flow.RenameVolume(v.Name, name)
	for _, c := range p.Containers {
		if use := c.Uses[v.Name]; use != nil {
			c.Uses[name] = use
		}
	}
	v.Name, p.Volumes[name] = name, v
	p.env.Revision++
}

func (p *Pod) applyFiles(place *Place, found *fact.Place, at time.Time) {
	v := p.Volumes[place.Name]
	if v == nil && len(found.Files) > 0 {
		if v = p.volume(place.Name, place.Type); v != nil {
			v.Place = place
		}
	}
	if v == nil || v.Place != place {
		return
	}
	// kept is the present generation, with the keys that are followed from now on, and next the one to come.
	kept := &fact.Content{Files: map[string]fact.File{}}
	if v.Content != nil {
		kept.Generation, kept.Files, kept.Unparsed = v.Latest, maps.Clone(v.Content.Files), v.Content.Unparsed
	}
	v.dropKeys(kept, found)
	next, changedAt := v.takeKeys(kept, found)
	switch {
	case v.Content == nil:
		next.Generation = generationAt(changedAt)
	case changedAt.IsZero():
		next.Generation, changedAt = v.Latest, v.SwappedAt
		if len(next.Files) != len(v.Content.Files) {
			p.env.Revision++
		}
		v.Content = next
	default:
		changedAt = clock.Later(clock.Earlier(changedAt, p.env.Now), v.SwappedAt.Add(time.Nanosecond))
		next.Generation, v.Content = generationAt(changedAt), kept
	}
	v.applyScan(&fact.VolumeScan{Root: found.Root, Content: next, SwappedAt: changedAt}, at)
	for name, file := range found.Files {
		if key := place.Keys[name]; key != nil && !file.Unsettled {
			key.noteVersion(stamped{file.Stamp, next.Generation, file.File})
			v.SteadySince = clock.Later(v.SteadySince, key.SteadySince)
		}
	}
}

func generationAt(at time.Time) string { return at.UTC().Format("2006_01_02_15_04_05.000000000") }

func (v *Volume) dropKeys(kept *fact.Content, found *fact.Place) {
	now := v.pod.env.Now
	for name, key := range v.Place.Keys {
		if _, there := found.Files[name]; !there && !key.missing {
			key.UnsettledSince, key.missing = now, true
		} else if there {
			key.missing = false
		}
		_, wasRead := kept.Files[name]
		if key.missing && (!wasRead || now.Sub(key.UnsettledSince) >= keepMissing) || v.Place.skipped[name] {
			delete(v.Place.Keys, name)
			delete(kept.Files, name)
			delete(v.Changes, name)
			if wasRead && key.missing && len(v.Place.gone) < maxGone {
				put(&v.Place.gone, name, true)
			}
		}
	}
}

// takeKeys returns the content that the scan found, and when that came if it differs from kept.
func (v *Volume) takeKeys(kept *fact.Content, found *fact.Place) (next *fact.Content, changedAt time.Time) {
	place := v.Place
	next = &fact.Content{Files: maps.Clone(kept.Files), Unparsed: maps.Clone(kept.Unparsed)}
	for name, file := range found.Files {
		// A program chooses these names, and could put a Secret's value into one.
		if place.skipped[name] || place.Keys[name] == nil && v.pod.shown(name) != name {
			continue
		}
		if place.Keys[name] == nil {
			put(&place.Keys, name, &LooseKey{})
			delete(place.gone, name)
		}
		key := place.Keys[name]
		key.File = fact.Inode{Dev: place.Origin.Dev, Number: file.Stamp.Inode}
		if file.Unsettled {
			if key.UnsettledSince.IsZero() {
				key.UnsettledSince = file.ChangedAt
			}
			continue
		}
		key.UnsettledSince = time.Time{}
		old, existed := kept.Files[name]
		if !existed {
			// A process may still have a version from before the file was last given up.
			key.SteadySince, key.FirstWrittenAt = file.ChangedAt, file.WrittenAt
			old = v.heldOtherThan(name, file.File)
			kept.Files[name] = old
		}
		if next.Files[name] = file.File; file.Unparsed != "" {
			put(&next.Unparsed, name, file.Unparsed)
		} else {
			delete(next.Unparsed, name)
		}
		if old.Digest != file.Digest || v.Content == nil {
			changedAt = clock.Later(changedAt, file.ChangedAt)
			key.BeforeAt = clock.Later(key.SteadySince, v.Changes[name].At)
			v.noteRestless(name, key, file)
		}
	}
	for _, file := range next.Files {
		if life := file.Credential; life != nil && life.List != nil {
			next.Lists = append(next.Lists, life.List)
		}
	}
	return next, changedAt
}

func (v *Volume) heldOtherThan(key string, file fact.File) fact.File {
	for slot, h := range v.pod.Flow.Holdings() {
		if slot == (process.Slot{Volume: v.Name, Key: key}) && h.File.Digest.Known() && h.File.Digest != file.Digest {
			return h.File
		}
	}
	return file
}

func (v *Volume) noteRestless(name string, key *LooseKey, file fact.LooseFile) {
	key.changes = append(key.changes[max(0, len(key.changes)-restless):], file.ChangedAt)
	guessed := v.Type == layout.EmptyDir && !v.Place.Asked && file.Credential == nil && !loose.IsCredential(name)
	if guessed && key.isRestless(file.ChangedAt) && len(v.Place.skipped) < loose.MaxKeys {
		put(&v.Place.skipped, name, true)
	}
}

func (k *LooseKey) isRestless(now time.Time) bool {
	return len(k.changes) > restless && now.Sub(k.changes[0]) < restlessSpan
}

func (k *LooseKey) noteVersion(version stamped) {
	k.Stamp = version.Stamp
	k.versions = slices.DeleteFunc(k.versions, func(old stamped) bool { return old.Stamp == version.Stamp })
	k.versions = append(k.versions[max(0, len(k.versions)+1-maxStamps):], version)
}

// restorePlace lets the opens that were recorded while no agent ran be recognised.
func (p *Pod) restorePlace(v *Volume) {
	put(&p.Places, v.Place.Origin, v.Place)
	v.Place.root = v.Root
	for name, key := range v.Place.Keys {
		if file, wasRead := v.File(name); wasRead {
			key.noteVersion(stamped{key.Stamp, v.Latest, file})
		}
	}
}

// askForMissing asks for the scan that gives up a key whose file has gone.
func (p *Pod) askForMissing() {
	for _, place := range p.Places {
		for _, key := range place.Keys {
			due := key.UnsettledSince.Add(keepMissing)
			if key.missing && p.SeenAt.Before(due) && p.env.Now.Sub(p.SeenAt) > time.Second {
				p.env.WantLook(p.UID)
			}
		}
	}
}

// LooseKey is nil unless the key is a file that the kubelet does not write.
func (v *Volume) LooseKey(name string) *LooseKey {
	if v.Place == nil {
		return nil
	}
	return v.Place.Keys[name]
}

// MayBeScratch says whether a key is followed only because one container wrote it and another opened it.
func (v *Volume) MayBeScratch(name string) bool {
	file, _ := v.File(name)
	return v.Place != nil && v.Type == layout.EmptyDir && !v.Place.Asked && file.Credential == nil && !file.Sealed &&
		file.PrivateKey == credential.NoKey && !loose.HoldsSecret(&v.Place.Site, name)
}

// WriterOf says who writes a key of a volume that the kubelet does not.
func (v *Volume) WriterOf(name string) string {
	switch key := v.LooseKey(name); {
	case key != nil && key.Writer.Container != "":
		w := key.Writer
		return w.Process.Name + " in container " + v.pod.TitleOfWriter(w.Writer)
	case v.Type == layout.CSI:
		return "the volume's CSI driver"
	case v.Type == layout.Other && layout.IsStaticPod(v.pod.UID):
		return "a program on the node"
	default:
		return "a program that the agent has not seen write"
	}
}

// TitleOfWriter names the container that wrote a file.
func (p *Pod) TitleOfWriter(w process.Writer) string {
	if w.ContainerName != "" {
		return w.ContainerName
	}
	return p.TitleOf(w.Container)
}

// settleWriters follows the events that a scan has let through, and names who wrote each key and each rollout.
func (p *Pod) settleWriters() {
	for _, v := range p.Volumes {
		if v.Place == nil {
			continue
		}
		for _, key := range v.Place.Keys {
			if write := p.writes.find(key.File); write != nil {
				key.Writer = write.LooseWriter
			}
			if key.Writer.Container != "" {
				p.nameWriter(&key.Writer.Writer)
			}
		}
		if r := v.Rollout(v.Latest); r != nil && len(r.ChangedKeys) > 0 {
			object := v.ObjectOf("")
			r.Objects = []api.ObjectVersion{{Object: object}}
			r.Writes = []api.Write{{Object: object, Manager: v.WriterOf(r.ChangedKeys[0]), At: p.env.Wall(r.SwappedAt)}}
		}
	}
}
