// Package checkpoint stores what no scan can recover, across restarts of the agent.
package checkpoint

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/mountsight/mountsight/internal/fact/digest"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/model/coverage"
	"github.com/mountsight/mountsight/internal/rules/quota"
	"github.com/mountsight/mountsight/pkg/api"
)

// Version is the format that this release writes. Every later release must open
// it: testdata keeps a file of each version.
const Version = 3

const (
	fileName = "checkpoint.json"
	maxBytes = 256 << 20
)

// Checkpoint is what a file holds, in the model's own types.
type Checkpoint struct {
	BootID string
	// Epoch anchors the steady times in State.
	Epoch time.Time
	Key   digest.Key
	State
}

// State is what the agent knew.
type State struct {
	SavedAt  time.Time
	Pods     map[string]*model.Pod
	Coverage *coverage.Ledger
	Projects quota.Projects
	Guesses  []*model.WrongGuess
	// History is in wall time, and outlasts a reboot.
	History []api.Record
}

// StartOf says when a live process started, in ticks. Format 1 named processes by their PIDs alone.
type StartOf func(pid int) (start uint64, alive bool)

// Encode returns the file's bytes. It reads the model, so it belongs on the model's goroutine.
func (c Checkpoint) Encode() ([]byte, error) { return json.Marshal(save(c)) }

// Decode reads any version up to Version.
func Decode(data []byte, startOf StartOf) (*Checkpoint, error) {
	var h header
	if err := json.Unmarshal(data, &h); err != nil {
		return nil, fmt.Errorf("it is corrupt: %w", err)
	} else if h.Version > Version {
		return nil, fmt.Errorf("its format version %d is newer than this release's %d", h.Version, Version)
	} else if h.Version < 1 || len(h.Key) == 0 || h.Epoch.IsZero() {
		return nil, errors.New("it is corrupt: it lacks a version, a key or an epoch")
	}
	var c *Checkpoint
	f, err := migrate(data, h.Version, startOf)
	if err == nil {
		c, err = f.load()
	}
	if err != nil {
		return nil, fmt.Errorf("it is corrupt: %w", err)
	}
	return c, nil
}

func migrate(data []byte, version int, startOf StartOf) (*format3, error) {
	switch version {
	case 1:
		var f format1
		err := json.Unmarshal(data, &f)
		return f.migrate(startOf).migrate(), err
	case 2:
		var f format2
		err := json.Unmarshal(data, &f)
		return f.migrate(), err
	default:
		var f format3
		return &f, json.Unmarshal(data, &f)
	}
}

// Store is a state directory.
type Store struct {
	Dir string
	// stuck is set if a file that cannot be used could not be moved out of the way either.
	stuck bool
}

// Load returns nil if there is no checkpoint. One that cannot be used is moved
// aside, never overwritten.
func (s *Store) Load(startOf StartOf) (*Checkpoint, error) {
	path := filepath.Join(s.Dir, fileName)
	c, err := read(path, startOf)
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		return c, nil
	}
	aside := fmt.Sprintf("%s.unusable-%d", path, time.Now().UnixMilli())
	if moveErr := os.Rename(path, aside); moveErr != nil {
		s.stuck = true
		return nil, fmt.Errorf("cannot use %s: %w; nor move it aside: %w", path, err, moveErr)
	}
	return nil, fmt.Errorf("cannot use %s: %w; it is kept as %s", path, err, aside)
}

func read(path string, startOf StartOf) (*Checkpoint, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxBytes))
	if err != nil {
		return nil, err
	}
	return Decode(data, startOf)
}

// Save replaces the checkpoint in one step, readable by its owner only.
func (s *Store) Save(data []byte) error {
	if s.stuck {
		return fmt.Errorf("an unusable %s is in the way in %s", fileName, s.Dir)
	}
	if err := os.MkdirAll(s.Dir, 0o700); err != nil {
		return err
	}
	// One fixed name, so that kills cannot leave temporary files to pile up.
	temporary := filepath.Join(s.Dir, "."+fileName+".new")
	os.Remove(temporary)
	f, err := os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		os.Remove(temporary)
		return err
	}
	return os.Rename(temporary, filepath.Join(s.Dir, fileName))
}
