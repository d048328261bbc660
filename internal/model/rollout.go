package model

import (
	"crypto/sha256"
	"encoding/hex"
	"hash/maphash"
	"slices"
	"strings"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/pkg/api"
)

const (
	maxRollouts  = 8  // of one volume
	maxReactions = 64 // of each kind, in one rollout
	// announceAfter lets the other event stream, a scan and the API add to a rollout.
	announceAfter  = 500 * time.Millisecond
	maxUnannounced = 4096
	// maxGenerations is how far one event stream can lag behind the other, in
	// swaps, without one being counted twice. Both their queues are shorter.
	maxGenerations = 16384
)

// Rollout is one swap of a volume, or one failed write.
type Rollout struct {
	api.Rollout
	Pod    *Pod
	Volume *Volume
	// Steps are the kubelet's calls, if BPF saw them.
	Steps []Step
	// Sampled is the Observer's to set, if it has exported the rollout's trace.
	Sampled bool

	createdAt time.Time
	// replaces is the generation that was the latest before it.
	replaces  string
	announced bool
	// exact is set if SwappedAt is the kernel's time of the rename.
	exact bool
}

// Step is one call in a write.
type Step struct {
	Step fact.Step
	At   time.Time
}

// ID is the same wherever the rollout is named: in the API, a trace, an exemplar.
func (r *Rollout) ID() [16]byte {
	sum := sha256.Sum256([]byte(r.Pod.UID + "/" + r.Volume.Name + "/" + r.Generation + "/" + r.createdAt.String()))
	return [16]byte(sum[:])
}

// Shown is a copy in wall time, with at most so many entries in each list.
func (r *Rollout) Shown(most int) api.Rollout {
	out, id, wall := r.Rollout, r.ID(), r.Pod.env.Wall
	out.TraceID = hex.EncodeToString(id[:])
	out.RequestedAt, out.StartedAt = wall(r.RequestedAt), wall(r.StartedAt)
	out.SwappedAt, out.MountedAt = wall(r.SwappedAt), wall(r.MountedAt)
	out.ChangedKeys = slices.Clone(r.ChangedKeys[:min(len(r.ChangedKeys), most)])
	for _, reactions := range []*[]api.Reaction{&out.Rearms, &out.Reads} {
		*reactions = slices.Clone((*reactions)[:min(len(*reactions), most)])
		for i := range *reactions {
			(*reactions)[i].At = wall((*reactions)[i].At)
		}
	}
	return out
}

// Rollout returns the rollout of a generation, if it is among the recent.
func (v *Volume) Rollout(generation string) *Rollout {
	for _, r := range slices.Backward(v.Rollouts) {
		if r.Generation == generation && !r.SwappedAt.IsZero() {
			return r
		}
	}
	return nil
}

func (v *Volume) newRollout(generation string, at time.Time) *Rollout {
	env, pod := v.pod.env, v.pod
	r := &Rollout{Rollout: api.Rollout{Generation: generation, StartedAt: at}, Pod: pod, Volume: v, createdAt: env.Now}
	if len(v.Rollouts) == maxRollouts {
		v.Rollouts = slices.Delete(v.Rollouts, 0, 1)
	}
	v.Rollouts = append(v.Rollouts, r)
	env.rollouts.add(r)
	return r
}

// retire hands over the rollouts of a volume that the model is about to forget.
func (v *Volume) retire() {
	v.pod.env.retired, v.Rollouts = append(v.pod.env.retired, v.Rollouts...), nil
}

// TakeRetired returns the rollouts of the volumes that have gone since the last call.
func (e *Env) TakeRetired() []*Rollout {
	retired := e.retired
	e.retired = nil
	return retired
}

// IsRoutine says whether the rollout changed only what the kubelet renews by itself.
func (r *Rollout) IsRoutine() bool {
	mayBeEdit := func(key string) bool {
		file, _ := r.Volume.File(key)
		return !r.Volume.IsKubeletsToken(file.Credential)
	}
	return r.Error == "" && len(r.ChangedKeys) > 0 && !slices.ContainsFunc(r.ChangedKeys, mayBeEdit)
}

// brought records which versions the rollout wrote, and who edited those that it changed.
func (r *Rollout) brought(p *Payload) {
	r.Objects, r.Writes = nil, nil
	for _, source := range p.Sources {
		r.Objects = append(r.Objects, source.ObjectVersion())
		changed := slices.ContainsFunc(r.ChangedKeys, func(key string) bool {
			return p.Files[key].Ref == source.Ref || r.Volume.FormerSources[key] == source.Ref.String()
		})
		if changed && source.Version != nil && source.Version.Write.Manager != "" {
			r.Writes = append(r.Writes, source.Version.Write)
		}
	}
}

// commit records a swap that BPF, inotify and scans may each report. Only BPF's
// time is exact. It returns nil for a volume's first write, which is no swap.
func (v *Volume) commit(generation string, at time.Time, exact bool) *Rollout {
	env, pod, replaces := v.pod.env, v.pod, v.Latest
	generation = strings.Clone(generation)
	if generation == v.Latest || !env.generations.add(pod.UID+"/"+v.Name+"/"+generation) {
		r := v.Rollout(generation)
		if exact && r != nil {
			r.SwappedAt, r.exact = at, true
		}
		if exact && generation == v.Latest {
			v.SwappedAt = at
		}
		return r
	}
	if v.Failure != nil && v.Failure.Generation != generation && at.After(v.Failure.At) {
		v.Failure = nil
	}
	first := v.Latest == ""
	if first || !at.Before(v.SwappedAt) {
		for _, c := range pod.Containers {
			if use := c.Uses[v.Name]; use != nil && !use.watching(v) {
				use.unwatchedAt = generation
			}
		}
		v.Latest, v.SwappedAt = generation, at
	}
	if first {
		return nil
	}
	env.Observer.Swapped(v.Type)
	r := v.newRollout(generation, at)
	r.SwappedAt, r.replaces, r.exact = at, replaces, exact
	return r
}

// replacedAt says when a generation stopped being the latest, or is zero if it still is.
func (v *Volume) replacedAt(generation string) time.Time {
	if generation == v.Latest {
		return time.Time{}
	}
	swaps := slices.DeleteFunc(slices.Clone(v.Rollouts), func(r *Rollout) bool { return r.SwappedAt.IsZero() })
	// A generation that is not listed came before all that are.
	next := 1 + slices.IndexFunc(swaps, func(r *Rollout) bool { return r.Generation == generation })
	if next < len(swaps) {
		return swaps[next].SwappedAt
	}
	return v.SwappedAt
}

// noteMounted times the container hop of the current rollout.
func (v *Volume) noteMounted() {
	env, pod, r := v.pod.env, v.pod, v.Rollout(v.Latest)
	if r == nil || !r.MountedAt.IsZero() || !v.Current() {
		return
	}
	for _, c := range pod.Containers {
		whole := func(m fact.Mount) bool { return m.Volume == v.Name && m.SubPath == "" && !m.Detached }
		if slices.ContainsFunc(c.Mounts, whole) && c.StartedAt.Before(r.SwappedAt) {
			r.MountedAt = env.Now
		}
	}
	if r.announced && !r.MountedAt.IsZero() {
		env.Observer.Reached(r, api.HopContainer, r.MountedAt.Sub(r.SwappedAt))
	}
}

// react adds a container's first read, or a process's first re-arm, to a rollout.
// It says whether it was the first.
func (r *Rollout) react(reaction api.Reaction, rearm bool) bool {
	list := &r.Reads
	if rearm {
		list = &r.Rearms
	}
	repeats := func(other api.Reaction) bool {
		return other.Container == reaction.Container && (!rearm || other.Process.PID == reaction.Process.PID)
	}
	if len(*list) >= maxReactions || slices.ContainsFunc(*list, repeats) {
		return false
	}
	*list = append(*list, reaction)
	if r.announced {
		r.announceReaction(reaction, rearm)
	}
	return true
}

func (r *Rollout) announceReaction(reaction api.Reaction, rearm bool) {
	env := r.Pod.env
	env.Observer.Reacted(r, reaction, rearm)
	if !rearm {
		env.Observer.Reached(r, api.HopRead, reaction.At.Sub(r.SwappedAt))
	}
}

// announcer holds rollouts back until every source has had time to add to them.
type announcer struct{ waiting []*Rollout }

func (a *announcer) add(r *Rollout) {
	a.waiting = append(a.waiting, r)
	if len(a.waiting) > maxUnannounced {
		a.announceFirst()
	}
}

func (a *announcer) announceDue(now time.Time) {
	for len(a.waiting) > 0 && now.Sub(a.waiting[0].createdAt) >= announceAfter {
		a.announceFirst()
	}
}

func (a *announcer) flush() {
	for len(a.waiting) > 0 {
		a.announceFirst()
	}
}

func (a *announcer) announceFirst() {
	r := a.waiting[0]
	a.waiting[0], a.waiting = nil, a.waiting[1:]
	r.announce()
}

func (r *Rollout) announce() {
	env := r.Pod.env
	r.announced = true
	env.Observer.RolledOut(r)
	switch {
	case r.SwappedAt.IsZero(), r.Volume.Place != nil:
	case !r.RequestedAt.IsZero():
		env.Observer.Reached(r, api.HopDisk, r.SwappedAt.Sub(r.RequestedAt))
	case !env.API:
		// With the API, write times would drown the waits that the histogram is for.
		env.Observer.Reached(r, api.HopDisk, r.SwappedAt.Sub(r.StartedAt))
	}
	if !r.MountedAt.IsZero() {
		env.Observer.Reached(r, api.HopContainer, r.MountedAt.Sub(r.SwappedAt))
	}
	for _, reaction := range r.Rearms {
		r.announceReaction(reaction, true)
	}
	for _, reaction := range r.Reads {
		r.announceReaction(reaction, false)
	}
}

// recentSet remembers at least the last maxGenerations names, by their hashes.
type recentSet struct {
	seed       maphash.Seed
	young, old map[uint64]struct{}
}

// add says whether the name is new.
func (s *recentSet) add(name string) bool {
	if s.young == nil {
		s.seed, s.young = maphash.MakeSeed(), map[uint64]struct{}{}
	}
	hash := maphash.String(s.seed, name)
	_, isYoung := s.young[hash]
	_, isOld := s.old[hash]
	if isYoung || isOld {
		return false
	}
	if len(s.young) == maxGenerations {
		s.old, s.young = s.young, map[uint64]struct{}{}
	}
	s.young[hash] = struct{}{}
	return true
}
