package inspect

import (
	"cmp"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/credential"
	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/internal/fact/loose"
	"github.com/mountsight/mountsight/internal/source/disk"
	"github.com/mountsight/mountsight/internal/source/proc"
)

const (
	// halfWritten is how long a file that is empty or broken is taken to be in the middle of a write.
	halfWritten = 10 * time.Second
	// recent is how long after its last change an unsettled file is looked at again and again.
	recent = time.Minute
	// Two writes within stampGrain can leave the same stamp.
	stampGrain = 20 * time.Millisecond
	pollGap    = time.Second
)

// siteMemory lets each version be read once, and lets a poll find a change.
type siteMemory struct {
	root, dir string
	files     map[string]looseVersion
	// missing are keys that may come back.
	missing []string
}

type looseVersion struct {
	fact.LooseFile
	// refused is set if its bytes show that it is not to be followed, and again if it must be looked at once more.
	refused, again bool
	// wasRead is set once any version has been taken.
	wasRead bool
}

// siteLook is one look at one site.
type siteLook struct {
	*podLook
	*site
	top *disk.LooseDir
	// self is the site's own directory or file.
	self disk.Entry
	// only is the key of a site that is a single file.
	only     string
	previous map[string]looseVersion
	now      siteMemory
}

// readPlaces follows the reading of the containers' mounts, and comes before that of their watches.
func (l *podLook) readPlaces(scan *fact.PodScan, containers []*running) {
	l.findSites(containers)
	for _, s := range l.sites {
		place := fact.Place{Site: s.Site}
		if len(s.mounts) > 0 && l.refusal() == nil && l.mayHaveKeys(s) {
			l.readPlace(s, &place)
		}
		if len(place.Files) > 0 {
			l.addMounts(s, &place)
		}
		scan.Places = append(scan.Places, place)
	}
}

// mayHaveKeys keeps the agent out of an emptyDir that is one container's own.
func (l *podLook) mayHaveKeys(s *site) bool {
	if s.Type != layout.EmptyDir || s.Shared || s.Asked || len(l.query.Loose.Known[s.Origin]) > 0 {
		return true
	}
	for file := range l.query.Loose.Opened {
		if _, inside := s.KeyOf(file); inside {
			return true
		}
	}
	return false
}

func (l *podLook) readPlace(s *site, place *fact.Place) {
	look := siteLook{podLook: l, site: s, previous: l.before.loose[s.Origin].files}
	look.now = siteMemory{root: s.root, dir: s.Dir, files: map[string]looseVersion{}}
	var err error
	if look.top, err = disk.OpenLoose(s.root, s.Dir, l.Key); errors.Is(err, unix.ENOTDIR) {
		look.now.dir, look.only = path.Dir(s.Dir), path.Base(s.Dir)
		look.top, err = disk.OpenLoose(s.root, look.now.dir, l.Key)
	}
	if err != nil {
		l.warnUnread(err.Error())
		return
	}
	defer look.top.Close()
	if look.self, err = look.top.Find(cmp.Or(look.only, ".")); err != nil {
		return
	}
	place.Root, place.Files = fact.Inode{Dev: s.Origin.Dev, Number: look.self.Stat.Ino}, map[string]fact.LooseFile{}
	if l.Tracer != nil && s.Asked && s.Type == layout.Other {
		l.Tracer.FollowMount(place.Root)
	}
	var listing disk.Listing
	if look.only == "" {
		listing = look.top.List()
	}
	entries := look.choose(listing)
	look.readAll(entries)
	for key, version := range look.now.files {
		if !version.refused {
			place.Files[key] = version.LooseFile
		}
	}
	l.files += len(place.Files)
	look.now.missing = slices.DeleteFunc(slices.Clone(l.query.Loose.Known[s.Origin]), func(key string) bool {
		return entries[key] != nil
	})
	if len(look.now.files)+len(look.now.missing) > 0 {
		put(&l.loose, s.Origin, look.now)
	}
	if len(place.Files) > 0 {
		look.noteTargets(place, listing, entries)
	}
}

// choose finds the files to follow. Each has one key: that which it had before, or else a link to it.
func (s *siteLook) choose(listing disk.Listing) map[string]*disk.Entry {
	known, opened := s.query.Loose.Known[s.Origin], s.keysOf(s.query.Loose.Opened)
	named, unread := s.named()
	skipped, listed := s.keysOf(s.query.Loose.Skipped), listing.Names
	// A static pod often mounts every component's certificates, and its arguments say which are its own.
	if len(named) > 0 || unread {
		listed = nil
	}
	chosen, keyOf := map[string]*disk.Entry{}, map[uint64]string{}
	for _, key := range slices.Concat(known, named, listed, opened) {
		isKnown := slices.Contains(known, key)
		if chosen[key] != nil || s.only != "" && key != s.only {
			continue
		}
		e, err := s.top.Find(key)
		if err != nil || !e.IsSmallFile() && !isKnown {
			continue
		}
		other, isTwin := keyOf[e.Stat.Ino]
		signs := loose.Signs{
			Opened: slices.Contains(opened, e.Real) ||
				s.query.Loose.InGeneration[fact.Inode{Dev: s.Origin.Dev, Number: e.Stat.Ino}],
			Named:  slices.Contains(named, key),
			Listed: slices.Contains(listed, key),
			Old: s.timeOf(e.Stat.Ctim).
				Before(s.query.Loose.SeenSince),
			Crowded: s.only == "" && !listing.Listed[path.Dir(key)],
		}
		switch {
		case isKnown:
		case isTwin && (e.Real == key || chosen[other].Real != other || slices.Contains(known, other)),
			len(chosen) >= loose.MaxKeys, slices.Contains(skipped, e.Real), !loose.Takes(&s.Site, key, signs),
			!s.mayRead(&e):
			continue
		}
		if isTwin && !isKnown {
			delete(chosen, other)
		}
		chosen[key], keyOf[e.Stat.Ino] = &e, key
	}
	return chosen
}

func (s *siteLook) keysOf(files map[fact.Origin]bool) (keys []string) {
	for file := range files {
		if key, inside := s.KeyOf(file); inside {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// named lists the keys that a static pod's containers were given as arguments.
// unread is set if one shows no command line, as in the middle of an exec and as it ends.
func (s *siteLook) named() (keys []string, unread bool) {
	if s.only != "" {
		return []string{s.only}, false
	} else if s.Type != layout.Other || !layout.IsStaticPod(s.query.UID) {
		return nil, false
	}
	for _, m := range s.mounts {
		words := s.Proc.Words(m.in.First.PID)
		unread = unread || len(words) == 0
		for _, word := range words {
			if key, inside := strings.CutPrefix(path.Clean(word), m.Point+"/"); inside {
				keys = append(keys, key)
			}
		}
	}
	return keys, unread
}

// mayRead says whether some process of the pod could open the file itself.
func (s *siteLook) mayRead(e *disk.Entry) bool {
	return slices.ContainsFunc(s.mounts, func(m siteMount) bool {
		dirs := e.Above
		if s.only == "" && m.part == "" {
			dirs = append(slices.Clip(dirs), s.self.Stat)
		}
		return m.pathOf(e.Real, s.only != "") != "" && s.allows(m.in, &e.Stat, dirs)
	})
}

// mayReadThrough is the same for the one file that a mount has kept.
func (l *podLook) mayReadThrough(m siteMount) bool {
	var stat unix.Stat_t
	fd, err := l.Proc.OpenAs(m.in.First.PID, m.Point)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	return unix.Fstat(fd, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFREG && l.allows(m.in, &stat, nil)
}

func (l *podLook) allows(c *running, file *unix.Stat_t, dirs []unix.Stat_t) bool {
	allow := func(r proc.Rights) bool {
		closed := func(dir unix.Stat_t) bool { return !r.Allow(&dir, unix.S_IXOTH) }
		return r.Allow(file, unix.S_IROTH) && !slices.ContainsFunc(dirs, closed)
	}
	// The first process nearly always answers, so the others are read only if need be.
	for i, process := range c.processes {
		if i == len(c.rights) {
			rights, alive := l.Proc.Rights(process.PID)
			if c.rights = append(c.rights, nil); alive {
				c.rights[i] = &rights
			}
		}
		if c.rights[i] != nil && allow(*c.rights[i]) {
			return true
		}
	}
	return false
}

func (s *siteLook) timeOf(t unix.Timespec) time.Time { return s.Clock.FromWall(time.Unix(t.Unix())) }

// readAll reads the files together or not at all, since a certificate is parsed beside its private key.
func (s *siteLook) readAll(entries map[string]*disk.Entry) {
	same := func(key string) bool {
		before := s.previous[key]
		return before.Stamp == entries[key].Stamp() && !before.again && !before.Unsettled
	}
	keys := slices.Sorted(maps.Keys(entries))
	changed := slices.ContainsFunc(keys, func(key string) bool { return !same(key) })
	for _, key := range keys {
		before := s.previous[key]
		if s.now.files[key] = before; same(key) && (before.refused || !changed) {
			continue
		}
		// A file that may no longer be read is still the one that was.
		if version := s.read(key, entries[key]); !version.Unsettled || !same(key) {
			s.now.files[key] = version
		}
	}
}

// read takes a version only once its writer seems to have finished.
func (s *siteLook) read(key string, e *disk.Entry) (v looseVersion) {
	before, isKnown := s.previous[key], slices.Contains(s.query.Loose.Known[s.Origin], key)
	age := time.Since(time.Unix(e.Stat.Ctim.Unix())).Abs()
	isText, err := true, disk.ErrChanged
	if e.IsSmallFile() && s.mayRead(e) && !s.isOpenForWriting(e) {
		v.LooseFile, isText, err = s.top.Read(key, e)
	}
	broken := e.Stat.Size == 0 || v.Unparsed != "" && !v.Sealed || before.Credential != nil && v.Credential == nil
	if err != nil || broken && age < halfWritten {
		// The last good version is remembered, to know what the next should look like.
		v.LooseFile = fact.LooseFile{File: fact.File{Credential: before.Credential}, Unsettled: true}
	}
	v.Stamp, v.ChangedAt, v.WrittenAt = e.Stamp(), s.timeOf(e.Stat.Ctim), s.timeOf(e.Stat.Mtim)
	v.again = age < stampGrain || v.Unsettled && age < recent
	isCertificate := v.Sealed || v.Unparsed != "" || v.Credential != nil && v.Credential.Kind == credential.Certificate
	switch {
	// What was followed once stays so, however it is spoilt.
	case v.Unsettled, isCertificate, isKnown && (before.wasRead || before.Stamp == fact.Stamp{}):
	case loose.OnlyCertificates(&s.Site):
		v.refused = true
	case s.Type == layout.EmptyDir && !s.Asked && !loose.IsCredential(key):
		v.refused = e.Stat.Size == 0 || !isText
	}
	v.wasRead = !v.refused && (before.wasRead || !v.Unsettled)
	return v
}

func (s *siteLook) isOpenForWriting(e *disk.Entry) bool {
	for _, m := range s.mounts {
		if m.ReadOnly {
			continue
		}
		if m.in.writing == nil {
			m.in.writing = map[string]bool{}
			for _, process := range m.in.processes {
				for _, file := range s.Proc.Writing(process.PID, func(target string) bool { return path.IsAbs(target) }) {
					m.in.writing[file] = true
				}
			}
		}
		if m.in.writing[m.pathOf(e.Real, s.only != "")] {
			return true
		}
	}
	return false
}

// noteTargets says what a watch or a stat call could be on.
func (s *siteLook) noteTargets(place *fact.Place, listing disk.Listing, entries map[string]*disk.Entry) {
	note := func(inode uint64, target fact.Target, key string) {
		put(
			&s.looseTargets,
			fact.Inode{Dev: s.Origin.Dev, Number: inode},
			fact.Watch{Target: target, Volume: s.Name, Key: key},
		)
	}
	var stats []fact.StatTarget
	if s.only == "" {
		note(s.self.Stat.Ino, fact.OnVolume, "")
	}
	for key := range place.Files {
		stat := &entries[key].Stat
		note(stat.Ino, fact.OnGeneration, key)
		stats = append(stats, fact.StatTarget{Dev: stat.Dev, Inode: stat.Ino, ModTime: stat.Mtim.Sec})
		for dir := path.Dir(key); dir != "."; dir = path.Dir(dir) {
			note(listing.Dirs[dir], fact.OnVolume, dir)
		}
	}
	if s.Tracer != nil && s.query.Stats {
		s.Tracer.FollowStats(place.Root, stats)
	}
}

// pollLoose names the pods in which a followed file has changed. A watch would let one pod's
// writes fill the queue that all share, and no event tells of what the node or a driver writes.
func (in *Inspector) pollLoose() (touched []string) {
	if now := in.Clock.Now(); now.Sub(in.polledAt) >= pollGap {
		in.polledAt = now
		for uid, pod := range in.memory {
			for _, site := range pod.loose {
				if in.hasChanged(site) {
					touched = append(touched, uid)
				}
			}
		}
	}
	return touched
}

func (in *Inspector) hasChanged(site siteMemory) bool {
	keys := slices.Clone(site.missing)
	for key, version := range site.files {
		if !version.refused {
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 {
		return false
	}
	top, err := disk.OpenLoose(site.root, site.dir, in.Key)
	if err != nil {
		return true
	}
	defer top.Close()
	return slices.ContainsFunc(keys, func(key string) bool {
		// What is not there has the zero stamp.
		e, _ := top.Find(key)
		return site.files[key].again || e.Stamp() != site.files[key].Stamp
	})
}

// put adds an entry to a map that may be nil.
func put[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}
