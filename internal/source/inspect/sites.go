package inspect

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/internal/source/disk"
	"github.com/mountsight/mountsight/internal/source/mounts"
	"github.com/mountsight/mountsight/internal/source/proc"
)

// maxSites bounds the volumes of one pod in which loose files are looked for.
const maxSites = 64

// running is a container whose mount table has been read.
type running struct {
	*fact.ContainerScan
	table     *mounts.Table
	processes []proc.Process
	parents   map[int]int
	// These are read when first needed.
	rights  []*proc.Rights
	writing map[string]bool
}

// site is a fact.Site with the way to it, and the containers' mounts of it.
type site struct {
	fact.Site
	// root is that of the agent, or of the node if only that has Dir.
	root   string
	mounts []siteMount
}

type siteMount struct {
	*mounts.Mount
	in *running
	// part is the path within the site that is bound, and unlinked is set if that has been replaced since.
	part     string
	unlinked bool
}

// noteSite takes in a volume that does not use the atomic writer. It touches nothing.
func (l *podLook) noteSite(dir disk.VolumeDir) {
	kind := layout.TypeOf(dir.Plugin)
	if dir.Plugin == layout.EmptyDirs {
		kind = layout.EmptyDir
	} else if kind != layout.CSI {
		return
	}
	relative := kind.Dir(l.query.UID, dir.Name)
	at, table := l.pods.Dir+"/"+relative, l.pods.Mounts
	if m := table.At(at); l.pods.Reachable(relative) && (kind != layout.CSI || m != nil && m.FSType == "tmpfs") {
		l.addSite(fact.Site{Name: dir.Name, Type: kind, Origin: table.Origin(at), Dir: at}, "/")
	}
}

func (l *podLook) addSite(found fact.Site, root string) {
	if len(l.sites) < maxSites {
		found.Asked = slices.Contains(l.query.Loose.Follow, found.Name)
		l.sites = append(l.sites, &site{Site: found, root: root})
	}
}

// findSites adds those that only the containers' mounts show, and says who has each.
func (l *podLook) findSites(containers []*running) {
	if layout.IsStaticPod(l.query.UID) || len(l.query.Loose.Follow) > 0 {
		for _, c := range containers {
			for _, storage := range c.Storage {
				l.noteOtherSite(c, storage)
			}
		}
	}
	for _, s := range l.sites {
		for _, c := range containers {
			for _, storage := range c.Storage {
				inside := storage.Dev == s.Origin.Dev && layout.Within(storage.Path, s.Origin.Path)
				if m := c.table.At(storage.Point); inside && (s.Type != layout.Other || storage.Origin == s.Origin) {
					part := strings.Trim(storage.Path[len(s.Origin.Path):], "/")
					s.mounts = append(s.mounts, siteMount{m, c, part, strings.HasSuffix(m.Root, deleted)})
				}
			}
		}
		s.Shared = slices.Contains(l.query.Loose.Shared, s.Name) ||
			slices.ContainsFunc(s.mounts, func(m siteMount) bool { return m.in != s.mounts[0].in })
	}
}

// noteOtherSite covers a static pod's read-only mounts, and those that any pod has asked for.
func (l *podLook) noteOtherSite(c *running, storage fact.Storage) {
	m := c.table.At(storage.Point)
	// Under /var/run, which is usually a link, the spec and the kernel name a path differently.
	name := cmp.Or(l.hint(c.Name, m.Point), l.hint(c.Name, "/var"+m.Point))
	known := func(s *site) bool {
		return s.Origin == storage.Origin ||
			s.Type != layout.Other && storage.Dev == s.Origin.Dev && layout.Within(storage.Path, s.Origin.Path)
	}
	wanted := slices.Contains(l.query.Loose.Follow, name) || m.ReadOnly && layout.IsStaticPod(l.query.UID)
	if !wanted || !m.Local() || l.volumes[name] != nil || slices.ContainsFunc(l.sites, known) {
		return
	}
	root, dir := l.wayTo(storage.Origin)
	if dir == "" {
		return
	}
	// The API may not have a static pod yet, and least of all while that is the API server.
	found := fact.Site{Type: layout.Other, Origin: storage.Origin, Dir: dir}
	found.Name = cmp.Or(name, strings.ReplaceAll(strings.Trim(m.Point, "/"), "/", "-"))
	if l.addSite(
		found,
		root,
	); slices.ContainsFunc(
		l.sites[:len(l.sites)-1],
		func(s *site) bool { return s.Name == name },
	) {
		l.sites[len(l.sites)-1].Name += "-" + path.Base(dir) // a further subPath of one volume
	}
}

// wayTo finds a path that crosses no network or FUSE mount, in the agent's own mounts or else in the node's.
func (l *podLook) wayTo(origin fact.Origin) (root, dir string) {
	in := func(table *mounts.Table) string {
		for _, dir := range table.PathsTo(origin) {
			if table.Origin(dir) == origin && table.Reachable("/", dir) {
				return dir
			}
		}
		return ""
	}
	if dir := in(l.pods.Mounts); dir != "" {
		return "/", dir
	}
	if l.hostMounts == nil {
		var err error
		if l.hostMounts, err = mounts.Read(l.Proc.Path(1, "mountinfo")); err != nil {
			l.warnUnread(err.Error())
			return "", ""
		}
	}
	return l.Proc.Path(1, "root"), in(l.hostMounts)
}

// pathOf is where the mount shows a file of its site, or "" if it does not.
func (m siteMount) pathOf(name string, single bool) string {
	if single {
		return m.Point
	} else if !layout.Within(name, m.part) {
		return ""
	}
	if at := path.Join(m.Point, name[len(m.part):]); m.in.table.Holding(at) == m.Mount {
		return at
	}
	return ""
}

// addMounts lists a site that has keys among its containers' mounts.
func (l *podLook) addMounts(s *site, place *fact.Place) {
	for _, m := range s.mounts {
		mount := fact.Mount{Volume: s.Name, Path: m.Point, Dev: m.Dev, Loose: true, Part: m.part}
		if m.unlinked {
			// A mount of one file keeps that file when another is renamed over it.
			key := cmp.Or(m.part, path.Base(s.Origin.Path))
			if _, followed := place.Files[key]; !followed {
				continue
			}
			cached := viewKey{m.in.ID, m.ID, m.Root}
			mount.Part, mount.SubPath, mount.View = "", key, l.before.views[cached]
			if mount.View == nil && m.in.table.Reachable("/", m.Point) && m.in.table.Holding("/").Local() &&
				l.mayReadThrough(m) {
				mount.View = l.view(m.in.First.PID, m.Point, deleted, key)
			}
			if mount.View != nil {
				l.views[cached] = mount.View
			}
		}
		m.in.Mounts = append(m.in.Mounts, mount)
	}
}
