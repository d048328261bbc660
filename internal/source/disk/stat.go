package disk

import (
	"io/fs"
	"os"
	"strings"
	"syscall"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/layout"
)

// maxStatKeys bounds the keys of one volume whose polling can be seen.
const maxStatKeys = 32

// StatTargets lists what a program could poll with stat: the volume, ..data, and its first keys and their links.
func (v *Volume) StatTargets() (targets []fact.StatTarget) {
	if v.Content == nil {
		return nil
	}
	add := func(name string, keyLink bool) {
		// What has gone will be listed again by the scan that its swap causes.
		if info, err := os.Lstat(v.dir + "/" + name); err == nil && (!keyLink || info.Mode().Type() == fs.ModeSymlink) {
			targets = append(targets, StatTargetOf(info, keyLink))
		}
	}
	add(".", false)
	add(layout.DataLink, false)
	keys := 0
	for key := range v.Content.Files {
		if keys++; keys > maxStatKeys {
			break
		}
		top, _, _ := strings.Cut(key, "/")
		add(top, true)
		add(v.Content.Generation+"/"+key, false)
	}
	return targets
}

// StatTargetOf keeps what identifies a file in a result of stat.
func StatTargetOf(info fs.FileInfo, keyLink bool) fact.StatTarget {
	stat := info.Sys().(*syscall.Stat_t)
	return fact.StatTarget{Dev: stat.Dev, Inode: stat.Ino, ModTime: stat.Mtim.Sec, KeyLink: keyLink}
}
