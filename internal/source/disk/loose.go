package disk

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/digest"
	"github.com/mountsight/mountsight/internal/fact/loose"
)

// Limits on one look at a directory of loose files.
const (
	maxLooseEntries = 256
	maxLooseBytes   = 8 << 20
	maxLinks        = 8
)

// LooseDir is a directory that a pod can change while it is read. No call on it lets the kernel follow a link
// or enter a mount, and nothing is opened until it is known to be a regular file or a directory.
type LooseDir struct {
	fd     int
	reader contentReader
}

// OpenLoose opens a path that has no link in it, under the root of some process. The caller must close it.
func OpenLoose(root, dir string, key digest.Key) (*LooseDir, error) {
	top, err := unix.Open(root, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(top)
	fd, err := unix.Openat2(top, dir, &unix.OpenHow{
		Flags:   unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC,
		Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_SYMLINKS,
	})
	if err != nil {
		return nil, err
	}
	return &LooseDir{fd: fd, reader: contentReader{key: key, bytes: maxLooseBytes}}, nil
}

// Close releases the directory.
func (d *LooseDir) Close() { unix.Close(d.fd) }

func (d *LooseDir) open(name string, flags uint64) (int, error) {
	return unix.Openat2(d.fd, name, &unix.OpenHow{
		Flags:   flags | unix.O_NOFOLLOW | unix.O_CLOEXEC,
		Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS | unix.RESOLVE_NO_XDEV,
	})
}

func (d *LooseDir) lstat(name string) (stat unix.Stat_t, link string, err error) {
	fd, err := d.open(name, unix.O_PATH)
	if err != nil {
		return stat, "", err
	}
	defer unix.Close(fd)
	if err = unix.Fstat(fd, &stat); err != nil || stat.Mode&unix.S_IFMT != unix.S_IFLNK {
		return stat, "", err
	}
	target := make([]byte, unix.PathMax)
	n, err := unix.Readlinkat(fd, "", target)
	return stat, string(target[:max(n, 0)]), err
}

// Entry is what a name leads to.
type Entry struct {
	// Real is its path without links.
	Real string
	Stat unix.Stat_t
	// Above are the directories that were entered on the way, below the top.
	Above []unix.Stat_t
}

// IsDir says whether it is a directory.
func (e *Entry) IsDir() bool { return e.Stat.Mode&unix.S_IFMT == unix.S_IFDIR }

// IsSmallFile says whether it is a regular file that could be followed.
func (e *Entry) IsSmallFile() bool {
	return e.Stat.Mode&unix.S_IFMT == unix.S_IFREG && e.Stat.Size <= loose.MaxBytes
}

// Stamp names its version.
func (e *Entry) Stamp() fact.Stamp {
	return fact.Stamp{Inode: e.Stat.Ino, Changed: e.Stat.Ctim.Nano(), Size: e.Stat.Size}
}

var errLeaves = errors.New("a link leaves the volume, or there are too many")

// Find follows only the relative links that stay inside the directory.
func (d *LooseDir) Find(name string) (e Entry, err error) {
	for rest, links := strings.Split(name, "/"), 0; len(rest) > 0; {
		next := path.Join(".", e.Real, rest[0])
		stat, link, err := d.lstat(next)
		if rest = rest[1:]; err != nil {
			return Entry{}, err
		}
		if link == "" {
			if e.Real, e.Stat = next, stat; len(rest) > 0 {
				e.Above = append(e.Above, stat)
			}
			continue
		}
		steps := strings.Split(link, "/")
		if links++; links > maxLinks || path.IsAbs(link) || len(steps) > 2*loose.MaxDepth {
			return Entry{}, errLeaves
		}
		rest = append(steps, rest...)
	}
	return e, nil
}

// names lists a directory. It is false for one that is crowded.
func (d *LooseDir) names(dir string) (entries []os.DirEntry, ok bool) {
	fd, err := d.open(dir, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return nil, false
	}
	f := os.NewFile(uintptr(fd), dir)
	defer f.Close()
	entries, err = f.ReadDir(loose.MaxKeys + 1)
	return entries, (err == nil || errors.Is(err, io.EOF)) && len(entries) <= loose.MaxKeys
}

// Listing is the top of a directory tree.
type Listing struct {
	// Names are those of the files and links, the shallowest first.
	Names []string
	// Dirs has the inode of each directory that was found, and Listed those that were not crowded. The top is ".".
	Dirs   map[string]uint64
	Listed map[string]bool
}

// List leaves out what begins with "..", which is the inside of an atomic writer.
func (d *LooseDir) List() Listing {
	l := Listing{Dirs: map[string]uint64{}, Listed: map[string]bool{}}
	seen := 0
	for queue := []string{"."}; len(queue) > 0 && seen < maxLooseEntries; queue = queue[1:] {
		dir := queue[0]
		found, err := d.Find(dir)
		if err != nil || !found.IsDir() {
			continue
		}
		l.Dirs[dir] = found.Stat.Ino
		entries, ok := d.names(found.Real)
		if l.Listed[dir] = ok; !ok {
			continue
		}
		slices.SortFunc(entries, func(a, b os.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
		for _, entry := range entries {
			name, isLink := path.Join(dir, entry.Name()), entry.Type() == os.ModeSymlink
			if seen++; strings.HasPrefix(entry.Name(), "..") {
				continue
			}
			if isLink || entry.Type().IsRegular() {
				l.Names = append(l.Names, name)
			}
			if (isLink || entry.IsDir()) && strings.Count(name, "/") < loose.MaxDepth-1 {
				queue = append(queue, name)
			}
		}
	}
	return l
}

// ErrChanged means that a file is no longer the version that was found.
var ErrChanged = errors.New("it changed while being read")

// Read digests the version of a small file that Find has found. isText is false if that has a NUL in it.
func (d *LooseDir) Read(key string, e *Entry) (file fact.LooseFile, isText bool, err error) {
	handle, err := d.open(e.Real, unix.O_PATH)
	if err != nil {
		return file, false, ErrChanged
	}
	defer unix.Close(handle)
	unchanged := func() bool {
		var now Entry
		return unix.Fstat(handle, &now.Stat) == nil && now.IsSmallFile() && now.Stamp() == e.Stamp()
	}
	if !unchanged() {
		return file, false, ErrChanged
	}
	// O_NONBLOCK: its owner may hold a lease on it.
	f, err := os.OpenFile("/proc/self/fd/"+strconv.Itoa(handle), os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return file, false, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil || info.Size() != e.Stat.Size {
		return file, false, ErrChanged
	}
	d.reader.content = &fact.Content{Files: map[string]fact.File{}}
	if err := d.reader.readFile(f, key, info); err != nil || !unchanged() {
		return file, false, ErrChanged
	}
	var head [512]byte
	defer clear(head[:])
	n, _ := f.ReadAt(head[:], 0) // a short file ends sooner
	file.File, file.Unparsed = d.reader.content.Files[key], d.reader.content.Unparsed[key]
	return file, !bytes.Contains(head[:n], []byte{0}), nil
}
