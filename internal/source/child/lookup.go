package child

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/layout"
)

// lookUp covers the calls that only ask after a file.
func (c *Calls) lookUp(thread int, dir int32, address uint64) error {
	path, err := c.pathAt(thread, dir, address)
	if err == nil {
		_, missing := statFile(path, false)
		c.failed(thread, path, missing)
	}
	return err
}

// failed reports a path into the volume that leads to nothing.
func (c *Calls) failed(thread int, path string, err error) {
	if !errors.Is(err, unix.ENOENT) {
		return
	}
	found, rest := resolvePartly(path)
	if !layout.Within(found, c.Dir) {
		return
	}
	// A generation that was found stands for the volume, whichever is the latest when the model hears of it.
	_, _, dir, _ := layout.CutGeneration(found)
	inside := filepath.Join(dir, rest)
	if p := c.processOf(thread); p != nil {
		if counter, first := c.first(p, "absent "+c.generation()+"/"+inside); first {
			c.report(fact.OpenFailed{
				Caller: c.caller(p), Volume: c.Root, Path: inside, Errno: unix.ENOENT, Counter: counter,
			})
		}
	}
}

// resolvePartly follows an absolute path as far as it exists, also through links that dangle.
func resolvePartly(path string) (found, rest string) {
	const mostLinks = 40
	for links := 0; path != ""; {
		if found, err := filepath.EvalSymlinks(path); err == nil {
			return found, rest
		}
		dir, name := filepath.Split(path)
		target, err := os.Readlink(path)
		switch links++; {
		case err != nil || links > mostLinks:
			path, rest = strings.TrimRight(dir, "/"), filepath.Join(name, rest)
		case filepath.IsAbs(target):
			path = target
		default:
			path = dir + target
		}
	}
	return "/", rest
}
