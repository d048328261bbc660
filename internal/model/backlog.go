package model

import (
	"slices"
	"time"

	"github.com/mountsight/mountsight/internal/fact/clock"
	"github.com/mountsight/mountsight/pkg/api"
)

// Backlog is what one agent tells the next of a volume that is behind the API.
type Backlog struct {
	// Objects are the versions that it lacks. The backlog stands only while the API still has these.
	Objects []api.ObjectVersion
	// ChangedAt is the oldest change that it lacks, and WantedAt the latest.
	ChangedAt, WantedAt time.Time
	// WatchedSince is set if the kubelet had had its whole grace.
	WatchedSince time.Time

	// resumedAt is when this agent found it still true.
	resumedAt time.Time
}

func (p *Payload) versions() (versions []api.ObjectVersion) {
	for _, source := range p.Sources {
		versions = append(versions, source.ObjectVersion())
	}
	return versions
}

// resume dates a payload that the disk lacks, if an earlier agent knew that already.
func (v *Volume) resume(p *Payload) {
	switch b := v.Backlog; {
	case b == nil || !slices.Equal(b.Objects, p.versions()):
	case len(v.Undelivered) == 0:
		p.At, b.resumedAt = b.ChangedAt, v.pod.env.Now
	default:
		p.At = b.WantedAt
	}
}

// Resumed is the backlog of an earlier agent while the disk has not caught up with it, or nil.
func (v *Volume) Resumed() *Backlog {
	if b := v.Backlog; b != nil && len(v.Undelivered) > 0 && v.Undelivered[0].At.Equal(b.ChangedAt) {
		return b
	}
	return nil
}

// WatchedSince says whether the volume can be held against the API now, and
// since when: the kubelet could no more have caught up during an outage than we.
func (v *Volume) WatchedSince() (time.Time, bool) {
	env := v.pod.env
	if !env.Cluster.Connected() || v.Wanted == nil {
		return time.Time{}, false
	}
	since := env.Cluster.Since
	for _, source := range v.Wanted.Sources {
		if source.Version == nil {
			continue
		}
		if env.Cluster.Uncompared(source.Ref) != "" {
			return time.Time{}, false
		}
		since = clock.Later(since, env.Cluster.Objects[source.Ref].Since)
	}
	// That this agent's watches began when it did is no outage.
	if b := v.Resumed(); b != nil && !b.WatchedSince.IsZero() && since.Sub(b.resumedAt) < env.Graces.Settle {
		since = b.WatchedSince
	}
	return since, true
}

// SavedBacklog is what a checkpoint should hold, or nil.
func (v *Volume) SavedBacklog() *Backlog {
	if v.Wanted == nil {
		return v.Backlog // the API has not answered yet
	} else if len(v.Undelivered) == 0 {
		return nil
	}
	env := v.pod.env
	b := &Backlog{Objects: v.Wanted.versions(), ChangedAt: v.Undelivered[0].At, WantedAt: v.Wanted.At}
	if old := v.Resumed(); old != nil && slices.Equal(old.Objects, b.Objects) {
		b.WantedAt = old.WantedAt
	}
	since, watched := v.WatchedSince()
	if since = clock.Later(since, v.pod.FreeSince()); watched &&
		env.Now.Sub(clock.Later(since, b.ChangedAt)) >= env.Graces.Sync {
		b.WatchedSince = since
	}
	return b
}
