package disk

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/pkg/api"
)

// Volume is a VolumeScan with what it takes to recognise the volume from inside
// a container, and to read each version only once.
type Volume struct {
	fact.VolumeScan
	Origin fact.Origin
	Memory bool
	dir    string
	// inodes are those of Content's files, in the keys' order.
	inodes []uint64
	// The modification times of the volume and its generation, once they are
	// old enough that a change could not share them.
	rootTime, generationTime time.Time
	// lostFiles is set once the current generation has been seen to shrink.
	lostFiles bool
}

// timeGrain is coarser than the timestamps of any filesystem that holds volumes.
const timeGrain = 20 * time.Millisecond

var errSwapped = errors.New("it was replaced while being read")

// Volume reads one volume, reusing what is unchanged since previous. It returns
// nil for a directory that is not one of ours. With a refusal it reads no file, and gives that as the reason.
func (p *Pods) Volume(pod string, dir VolumeDir, previous *Volume, refusal error) *Volume {
	kind := layout.TypeOf(dir.Plugin)
	if kind == "" {
		return nil
	}
	relative := kind.Dir(pod, dir.Name)
	path := p.path(relative)
	v := &Volume{
		VolumeScan: fact.VolumeScan{Name: dir.Name, Type: kind},
		Origin:     p.Mounts.Origin(path), Memory: p.Mounts.Holding(path).FSType == "tmpfs", dir: path,
	}
	if kind == layout.CSI && (!v.Memory || p.Mounts.At(path) == nil) || !p.Reachable(relative) {
		return nil
	}
	if previous == nil || previous.Origin != v.Origin {
		previous = &Volume{}
	}
	p.Watch(path)
	if refusal != nil {
		v.Unread = refusal.Error()
		return v
	}
	err := errSwapped
	for try := 0; try < 3 && errors.Is(err, errSwapped); try++ {
		err = p.readVolume(v, previous)
	}
	switch {
	case IsGone(err), kind == layout.CSI && err == nil && v.Content == nil:
		return nil
	case err != nil:
		v.Content, v.Fault, v.Unread = nil, "", cause(err)
	}
	return v
}

func cause(err error) string {
	if pathErr := (*fs.PathError)(nil); errors.As(err, &pathErr) {
		return pathErr.Err.Error()
	}
	return err.Error()
}

func (p *Pods) readVolume(v, previous *Volume) error {
	info, err := os.Lstat(v.dir)
	if err != nil {
		return err
	} else if !info.IsDir() {
		return syscall.ENOTDIR
	}
	v.Root = fact.Inode{Dev: v.Origin.Dev, Number: InodeOf(info)}
	v.rootTime = settled(info)
	if previous.Content != nil && previous.Root == v.Root && info.ModTime().Equal(previous.rootTime) {
		generation, err := os.Lstat(v.dir + "/" + previous.Content.Generation)
		if err == nil && generation.ModTime().Equal(previous.generationTime) {
			*v = *previous
			return nil
		}
	}

	root, err := os.OpenRoot(v.dir)
	if err != nil {
		return err
	}
	defer root.Close()
	v.Content, v.Fault, v.FaultAt = nil, "", ""
	generation, err := root.Readlink(layout.DataLink)
	if IsGone(err) || errors.Is(err, syscall.EINVAL) {
		return v.checkUnwritten(root)
	} else if err != nil {
		return err
	}
	err = p.readGeneration(root, generation, v, previous)
	// The old generation is deleted as soon as it is replaced.
	if again, _ := root.Readlink(layout.DataLink); again != generation {
		return errSwapped
	}
	if IsGone(err) {
		v.Content, v.Fault, v.FaultAt = nil, api.DanglingData, layout.DataLink
		return nil
	} else if err != nil {
		return err
	}
	if link, err := root.Lstat(layout.DataLink); err == nil {
		v.SwappedAt = p.Clock.FromWall(time.Unix(statOf(link).Ctim.Unix()))
	}
	return v.checkLinks()
}

func settled(info fs.FileInfo) time.Time {
	if time.Since(info.ModTime()).Abs() < timeGrain {
		return time.Time{}
	}
	return info.ModTime()
}

func (p *Pods) readGeneration(root *os.Root, generation string, v, previous *Volume) error {
	if strings.Contains(generation, "/") {
		if _, err := root.Stat(layout.DataLink); IsGone(err) {
			return err
		}
		return errors.New("..data does not point to a directory of the volume")
	}
	info, err := root.Lstat(generation)
	if err != nil {
		return err
	} else if !info.IsDir() {
		return syscall.ENOTDIR
	}
	v.generationTime = info.ModTime()
	same := previous.Content != nil && previous.Content.Generation == generation
	if same && v.generationTime.Equal(previous.generationTime) {
		v.Content, v.inodes, v.lostFiles = previous.Content, previous.inodes, previous.lostFiles
		return nil
	}
	v.Content, err = ReadContent(root, generation, "", p.Key)
	if err != nil {
		return err
	}
	v.Content.Generation, v.inodes = generation, p.sharing.share(v.Content)
	v.lostFiles = same && (previous.lostFiles || len(v.Content.Files) < len(previous.Content.Files))
	return nil
}

// checkUnwritten looks at a volume without ..data, which is normal until the first write.
func (v *Volume) checkUnwritten(root *os.Root) error {
	entries, err := Entries(v.dir)
	for _, entry := range entries {
		if entry.Name() == layout.TmpLink {
			v.Fault, v.FaultAt = api.LeftoverTmpLink, layout.TmpLink
			break
		}
		if target, _ := root.Readlink(entry.Name()); strings.HasPrefix(target, layout.DataLink+"/") {
			v.Fault, v.FaultAt = api.DanglingData, layout.DataLink
		}
	}
	return err
}

func (v *Volume) checkLinks() error {
	entries, err := Entries(v.dir)
	if err != nil {
		return err
	}
	isLink := make(map[string]bool, len(entries))
	// Where the pod mounts another volume over a directory of keys, the kubelet makes a directory for it.
	isMountPoint := map[string]bool{}
	for _, entry := range entries {
		name := entry.Name()
		// The kubelet never replaces a directory that it made for a subPath to a key that was absent.
		isLink[name] = entry.Type() == fs.ModeSymlink
		_, isFile := v.Content.Files[name]
		_, isDir := v.Content.Dirs[name]
		if isDir && entry.IsDir() {
			isMountPoint[name] = true
		}
		// A dropped key's link that outlives it does no harm. One whose file was deleted does.
		dangles := isLink[name] && !strings.HasPrefix(name, "..") && !isFile && !isDir
		if dangles && !v.Content.Partial && (v.lostFiles || len(v.Content.Files) == 0) {
			v.Fault, v.FaultAt = api.DanglingData, name
		}
	}
	if _, present := isLink[layout.TmpLink]; present {
		v.Fault, v.FaultAt = api.LeftoverTmpLink, layout.TmpLink
	}
	for key := range v.Content.Files {
		top, _, _ := strings.Cut(key, "/")
		if !isLink[top] && !isMountPoint[top] && (v.Fault == "" || v.Fault == api.KeyLinkMissing && top < v.FaultAt) {
			v.Fault, v.FaultAt = api.KeyLinkMissing, top
		}
	}
	return nil
}

// Places says what each inode inside the volume is, as the target of a watch.
func (v *Volume) Places() map[uint64]fact.Watch {
	if v.Content == nil {
		return nil
	}
	places := map[uint64]fact.Watch{}
	inGeneration := fact.Watch{Target: fact.OnGeneration, Generation: v.Content.Generation}
	entries, _ := Entries(v.dir) // if it is gone, so are its links
	for _, entry := range entries {
		if entry.Type() != fs.ModeSymlink {
			continue
		}
		if info, err := entry.Info(); err == nil && entry.Name() == layout.DataLink {
			places[InodeOf(info)] = inGeneration
		} else if err == nil {
			places[InodeOf(info)] = fact.Watch{Target: fact.OnKeyLink, Key: entry.Name()}
		}
	}
	for key, inode := range v.Content.Dirs {
		inGeneration.Key = key
		places[inode] = inGeneration
	}
	for i, key := range slices.Sorted(maps.Keys(v.Content.Files)) {
		inGeneration.Key = key
		places[v.inodes[i]] = inGeneration
	}
	return places
}

// Space looks for the reason that a write to a volume on disk might have failed.
// The volume itself has been torn down by then, so it asks the pod's directory.
func (p *Pods) Space(pod, volume string) fact.Space {
	space := fact.Space{Pod: pod, Volume: volume}
	var stat unix.Statfs_t
	if p.Reachable(pod) && unix.Statfs(p.path(pod), &stat) == nil {
		space.Full = stat.Bavail*uint64(stat.Bsize) < maxFileBytes
	}
	return space
}
