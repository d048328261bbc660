package inspect

import (
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/internal/source/disk"
	"github.com/mountsight/mountsight/internal/source/mounts"
)

// deleted ends the root of a mount whose source has been unlinked.
const deleted = "//deleted"

// viewKey identifies what a mount holds: it changes only when its source is unlinked.
type viewKey struct {
	container string
	mount     int
	root      string
}

// mountsOf finds the pod's volumes in a container's mount table.
func (l *podLook) mountsOf(c *fact.ContainerScan, table *mounts.Table) []fact.Mount {
	var found []fact.Mount
	var strays []*mounts.Mount
	for _, m := range table.All {
		// The first two are seen through a hostPath mount of the kubelet's root.
		if strings.Contains(m.Point, "/volumes/"+layout.PluginPrefix) ||
			strings.Contains(m.Point, "/volume-subpaths/") ||
			table.At(m.Point) != m {
			continue
		}
		volume, inside, gone := l.sourceOf(m)
		if seen := l.hint(c.ID, m.Point); seen != "" && seen != volume {
			volume, inside, gone = seen, m.Root, true
		} else if volume == "" {
			if l.mayBeStray(m) {
				strays = append(strays, m)
			}
			continue
		}
		if mount, ok := l.describe(c, table, m, inside, gone); ok {
			mount.Volume = volume
			found = append(found, mount)
		}
	}
	for _, m := range strays {
		if mount, _ := l.describe(c, table, m, m.Root, true); mount.View != nil && mount.View.Generation != "" {
			mount.Volume = l.ownerOf(c, mount, found)
			if mount.Volume != "" {
				found = append(found, mount)
			}
		}
	}
	return found
}

// maxStorage bounds the other mounts that are kept of one container.
const maxStorage = 64

// runtimeMounts are what the runtime gives every container. /dev/shm is shared, but holds no configuration.
var runtimeMounts = []string{"/dev", "/proc", "/sys", "/etc/hosts", "/etc/hostname", "/etc/resolv.conf"}

// storageOf lists the mounts in which a container could find another container's copy of a key.
func storageOf(table *mounts.Table, volumes []fact.Mount) (storage []fact.Storage) {
	for _, m := range table.All {
		ofRuntime := slices.ContainsFunc(runtimeMounts, func(dir string) bool { return layout.Within(m.Point, dir) })
		isVolume := slices.ContainsFunc(volumes, func(volume fact.Mount) bool { return volume.Path == m.Point })
		if m.Point != "/" && !ofRuntime && !isVolume && len(storage) < maxStorage {
			root := strings.Clone(strings.TrimSuffix(m.Root, deleted))
			origin := fact.Origin{Dev: m.Dev, Path: root}
			storage = append(storage, fact.Storage{Origin: origin, Point: strings.Clone(m.Point)})
		}
	}
	return storage
}

// sourceOf finds the volume that a mount was made from, and the path inside it.
// gone is set if the mount is of the volume's directory and that was deleted.
func (l *podLook) sourceOf(m *mounts.Mount) (volume, inside string, gone bool) {
	root, gone := strings.CutSuffix(m.Root, deleted)
	for _, v := range l.volumes {
		if m.Dev == v.Origin.Dev && layout.Within(root, v.Origin.Path) {
			return v.Name, strings.TrimPrefix(root, v.Origin.Path), gone
		}
	}
	// While the kubelet keeps failing to write a volume, its directory does not exist.
	if at := strings.Index(root, "/"+l.query.UID+"/volumes/"); at >= 0 && gone {
		if place, _ := layout.Parse(root[at:]); place.Type.BuiltIn() {
			return place.Volume, place.Inside, true
		}
	}
	return "", "", false
}

// mayBeStray says whether a mount could be a volume's tmpfs that the kubelet has unmounted.
func (l *podLook) mayBeStray(m *mounts.Mount) bool {
	system := slices.ContainsFunc([]string{"/dev", "/proc", "/sys"},
		func(dir string) bool { return layout.Within(m.Point, dir) })
	return m.FSType == "tmpfs" && !system && !slices.ContainsFunc(l.pods.Mounts.All, func(host *mounts.Mount) bool {
		return host.Dev == m.Dev && host.Root == m.Root
	})
}

func (l *podLook) hint(container, point string) string {
	for _, hint := range l.query.Mounts {
		if hint.Container == container && hint.Path == point {
			return hint.Volume
		}
	}
	return ""
}

// ownerOf guesses whose tmpfs a stray was: the volume that the spec mounts
// there, or else the one that the container lacks and that shares the most keys.
func (l *podLook) ownerOf(c *fact.ContainerScan, stray fact.Mount, found []fact.Mount) string {
	// Under /var/run, which is usually a link, the spec and the kernel name a path differently.
	for _, point := range []string{stray.Path, "/var" + stray.Path} {
		if v := l.volumes[l.hint(c.Name, point)]; v != nil && v.Memory && v.Content != nil {
			return v.Name
		}
	}
	owner, best := "", 0
	for _, name := range slices.Sorted(maps.Keys(l.volumes)) {
		v := l.volumes[name]
		mounted := slices.ContainsFunc(found,
			func(m fact.Mount) bool { return m.Volume == name && m.SubPath == stray.SubPath && !m.Detached })
		if !v.Memory || v.Content == nil || mounted {
			continue
		}
		score := 0
		for key, file := range stray.View.Files {
			if current, ok := v.Content.Files[key]; ok && current.Digest == file.Digest {
				score += 3
			} else if ok {
				score += 2
			}
		}
		if score > best {
			owner, best = name, score
		}
	}
	return owner
}

// describe says what kind of mount m is, given its path inside its volume.
func (l *podLook) describe(
	c *fact.ContainerScan, table *mounts.Table, m *mounts.Mount, inside string, gone bool,
) (fact.Mount, bool) {
	mount := fact.Mount{Path: m.Point, Dev: m.Dev}
	_, generation, key, isSubPath := layout.CutGeneration(strings.TrimSuffix(inside, deleted))
	switch {
	case isSubPath && key == "":
		mount.SubPath = layout.DataLink
	case isSubPath:
		mount.SubPath = key
	case gone:
		mount.Detached = true
	default:
		// A subPath that names no key is a directory that the kubelet made for it.
		return mount, strings.Trim(inside, "/") == ""
	}

	if l.refusal() != nil {
		return mount, true
	}
	cached := viewKey{c.ID, m.ID, m.Root}
	// A teardown may still be emptying a directory, but a file's bytes are fixed.
	if view := l.before.views[cached]; view != nil && (len(view.Dirs) == 0 || l.sameListing(c, m, view)) {
		mount.View = view
	} else if table.Reachable("/", m.Point) && table.Holding("/").Local() {
		mount.View = l.view(c.First.PID, m.Point, generation, key)
	}
	if mount.View != nil {
		l.views[cached] = mount.View
		l.files += len(mount.View.Files)
	}
	return mount, true
}

// sameListing says whether the files of a view are all still there.
func (l *podLook) sameListing(c *fact.ContainerScan, m *mounts.Mount, view *fact.Content) bool {
	entries, err := disk.Entries(l.Proc.Path(c.First.PID, "root"+m.Point))
	return err == nil && (len(entries) == 0) == (len(view.Files) == 0)
}

// view reads a mount through the container's own root. Without a generation, it
// is a whole volume.
func (l *podLook) view(pid int, point, generation, key string) *fact.Content {
	root, err := os.OpenRoot(l.Proc.Path(pid, "root"))
	if err != nil {
		l.warnUnread(err.Error())
		return nil
	}
	defer root.Close()
	name := path.Clean("./" + point)
	if generation == "" {
		generation, err = root.Readlink(path.Join(name, layout.DataLink))
		if err == nil && !layout.IsGeneration(generation) {
			return nil
		}
		name = path.Join(name, generation)
	}
	var content *fact.Content
	if err == nil {
		content, err = disk.ReadContent(root, name, key, l.Key)
	}
	if _, gone := l.Proc.Stat(pid); disk.IsGone(err) && gone == nil {
		return &fact.Content{Dirs: map[string]uint64{key: 0}, Generation: generation}
	} else if err != nil {
		l.warnUnread(err.Error())
		return nil
	}
	content.Generation = generation
	return content
}
