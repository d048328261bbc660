package proc

import (
	"bufio"
	"cmp"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/mountsight/mountsight/internal/fact"
)

// Limits on one process. Past them, its watches are not judged.
const (
	maxDescriptors = 16384
	maxWatches     = 32768
)

// InotifyLink is what an inotify descriptor's link in /proc reads.
const InotifyLink = "anon_inode:inotify"

// RingLink is the same for an io_uring.
const RingLink = "anon_inode:[io_uring]"

// Descriptors calls visit with the target of each of a process's descriptors.
// It touches none of the files.
func (fs FS) Descriptors(pid int, visit func(fd int, target string)) (complete bool, err error) {
	dir, err := openDir(fs.Path(pid, "fd"))
	if err != nil {
		return false, err
	}
	defer unix.Close(dir)
	fds, err := numbersIn(dir, maxDescriptors)
	var buffer [unix.PathMax]byte
	for _, fd := range fds {
		if n, err := unix.Readlinkat(dir, strconv.Itoa(fd), buffer[:]); err == nil {
			visit(fd, string(buffer[:n]))
		} else if err != unix.ENOENT {
			return false, err
		}
	}
	return len(fds) < maxDescriptors, err
}

// Watches calls visit with each watch of an inotify descriptor.
func (fs FS) Watches(pid, fd int, visit func(fact.Watch)) (complete bool, err error) {
	f, err := os.Open(fs.Path(pid, "fdinfo/"+strconv.Itoa(fd)))
	if err != nil {
		return false, err
	}
	defer f.Close()
	return ParseWatches(f, func(w fact.Watch) { w.FD = fd; visit(w) })
}

// ParseWatches reads lines like "inotify wd:1 ino:9b2b04 sdev:fe00000 mask:fff ...".
func ParseWatches(fdinfo io.Reader, visit func(fact.Watch)) (complete bool, err error) {
	lines := bufio.NewScanner(fdinfo)
	for count := 0; lines.Scan(); count++ {
		if count > maxWatches {
			return false, nil
		}
		fields, ok := strings.CutPrefix(lines.Text(), "inotify ")
		if !ok {
			continue
		}
		var watch fact.Watch
		for field := range strings.FieldsSeq(fields) {
			name, digits, _ := strings.Cut(field, ":")
			switch value, _ := strconv.ParseUint(digits, 16, 64); name {
			case "wd":
				watch.WD = int(value)
			case "ino":
				watch.Inode.Number = value
			case "sdev":
				watch.Inode.Dev = fact.Dev(value)
			case "mask":
				watch.Mask = uint32(value)
			}
		}
		visit(watch)
	}
	return lines.Err() == nil, lines.Err()
}

// maxHolders is how many processes Holders keeps by each measure.
const maxHolders = 3

// Holders adds up the inotify use of every process of one process's user.
// It reads all their descriptors, so it is for when a limit has been hit.
func (c *Census) Holders(pid int) *fact.Holders {
	uid, ok := c.fs.user(pid)
	if !ok {
		return nil
	}
	holders := &fact.Holders{UID: uid, OutOfFiles: c.fs.outOfFiles(pid)}
	var all []fact.Holder
	pids, _ := c.fs.PIDs()
	for _, other := range pids {
		if owner, ok := c.fs.user(other); !ok || owner != uid {
			continue
		}
		holder := fact.Holder{Pod: c.PodOf(other)}
		// A process that ends or cannot be read adds nothing.
		_, _ = c.fs.Descriptors(other, func(fd int, target string) {
			if target == InotifyLink {
				holder.Instances++
				_, _ = c.fs.Watches(other, fd, func(fact.Watch) { holder.Watches++ })
			}
		})
		if holder.Instances == 0 {
			continue
		}
		if process, err := c.fs.Stat(other); err == nil {
			holder.Process = process.Process
			holders.Watches += holder.Watches
			holders.Instances += holder.Instances
			all = append(all, holder)
		}
	}
	slices.SortFunc(all, func(a, b fact.Holder) int { return cmp.Compare(b.Watches, a.Watches) })
	rest := all[min(maxHolders, len(all)):]
	slices.SortFunc(rest, func(a, b fact.Holder) int { return cmp.Compare(b.Instances, a.Instances) })
	holders.Processes = all[:min(2*maxHolders, len(all))]
	return holders
}

// user returns the effective UID, which is the one that inotify charges.
func (fs FS) user(pid int) (uint64, bool) {
	p, err := fs.stat.Proc(pid)
	if err != nil {
		return 0, false
	}
	status, err := p.NewStatus()
	return status.UIDs[1], err == nil
}

// outOfFiles tells the two meanings of EMFILE apart.
func (fs FS) outOfFiles(pid int) bool {
	p, err := fs.stat.Proc(pid)
	if err != nil {
		return false
	}
	limits, limitErr := p.Limits()
	open, err := p.FileDescriptorsLen()
	return err == nil && limitErr == nil && uint64(open) >= limits.OpenFiles
}

// UnixSockets lists the named sockets of a process's network namespace.
func (fs FS) UnixSockets(pid int) []*procfs.NetUNIXLine {
	// A process's directory has the same "net" as /proc itself.
	own, err := procfs.NewFS(fs.Path(pid, ""))
	if err != nil {
		return nil
	}
	table, err := own.NetUNIX()
	if err != nil {
		return nil
	}
	return table.Rows
}
