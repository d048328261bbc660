package delivery

import (
	"cmp"
	"slices"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/pkg/api"
)

// disk judges a volume's disk hop, as a whole and for each source.
type disk struct {
	*judge
	v       *model.Volume
	summary Hop
	sources []Source
	// forAll is set if one state holds for every key.
	forAll Hop
	// offeredPayload is set once a caller's digests have been compared.
	offeredPayload *model.Payload
}

// Source says whether a version of one of the volume's objects is on disk.
type Source struct {
	api.ObjectVersion
	Hop          Hop
	WantsDigests bool
}

func (j *judge) disk(v *model.Volume) *disk {
	d, pod := &disk{judge: j, v: v}, j.Pod
	d.forAll = d.wholeVolume(pod)
	d.summary = d.forAll
	if !v.Type.BuiltIn() {
		d.sources = []Source{d.ownSource()}
		d.summary = d.sources[0].Hop
		return d
	} else if pod.Spec == nil {
		return d
	}
	for _, projection := range pod.Spec.Volumes[v.Name] {
		ref := projection.Ref
		if ref.Name == "" || slices.ContainsFunc(d.sources, func(s Source) bool { return s.Object == ref.String() }) {
			continue
		}
		source := Source{j.versionOf(ref), j.unlessFetching(ref, d.object(ref)), j.wantsDigests(ref)}
		d.sources, d.summary = append(d.sources, source), worse(d.summary, source.Hop)
	}
	for _, projection := range pod.Spec.Volumes[v.Name] {
		if projection.Ref.Name == "" && d.forAll.State == "" {
			d.summary = worse(d.summary, d.madeFiles(projection))
		}
	}
	d.summary = d.summary.or(ok(NoReason)) // it has no source at all
	return d
}

// versionOf names the version of an object that the judgement is about.
func (j *judge) versionOf(ref fact.Ref) api.ObjectVersion {
	source := model.Source{Ref: ref, Version: j.offered(ref)}
	if j.Node.Cluster.Uncompared(ref) == "" {
		source.Version = j.Node.Cluster.Objects[ref].Object
	}
	return source.ObjectVersion()
}

// unlessFetching withholds a pass that rests on a version which the API may have replaced.
func (j *judge) unlessFetching(ref fact.Ref, hop Hop) Hop {
	if hop.crossed() && j.Node.Cluster.Fetching(ref) {
		return unknown(NotCompared).with(model.BeingFetched(ref))
	}
	return hop
}

// wholeVolume is the zero Hop if the keys have to be compared one by one.
func (d *disk) wholeVolume(pod *model.Pod) Hop {
	switch v := d.v; {
	case pod.IsShed():
		return unknown(Shed)
	case v.Unread != "":
		return unknown(VolumeUnread).with(v.Unread)
	case !v.Type.BuiltIn() && !v.Present:
		return unknown(NoContent)
	case !v.Type.BuiltIn():
		return ok(WrittenBy)
	case !d.Node.API:
		return unknown(NoAPI)
	case !d.Node.Cluster.Connected():
		return unknown(NotCompared).with(d.Node.Cluster.Uncompared(fact.Ref{}))
	case pod.Spec == nil || pod.Spec.Volumes[v.Name] == nil:
		return unknown(NotInAPI)
	case !v.Present:
		return pending(NotWritten, pod.Modified)
	case v.Fault != "":
		return pending(MidWrite, pod.SeenAt)
	case !v.Current():
		return pending(BeingRead, v.SwappedAt)
	default:
		return Hop{}
	}
}

// object is the state of all the files that come from one source.
func (d *disk) object(ref fact.Ref) Hop {
	v := d.v
	if d.offered(ref) != nil {
		return d.offeredObject(ref)
	}
	if hop := d.beforeComparing(ref); hop.State != "" {
		return hop
	}
	if v.Wanted.Blocked() {
		return d.blocked(v.Wanted)
	}
	hop := ok(NoReason)
	for name, wanted := range v.Wanted.Files {
		if wanted.Ref == ref {
			hop = worse(hop, d.compare(name))
		}
	}
	for name := range v.Content.Files {
		// A file that nothing wants any more could have come from any source.
		if _, wanted := v.Wanted.Files[name]; !wanted && !v.Wanted.Open {
			hop = worse(hop, d.compare(name))
		}
	}
	// Where stray files may be another source's, a key that the object has lost cannot be looked for.
	o := d.Node.Cluster.Objects[ref]
	if v.Content.Partial || v.Wanted.Open && v.ContentAt.Before(o.At) && o.LostKeys() {
		hop = worse(hop, unknown(RemovalUnclear))
	}
	return hop
}

// blocked is the state of a volume that the kubelet refuses to write.
func (d *disk) blocked(p *model.Payload) Hop {
	source := p.Sources[slices.IndexFunc(p.Sources, model.Source.Blocks)]
	if source.MissingKey == "" {
		// The same release may be about to create it.
		return pending(SourceAbsent, p.At).with(source.Ref.String())
	}
	hop := pending(KeyMissing, p.At).with(source.Ref.String()).stuck()
	hop.Key = source.MissingKey
	return hop.unlessAccepted(d.Pod, api.VolumeStale, api.MissingKey, d.v.Name)
}

func (d *disk) beforeComparing(ref fact.Ref) Hop {
	switch problem := d.Node.Cluster.Uncompared(ref); {
	case problem != "" && d.Node.API && ref.Name != "":
		return unknown(NotCompared).with(problem)
	case d.forAll.State != "":
		return d.forAll
	case d.v.Wanted == nil:
		return unknown(SourceUnfetched)
	default:
		return Hop{}
	}
}

func (d *disk) waiting() Hop {
	if len(d.v.Undelivered) == 0 {
		return unknown(DiskAhead)
	}
	return pending(AwaitingSync, d.v.Undelivered[0].At)
}

func (d *disk) compare(name string) Hop {
	wanted := d.v.Wanted.Files[name]
	switch file, _ := d.v.File(name); {
	case d.v.Wanted.Differs(d.v.Content, name):
		return d.waiting()
	case wanted.Digest.Known() && wanted.Digest == file.Digest:
		return ok(NoReason)
	case wanted.Doubtful && d.v.Wanted.Live && d.v.ContentAt.Before(d.v.Wanted.At):
		// A later source may be what overwrites it, but the edit has had no swap yet.
		return pending(AwaitingSync, d.v.Wanted.At)
	default:
		return unknown(Incomparable)
	}
}

// key returns the source of one key, where that is known, and its disk hop.
func (d *disk) key(name string) (object string, hop Hop) {
	var wanted model.WantedFile
	isWanted := false
	if payload := cmp.Or(d.offeredPayload, d.v.Wanted); payload != nil {
		wanted, isWanted = payload.Files[name]
	}
	switch {
	case d.offered(wanted.Ref) != nil:
		// One key's own state would be a finer answer than the guesses are counted by.
		return wanted.Ref.String(), d.summary
	case wanted.Ref.Name != "":
		hop = d.beforeComparing(wanted.Ref)
		if hop.State == "" {
			hop = d.unlessFetching(wanted.Ref, d.compare(name))
		}
		return wanted.Ref.String(), hop
	case isWanted:
		return "", d.forAll.or(d.madeFile(name))
	case len(d.sources) == 1:
		// It is on its way out, or its source is not compared.
		return d.sources[0].Object, d.summary
	default:
		return "", d.summary
	}
}
