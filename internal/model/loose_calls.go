package model

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/internal/fact/loose"
	"github.com/mountsight/mountsight/internal/model/process"
)

// Limits on what one pod's files can make the agent do.
const (
	maxWrites = 128
	// maxTried bounds the files of one place that each cost a scan. Those named like credentials have as many again.
	maxTried = loose.MaxKeys
)

// recentWrites are the last files that the pod's containers wrote into its volumes.
type recentWrites struct {
	list []*looseWrite
	// forgetful is set once one has had to make room.
	forgetful bool
}

type looseWrite struct {
	LooseWriter
	file fact.Inode
	path string
	// appended is set if it has only ever been appended to, as a log is.
	appended bool
}

func (w *recentWrites) find(file fact.Inode) *looseWrite {
	if at := slices.IndexFunc(w.list, func(write *looseWrite) bool { return write.file == file }); at >= 0 {
		return w.list[at]
	}
	return nil
}

// noteWrite comes before the call waits for any scan, since that scan must know of it.
func (p *Pod) noteWrite(written fact.Written) {
	origin := fact.Origin{Dev: written.File.Dev, Path: written.Path}
	if len(p.placesOf(origin)) == 0 && !strings.Contains(written.Path, layout.EmptyDirs) && !p.SeenAt.IsZero() {
		return
	}
	write := &looseWrite{file: written.File, path: strings.Clone(written.Path), appended: written.Appended}
	write.Writer = process.Writer{Container: written.Container, Process: written.Process, WrittenAt: written.At}
	write.Process.Name = p.shown(write.Process.Name)
	w := &p.writes
	if old := w.find(written.File); old != nil {
		write.appended = write.appended && (old.appended || written.Empty)
		w.list = slices.DeleteFunc(w.list, func(other *looseWrite) bool { return other == old })
	} else if len(w.list) == maxWrites {
		w.list, w.forgetful = slices.Delete(w.list, 0, 1), true
	}
	w.list = append(w.list, write)
}

// applyWrite follows the process tree's own taking of the call.
func (p *Pod) applyWrite(c *Container, written fact.Written) {
	if write := p.writes.find(written.File); write != nil && c != nil {
		write.ContainerName, write.Outsider = c.Name, c.isOutsider(written.Caller)
	}
}

func (p *Pod) placesOf(file fact.Origin) (places []*Place) {
	for _, place := range p.Places {
		if _, inside := place.KeyOf(file); inside {
			places = append(places, place)
		}
	}
	return places
}

// isHanded says whether an open may be of a file that another party wrote for its caller.
func (p *Pod) isHanded(place *Place, open fact.LooseOpened) bool {
	write := p.writes.find(fact.Inode{Dev: open.Origin.Dev, Number: open.Stamp.Inode})
	name := p.nameOf(open.Container)
	switch key, _ := place.KeyOf(open.Origin); {
	case place.Type != layout.EmptyDir || place.Asked || place.Shared && loose.IsCredential(key):
		return true
	case open.BeingWritten || open.Stamp.Size == 0:
		return false
	case write == nil:
		return place.Shared && !p.writes.forgetful && !p.Flow.Forgetful
	case write.appended && !loose.IsCredential(key):
		return false
	case write.Container == open.Container || name != "" && name == write.ContainerName:
		return write.Outsider && place.Shared
	default:
		return true
	}
}

// keyFor finds the key that an open was of. A link gives a file another name than its own.
func (place *Place) keyFor(open fact.LooseOpened) (name string, key *LooseKey, version *stamped) {
	for name, key := range place.Keys {
		for i := range key.versions {
			if key.versions[i].Stamp == open.Stamp {
				return name, key, &key.versions[i]
			}
		}
	}
	name, _ = place.KeyOf(open.Origin)
	for link, key := range place.Keys {
		if place.Keys[name] == nil && key.File.Number == open.Stamp.Inode && path.Base(link) == path.Base(name) {
			name = link
		}
	}
	return name, place.Keys[name], nil
}

// awaitsScan says whether only a scan can tell what an open has found. It rations those scans.
func (p *Pod) awaitsScan(open fact.LooseOpened) (awaits bool) {
	if p.Containers[open.Container] == nil {
		return !strings.HasPrefix(open.Process.Name, "runc:[") // which reads the node's /run as it makes a container
	}
	for _, place := range p.placesOf(open.Origin) {
		name, key, version := place.keyFor(open)
		limit := maxTried
		if loose.IsCredential(name) || place.Type == layout.CSI {
			limit *= 2
		}
		switch {
		case key != nil:
			awaits = awaits || version == nil && key.UnsettledSince.IsZero() && p.SeenAt.Before(open.At) &&
				!key.isRestless(open.At)
		case place.skipped[name], place.tried[name] && !place.gone[name] && !loose.IsCredential(name):
		case !p.isHanded(place, open) || !loose.Takes(&place.Site, name, loose.Signs{Opened: true}):
		case len(place.tried) < limit:
			awaits = true
		}
	}
	return awaits
}

func (p *Pod) applyLooseOpen(open fact.LooseOpened) {
	for _, place := range p.placesOf(open.Origin) {
		name, key, version := place.keyFor(open)
		v := p.Volumes[place.Name]
		if key == nil || !place.Shared && place.Type == layout.EmptyDir || !loose.IsCredential(name) {
			p.noteTried(place, name, key != nil, open)
		}
		if key == nil || v == nil || v.Place != place {
			continue
		}
		generation := stampName(open.Stamp)
		if version != nil {
			generation = version.generation
		}
		if version != nil && v.Content.Files[name].Digest == version.file.Digest {
			generation = v.Latest
		}
		t := p.Flow.Tree(open.Container)
		if caller := t.Caller(open.Caller); caller != nil {
			p.record(v, t, caller, generation, strings.Clone(name), open.At, &open.Counter)
		}
	}
}

// noteTried counts a file that has had its scan, and owns up to an open that a later key may lack.
func (p *Pod) noteTried(place *Place, name string, isKey bool, open fact.LooseOpened) {
	if !isKey && loose.IsCredential(name) && len(place.Keys) == 0 && !place.Shared {
		place.UnseenUntil = open.At
	}
	if !p.isHanded(place, open) || !loose.Takes(&place.Site, name, loose.Signs{Opened: true}) {
		return
	}
	if len(place.tried) < 2*maxTried {
		put(&place.tried, strings.Clone(name), true)
	} else if !isKey && loose.IsCredential(name) {
		place.UnseenUntil = open.At
	}
}

// stampName stands for the generation of a version that no scan has read.
func stampName(s fact.Stamp) string { return fmt.Sprintf("%d.%d.%d", s.Inode, s.Changed, s.Size) }

// fileOf finds a recent version, by its generation or by its stamp.
func (k *LooseKey) fileOf(generation string) fact.File {
	for _, version := range slices.Backward(k.versions) {
		if version.generation == generation || stampName(version.Stamp) == generation {
			return version.file
		}
	}
	return fact.File{}
}

const unknownSize = -1

// asLoose covers a program that imitates the kubelet's writer in an emptyDir. Such a file never changes.
func (p *Pod) asLoose(open fact.Opened) (fact.LooseOpened, bool) {
	for _, place := range p.Places {
		if place.Type == layout.EmptyDir && place.root == open.Volume {
			out := fact.LooseOpened{Caller: open.Caller, Counter: open.Counter}
			out.Stamp = fact.Stamp{Inode: open.Counter.Inode, Size: unknownSize}
			out.Origin = fact.Origin{Dev: place.Origin.Dev, Path: path.Join(place.Origin.Path, open.Key)}
			if key := place.Keys[open.Key]; key != nil && key.File.Number == out.Stamp.Inode && len(key.versions) > 0 {
				out.Stamp = key.versions[len(key.versions)-1].Stamp
			}
			return out, true
		}
	}
	return fact.LooseOpened{}, false
}

// forgetOwnKeys keeps a writer that compares with the old file from handing the old version on in the new one.
func (p *Pod) forgetOwnKeys(file fact.Inode) {
	cp := p.Flow.Copies[file]
	if cp == nil || len(p.Places) == 0 {
		return
	}
	for _, place := range p.placesOf(fact.Origin{Dev: file.Dev, Path: cp.Path}) {
		for slot := range maps.Collect(cp.Has.All()) {
			if slot.Volume == place.Name {
				cp.Has.Put(slot, nil)
			}
		}
	}
}

// askOfPlaces adds to a query what the spec and the events say of loose files.
func (p *Pod) askOfPlaces(query *fact.LooseQuery) {
	query.SeenSince = p.env.Coverage.CompleteSince(fact.Writes, "")
	mountedBy := map[string]string{}
	for _, spec := range p.ContainerSpecs() {
		query.Follow = p.Spec.Follow
		for _, m := range spec.Mounts {
			if other := mountedBy[m.Volume]; other != "" && other != spec.Name && p.Spec.Volumes[m.Volume] == nil {
				query.Shared = append(query.Shared, m.Volume)
			}
			mountedBy[m.Volume] = spec.Name
		}
	}
	for origin, place := range p.Places {
		known := append(SortedKeys(place.Keys), SortedKeys(place.gone)...)
		put(&query.Known, origin, slices.DeleteFunc(known, func(key string) bool { return place.skipped[key] }))
		for key := range place.skipped {
			put(&query.Skipped, fact.Origin{Dev: origin.Dev, Path: path.Join(origin.Path, key)}, true)
		}
	}
	for _, write := range p.writes.list {
		if write.appended && !loose.IsCredential(write.path) {
			put(&query.Skipped, fact.Origin{Dev: write.file.Dev, Path: write.path}, true)
		}
	}
	for _, call := range p.waiting.calls {
		open, is := call.(fact.LooseOpened)
		if key, also := call.(fact.Opened); also && len(query.InGeneration) < 4*maxTried {
			put(&query.InGeneration, fact.Inode{Dev: key.Volume.Dev, Number: key.Counter.Inode}, true)
		}
		if !is || len(query.Opened) >= 4*maxTried {
			continue
		}
		places := p.placesOf(open.Origin)
		if len(places) == 0 {
			// Only a scan of its container shows a hostPath.
			places = []*Place{{Site: fact.Site{Type: layout.Other}}}
			if p.SeenAt.IsZero() || strings.Contains(open.Origin.Path, layout.EmptyDirs) {
				places[0].Type, places[0].Origin = layout.EmptyDir, fact.Origin{Dev: open.Origin.Dev, Path: "/"}
			}
		}
		if slices.ContainsFunc(places, func(place *Place) bool { return p.isHanded(place, open) }) {
			put(&query.Opened, open.Origin, true)
		}
	}
}
