package model

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/mountsight/mountsight/internal/fact/clock"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/credential"
	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/internal/model/coverage"
	"github.com/mountsight/mountsight/pkg/api"
)

const (
	maxVolumes = 1024 // of one pod
	maxRemoved = 4096
	// An open can be reported after the generation has been replaced, so the
	// digests of the last few are kept for a while.
	maxEarlier  = 3
	keepEarlier = time.Minute
)

// Volume is one of a pod's volumes whose files are followed.
type Volume struct {
	Name string
	Type layout.VolumeType
	// Place is set if no atomic writer writes it.
	Place *Place
	// Content is the last generation that was read, which appeared at ContentAt.
	Content   *fact.Content
	ContentAt time.Time
	// Changes has the last change of each key that has changed in view.
	Changes map[string]Change
	// Removed says when each key went that has gone in view.
	Removed map[string]time.Time
	// SteadySince is the last generation that came after others that the agent did not
	// read. Until then, any key may have had other bytes.
	SteadySince time.Time
	// Latest is the newest generation, read or not, and SwappedAt its commit.
	Latest    string
	SwappedAt time.Time
	// Sources remembers each object as it was when the volume last matched it.
	Sources map[string]Delivered
	// FormerSources has, for each key that has moved to another source or gone, the object that gave it before.
	FormerSources map[string]string
	// Backlog is set if an earlier agent left it behind the API.
	Backlog *Backlog

	// Present is set if the last scan found Content there.
	Present bool
	Unread  string
	// KnownSince is when the agent first found the volume written.
	KnownSince time.Time
	Fault      api.Cause
	FaultAt    string
	LastSync   time.Time
	Failure    *Failure
	MountError fact.MountError
	// Rollouts are the most recent, oldest first.
	Rollouts []*Rollout
	// Wanted is what the API says should be there, or nil if that is not known.
	// Undelivered holds its versions that the disk has not caught up with.
	Wanted      *Payload
	Undelivered []*Payload

	// LinkedAt is when the kubelet last made a key's link, which it does just after the swap.
	LinkedAt time.Time

	// Root is its directory, and SeenAt the last scan that found content there.
	Root   fact.Inode
	SeenAt time.Time

	pod *Pod
	// compared is set once Wanted has been held against some content.
	compared bool
	earlier  []*fact.Content
	// attempts is nil while no write has been seen.
	attempts *[2]attempt
	// unreadOpens are those of generations that no scan has read yet.
	unreadOpens []keyOpen
	// touchedAt is the last event.
	touchedAt time.Time
	// marked is the last generation whose values the pod has noted as secrets.
	marked string
}

// Change says when a key took its present bytes.
type Change struct {
	At         time.Time
	Generation string
	// OldAt is when the last generation with the old bytes appeared.
	OldAt time.Time
	// Replaced is the life of the old bytes, if they were a credential.
	Replaced *credential.Life
	// WasSealed is set if they were a keystore that could not be opened.
	WasSealed bool
	// AddedAt is when the key appeared, if that was in view.
	AddedAt time.Time
}

// Current says whether Content is what the volume holds now, as far as is known.
func (v *Volume) Current() bool { return v.Present && v.Content.Generation == v.Latest }

// File returns a key's version in Content.
func (v *Volume) File(key string) (fact.File, bool) {
	if v.Content == nil {
		return fact.File{}, false
	}
	file, ok := v.Content.Files[key]
	return file, ok
}

// Dir is the volume's directory, as the user knows it.
func (v *Volume) Dir() string {
	if v.Type == layout.Other && v.Place != nil {
		return v.Place.Dir
	}
	return v.pod.env.PodsDir + "/" + v.Type.Dir(v.pod.UID, v.Name)
}

// intern lets the reads of a generation share one copy of its name.
func (v *Volume) intern(generation string) string {
	if generation == v.Latest {
		return v.Latest
	}
	return strings.Clone(generation)
}

// ObjectOf names the source of a key, or of the whole volume if it has just one.
// It is "" for a file that the kubelet makes itself, and for a nil volume.
func (v *Volume) ObjectOf(key string) (object string) {
	if v != nil && !v.Type.BuiltIn() {
		return api.FilePrefix + v.Name
	} else if v == nil || v.pod.Spec == nil {
		return ""
	}
	if v.Wanted != nil {
		if file, ok := v.Wanted.Files[key]; ok && file.Ref.Name == "" {
			return ""
		} else if ok {
			return file.Ref.String()
		}
	}
	for _, projection := range v.pod.Spec.Volumes[v.Name] {
		if projection.Ref.Name == "" {
			continue
		} else if object != "" && object != projection.Ref.String() {
			return v.FormerSources[key]
		}
		object = projection.Ref.String()
	}
	return object
}

func (v *Volume) applyScan(scan *fact.VolumeScan, at time.Time) {
	env, lastScan := v.pod.env, v.SeenAt
	v.Root, v.Unread, v.Fault, v.FaultAt = scan.Root, scan.Unread, scan.Fault, scan.FaultAt
	if at.Sub(v.ContentAt) > keepEarlier {
		v.earlier = nil
	}
	v.Present = scan.Content != nil
	if !v.Present {
		return
	}
	generation := scan.Content.Generation
	v.SeenAt = at
	if v.KnownSince.IsZero() {
		v.KnownSince = at
	}
	overtaken := v.SwappedAt.After(at) && v.Latest != generation
	rollout := v.commit(generation, scan.SwappedAt, false)
	if !overtaken {
		// Events can arrive out of order. The disk cannot be wrong.
		v.Latest = generation
	}
	if v.Content == scan.Content {
		return
	}
	appeared := scan.SwappedAt
	if rollout != nil {
		// inotify has only its time of arrival, and a reload before that must not pass for none.
		if !rollout.exact && appeared.Before(rollout.SwappedAt) {
			rollout.SwappedAt, rollout.StartedAt = appeared, clock.Earlier(rollout.StartedAt, appeared)
		}
		appeared = rollout.SwappedAt
	}
	if v.Content == nil || v.Content.Generation != generation && !v.sawEverySwap(rollout, lastScan) {
		v.SteadySince = appeared
	}
	changed := v.replaceContent(scan.Content, appeared)
	if rollout != nil && rollout.ChangedKeys == nil {
		rollout.ChangedKeys = changed
	}
	v.compare()
	env.Revision++
}

// sawEverySwap says whether a rollout is known to follow Content, with no unread generation between.
func (v *Volume) sawEverySwap(r *Rollout, lastScan time.Time) bool {
	if r == nil || lastScan.IsZero() || r.replaces != v.Content.Generation {
		return false
	}
	// Without BPF, inotify reports each swap.
	gap, missed := v.pod.env.Coverage.Missed(fact.KubeletCalls, "", lastScan, r.SwappedAt)
	return !missed || gap.Cause == coverage.NoBPF
}

// replaceContent returns the keys that were added, changed or removed.
func (v *Volume) replaceContent(content *fact.Content, appeared time.Time) (changed []string) {
	old, oldAt := v.Content, v.ContentAt
	v.Content = content
	if old == nil || old.Generation != content.Generation {
		v.ContentAt = appeared
	}
	if old == nil {
		return nil
	}
	v.earlier = append(v.earlier[max(0, len(v.earlier)+1-maxEarlier):], old)
	change := Change{At: appeared, Generation: content.Generation, OldAt: oldAt}
	for key, file := range content.Files {
		before, existed := old.Files[key]
		if existed && before.Digest == file.Digest {
			continue
		}
		next := change
		next.AddedAt, next.Replaced = v.Changes[key].AddedAt, before.Credential
		next.WasSealed = before.Sealed
		if !existed {
			next.AddedAt = appeared
		}
		put(&v.Changes, key, next)
		delete(v.Removed, key)
		changed = append(changed, key)
	}
	for key := range old.Files {
		if _, kept := content.Files[key]; !kept {
			v.noteRemoved(key, appeared)
			changed = append(changed, key)
		}
	}
	slices.Sort(changed)
	return changed
}

func (v *Volume) noteRemoved(key string, at time.Time) {
	delete(v.Changes, key)
	if len(v.Removed) >= maxRemoved {
		maps.DeleteFunc(v.Removed, func(old string, removedAt time.Time) bool {
			if removedAt.Before(at) {
				delete(v.FormerSources, old)
			}
			return removedAt.Before(at)
		})
	}
	put(&v.Removed, key, at)
}

// contentOf returns a recent generation that was read, or nil.
func (v *Volume) contentOf(generation string) *fact.Content {
	if v.Content != nil && v.Content.Generation == generation {
		return v.Content
	}
	for _, content := range v.earlier {
		if content.Generation == generation {
			return content
		}
	}
	return nil
}

// KubeletMade says whether the kubelet makes a key's bytes itself, as for a token or a label.
func (v *Volume) KubeletMade(key string) bool {
	file, _ := v.File(key)
	return v.Type == layout.DownwardAPI || v.IsKubeletsToken(file.Credential) ||
		layout.IsServiceAccountVolume(v.Name)
}

// IsKubeletsToken recognises a service-account token. Client libraries reread
// one only when they next need it, so while they are idle they hold an old one.
func (v *Volume) IsKubeletsToken(life *credential.Life) bool {
	return life != nil && life.Kind == credential.Token && v.Type == layout.Projected
}
