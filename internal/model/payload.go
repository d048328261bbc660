package model

import (
	"maps"
	"slices"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/digest"
	"github.com/mountsight/mountsight/pkg/api"
)

const maxUndelivered = 32

// Payload is what the kubelet should write for a volume, given one version of
// each of its sources.
type Payload struct {
	Files map[string]WantedFile
	// Open is set if a source that is not compared can add files of any name.
	Open    bool
	Sources []Source
	// At is when it was first wanted, which is when the API changed if Live is set.
	At   time.Time
	Live bool

	shared bool
	table  *wantedTable
}

// WantedFile has no digest if its bytes cannot be predicted.
type WantedFile struct {
	Digest digest.Sum
	Ref    fact.Ref
	// Doubtful is set if a later source that is not compared may overwrite it.
	Doubtful bool
}

// Source is one object's part in a Payload.
type Source struct {
	Ref      fact.Ref
	Optional bool
	// Version is nil if the object is not compared.
	Version *fact.Object
	// MissingKey is a required key that it lacks.
	MissingKey string
}

// Delivered is an object as it was when a volume last matched it.
type Delivered struct {
	UID       string
	Immutable bool
}

// Absent says whether the object is known not to exist.
func (s Source) Absent() bool { return s.Version != nil && s.Version.UID == "" }

// Blocks says whether the kubelet will refuse to write the volume at all.
func (s Source) Blocks() bool { return s.MissingKey != "" || s.Absent() && !s.Optional }

// ObjectVersion names the version.
func (s Source) ObjectVersion() api.ObjectVersion {
	version := api.ObjectVersion{Object: s.Ref.String()}
	if s.Version != nil {
		version.UID, version.ResourceVersion = s.Version.UID, s.Version.ResourceVersion
	}
	return version
}

// NewPayload follows the kubelet: items pick and place keys, an optional source
// or key may be absent, and a later source overwrites an earlier one. version
// returns nil for an object that is not compared.
func NewPayload(projections []fact.Projection, version func(fact.Ref) *fact.Object) *Payload {
	p := &Payload{Files: map[string]WantedFile{}}
	for _, projection := range projections {
		source := Source{Ref: projection.Ref, Optional: projection.Optional}
		if source.Ref.Name != "" {
			source.Version = version(source.Ref)
		}
		switch {
		case source.Version == nil && (len(projection.Items) == 0 || projection.Optional):
			// Any file so far may be overwritten, and any other may appear.
			p.Open = true
			for name, file := range p.Files {
				if len(projection.Items) == 0 ||
					slices.ContainsFunc(
						projection.Items, func(i fact.Item) bool { return i.File() == name },
					) {
					p.Files[name] = WantedFile{file.Digest, file.Ref, true}
				}
			}
		case source.Version == nil:
			for _, item := range projection.Items {
				p.Files[item.File()] = WantedFile{Ref: source.Ref}
			}
		case len(projection.Items) == 0:
			for key, sum := range source.Version.Keys {
				p.Files[key] = WantedFile{Digest: sum, Ref: source.Ref}
			}
		default:
			for _, item := range projection.Items {
				if sum, ok := source.Version.Keys[item.Key]; ok {
					p.Files[item.File()] = WantedFile{Digest: sum, Ref: source.Ref}
				} else if !projection.Optional && !source.Absent() && source.MissingKey == "" {
					source.MissingKey = item.Key
				}
			}
		}
		if source.Ref.Name != "" {
			p.Sources = append(p.Sources, source)
		}
	}
	return p
}

// Blocked says whether the kubelet will refuse to write it.
func (p *Payload) Blocked() bool { return slices.ContainsFunc(p.Sources, Source.Blocks) }

// Differs says whether one file is not as wanted.
func (p *Payload) Differs(content *fact.Content, name string) bool {
	wanted, isWanted := p.Files[name]
	file, isThere := content.Files[name]
	switch {
	case !isWanted:
		return isThere && !p.Open
	case !isThere:
		return wanted.Digest.Known() && !content.Partial
	default:
		return wanted.Digest.Known() && file.Digest.Known() && wanted.Digest != file.Digest && !wanted.Doubtful
	}
}

// Differences lists the files that are not as wanted.
func (p *Payload) Differences(content *fact.Content) []string {
	var names []string
	for name := range p.Files {
		if p.Differs(content, name) {
			names = append(names, name)
		}
	}
	for name := range content.Files {
		if _, wanted := p.Files[name]; !wanted && p.Differs(content, name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func (p *Payload) onDisk(content *fact.Content) bool {
	return !p.Blocked() && len(p.Differences(content)) == 0
}

// want works out the volume's payload anew, after a change in the API.
func (v *Volume) want(live bool) {
	old, now := v.Wanted, v.pod.env.Now
	v.Wanted = v.payload()
	if v.Wanted == nil {
		v.Undelivered = nil
		return
	}
	p := v.Wanted
	p.At, p.Live = now, live
	if old != nil && old.Blocked() && !p.Blocked() {
		v.pod.SourceMendedAt = now
	}
	if old != nil {
		v.noteMovedKeys(old, p)
	}
	switch {
	case v.Content == nil:
	case old != nil && maps.Equal(old.Files, p.Files) && old.Blocked() == p.Blocked():
		// Only metadata or an unmounted key changed, which is no rollout.
		p.At, p.Live = old.At, old.Live
		if last := len(v.Undelivered) - 1; last >= 0 {
			v.Undelivered[last] = p
		} else if p.onDisk(v.Content) {
			v.delivered(p)
		}
	case p.onDisk(v.Content):
		// The edit was undone in time, or the kubelet heard of it before we did.
		if r := v.Rollout(v.Content.Generation); r != nil && !r.announced && len(v.Undelivered) == 0 {
			r.brought(p)
		}
		v.Undelivered = nil
		v.delivered(p)
	default:
		if len(v.Undelivered) == maxUndelivered {
			v.Undelivered = slices.Delete(v.Undelivered, 1, 2) // the oldest says how long the wait has been
		}
		v.resume(p)
		v.Undelivered = append(v.Undelivered, p)
	}
}

func (v *Volume) noteMovedKeys(old, now *Payload) {
	for name, was := range old.Files {
		_, onDisk := v.File(name)
		if was.Ref.Name != "" && now.Files[name].Ref != was.Ref && onDisk {
			put(&v.FormerSources, name, was.Ref.String())
		}
	}
	maps.DeleteFunc(v.FormerSources, func(name, object string) bool { return now.Files[name].Ref.String() == object })
}

// wholePayload is that of a volume which is all of one object, or nil. Its replicas share the table of files.
func (c *Cluster) wholePayload(projections []fact.Projection) *Payload {
	if len(projections) != 1 || len(projections[0].Items) > 0 {
		return nil
	}
	o := c.Objects[projections[0].Ref]
	if o == nil || o.Object == nil {
		return nil
	}
	if o.files == nil {
		o.files = NewPayload(projections, func(fact.Ref) *fact.Object { return o.Object }).Files
	}
	source := Source{Ref: o.Ref, Optional: projections[0].Optional, Version: o.Object}
	return &Payload{Files: o.files, Sources: []Source{source}, shared: true}
}

// payload is nil until every object that will be compared has been fetched.
func (v *Volume) payload() *Payload {
	pod := v.pod
	if pod.Spec == nil || pod.Spec.Volumes[v.Name] == nil || !v.Type.BuiltIn() || pod.IsShed() {
		return nil
	}
	if shared := pod.env.Cluster.wholePayload(pod.Spec.Volumes[v.Name]); shared != nil {
		return shared
	}
	complete := true
	p := NewPayload(pod.Spec.Volumes[v.Name], func(ref fact.Ref) *fact.Object {
		o := pod.env.Cluster.Objects[ref]
		if o == nil {
			return nil
		}
		complete = complete && o.Object != nil
		return o.Object
	})
	if !complete {
		return nil
	}
	pod.env.Cluster.tables.share(p)
	return p
}

// compare finds how far a new generation has caught up with the API.
func (v *Volume) compare() {
	if v.Wanted == nil || !v.compared {
		v.Wanted, v.compared = nil, true
		v.want(false)
		return
	}
	r := v.Rollout(v.Content.Generation)
	for i, p := range slices.Backward(v.Undelivered) {
		if !p.onDisk(v.Content) {
			continue
		}
		if oldest := v.Undelivered[0]; r != nil {
			r.brought(p)
			if oldest.Live && oldest.At.Before(r.SwappedAt) {
				r.RequestedAt = oldest.At
			}
		}
		v.Undelivered = slices.Clone(v.Undelivered[i+1:])
		v.delivered(p)
		return
	}
	if r != nil && len(v.Undelivered) == 0 && v.Wanted.onDisk(v.Content) {
		r.brought(v.Wanted)
	}
}

// delivered remembers which objects the kubelet has cached. It keeps an immutable
// one for good, even if it is made again with the same content.
func (v *Volume) delivered(p *Payload) {
	v.Backlog = nil
	for _, source := range p.Sources {
		if source.Version == nil || source.Absent() {
			continue
		}
		name := source.Ref.String()
		old, now := v.Sources[name], Delivered{source.Version.UID, source.Version.Immutable}
		if old == now || old.Immutable && v.ContentAt.Before(source.Version.At) {
			continue
		}
		put(&v.Sources, name, now)
		v.pod.env.Revision++
	}
}
