package child

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

func (c *Calls) peek(thread int, address uint64, into []byte) error {
	memory, err := os.Open(c.Proc.Path(thread, "mem"))
	if err != nil {
		return err
	}
	defer memory.Close()
	// The string may end just before the memory does.
	if n, err := memory.ReadAt(into, int64(address)); n == 0 {
		return err
	}
	return nil
}

func (c *Calls) pathOf(thread int, fd int32) string {
	link := fmt.Sprint("fd/", fd)
	if fd == unix.AT_FDCWD {
		link = "cwd"
	}
	path, _ := os.Readlink(c.Proc.Path(thread, link)) // without it the call fails too
	return path
}

// ownPaths lead each process to its own directory in /proc.
var ownPaths = map[string]string{
	"/proc/self/": "", "/dev/fd/": "fd/", "/dev/stdin": "fd/0", "/dev/stdout": "fd/1", "/dev/stderr": "fd/2",
}

// pathAt reads a call's path, and makes it one that leads this process to the same file.
func (c *Calls) pathAt(thread int, dir int32, address uint64) (string, error) {
	var buffer [unix.PathMax]byte
	if err := c.peek(thread, address, buffer[:]); err != nil {
		return "", err
	}
	name, _, _ := bytes.Cut(buffer[:], []byte{0})
	path := string(name)
	if path == "" {
		return "", fs.ErrInvalid
	} else if !filepath.IsAbs(path) {
		return c.pathOf(thread, dir) + "/" + path, nil
	}
	for prefix, own := range ownPaths {
		if rest, is := strings.CutPrefix(path, prefix); is {
			return c.Proc.Path(thread, own+rest), nil
		}
	}
	return path, nil
}

// pidOf returns the process that a pidfd stands for, or 0.
func (c *Calls) pidOf(thread int, fd int32) int {
	info, _ := os.ReadFile(c.Proc.Path(thread, fmt.Sprint("fdinfo/", fd))) // without it the call fails too
	_, rest, _ := strings.Cut(string(info), "\nPid:\t")
	number, _, _ := strings.Cut(rest, "\n")
	pid, _ := strconv.Atoi(number)
	return pid
}
