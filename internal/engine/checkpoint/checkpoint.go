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
const Version = 2

const (
	fileName = "checkpoint.json"
	maxBytes = 256 << 20
)

// Checkpoint is the file's content.
type Checkpoint struct {
	Version int    `json:"version"`
	BootID  string `json:"bootID"`
	// Epoch anchors the steady times in State.
	Epoch time.Time  `json:"epoch"`
	Key   digest.Key `json:"key"`
	State
}

// State is what the agent knew.
type State struct {
	SavedAt  time.Time             `json:"savedAt"`
	Pods     map[string]*model.Pod `json:"pods"`
	Coverage *coverage.Ledger      `json:"coverage"`
	Projects quota.Projects        `json:"projects,omitempty"`
	// History is in wall time, and outlasts a reboot.
	History []api.Record `json:"history,omitempty"`
}

func (s *State) validate() error {
	if s.Coverage == nil {
		return errors.New("it does not say what the agent had seen")
	}
	for uid, projects := range s.Projects {
		for _, project := range projects {
			if project == nil {
				return fmt.Errorf("pod %q has a null entry", uid)
			}
		}
	}
	return model.Validate(s.Pods)
}

// Encode returns the file's bytes. It reads the model, so it belongs on the model's goroutine.
func (c Checkpoint) Encode() ([]byte, error) {
	c.Version = Version
	return json.Marshal(c)
}

// Decode reads any version up to Version.
func Decode(data []byte) (*Checkpoint, error) {
	var header struct {
		Version int `json:"version"`
	}
	if err := json.Unmarshal(data, &header); err != nil {
		return nil, fmt.Errorf("it is corrupt: %w", err)
	}
	if header.Version > Version {
		return nil, fmt.Errorf("its format version %d is newer than this release's %d", header.Version, Version)
	}
	var c Checkpoint
	err := json.Unmarshal(data, &c)
	if err == nil && (c.Version < 1 || len(c.Key) == 0 || c.Epoch.IsZero()) {
		err = errors.New("it lacks a version, a key or an epoch")
	}
	if err == nil && c.Version == 1 {
		err = migrateVersion1(data, &c.State)
	}
	if err == nil {
		err = c.validate()
	}
	if err != nil {
		return nil, fmt.Errorf("it is corrupt: %w", err)
	}
	return &c, nil
}

// Store is a state directory.
type Store struct {
	Dir string
	// stuck is set if a file that cannot be used could not be moved out of the way either.
	stuck bool
}

// Load returns nil if there is no checkpoint. One that cannot be used is moved
// aside, never overwritten.
func (s *Store) Load() (*Checkpoint, error) {
	path := filepath.Join(s.Dir, fileName)
	c, err := read(path)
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

func read(path string) (*Checkpoint, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxBytes))
	if err != nil {
		return nil, err
	}
	return Decode(data)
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
