package delivery

import (
	"slices"
	"time"

	"github.com/mountsight/mountsight/internal/fact/clock"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/pkg/api"
)

// StaleDisk is a change in the API that a volume does not have.
type StaleDisk struct {
	// ChangedAt is the oldest such change, and Since when the kubelet has been free to deliver it.
	ChangedAt, Since time.Time
	Keys             []string
	Cause            api.Cause
	// Object is the one at fault, and Key the one that it lacks, if Cause is about either.
	Object, Key string
}

// MissingSource is an object of a volume that has been deleted.
type MissingSource struct {
	Object        string
	GoneAt, Since time.Time
	Optional      bool
	// Emptied is set if the kubelet has removed its files.
	Emptied bool
}

// comparedSince says whether the volume can be held against the API now, and since when.
func (d *disk) comparedSince() (time.Time, bool) {
	since, watched := d.v.WatchedSince()
	return since, watched && d.v.Present && !d.Pod.Spec.Finished
}

func (d *disk) stale() *StaleDisk {
	pod, v := d.Pod, d.v
	watched, compared := d.comparedSince()
	if !compared || len(v.Undelivered) == 0 {
		return nil
	}
	s := &StaleDisk{ChangedAt: v.Undelivered[0].At, Keys: v.Wanted.Differences(v.Content), Cause: api.CauseUnknown}
	s.Since = clock.Later(s.ChangedAt, watched, pod.FreeSince())
	if pod.Terminating() || pod.Stopping() {
		s.Cause = api.PodTerminating
		return s
	}
	for _, source := range v.Wanted.Sources {
		if source.MissingKey != "" {
			s.Cause, s.Object, s.Key = api.MissingKey, source.Ref.String(), source.MissingKey
			break
		} else if wasRecreated(v, source, s.Keys) {
			s.Cause, s.Object = api.ImmutableRecreated, source.Ref.String()
			break
		}
	}
	return s
}

// wasRecreated needs no history for an object that is immutable now: no edit could have made it differ.
func wasRecreated(v *model.Volume, source model.Source, differing []string) bool {
	if source.Version == nil || source.Absent() {
		return false
	}
	old, known := v.Sources[source.Ref.String()]
	mine := func(key string) bool {
		file, wanted := v.Wanted.Files[key]
		return !wanted || file.Ref == source.Ref
	}
	return (known && old.Immutable && old.UID != source.Version.UID || !known && source.Version.Immutable) &&
		slices.ContainsFunc(differing, mine)
}

func (d *disk) missing() *MissingSource {
	watched, compared := d.comparedSince()
	if !compared || d.Pod.Terminating() || d.Pod.Stopping() {
		return nil
	}
	for _, source := range d.v.Wanted.Sources {
		if !source.Absent() {
			continue
		}
		_, delivered := d.v.Sources[source.Ref.String()]
		outlived := d.Node.Cluster.Objects[source.Ref].Existed && source.Version.At.After(d.v.KnownSince)
		// A volume with a required source could not have been written without it.
		if !source.Optional || delivered || outlived {
			goneAt := source.Version.At
			if b := d.v.Resumed(); b != nil && slices.Contains(b.Objects, source.ObjectVersion()) {
				goneAt = b.WantedAt
			}
			return &MissingSource{
				Object: source.Ref.String(), GoneAt: goneAt, Since: clock.Later(goneAt, watched),
				Optional: source.Optional, Emptied: source.Optional && len(d.v.Undelivered) == 0,
			}
		}
	}
	return nil
}
