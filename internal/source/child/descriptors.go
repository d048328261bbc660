package child

import (
	"iter"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/mountsight/mountsight/internal/fact"
)

// file is what a path or a descriptor leads to.
type file struct {
	fact.Inode
	kind uint16
	size uint64
	// born tells it from an earlier file with the same inode number.
	born unix.StatxTimestamp
}

func statFile(path string, noFollow bool) (file, error) {
	var s unix.Statx_t
	flags := 0
	if noFollow {
		flags = unix.AT_SYMLINK_NOFOLLOW
	}
	err := unix.Statx(unix.AT_FDCWD, path, flags, unix.STATX_BASIC_STATS|unix.STATX_BTIME, &s)
	inode := fact.Inode{Dev: fact.NewDev(int(s.Dev_major), int(s.Dev_minor)), Number: s.Ino}
	return file{inode, s.Mode & unix.S_IFMT, s.Size, s.Btime}, err
}

// openFiles yields a process's descriptors, lowest first.
func (c *Calls) openFiles(pid int) iter.Seq2[int, file] {
	return func(yield func(int, file) bool) {
		for _, fd := range numbersIn(c.Proc.Path(pid, "fd")) {
			file, err := statFile(c.Proc.Path(pid, "fd/"+strconv.Itoa(fd)), false)
			if err == nil && !yield(fd, file) {
				return
			}
		}
	}
}

func numbersIn(dir string) (numbers []int) {
	entries, _ := os.ReadDir(dir) // a process that has gone has none
	for _, entry := range entries {
		if number, err := strconv.Atoi(entry.Name()); err == nil {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	return numbers
}

// isWritable reads how a descriptor was opened from the mode of its link.
func (c *Calls) isWritable(pid, fd int) bool {
	link, err := os.Lstat(c.Proc.Path(pid, "fd/"+strconv.Itoa(fd)))
	return err == nil && link.Mode()&0o200 != 0
}

// descriptors chooses as note_descriptors in bpf/descriptors.h does.
func (c *Calls) descriptors(pid int) (d fact.Descriptors) {
	const most = 32
	for fd, file := range c.openFiles(pid) {
		isPipe, isRegular := file.kind == unix.S_IFIFO, file.kind == unix.S_IFREG
		if isPipe {
			file.Dev = 0
		}
		switch {
		case fd >= most:
			return d
		case fd == 0 && isPipe:
			d.Input = file.Inode
		case fd == 1 && (isPipe || isRegular) && c.isWritable(pid, fd):
			d.Outputs[0] = file.Inode
		case fd > 2 && isRegular && c.isWritable(pid, fd):
			d.Outputs[1], d.Outputs[2], d.Outputs[3] = file.Inode, d.Outputs[1], d.Outputs[2]
		}
	}
	return d
}
