package inspect

import (
	"path"
	"strings"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/internal/source/disk"
	"github.com/mountsight/mountsight/internal/source/mounts"
)

// readLocalVolumes keeps those whose project ID is their own. Many may inherit one from the directory that holds them all.
func (l *podLook) readLocalVolumes(dirs []disk.VolumeDir) {
	for _, dir := range dirs {
		if v := l.pods.LocalVolume(l.query.UID, dir); v != nil && l.ownsProject(v) {
			l.local = append(l.local, *v)
		}
	}
}

// ownsProject looks at the directory above through the node's first process, since the agent may have no mount of it.
func (l *podLook) ownsProject(v *fact.LocalVolume) bool {
	if v.Origin.Path == "/" {
		return true
	}
	host, err := mounts.Read(l.Proc.Path(1, "mountinfo"))
	if err != nil {
		return false
	}
	above := path.Dir(v.Origin.Path)
	for _, m := range host.All {
		if m.Dev == v.Origin.Dev && layout.Within(above, m.Root) && host.At(m.Point) == m &&
			host.Reachable("/", m.Point) {
			point := strings.TrimSuffix(l.Proc.Path(1, "root"+m.Point), "/")
			id, readable := disk.ProjectBelow(point, strings.TrimPrefix(above, m.Root))
			return readable && id != v.ID
		}
	}
	return false
}

// placeLocalVolumes notes where a container has them, which is all that ties one to a claim in the pod's spec.
func (l *podLook) placeLocalVolumes(container string, table *mounts.Table) {
	for i := range l.local {
		v := &l.local[i]
		for _, m := range table.All {
			if m.Dev == v.Origin.Dev && layout.Within(m.Root, v.Origin.Path) {
				v.Mounts = append(v.Mounts, fact.MountHint{Container: container, Path: strings.Clone(m.Point)})
			}
		}
	}
}
