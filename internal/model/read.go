package model

import (
	"slices"
	"strings"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/clock"
	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/pkg/api"
)

const (
	// maxReads bounds the reads of all the processes of one container in one volume.
	maxReads    = 16384
	maxListings = 256 // of one process in one volume
)

func (c *Container) applyOpen(v *Volume, open fact.Opened) {
	p := c.caller(open.Caller)
	if p == nil {
		return
	}
	if read := c.record(v, p, open.Generation, open.Key, open.At); read != nil {
		read.follow(open.Counter)
		c.reconcile(v, c.Uses[v.Name].Readers[p.PID], open.Key)
	}
}

// record notes a process's own open. It returns nil for one that is out of date, or that does not fit.
func (c *Container) record(v *Volume, p *Process, generation, key string, at time.Time) *Read {
	readers := &c.use(v).Readers
	reader := readers.of(p.PID)
	read := reader.Reads[key]
	switch {
	case read == nil && readers.count() >= maxReads && !readers.forgetRemoved(v):
		c.drop(at)
		return nil
	case read == nil:
		read = &Read{}
		put(&reader.Reads, strings.Clone(key), read)
	case read.Own() && at.Before(read.At):
		return nil
	case !read.Own():
		*read = Read{} // its first own open says nothing of a habit
	}
	read.take(v.intern(generation), Opening{At: at, By: p.Process})
	c.pod.env.Revision++
	return read
}

// checksums open a file only to see whether it has changed.
var checksums = []string{"md5sum", "sha1sum", "sha224sum", "sha256sum", "sha384sum", "sha512sum", "shasum", "b2sum",
	"cksum", "sum", "cmp", "diff", "wc"}

// onlyChecks says whether a child's read leaves standing what a script has passed to a program that it started.
func (c *Container) onlyChecks(script *Process, read, child *Read) bool {
	if !slices.Contains(checksums, child.By.Name) || slices.Contains(checksums, read.By.Name) {
		return false
	}
	for _, p := range c.Processes {
		if !p.IsWrapper() && c.Descends(p, script) {
			return true
		}
	}
	return read.Generation == child.Generation // no scan may have found that program yet
}

// inherit credits a child's read to heir, unless heir opened the key itself or has a later read.
// v is nil for the read of a copy.
func (c *Container) inherit(v *Volume, parent *Process, heir *Reader, key string, child *Read) {
	read := heir.Reads[key]
	if read != nil && (read.Own() || child.At.Before(read.At) || c.onlyChecks(parent, read, child)) {
		return
	}
	if read == nil {
		if len(heir.Reads) >= maxReads {
			c.drop(child.At)
			return
		}
		read = &Read{Habit: child.Habit}
		put(&heir.Reads, key, read)
	}
	sameBytes := read.Generation == child.Generation ||
		read.File.Digest.Known() && read.File.Digest == child.File.Digest
	if child.Unsure && read.Generation != "" && !sameBytes {
		// The heir may have either version, which is as good as not knowing.
		child = &Read{Opening: child.Opening, Generation: "either"}
	}
	opening := child.Opening
	opening.Via = ByChild
	// An unsure read of the same bytes takes nothing from a sure one.
	opening.Unsure = child.Unsure && (read.Unsure || read.Generation != child.Generation)
	changed := read.take(child.Generation, opening)
	if changed {
		read.File, read.StaleSince, read.WasStale, read.Denial = child.File, child.StaleSince, child.WasStale, child.Denial
	}
	if read.childOpens == nil || changed && !read.Habit.Often {
		read.childOpens = &fact.Repeats{}
	}
	read.childOpens.Add(child.At)
	if read.Habit.note(*read.childOpens) || changed {
		c.pod.env.Revision++
	}
	if v != nil {
		c.reconcile(v, heir, key)
	}
}

func (rs Readers) forgetRemoved(v *Volume) bool {
	for _, reader := range rs {
		for key := range reader.Reads {
			if _, exists := v.File(key); !exists {
				delete(reader.Reads, key)
			}
		}
	}
	return rs.count() < maxReads
}

func (c *Container) applyListing(v *Volume, listed fact.Listed) {
	p := c.caller(listed.Caller)
	if p == nil {
		return
	}
	reader := c.use(v).Readers.of(p.PID)
	old := reader.Listings[listed.Dir]
	if old == nil && len(reader.Listings) >= maxListings {
		c.drop(listed.At)
	} else if old == nil || old.At.Before(listed.At) {
		put(&reader.Listings, strings.Clone(listed.Dir), &Opening{At: listed.At, By: p.Process})
		c.pod.env.Revision++
	}
}

// reconcile holds a read against the volume, whichever was learnt of first.
func (c *Container) reconcile(v *Volume, reader *Reader, key string) {
	read := reader.Reads[key]
	if !read.File.Digest.Known() {
		read.File = c.versionOf(v, read.Generation, key)
	}
	file, exists := v.File(key)
	if !exists {
		read.StaleSince, read.WasStale = time.Time{}, nil
		return
	}
	change, changed := v.Changes[key]
	if read.Generation == v.Content.Generation && read.fresh {
		read.fresh = false
		if changed && change.Generation == read.Generation {
			c.noteReload(v, reader, key)
		}
	}

	differs := read.File.Digest != file.Digest
	if !read.File.Digest.Known() {
		// Without the digest, a read is known to be old only if it predates bytes that have changed since.
		differs = read.At.Before(change.OldAt)
	}
	env := c.pod.env
	_, missed := env.Coverage.Missed(fact.Opens, c.ID, change.At, env.Now)
	switch {
	case read.Generation == v.Content.Generation || !differs || !file.Digest.Known():
		read.StaleSince, read.WasStale = time.Time{}, nil
	case read.StaleSince.IsZero() && changed && !missed && !c.opensUnseen(read):
		// A read of a generation that the agent has yet to scan is newer than the change, not stale.
		if read.File.Digest.Known() || read.Generation != v.Latest {
			read.StaleSince = clock.Later(change.At, read.At)
			env.Revision++
		}
	}
}

func (c *Container) opensUnseen(read *Read) bool {
	p := c.Processes[read.By.PID]
	return p != nil && p.UnseenRing
}

// versionOf looks among the recent generations, and in the mounts that keep an old one alive.
func (c *Container) versionOf(v *Volume, generation, key string) fact.File {
	if content := v.contentOf(generation); content != nil {
		return content.Files[key]
	}
	for _, m := range c.Mounts {
		if m.Volume == v.Name && m.View != nil && m.View.Generation == generation && m.View.Files[key].Digest.Known() {
			return m.View.Files[key]
		}
	}
	return fact.File{}
}

// noteReload takes in that a process opened a key in the generation that changed it.
func (c *Container) noteReload(v *Volume, reader *Reader, key string) {
	read := reader.Reads[key]
	if read.replaces && c.Uses[v.Name].unwatchedAt == read.Generation {
		reader.Untold = true
	}
	if r := v.Rollout(read.Generation); r != nil && c.pod.env.Traced && c.StartedAt.Before(r.SwappedAt) {
		at := clock.Later(read.At, r.SwappedAt)
		r.react(api.Reaction{At: at, Container: c.Title(), Key: key, Process: read.By}, false)
	}
}

// applyHeldFiles takes an open descriptor as the proof of an open that may have made no event.
func (c *Container) applyHeldFiles(v *Volume, found *fact.ContainerScan) {
	if use := c.Uses[v.Name]; use != nil {
		for _, reader := range use.Readers {
			reader.Held = nil
		}
	}
	for i := range found.Processes {
		scan := &found.Processes[i]
		p := c.Processes[scan.PID]
		if p == nil || p.Start != scan.Start || p.Visitor || v.Content == nil {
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

func (c *Container) applyHeldFile(v *Volume, p *Process, held fact.HeldFile) {
	reader := c.use(v).Readers.of(p.PID)
	if held.Generation != v.Content.Generation {
		put(&reader.Held, held.Key, held.Old)
		return
	}
	env, read := c.pod.env, reader.Reads[held.Key]
	openedAfter := clock.Later(v.ContentAt, p.StartedAt)
	_, missed := env.Coverage.Missed(fact.Opens, c.ID, openedAfter, env.Now)
	isNews := read == nil || read.Generation != held.Generation && read.At.Before(v.ContentAt)
	if (missed || p.UnseenRing) && v.Current() && isNews {
		c.record(v, p, held.Generation, held.Key, openedAfter)
	}
}

// applyDenial puts a refusal down to the process's own read, or else to any: a short-lived child has none.
func (c *Container) applyDenial(v *Volume, denial fact.OpenDenied) {
	use := c.Uses[v.Name]
	if use == nil || c.isVisitor(denial.Caller) {
		return
	}
	own := use.Readers[denial.Process.PID]
	for _, reader := range use.Readers {
		if read := reader.Reads[reader.keyAt(denial.Path)]; read != nil && (own == nil || own == reader) {
			read.Denial = &Opening{At: denial.At, By: denial.Process}
		}
	}
}

// keyAt guesses which of its keys a path in the container leads to.
func (r *Reader) keyAt(path string) (best string) {
	for key := range r.Reads {
		// A link or a subPath can give a lone file any name.
		if len(r.Reads) == 1 || namesKey(path, key) && len(key) > len(best) {
			best = key
		}
	}
	return best
}

// namesKey says whether a path in a container could lead to a key.
func namesKey(path, key string) bool {
	if key == "" {
		key = layout.DataLink
	}
	return path == key || strings.HasSuffix(path, "/"+key)
}
