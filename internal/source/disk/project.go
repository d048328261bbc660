package disk

import (
	"path"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/layout"
)

// Projects reads the project IDs of a pod's directory and of the volumes whose
// storage is the kubelet's own.
func (p *Pods) Projects(pod string, dirs []VolumeDir) []fact.Project {
	projects := []fact.Project{p.project(pod)}
	for _, dir := range dirs {
		if layout.IsEphemeral(dir.Plugin) {
			projects = append(projects, p.project(dir.Path(pod)))
		}
	}
	return projects
}

func (p *Pods) project(relative string) fact.Project {
	dir := p.path(relative)
	mount := p.Mounts.Holding(dir)
	project := fact.Project{Path: relative, Dev: mount.Dev}
	if mount.FSType != "xfs" && mount.FSType != "ext4" || !p.Reachable(relative) {
		return project
	}
	project.ID, project.Readable = projectID(mount.Point, dir)
	if project.ID != 0 && mount.Point != dir {
		project.Inherited, _ = projectID(mount.Point, path.Dir(dir))
	}
	return project
}

// fsxattr is from linux/fs.h.
type fsxattr struct {
	flags, extentSize, extents, projectID, cowExtentSize uint32
	_                                                    [8]byte
}

const fsIOCFSGetXattr = 0x801c581f

// openWithin opens a directory without leaving the mount at point. The mount
// table may be out of date, and a mount that was made since could hang the open.
func openWithin(point, dir string) (int, error) {
	top, err := unix.Open(point, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	defer unix.Close(top)
	return unix.Openat2(top, path.Join(".", strings.TrimPrefix(dir, point)), &unix.OpenHow{
		Flags: unix.O_RDONLY | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_XDEV,
	})
}

func projectID(point, dir string) (uint32, bool) {
	fd, err := openWithin(point, dir)
	if err != nil {
		return 0, false
	}
	defer unix.Close(fd)
	var attributes fsxattr
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), fsIOCFSGetXattr, uintptr(unsafe.Pointer(&attributes)))
	return attributes.projectID, errno == 0
}
