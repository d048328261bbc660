package child

import (
	"fmt"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/mountsight/mountsight/internal/fact"
)

// written is a file that a process of the tree has opened for writing.
type written struct {
	stamp uint64
	born  unix.StatxTimestamp
	// closed is set once no process has been found to have it open for writing.
	closed bool
}

// creation is an open that is about to make a file, which has no inode yet.
type creation struct {
	thread int
	by     *process
	path   string
	flags  uint64
}

func (c *Calls) create(thread int, path string, flags uint64) {
	if flags&unix.O_ACCMODE == unix.O_RDONLY {
		return
	}
	if p := c.processOf(thread); p != nil {
		c.settleChildren(p)
		c.creations = append(c.creations, creation{thread, p, path, flags})
	}
}

// settleCreations reports the files that have come to be. A thread that is held again has failed to make its own.
func (c *Calls) settleCreations(held int) {
	c.creations = slices.DeleteFunc(c.creations, func(made creation) bool {
		if made.by.ended {
			return true
		}
		file, err := statFile(made.path, false)
		if err == nil {
			c.wrote(c.identify(made.by), made.path, file, made.flags|unix.O_TRUNC)
		}
		return err == nil || made.thread == held
	})
}

func (c *Calls) overwrite(thread int, path string, file file, flags uint64) {
	var filesystem unix.Statfs_t
	if unix.Access(path, unix.W_OK) != nil || unix.Statfs(path, &filesystem) != nil ||
		filesystem.Type == unix.PROC_SUPER_MAGIC {
		return
	}
	if p := c.processOf(thread); p != nil {
		c.wrote(c.caller(p), path, file, flags)
	}
}

func (c *Calls) wrote(by fact.Caller, path string, file file, flags uint64) {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	c.stamps++
	c.written[file.Inode] = &written{stamp: c.stamps, born: file.born}
	// The call has yet to return, so no descriptor may show the file.
	if out := &by.Outputs; !slices.Contains(out[:], file.Inode) {
		out[1], out[2], out[3] = file.Inode, out[1], out[2]
	}
	c.report(fact.Written{
		Caller: by, File: file.Inode, Path: path, Stamp: c.stamps,
		Empty: file.size == 0 || flags&unix.O_TRUNC != 0, Appended: flags&unix.O_APPEND != 0,
	})
}

func (c *Calls) readCopy(thread int, name string, file file) {
	w := c.written[file.Inode]
	if w == nil || w.born != file.born {
		return
	}
	w.closed = w.closed || !c.isBeingWritten(file.Inode)
	if w.closed && file.size == 0 {
		return // a marker or a lock, which holds nothing
	}
	p := c.processOf(thread)
	if p == nil {
		return
	}
	// An open after the writer has closed it finds more than one before.
	if counter, first := c.first(p, fmt.Sprint("copy ", w.stamp, w.closed)); first {
		c.report(fact.CopyOpened{
			Caller: c.caller(p), File: file.Inode, Name: name, Stamp: w.stamp, Size: file.size,
			BeingWritten: !w.closed, Counter: counter,
		})
	}
}

func (c *Calls) isBeingWritten(inode fact.Inode) bool {
	for pid := range c.processes {
		for fd, file := range c.openFiles(pid) {
			if file.Inode == inode && c.isWritable(pid, fd) {
				return true
			}
		}
	}
	return false
}
