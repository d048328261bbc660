// Package checkpoint stores what no scan can recover, across restarts of the agent.
package checkpoint

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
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
	// Encoded may be nil.
	Encoded Encoded
}

// Encoded keeps the bytes of heavy pods from one checkpoint to the next, by UID. Each takes a tenth of a second
// to make, during which the agent answers nothing. Whoever changes a pod must delete its entry.
type Encoded map[string][]byte

// StartOf says when a live process started, in ticks. Format 1 named processes by their PIDs alone.
type StartOf func(pid int) (start uint64, alive bool)

// Encode returns the file's bytes, in parts. It reads the model, so it belongs on the model's goroutine.
// It takes one pod at a time, since all at once would need four times the file's size.
func (c Checkpoint) Encode() ([][]byte, error) {
	pods := c.Pods
	c.Pods = map[string]*model.Pod{}
	rest, err := json.Marshal(save(c))
	// Only the header comes before, and a quote inside a string is escaped.
	const opening = `"pods":{`
	before, after, _ := bytes.Cut(rest, []byte(opening))
	parts := [][]byte{before, []byte(opening)}
	maps.DeleteFunc(c.Encoded, func(uid string, _ []byte) bool { return pods[uid] == nil })
	for i, uid := range slices.Sorted(maps.Keys(pods)) {
		entry, podErr := c.Encoded.Of(pods[uid])
		if podErr != nil {
			return nil, podErr
		} else if i > 0 {
			parts = append(parts, []byte(","))
		}
		parts = append(parts, entry[1:len(entry)-1])
	}
	return append(parts, after), err
}

// Of returns an object with the pod as its only member.
func (e Encoded) Of(p *model.Pod) ([]byte, error) {
	if entry := e[p.UID]; entry != nil {
		return entry, nil
	}
	entry, err := json.Marshal(map[string]pod{p.UID: savePod(p)})
	if e != nil && p.IsHeavy() {
		e[p.UID] = entry
	}
	return entry, err
}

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
