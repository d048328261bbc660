// Package proc reads processes from /proc: their containers, descriptors and
// inotify watches.
package proc

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strconv"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/mountsight/mountsight/internal/source/spread"
)

// FS is a mounted /proc. It is safe for concurrent use.
type FS struct {
	dir  string
	stat procfs.FS
}

// Open checks that dir can be read.
func Open(dir string) (FS, error) {
	stat, err := procfs.NewFS(dir)
	if err != nil {
		return FS{}, fmt.Errorf("cannot read processes at %s: set --path.procfs to the node's /proc", dir)
	}
	return FS{dir, stat}, nil
}

// Path is a file of one process.
func (fs FS) Path(pid int, file string) string { return fs.dir + "/" + strconv.Itoa(pid) + "/" + file }

// PIDs lists the processes.
func (fs FS) PIDs() ([]int, error) {
	dir, err := openDir(fs.dir)
	if err != nil {
		return nil, err
	}
	defer unix.Close(dir)
	return numbersIn(dir, 1<<22)
}

// Find returns the processes that have this name.
func (fs FS) Find(name string) []int {
	pids, _ := fs.PIDs()
	spread.Each(len(pids), true, func(i int) {
		if comm, _ := readSmall(fs.Path(pids[i], "comm")); string(bytes.TrimSuffix(comm, []byte("\n"))) != name {
			pids[i] = 0
		}
	})
	return slices.DeleteFunc(pids, func(pid int) bool { return pid == 0 })
}

// GroupOf returns the process that a thread belongs to, or 0 if it has gone.
func (fs FS) GroupOf(thread int) int {
	p, err := fs.stat.Proc(thread)
	if err != nil {
		return 0
	}
	status, _ := p.NewStatus()
	return status.TGID
}

// Flag returns the value of one of a process's --flags, or "".
func (fs FS) Flag(pid int, name string) string {
	args := fs.arguments(pid)
	for i, arg := range args {
		if flag, value, joined := bytes.Cut(bytes.TrimLeft(arg, "-"), []byte("=")); string(flag) != name {
			continue
		} else if joined {
			return string(value)
		} else if i+1 < len(args) {
			return string(args[i+1])
		}
	}
	return ""
}

// Namespace returns the inode number of one of a process's namespaces.
func (fs FS) Namespace(pid int, kind string) (uint64, error) {
	var stat unix.Stat_t
	err := unix.Stat(fs.Path(pid, "ns/"+kind), &stat)
	return stat.Ino, err
}

// Self returns the agent's PID in this /proc, and the PID namespace that this
// /proc shows.
func (fs FS) Self() (pid int, namespace uint64, err error) {
	link, _ := os.Readlink(fs.dir + "/self")
	pid, err = strconv.Atoi(link)
	if err != nil {
		return 0, 0, fmt.Errorf("%s does not show this process: set --path.procfs to the node's /proc", fs.dir)
	}
	namespace, err = fs.Namespace(1, "pid")
	if err != nil {
		namespace, err = fs.Namespace(pid, "pid")
	}
	return pid, namespace, err
}

// BootID changes at every boot.
func (fs FS) BootID() string {
	id, _ := readSmall(fs.dir + "/sys/kernel/random/boot_id")
	return string(bytes.TrimSpace(id))
}

// StatAs resolves a path as a process would, absolute links included.
func (fs FS) StatAs(pid int, path string) (os.FileInfo, error) {
	fd, err := fs.OpenAs(pid, path)
	if err != nil {
		return nil, err
	}
	f := os.NewFile(uintptr(fd), path)
	defer f.Close()
	return f.Stat()
}

// OpenAs is as StatAs, and returns an O_PATH descriptor.
func (fs FS) OpenAs(pid int, path string) (int, error) {
	root, err := unix.Open(fs.Path(pid, "root"), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	defer unix.Close(root)
	return unix.Openat2(root, path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT})
}

// Command is the first word of a process's command line.
func (fs FS) Command(pid int) string { return string(fs.arguments(pid)[0]) }

// arguments has one empty word for a process that has gone.
func (fs FS) arguments(pid int) [][]byte {
	line, _ := readSmall(fs.Path(pid, "cmdline"))
	return bytes.Split(line, []byte{0})
}
