//go:build linux

package sim

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strconv"

	"golang.org/x/sys/unix"
)

// Mount is one mount of a container: from Volume.At, Volume.SubPathAt, or with
// a HostPath.
type Mount struct {
	HostPath string
	// Path is where the container sees it.
	Path string
	// ReadOnly is implied for a volume that the kubelet writes.
	ReadOnly bool

	volume  *Volume
	subPath string
}

// resolve fills in HostPath. For a subPath that is a bind mount in the pod's
// directory, which the kubelet renews whenever the container starts.
func (m *Mount) resolve(c *Container, index int) error {
	if m.volume == nil {
		return nil
	}
	m.HostPath = m.volume.Dir
	if m.subPath == "" {
		return nil
	}
	m.HostPath = filepath.Join(c.pod.Dir, "volume-subpaths", m.volume.Name, c.Name, strconv.Itoa(index))
	_ = unix.Unmount(m.HostPath, 0) // Only a restart finds one.
	return bind(filepath.Join(m.volume.Dir, m.subPath), m.HostPath)
}

func bind(source, target string) error {
	info, err := os.Stat(source)
	if err != nil {
		return err
	}
	if info.IsDir() {
		err = os.MkdirAll(target, 0o755)
	} else {
		err = touch(target)
	}
	if err == nil {
		err = unix.Mount(source, target, "", unix.MS_BIND|unix.MS_REC, "")
	}
	if err != nil {
		return fmt.Errorf("bind %s to %s: %w", source, target, err)
	}
	return nil
}

// onSpareThread runs f on a thread that ends with it.
func onSpareThread(f func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		result <- f()
	}()
	return <-result
}

// enterRootfs moves the thread to a new mount namespace that holds only the
// host's programs and the given mounts.
func enterRootfs(root string, mounts []Mount) error {
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return fmt.Errorf("make a mount namespace: %w", err)
	}
	if err := mountTmpfs(root, "1m"); err != nil {
		return err
	}
	for _, path := range []string{"/usr", "/bin", "/lib", "/lib64", "/proc", "/dev/null"} {
		if err := bind(path, root+path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	for _, m := range mounts {
		if err := bind(m.HostPath, root+m.Path); err != nil {
			return err
		}
		if m.volume != nil || m.ReadOnly {
			if err := unix.Mount("", root+m.Path, "", unix.MS_REMOUNT|unix.MS_BIND|unix.MS_RDONLY, ""); err != nil {
				return fmt.Errorf("make %s read-only: %w", m.Path, err)
			}
		}
	}
	if err := unix.Chdir(root); err != nil {
		return err
	}
	if err := unix.PivotRoot(".", "."); err != nil {
		return fmt.Errorf("pivot_root: %w", err)
	}
	return cmp.Or(unix.Unmount(".", unix.MNT_DETACH), unix.Chdir("/"))
}

// joinNamespaces moves the thread to the PID and mount namespaces of a process.
func joinNamespaces(pid int) error {
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return err
	}
	for _, kind := range []string{"pid", "mnt"} {
		namespace, err := os.Open(fmt.Sprintf("/proc/%d/ns/%s", pid, kind))
		if err != nil {
			return err
		}
		err = unix.Setns(int(namespace.Fd()), 0)
		namespace.Close()
		if err != nil {
			return fmt.Errorf("join the %s namespace: %w", kind, err)
		}
	}
	return nil
}
