package checkpoint

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

const (
	// FileName has the format's version in it, so that no earlier release touches the file.
	FileName = "checkpoint.v3.json"
	// earlierName is that of formats 1 and 2.
	earlierName = "checkpoint.json"
	maxBytes    = 256 << 20
)

// Store is a state directory.
type Store struct {
	Dir string
	// Name gives one of a node's installs a directory of its own there. Earlier releases had none.
	Name string
	// stuck names a file that cannot be used, and could not be moved out of the way either.
	stuck string
}

// Load joins what this release and an earlier one have stored, and returns nil if that is nothing. A file
// that cannot be used is moved aside, never overwritten; the other may then be returned beside the error.
func (s *Store) Load(startOf StartOf) (*Checkpoint, error) {
	own, ownErr := s.open(filepath.Join(s.Name, FileName), startOf)
	earlier, earlierErr := s.open(earlierName, startOf)
	if earlier != nil && len(earlier.Pods)+len(earlier.History) == 0 {
		earlier = nil // it has only the key
	}
	if own != nil && earlier != nil {
		own = own.rejoin(earlier)
	}
	f := cmp.Or(own, earlier)
	if f == nil {
		return nil, errors.Join(ownErr, earlierErr)
	}
	c, err := f.load()
	return c, errors.Join(ownErr, earlierErr, err)
}

func (s *Store) open(name string, startOf StartOf) (*format3, error) {
	path := filepath.Join(s.Dir, name)
	f, err := read(path, startOf)
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		return f, nil
	}
	aside := fmt.Sprintf("%s.unusable-%d", path, time.Now().UnixMilli())
	if moveErr := os.Rename(path, aside); moveErr != nil {
		s.stuck = name
		return nil, fmt.Errorf("cannot use %s: %w; nor move it aside: %w", path, err, moveErr)
	}
	return nil, fmt.Errorf("cannot use %s: %w; it is kept as %s", path, err, aside)
}

func read(path string, startOf StartOf) (*format3, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxBytes))
	if err != nil {
		return nil, err
	}
	return parse(data, startOf)
}

// Save replaces the checkpoint in one step, readable by its owner only.
func (s *Store) Save(parts ...[]byte) error {
	return s.replace(filepath.Join(s.Name, FileName), parts...)
}

// LeaveKey must follow a Save, since it replaces what an earlier release stored. An agent that is rolled
// back then knows no pod, but has the same key and timeline, so that what it learns can be joined later.
func (s *Store) LeaveKey(c Checkpoint) error {
	unseen := gap{To: c.SavedAt, Streams: kubeletBit | opensBit | watchesBit | copiesBit, Cause: "not-running"}
	data, err := json.Marshal(format2{
		header: header{2, c.BootID, c.Epoch, c.Key, c.SavedAt}, Coverage: &ledger{Node: []gap{unseen}},
	})
	if err != nil {
		return err
	}
	return s.replace(earlierName, data)
}

func (s *Store) replace(name string, parts ...[]byte) error {
	if s.stuck != "" {
		return fmt.Errorf("an unusable %s is in the way in %s", s.stuck, s.Dir)
	}
	own := filepath.Join(s.Dir, s.Name)
	if err := os.MkdirAll(own, 0o700); err != nil {
		return err
	}
	// One fixed name, so that kills cannot leave temporary files to pile up.
	temporary := filepath.Join(own, "."+filepath.Base(name)+".new")
	os.Remove(temporary)
	f, err := os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	out := bufio.NewWriterSize(f, 64<<10)
	for _, part := range parts {
		_, _ = out.Write(part) // Flush reports it
	}
	if err := errors.Join(out.Flush(), f.Sync(), f.Close()); err != nil {
		os.Remove(temporary)
		return err
	}
	return os.Rename(temporary, filepath.Join(s.Dir, name))
}
