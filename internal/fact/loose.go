package fact

import (
	"path"
	"strings"
	"time"

	"github.com/mountsight/mountsight/internal/fact/layout"
)

// A loose file is one that neither the kubelet nor its atomic writer writes, so that it has no generation.

// Stamp tells one version of a loose file from the others. A scan and an open find the same.
type Stamp struct {
	Inode uint64
	// Changed is its ctime, in nanoseconds of wall time.
	Changed, Size int64
}

// LooseOpened is a program's first open of one version of a small file that may be in a Place.
type LooseOpened struct {
	Caller
	Origin Origin
	Stamp  Stamp
	// BeingWritten is set if some process has it open for writing.
	BeingWritten bool
	Counter      Counter
}

// LooseQuery is what a scan must know to choose among loose files.
type LooseQuery struct {
	// Follow names the volumes that the pod has asked for, and Shared those that its spec gives to several containers.
	Follow, Shared []string
	// Known has the keys that are followed already, by their place.
	Known map[Origin][]string
	// Opened are files that a container has opened and did not write. Skipped have shown that they are no configuration.
	Opened, Skipped map[Origin]bool
	// InGeneration are files that were opened in what looks like the work of an atomic writer.
	InGeneration map[Inode]bool
	// SeenSince is since when no container has written a file unseen.
	SeenSince time.Time
}

// Site is a volume, or the mounted part of one, that can hold loose files.
type Site struct {
	Name string
	Type layout.VolumeType
	// Origin is a directory, or the one file that is mounted. Dir is its path on the node.
	Origin Origin
	Dir    string
	// Shared is set if several containers have it, and Asked if the pod's annotation names it.
	Shared, Asked bool
}

// KeyOf names a file within the site.
func (s *Site) KeyOf(file Origin) (key string, inside bool) {
	if file.Dev != s.Origin.Dev || !layout.Within(file.Path, s.Origin.Path) {
		return "", false
	} else if file.Path == s.Origin.Path {
		return path.Base(file.Path), true
	}
	return strings.TrimPrefix(file.Path[len(s.Origin.Path):], "/"), true
}

// Place is what a scan found at a site.
type Place struct {
	Site
	Root Inode
	// Files is nil if the scan did not look, since no running container has the site or nothing speaks for it.
	Files map[string]LooseFile
}

// LooseFile is a key as a scan found it.
type LooseFile struct {
	// File is zero if Unsettled is set: somebody seems to be in the middle of writing it, or it may not be read.
	File
	Unsettled bool
	Unparsed  string
	Stamp     Stamp
	// ChangedAt is its ctime, and WrittenAt its mtime.
	ChangedAt, WrittenAt time.Time
}
