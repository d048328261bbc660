package model

import (
	"cmp"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/clock"
	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/internal/model/process"
	"github.com/mountsight/mountsight/pkg/api"
)

const (
	maxUnreadOpens = 1024 // of one volume
	maxFailures    = 256  // of one container and volume
)

// OpenFailure is an open that should have found a key.
type OpenFailure struct {
	At time.Time
	By api.Process
	// Gone is set if its path led into a generation that has been removed. Otherwise it met EACCES.
	Gone bool
}

// keyOpen is an open that may be a container's reaction to a change.
type keyOpen struct {
	container, generation, key string
	by                         api.Process
	at                         time.Time
	// unprompted has the process and its parent, if nothing is known to have told them of a change.
	unprompted [2]int
	// had is what the process held before, or nil.
	had *process.Holding
}

func (p *Pod) applyOpen(v *Volume, open fact.Opened) {
	if v == nil {
		return
	}
	t := p.Flow.Tree(open.Container)
	if caller := t.Caller(open.Caller); caller != nil {
		p.record(v, t, caller, open.Generation, strings.Clone(open.Key), open.At, &open.Counter)
	}
}

func (p *Pod) record(
	v *Volume, t *process.Tree, by *process.Process, generation, key string, at time.Time, counter *fact.Counter,
) {
	slot := process.Slot{Volume: v.Name, Key: key}
	c, before := p.Containers[t.ID], by.Holds(slot)
	open := keyOpen{container: t.ID, generation: v.intern(generation), key: key, by: by.Named(), at: at, had: before}
	if c != nil && before != nil && before.Generation != generation && c.use(v).unwatchedAt == generation &&
		by.SignalledAt.Before(v.SwappedAt) {
		open.unprompted = [2]int{by.PID, by.Parent}
	}
	version := process.Version{
		Generation: open.generation, KubeletMade: v.KubeletMade(key), OpenedAt: at, OpenedBy: open.by,
	}
	p.settleVersion(v, key, &version)
	t.Open(by, slot, version, counter)
	switch {
	case t.IsOutsider(by):
	case v.contentOf(generation) != nil:
		p.noteReaction(v, open)
	case len(v.unreadOpens) < maxUnreadOpens:
		v.unreadOpens = append(v.unreadOpens, open)
	}
}

// noteReaction takes in that a process opened a key in the generation that changed it.
func (p *Pod) noteReaction(v *Volume, open keyOpen) {
	c := p.Containers[open.container]
	if c == nil || v.Changes[open.key].Generation != open.generation {
		return
	} else if key := v.LooseKey(open.key); key != nil && key.Writer.Container == c.ID && !v.Place.Asked {
		return
	}
	if open.unprompted[0] != 0 {
		c.use(v).Unprompted = open.unprompted
	}
	if r := v.Rollout(open.generation); r != nil && p.env.Traced && c.StartedAt.Before(r.SwappedAt) {
		at := clock.Later(open.at, r.SwappedAt)
		r.react(api.Reaction{At: at, Container: c.Title(), Key: open.key, Process: open.by}, false)
	}
}

func (p *Pod) applyListing(v *Volume, listed fact.Listed) {
	if v != nil && v.Place == nil {
		p.recordLookup(listed.Caller, process.Slot{Volume: v.Name, Key: listed.Dir, Kind: process.Listing}, nil)
	}
}

func (p *Pod) recordLookup(by fact.Caller, slot process.Slot, counter *fact.Counter) {
	t := p.Flow.Tree(by.Container)
	if caller := t.Caller(by); caller != nil {
		slot.Key = strings.Clone(slot.Key)
		local := layout.IsServiceAccountVolume(slot.Volume)
		t.Open(caller, slot, process.Version{OpenedAt: by.At, OpenedBy: by.Process, KubeletMade: local}, counter)
	}
}

func (p *Pod) applyFailedOpen(failed fact.OpenFailed) {
	v, inside := p.volumeAt(failed.Volume), failed.Path
	if failed.Volume.Number == 0 {
		v, inside = p.resolve(failed.Container, failed.Path)
	}
	if v == nil || v.Place != nil && failed.Errno == syscall.ENOENT {
		return
	}
	_, generation, key, inGeneration := layout.CutGeneration(inside)
	if !inGeneration {
		key = strings.TrimPrefix(inside, layout.DataLink+"/")
	}
	gone := inGeneration && generation != v.Latest
	c := p.Containers[failed.Container]
	switch {
	case failed.Errno == syscall.ENOENT && !gone:
		p.recordLookup(failed.Caller, process.Slot{Volume: v.Name, Key: key, Kind: process.Absence}, &failed.Counter)
	case c != nil && !c.isOutsider(failed.Caller):
		if _, exists := v.File(key); exists && len(c.use(v).Failures) < maxFailures {
			put(&c.use(v).Failures, strings.Clone(key), OpenFailure{failed.At, failed.Process, gone})
			p.env.Revision++
		}
	}
}

// resolve finds the volume that a path in a container leads into, and the rest of the path. A relative path
// may name only the end of the mount point, and one through a link, such as /var/run, may name more.
func (p *Pod) resolve(container, name string) (found *Volume, inside string) {
	var mounts []fact.MountHint
	if c := p.Containers[container]; c != nil {
		for _, m := range c.Mounts {
			if m.SubPath == "" {
				mounts = append(mounts, fact.MountHint{Path: m.Path, Volume: m.Volume})
			}
		}
	} else if spec := p.specOf(container, ""); spec != nil {
		mounts = spec.Mounts
	}
	relative := !path.IsAbs(name)
	name = path.Clean("/" + name)
	for end := strings.LastIndex(name, "/"); end > 0; end = strings.LastIndex(name[:end], "/") {
		for _, m := range mounts {
			if name[:end] == m.Path || name[:end] == "/var"+m.Path ||
				relative && strings.HasSuffix(m.Path, name[:end]) {
				return p.Volumes[m.Volume], name[end+1:]
			}
		}
	}
	return nil, ""
}

// settle holds all that the processes have against what a scan has read, whichever was learnt of first.
func (p *Pod) settle() {
	p.settleWriters()
	for slot, h := range p.Flow.Holdings() {
		if v := p.Volumes[slot.Volume]; v != nil && slot.Kind == process.Content {
			p.settleVersion(v, slot.Key, &h.Version)
		}
		if h.Copy != nil {
			p.nameWriter(&h.Copy.Writer)
		}
	}
	for _, cp := range p.Flow.Copies {
		p.nameWriter(&cp.Writer)
	}
	for _, v := range p.Volumes {
		if v.Current() {
			for _, open := range v.unreadOpens {
				p.noteReaction(v, open)
			}
			v.unreadOpens = nil
		}
	}
}

func (p *Pod) nameWriter(w *process.Writer) {
	w.ContainerName = cmp.Or(w.ContainerName, p.nameOf(w.Container))
}

// nameOf is "" for a container that neither a scan nor the API has named.
func (p *Pod) nameOf(id string) string {
	if c := p.Containers[id]; c != nil {
		return c.Name
	} else if spec := p.specOf(id, ""); spec != nil {
		return spec.Name
	}
	return ""
}

// TitleOf names a container, by its short ID if need be.
func (p *Pod) TitleOf(id string) string { return cmp.Or(p.nameOf(id), shortID(id)) }

func (p *Pod) settleVersion(v *Volume, key string, version *process.Version) {
	if !version.File.Digest.Known() {
		version.File = p.fileOf(v, version.Generation, key)
	}
	file, exists := v.File(key)
	change, changed := v.Changes[key]
	differs := version.File.Digest != file.Digest
	if !version.File.Digest.Known() {
		// Without the digest, a version is known to be old only if it predates bytes that have changed since.
		differs = version.OpenedAt.Before(change.OldAt)
	}
	switch {
	case !exists || !file.Digest.Known() || !differs || version.Generation == v.Content.Generation:
		version.ReplacedAt = time.Time{}
	case version.ReplacedAt.IsZero() && changed:
		version.ReplacedAt = clock.Later(change.At, version.OpenedAt)
		p.env.Revision++
	}
}

// fileOf looks among the recent generations, and in the mounts that keep an old one alive.
func (p *Pod) fileOf(v *Volume, generation, key string) fact.File {
	if loose := v.LooseKey(key); loose != nil {
		return loose.fileOf(generation)
	}
	if content := v.contentOf(generation); content != nil {
		return content.Files[key]
	}
	for _, c := range p.Containers {
		for _, m := range c.Mounts {
			if m.Volume == v.Name && m.View != nil && m.View.Generation == generation &&
				m.View.Files[key].Digest.Known() {
				return m.View.Files[key]
			}
		}
	}
	return fact.File{}
}

// applyHeldFiles takes an open descriptor as the proof of an open that may have made no event.
func (c *Container) applyHeldFiles(v *Volume, found *fact.ContainerScan) {
	for i := range found.Processes {
		scan := &found.Processes[i]
		p := c.Tree.Find(fact.ProcessID{PID: scan.PID, Start: scan.Start})
		if p == nil || v.Content == nil {
			continue
		}
		for _, held := range scan.Held {
			if held.Volume == v.Name && !isInherited(held, scan, found) {
				c.applyHeldFile(v, p, held)
			}
		}
	}
}

// isInherited says whether a process's parent has the same file open, as after a fork.
func isInherited(held fact.HeldFile, process *fact.ProcessScan, found *fact.ContainerScan) bool {
	return slices.ContainsFunc(found.Processes, func(parent fact.ProcessScan) bool {
		return parent.PID == process.Parent && slices.Contains(parent.Held, held)
	})
}

func (c *Container) applyHeldFile(v *Volume, p *process.Process, held fact.HeldFile) {
	slot := process.Slot{Volume: v.Name, Key: held.Key}
	if held.Generation != v.Content.Generation {
		put(&p.Held, slot, held.Old)
		return
	}
	env, has := c.pod.env, p.Holds(slot)
	openedAfter := clock.Later(v.ContentAt, p.StartedAt)
	_, missed := env.Coverage.Missed(fact.Opens, c.ID, openedAfter, env.Now)
	isNews := has == nil || has.Generation != held.Generation && has.At.Before(v.ContentAt)
	if (missed || p.UnseenRing) && v.Current() && isNews {
		c.pod.record(v, c.Tree, p, held.Generation, held.Key, openedAfter, nil)
	}
}

// namesKey says whether a path in a container could lead to a key.
func namesKey(path, key string) bool {
	if key == "" {
		key = layout.DataLink
	}
	return path == key || strings.HasSuffix(path, "/"+key)
}
