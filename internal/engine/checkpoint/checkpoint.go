// Package checkpoint stores what no scan can recover, across restarts of the agent.
package checkpoint

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/digest"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/rules/quota"
	"github.com/mountsight/mountsight/pkg/api"
)

// Version is the format that this release writes. Every later release must open
// it: testdata keeps a file of each version.
const Version = 3

// Checkpoint is what a file holds, in the model's own types.
type Checkpoint struct {
	BootID string
	// Epoch anchors the steady times in State.
	Epoch time.Time
	Key   digest.Key
	// Mark says which of the kernel's events State holds.
	Mark fact.Mark
	State
}

// State is what the agent knew.
type State struct {
	model.Saved
	Projects quota.Projects
	Guesses  []*model.WrongGuess
	// History is in wall time, and outlasts a reboot.
	History []api.Record
	// Drafted may be nil.
	Drafted Drafted
}

// StartOf says when a live process started, in ticks. Format 1 named processes by their PIDs alone.
type StartOf func(pid int) (start uint64, alive bool)

// Decode reads any version up to Version.
func Decode(data []byte, startOf StartOf) (*Checkpoint, error) {
	f, err := parse(data, startOf)
	if err != nil {
		return nil, err
	}
	return f.load()
}

// parse returns only what can be loaded.
func parse(data []byte, startOf StartOf) (*format3, error) {
	var h header
	if err := json.Unmarshal(data, &h); err != nil {
		return nil, fmt.Errorf("it is corrupt: %w", err)
	} else if h.Version > Version {
		return nil, fmt.Errorf("its format version %d is newer than this release's %d", h.Version, Version)
	} else if h.Version < 1 || len(h.Key) == 0 || h.Epoch.IsZero() {
		return nil, errors.New("it is corrupt: it lacks a version, a key or an epoch")
	}
	f, err := migrate(data, h.Version, startOf)
	if err == nil {
		_, err = f.load()
	}
	if err != nil {
		return nil, fmt.Errorf("it is corrupt: %w", err)
	}
	return f, nil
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
