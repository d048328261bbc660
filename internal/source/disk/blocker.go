package disk

import (
	"io/fs"
	"path"
	"strings"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/pkg/api"
)

// Blocker finds what would stop the kubelet's sweep from removing a pod's
// directory. The sweep unmounts nothing and deletes no file among the volumes.
func (p *Pods) Blocker(pod string) *fact.Blocker {
	if blocker := p.mounted(pod); blocker != nil {
		return blocker
	}
	// With no mount under the pod, nothing below can hang or enter a live volume.
	var found []*fact.Blocker
	p.eachAtDepth(pod+"/volumes", 2, func(relative string, entry fs.DirEntry, depth int) {
		found = append(found, p.volumeBlocker(relative, entry, depth))
	})
	p.eachAtDepth(pod+"/volume-subpaths", 3, func(relative string, entry fs.DirEntry, depth int) {
		switch {
		case !entry.IsDir() && depth == 3:
			found = append(found, &fact.Blocker{Cause: api.SubPathFile, Path: relative})
		case !entry.IsDir():
			found = append(found, &fact.Blocker{Cause: api.NotEmpty, Path: relative})
		case p.firstIn(relative) != "":
			found = append(found, &fact.Blocker{Cause: api.NotEmpty, Path: p.firstIn(relative), Data: true})
		}
	})
	worst := &fact.Blocker{Path: pod}
	for _, blocker := range found {
		if blocker != nil && rank(blocker) > rank(worst) {
			worst = blocker
		}
	}
	return worst
}

// rank puts first what a careless removal would destroy, then the most specific.
func rank(b *fact.Blocker) int {
	switch {
	case b.Data:
		return 4
	case b.Cause == api.SubPathFile:
		return 3
	case b.Cause == api.CSIMetadata:
		return 2
	case b.Cause != "":
		return 1
	default:
		return 0
	}
}

func (p *Pods) mounted(pod string) *fact.Blocker {
	var worst *fact.Blocker
	for _, m := range p.MountsUnder(pod) {
		relative := strings.TrimPrefix(m.Point, p.Dir+"/")
		place, _ := layout.Parse(relative)
		kubeletsCopy := place.Type.BuiltIn() && m.FSType == "tmpfs"
		if worst == nil || !worst.Data && !kubeletsCopy {
			worst = &fact.Blocker{Cause: api.StillMounted, Path: relative, FSType: m.FSType, Data: !kubeletsCopy}
		}
	}
	return worst
}

// eachAtDepth visits the entries that are depth levels below dir, and any file above them.
func (p *Pods) eachAtDepth(dir string, depth int, visit func(relative string, entry fs.DirEntry, depth int)) {
	var descend func(dir string, level int)
	descend = func(dir string, level int) {
		entries, _ := Entries(p.path(dir)) // what is gone blocks nothing
		for _, entry := range entries {
			if relative := dir + "/" + entry.Name(); entry.IsDir() && level < depth {
				descend(relative, level+1)
			} else {
				visit(relative, entry, level)
			}
		}
	}
	descend(dir, 1)
}

func (p *Pods) volumeBlocker(relative string, entry fs.DirEntry, depth int) *fact.Blocker {
	plugin := path.Base(path.Dir(relative))
	switch {
	case !entry.IsDir() || depth < 2:
		return &fact.Blocker{Cause: api.NotEmpty, Path: relative}
	case layout.TypeOf(plugin) == layout.CSI:
		if data := p.firstIn(relative + "/mount"); data != "" {
			return &fact.Blocker{Cause: api.NotEmpty, Path: data, Data: true}
		}
		entries, _ := Entries(p.path(relative))
		for _, inner := range entries {
			if inner.Name() == "vol_data.json" {
				return &fact.Blocker{Cause: api.CSIMetadata, Path: relative + "/vol_data.json"}
			}
		}
		for _, inner := range entries {
			if !inner.IsDir() {
				return &fact.Blocker{Cause: api.NotEmpty, Path: relative + "/" + inner.Name()}
			}
		}
		return nil
	case layout.IsEphemeral(plugin) && layout.TypeOf(plugin) == "":
		// An emptyDir is not ours to list. The kubelet would have removed an empty one.
		return &fact.Blocker{Cause: api.NotEmpty, Path: relative}
	}
	if file := p.firstFileIn(relative); file != "" {
		return &fact.Blocker{Cause: api.NotEmpty, Path: file, Data: !layout.IsEphemeral(plugin)}
	}
	return nil
}

func (p *Pods) firstIn(relative string) string {
	if entries, _ := Entries(p.path(relative)); len(entries) > 0 {
		return relative + "/" + entries[0].Name()
	}
	return ""
}

// firstFileIn looks inside a generation too, since a failed teardown leaves
// there the one file that it could not delete.
func (p *Pods) firstFileIn(relative string) string {
	first := p.firstIn(relative)
	if layout.IsGeneration(path.Base(first)) {
		if inner := p.firstIn(first); inner != "" {
			return inner
		}
	}
	return first
}
