package model

import (
	"maps"
	"slices"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/digest"
	"github.com/mountsight/mountsight/internal/model/coverage"
	"github.com/mountsight/mountsight/pkg/api"
)

// Graces are how long each kind of wait may last before it is a finding.
type Graces struct {
	Rearm, Reload, Sync, Orphan, Plugin time.Duration
	// Settle is how far apart two scans must be to rule out a race.
	Settle time.Duration
}

// Config says what the sources can see.
type Config struct {
	Graces Graces
	// PodsDir is how paths are shown.
	PodsDir string
	// Traced is set if BPF is attached, and SeesWrites if it reports write(2).
	Traced, SeesWrites                  bool
	API, CompareSecrets, SkipConfigMaps bool
	// TakesDigests lets a caller's digests stand in for an object that is not watched.
	TakesDigests bool
	// Blind is what the agent knew at its start that it cannot see. WhenDenied is the reason for any refusal later.
	Blind      []api.BlindSpot
	WhenDenied api.BlindSpot
	// Key made every digest.
	Key digest.Key
	// Once is set for a single pass, which cannot wait out a grace.
	Once     bool
	Observer Observer
}

// Watching says which objects the API is asked for.
func (c Config) Watching() fact.Watching {
	return fact.Watching{ConfigMaps: !c.SkipConfigMaps, Secrets: c.CompareSecrets}
}

// Env is what the model's pods, volumes and containers share.
type Env struct {
	Config
	// Now is the steady time; add Skew for wall time.
	Now  time.Time
	Skew time.Duration

	Coverage *coverage.Ledger
	Kubelet  Kubelet
	Cluster  Cluster
	// Revision grows with every change to what a checkpoint holds.
	Revision uint64

	// Guesses limits the wrong digests that callers can try.
	Guesses Guesses

	generations recentSet
	rollouts    announcer
	wants       Wants
	retired     []*Rollout
}

// Wall converts a steady time. The zero time stays zero.
func (e *Env) Wall(t time.Time) time.Time {
	if t.IsZero() {
		return t
	}
	return t.Add(e.Skew)
}

// Wants is what the model asks of the sources.
type Wants struct {
	// Pods need a scan, and Node a new list of pods.
	Pods map[string]bool
	Node bool
	// PIDs made calls from containers that are not known yet.
	PIDs  []int
	Space []fact.Space
}

// TakeWants returns what the model has asked for since the last call.
func (e *Env) TakeWants() Wants {
	wants := e.wants
	e.wants = Wants{}
	return wants
}

// WantLook asks for a scan of a pod.
func (e *Env) WantLook(uid string) {
	if e.wants.Pods == nil {
		e.wants.Pods = map[string]bool{}
	}
	e.wants.Pods[uid] = true
}

// SortedKeys lists a map's keys in order, so that answers do not vary.
func SortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// put adds an entry to a map that may be nil.
func put[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}
