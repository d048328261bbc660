// Package disk reads the kubelet's pod directories. It writes nothing, holds
// nothing open, and enters other volumes only as loose.go does.
package disk

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/mountsight/mountsight/internal/fact/clock"
	"github.com/mountsight/mountsight/internal/fact/digest"
	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/internal/source/mounts"
)

// maxListed bounds any one directory listing.
const maxListed = 16384

// Pods is a view of the pods directory under one mount table.
type Pods struct {
	// Dir is the pods directory, with links resolved.
	Dir    string
	Mounts *mounts.Table
	Clock  *clock.Clock
	Key    digest.Key
	// Watch is given each directory just before it is read, so that no change
	// can fall between the two.
	Watch func(dir string)

	sharing sharing
}

// List names the pod directories.
func (p *Pods) List() ([]string, error) {
	p.Watch(p.Dir)
	return Subdirs(p.Dir)
}

// VolumeDir is an entry of a pod's volumes/PLUGIN directory.
type VolumeDir struct{ Plugin, Name string }

// Path is the directory's place under the pods directory.
func (v VolumeDir) Path(pod string) string { return pod + "/volumes/" + v.Plugin + "/" + v.Name }

// VolumeDirs lists a pod's volumes of every kind.
func (p *Pods) VolumeDirs(pod string) ([]VolumeDir, error) {
	p.Watch(p.path(pod))
	plugins, err := p.watchAndList(pod + "/volumes")
	if err != nil {
		return nil, err
	}
	var dirs []VolumeDir
	for _, plugin := range plugins {
		names, err := p.watchAndList(pod + "/volumes/" + plugin)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			dirs = append(dirs, VolumeDir{plugin, name})
		}
	}
	return dirs, nil
}

func (p *Pods) watchAndList(relative string) ([]string, error) {
	if !p.Reachable(relative) {
		return nil, nil
	}
	p.Watch(p.path(relative))
	names, err := Subdirs(p.path(relative))
	if IsGone(err) {
		return nil, nil
	}
	return names, err
}

func (p *Pods) path(relative string) string { return p.Dir + "/" + relative }

// Reachable says whether a path can be touched without crossing a network or FUSE mount.
func (p *Pods) Reachable(relative string) bool { return p.Mounts.Reachable(p.Dir, p.path(relative)) }

// MountsUnder lists the mounts in a pod's directory.
func (p *Pods) MountsUnder(pod string) []*mounts.Mount {
	dir := p.path(pod)
	var found []*mounts.Mount
	for _, m := range p.Mounts.All {
		if layout.Within(m.Point, dir) {
			found = append(found, m)
		}
	}
	return found
}

// Entries lists a directory by name, without a stat of anything in it.
func Entries(dir string) ([]fs.DirEntry, error) {
	f, err := os.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	entries, err := f.ReadDir(maxListed)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries, err
}

// Subdirs names the directories in dir.
func Subdirs(dir string) ([]string, error) {
	entries, err := Entries(dir)
	names := make([]string, 0, len(entries))
	for _, entry := range entries {
		if entry.IsDir() && entry.Name() != "lost+found" {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

// IsGone says whether err means that a file or process went away.
func IsGone(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ESRCH)
}
