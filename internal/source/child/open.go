package child

import (
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/layout"
)

// open sorts a call as on_open in bpf/open.h does, by what is about to come of it.
func (c *Calls) open(thread int, dir int32, address, flags uint64) error {
	path, err := c.pathAt(thread, dir, address)
	if err != nil {
		return err
	}
	file, err := statFile(path, flags&unix.O_NOFOLLOW != 0)
	mode := flags & unix.O_ACCMODE
	const exclusive = unix.O_CREAT | unix.O_EXCL
	switch {
	case errors.Is(err, unix.ENOENT) && flags&unix.O_CREAT != 0:
		c.create(thread, path, flags)
	case err != nil:
		c.failed(thread, path, err)
	case file.kind != unix.S_IFREG, flags&(unix.O_PATH|unix.O_DIRECTORY) != 0, flags&exclusive == exclusive:
	case mode == unix.O_WRONLY, mode == unix.O_RDWR && (file.size == 0 || flags&(unix.O_TRUNC|unix.O_APPEND) != 0):
		c.overwrite(thread, path, file, flags)
	default:
		c.read(thread, path, file)
	}
	return nil
}

func (c *Calls) read(thread int, path string, file file) {
	path, _ = filepath.EvalSymlinks(path) // what does not resolve is not opened
	top, generation, key, _ := layout.CutGeneration(path)
	if top != c.Dir {
		c.readCopy(thread, filepath.Base(path), file)
	} else if p := c.processOf(thread); p != nil {
		if counter, first := c.first(p, "key "+generation+"/"+key); first {
			c.report(
				fact.Opened{Caller: c.caller(p), Volume: c.Root, Generation: generation, Key: key, Counter: counter},
			)
		}
	}
}

func (c *Calls) list(thread int, fd int32) {
	path := c.pathOf(thread, fd)
	top, generation, dir, _ := layout.CutGeneration(path)
	if path != c.Dir && top != c.Dir {
		return
	}
	if p := c.processOf(thread); p != nil {
		c.report(fact.Listed{Caller: c.caller(p), Volume: c.Root, Generation: generation, Dir: dir})
	}
}

// generation is the volume's present one.
func (c *Calls) generation() string {
	name, _ := os.Readlink(filepath.Join(c.Dir, layout.DataLink)) // it is replaced in one step
	return name
}
