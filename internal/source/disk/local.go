package disk

import (
	"path"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/layout"
)

// LocalVolume reads the project ID of a local persistent volume's top directory, and nothing inside it.
// It returns nil for any other volume, and for one without an ID.
func (p *Pods) LocalVolume(pod string, dir VolumeDir) *fact.LocalVolume {
	relative := dir.Path(pod)
	if dir.Plugin != layout.PluginPrefix+"local-volume" || p.Mounts.At(p.path(relative)) == nil {
		return nil
	}
	project := p.project(relative)
	if project.ID == 0 {
		return nil
	}
	return &fact.LocalVolume{Name: dir.Name, Origin: p.Mounts.Origin(p.path(relative)), ID: project.ID}
}

// ProjectBelow reads the project ID of a directory that is reached through the mount at point.
func ProjectBelow(point, relative string) (id uint32, readable bool) {
	return projectID(point, path.Join(point, relative))
}
