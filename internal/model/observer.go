package model

import (
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/pkg/api"
)

// DroppedByModel is the source of events dropped because a table was full.
const DroppedByModel = "model"

// Results of an attempt to re-arm a watch.
const (
	RearmOK     = "ok"
	RearmFailed = "failed"
	RearmMissed = "missed"
)

// Observer is told of what happens once and leaves no state: the stuff of
// counters and traces. It is called on the model's goroutine and must not block.
type Observer interface {
	Swapped(layout.VolumeType)
	WriteFailed(step fact.Step, errno api.Cause)
	Rearmed(result string)
	// RolledOut is called once every source has had time to add to the rollout,
	// and before any other call about it.
	RolledOut(*Rollout)
	// Reacted is a re-armed watch, or else a container's first read.
	Reacted(r *Rollout, reaction api.Reaction, rearm bool)
	Reached(r *Rollout, hop api.HopName, took time.Duration)
	// QuotaCalled has a nil pod if the call could not be tied to one.
	QuotaCalled(call fact.QuotaCall, pod *Pod, failed bool)
	Dropped(source string, count uint64)
}

// Unobserved is an Observer that does nothing.
type Unobserved struct{}

// Swapped implements Observer.
func (Unobserved) Swapped(layout.VolumeType) {}

// WriteFailed implements Observer.
func (Unobserved) WriteFailed(fact.Step, api.Cause) {}

// Rearmed implements Observer.
func (Unobserved) Rearmed(string) {}

// RolledOut implements Observer.
func (Unobserved) RolledOut(*Rollout) {}

// Reacted implements Observer.
func (Unobserved) Reacted(*Rollout, api.Reaction, bool) {}

// Reached implements Observer.
func (Unobserved) Reached(*Rollout, api.HopName, time.Duration) {}

// QuotaCalled implements Observer.
func (Unobserved) QuotaCalled(fact.QuotaCall, *Pod, bool) {}

// Dropped implements Observer.
func (Unobserved) Dropped(string, uint64) {}
