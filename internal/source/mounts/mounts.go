// Package mounts answers questions about paths from a mount table, so that
// nobody has to touch a filesystem that might hang.
package mounts

import (
	"errors"
	"io"
	"os"
	"path"
	"strings"
	"sync"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/layout"
)

// maxBytes bounds a mount table; the kernel's default allows 100,000 mounts.
const maxBytes = 32 << 20

// Mount is one line of mountinfo.
type Mount struct {
	ID  int
	Dev fact.Dev
	// Root is the part of the filesystem that is mounted, and Point where.
	Root, Point    string
	FSType, Source string
	NoAtime        bool
	ReadOnly       bool
}

// Local says whether a call on the mount is sure to return.
func (m *Mount) Local() bool {
	switch m.FSType {
	case "", "tmpfs", "ramfs", "rootfs", "ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "bcachefs", "overlay":
		return true
	default:
		return false
	}
}

// Table is a mount namespace as one process sees it. It does not change.
type Table struct {
	All     []*Mount
	byPoint map[string]*Mount
}

// Read parses a mountinfo file.
func Read(file string) (*Table, error) {
	f, err := os.Open(file)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return Parse(f)
}

// Parse reads mountinfo text.
func Parse(text io.Reader) (*Table, error) {
	lines, err := mountinfo.GetMountsFromReader(io.LimitReader(text, maxBytes), nil)
	if err != nil {
		return nil, err
	}
	t := &Table{byPoint: make(map[string]*Mount, len(lines))}
	for _, line := range lines {
		m := &Mount{
			ID: line.ID, Dev: fact.NewDev(line.Major, line.Minor), Root: line.Root, Point: line.Mountpoint,
			FSType: line.FSType, Source: line.Source, NoAtime: strings.Contains(line.Options, "noatime"),
			ReadOnly: strings.HasPrefix(line.Options, "ro"),
		}
		t.All = append(t.All, m)
		t.byPoint[m.Point] = m
	}
	return t, nil
}

// At returns the topmost mount at exactly this point, or nil.
func (t *Table) At(point string) *Mount { return t.byPoint[point] }

// Holding returns the mount that holds a clean absolute path.
func (t *Table) Holding(p string) *Mount {
	for ; ; p = path.Dir(p) {
		if m := t.byPoint[p]; m != nil {
			return m
		}
		if p == "/" || p == "." {
			return &Mount{Root: "/", Point: "/"} // a chroot hides its own mount
		}
	}
}

// Reachable says whether every mount below top on the way to p is local.
func (t *Table) Reachable(top, p string) bool {
	for ; len(p) > max(len(top), 1); p = path.Dir(p) {
		if m := t.byPoint[p]; m != nil && !m.Local() {
			return false
		}
	}
	return true
}

// Origin locates a clean absolute path.
func (t *Table) Origin(p string) fact.Origin {
	m := t.Holding(p)
	return fact.Origin{Dev: m.Dev, Path: path.Join(m.Root, strings.TrimPrefix(p, m.Point))}
}

// PathsTo lists every path that shows the origin.
func (t *Table) PathsTo(origin fact.Origin) []string {
	var paths []string
	for _, m := range t.All {
		if m.Dev == origin.Dev && layout.Within(origin.Path, m.Root) {
			paths = append(paths, path.Join(m.Point, strings.TrimPrefix(origin.Path, m.Root)))
		}
	}
	return paths
}

// Own is the agent's mount table, reread only when the kernel says that it
// changed. It is safe for concurrent use.
type Own struct {
	mu    sync.Mutex
	fd    int
	table *Table
}

const ownFile = "/proc/self/mountinfo"

// OpenOwn starts to follow the agent's mount table.
func OpenOwn() (*Own, error) {
	// Not an os.File: Go's poller would consume the change notifications.
	fd, err := unix.Open(ownFile, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: ownFile, Err: err}
	}
	return &Own{fd: fd}, nil
}

// Close releases the descriptor. The table then stays as it is.
func (o *Own) Close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	unix.Close(o.fd)
	o.fd = -1
}

// Table returns the same pointer for as long as nothing has changed.
func (o *Own) Table() (*Table, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	changed, err := unix.Poll([]unix.PollFd{{Fd: int32(o.fd), Events: unix.POLLPRI}}, 0)
	if o.table == nil || changed > 0 || errors.Is(err, unix.EINTR) {
		o.table, err = Read(ownFile)
	}
	return o.table, err
}

// Forget makes the next Table read afresh. The kernel announces no change when a mount moves with a renamed directory.
func (o *Own) Forget() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.fd >= 0 {
		o.table = nil
	}
}

// Device finds the filesystem mounted from a block device, or returns 0.
func (o *Own) Device(source string) fact.Dev {
	if table, err := o.Table(); err == nil {
		for _, m := range table.All {
			if m.Source == source {
				return m.Dev
			}
		}
	}
	return 0
}
