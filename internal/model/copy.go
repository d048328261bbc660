package model

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/clock"
	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/pkg/api"
)

// Limits for one pod.
const (
	maxCopies      = 256
	maxRecentOpens = 256
	maxSources     = 256 // of one copy
)

// Copy is a file that a container created or replaced just after it read a key.
// The pod keeps it, because an init container is gone before any scan finds it.
type Copy struct {
	Place fact.Place `json:"place"`
	// Path leads from the root of the file's filesystem.
	Path  string `json:"path"`
	Inode uint64 `json:"inode"`
	// Writer is a container's ID.
	Writer     string      `json:"writer"`
	WriterName string      `json:"writerName,omitempty"`
	Process    api.Process `json:"process"`
	WrittenAt  time.Time   `json:"writtenAt"`
	// Sources are the keys that it may have been made from.
	Sources []*CopySource `json:"sources"`
	// Opened is set once another container has opened it.
	Opened bool `json:"opened,omitempty"`
	// Listed is set if the writer had listed a volume, and so may have copied whichever keys there were.
	Listed bool `json:"listed,omitempty"`
	// Partial is set if it may come from more keys than Sources has room for.
	Partial bool `json:"partial,omitempty"`
}

// recentOpen is an open within fact.JustAfter of now.
type recentOpen struct {
	container, generation, key string
	volume                     fact.Inode
	pid                        int
	at                         time.Time
	// copied is set once a file that is named after it has been written.
	copied bool
}

func copyID(place fact.Place) string {
	return fmt.Sprintf("%d:%d/%s", place.Dir.Dev, place.Dir.Number, strings.ToValidUTF8(place.Name, "?"))
}

// ID is the copy's key in Pod.Copies, and in the reads of a CopyReader.
func (cp *Copy) ID() string { return copyID(cp.Place) }

// WriterTitle names the writer's container, by its short ID if need be.
func (cp *Copy) WriterTitle() string { return cmp.Or(cp.WriterName, shortID(cp.Writer)) }

// WrittenBy says whether the container is the writer, or has taken its place.
func (cp *Copy) WrittenBy(c *Container) bool {
	return c.ID == cp.Writer || c.Name != "" && c.Name == cp.WriterName
}

// MountedIn says whether the container can reach the file.
func (cp *Copy) MountedIn(c *Container) bool {
	return slices.ContainsFunc(c.Storage, func(m fact.Origin) bool {
		return m.Dev == cp.Place.Dir.Dev && layout.Within(cp.Path, m.Path)
	})
}

// Resembles says whether the copy is named after a key, as app.conf is after app.conf.tmpl or app.yaml.
func (cp *Copy) Resembles(key string) bool { return stem(cp.Place.Name) == stem(key) }

func stem(name string) string {
	first, _, _ := strings.Cut(strings.TrimLeft(path.Base(name), "."), ".")
	return first
}

// Finished says whether the copy's writer has ended and will not run again.
func (p *Pod) Finished(cp *Copy) bool {
	for _, c := range p.Containers {
		if cp.WrittenBy(c) {
			return false
		}
	}
	spec := p.specOf(cp.Writer, cp.WriterName)
	return p.SeenAt.After(cp.WrittenAt) && (spec == nil || spec.Done)
}

// noteForCopies sees every call of the pod's containers, known or not.
func (p *Pod) noteForCopies(call fact.ContainerCall) {
	by := call.By()
	if c := p.Containers[by.Container]; c != nil && c.isVisitor(by) && !c.mayMistake(by) {
		return
	}
	switch call := call.(type) {
	case fact.Opened:
		p.recentOpens = slices.DeleteFunc(p.recentOpens, func(old recentOpen) bool {
			return by.At.Sub(old.at) > fact.JustAfter
		})
		if len(p.recentOpens) == maxRecentOpens {
			p.forgottenOpen, p.recentOpens = p.recentOpens[0].at, slices.Delete(p.recentOpens, 0, 1)
		}
		open := recentOpen{by.Container, call.Generation, call.Key, call.Volume, by.Process.PID, by.At, false}
		p.recentOpens = append(p.recentOpens, open)
	case fact.Listed:
		p.lastListing = by
	case fact.Copied:
		p.applyCopy(call)
	}
}

// isHousekeeping knows the files that programs write beside their configuration.
func isHousekeeping(name string) bool {
	return slices.Contains([]string{".pid", ".lock", ".log", ".sock"}, path.Ext(name)) || name == "pid"
}

func (p *Pod) applyCopy(copied fact.Copied) {
	opens := p.sourcesOf(copied)
	if len(opens) == 0 || isHousekeeping(copied.Place.Name) {
		return
	}
	id := copyID(copied.Place)
	p.noteRename(id, copied)
	cp := p.Copies[id]
	if cp == nil {
		if len(p.Copies) >= maxCopies && !p.forgetOldestCopy() {
			p.dropCopy()
			return
		}
		cp = &Copy{Place: fact.Place{Dir: copied.Place.Dir, Name: strings.Clone(copied.Place.Name)}}
		put(&p.Copies, id, cp)
		p.env.WantLook(p.UID)
	}
	cp.Path, cp.Inode, cp.Process, cp.WrittenAt = copied.Path, copied.Inode, copied.Process, copied.At
	cp.Writer = copied.Container
	cp.Listed = p.lastListing.Container == copied.Container
	named := path.Base(opens[0].key) == copied.Place.Name
	cp.Partial = cp.Partial || !named && copied.At.Sub(p.forgottenOpen) <= fact.JustAfter
	for _, open := range opens {
		p.noteSource(cp, open)
	}
	p.settleCopy(cp)
}

// noteRename forgets the first name of a file that has been reported again under another.
func (p *Pod) noteRename(id string, copied fact.Copied) {
	for other, cp := range p.Copies {
		sameFile := cp.Inode == copied.Inode && cp.Place.Dir.Dev == copied.Place.Dir.Dev
		if other == id || !sameFile || copied.At.Sub(cp.WrittenAt) > fact.JustAfter {
			continue
		}
		delete(p.Copies, other)
		// A watcher that the rename wakes can open the file before the rename returns.
		for _, c := range p.Containers {
			for _, reader := range c.CopyReaders {
				if read := reader.Reads[id]; read != nil && read.File.Inode == cp.Inode && read.At.After(cp.WrittenAt) {
					read.At = clock.Later(read.At, copied.At)
				}
			}
		}
	}
}

// sourcesOf picks the latest open of each key that a copy may come from. That is
// the key of the same name, or else what has just been read and not copied elsewhere:
// a template is often filled in from other keys.
func (p *Pod) sourcesOf(copied fact.Copied) (opens []recentOpen) {
	alike := func(open recentOpen) bool { return stem(open.key) == stem(copied.Place.Name) }
	for i, open := range slices.Backward(p.recentOpens) {
		same := func(other recentOpen) bool { return other.volume == open.volume && other.key == open.key }
		justRead := open.container == copied.Container && copied.At.Sub(open.at) <= fact.JustAfter
		if justRead && !slices.ContainsFunc(opens, same) {
			opens = append(opens, open)
			p.recentOpens[i].copied = open.copied || alike(open)
		}
	}
	named := func(open recentOpen) bool { return path.Base(open.key) == copied.Place.Name }
	own := func(open recentOpen) bool { return open.pid == copied.Process.PID }
	keep := func(recentOpen) bool { return true }
	switch {
	case slices.ContainsFunc(opens, named):
		keep = named
	case slices.ContainsFunc(opens, alike):
		keep = func(open recentOpen) bool { return alike(open) || !open.copied }
	case slices.ContainsFunc(opens, own):
		keep = own
	}
	return slices.DeleteFunc(opens, func(open recentOpen) bool { return !keep(open) })
}

// forgetOldestCopy makes room, at the cost of one that no other container could
// reach, or of a temporary file that none has opened.
func (p *Pod) forgetOldestCopy() bool {
	var oldest *Copy
	for _, cp := range p.Copies {
		shared := false
		for _, c := range p.Containers {
			shared = shared || !cp.WrittenBy(c) && cp.MountedIn(c)
		}
		named := slices.ContainsFunc(cp.Sources, func(s *CopySource) bool { return path.Base(s.Key) == cp.Place.Name })
		temporary := !cp.Opened && !named && p.env.Now.Sub(cp.WrittenAt) > fact.JustAfter
		spare := (temporary || !shared && p.SeenAt.After(cp.WrittenAt)) && !p.Finished(cp)
		if spare && (oldest == nil || cp.WrittenAt.Before(oldest.WrittenAt)) {
			oldest = cp
		}
	}
	if oldest != nil {
		delete(p.Copies, oldest.ID())
	}
	return oldest != nil
}

func (p *Pod) dropCopy() {
	p.CopiesDropped = true
	p.env.Observer.Dropped(DroppedByModel, 1)
	p.env.Revision++
}

func (p *Pod) noteSource(cp *Copy, open recentOpen) {
	write := CopyWrite{At: cp.WrittenAt, Generation: strings.Clone(open.generation)}
	source := &CopySource{Key: strings.Clone(open.key), Writes: []CopyWrite{write}, root: open.volume}
	if v := p.volumeAt(open.volume); v != nil {
		source.Volume = v.Name
	}
	at := slices.IndexFunc(cp.Sources, func(old *CopySource) bool {
		return old.Key == open.key && (old.root == open.volume || old.Volume != "" && old.Volume == source.Volume)
	})
	switch {
	case at >= 0 && cp.Sources[at].Last().Generation == open.generation:
		return
	case at >= 0:
		cp.Sources[at].add(write)
	case len(cp.Sources) < maxSources:
		cp.Sources = append(cp.Sources, source)
	default:
		cp.Partial = true
	}
	p.env.Revision++
}

func (p *Pod) settleCopies() {
	for _, cp := range p.Copies {
		p.settleCopy(cp)
	}
	if last := len(p.recentOpens) - 1; last >= 0 && p.env.Coverage.Until.Sub(p.recentOpens[last].at) > fact.JustAfter {
		p.recentOpens = nil
	}
}

// settleCopy fills in what only a scan or the API can say.
func (p *Pod) settleCopy(cp *Copy) {
	if c := p.Containers[cp.Writer]; c != nil {
		cp.WriterName = c.Name
	} else if spec := p.specOf(cp.Writer, ""); spec != nil {
		cp.WriterName = spec.Name
	}
	for _, source := range cp.Sources {
		v := cmp.Or(p.Volumes[source.Volume], p.volumeAt(source.root))
		for i := range source.Writes {
			write := &source.Writes[i]
			if v == nil || write.File.Digest.Known() || v.contentOf(write.Generation) == nil {
				continue
			}
			source.Volume, write.File = v.Name, v.contentOf(write.Generation).Files[source.Key]
			source.Rewritten = source.Rewritten || i > 0 && !write.SameBytes(source.Writes[i-1])
			p.env.Revision++
		}
	}
}

func (c *Container) applyCopyOpen(open fact.CopyOpened) {
	id := copyID(open.Place)
	cp, p := c.pod.Copies[id], c.caller(open.Caller)
	if cp == nil || p == nil || cp.WrittenBy(c) {
		return
	}
	cp.Opened = true
	reader := c.CopyReaders.of(p.PID)
	read := reader.Reads[id]
	if read == nil || !read.Own() {
		read = &Read{}
		put(&reader.Reads, id, read)
	} else if open.At.Before(read.At) {
		return
	}
	if open.Counter.Inode == cp.Inode {
		open.At = clock.Later(open.At, cp.WrittenAt)
	}
	// A copy has no generations, so the time of its writing stands for one.
	read.take(cp.WrittenAt.Format(time.RFC3339Nano), Opening{At: open.At, By: p.Process})
	read.follow(open.Counter)
	for _, source := range cp.Sources {
		if write := source.WriteBefore(open.At); write.File.Credential != nil {
			read.File = write.File
		}
	}
	read.File.Inode = open.Counter.Inode
	c.pod.env.Revision++
}
