package fact

import (
	"cmp"
	"path"
	"slices"
	"time"

	"github.com/mountsight/mountsight/internal/fact/digest"
	"github.com/mountsight/mountsight/pkg/api"
)

// Ref names a ConfigMap or a Secret.
type Ref struct {
	Kind, Namespace, Name string
}

// Kinds of Ref.
const (
	ConfigMap = "configmap"
	Secret    = "secret"
)

// Compare orders references by namespace, kind and name.
func (r Ref) Compare(other Ref) int {
	return cmp.Or(cmp.Compare(r.Namespace, other.Namespace), cmp.Compare(r.Kind, other.Kind),
		cmp.Compare(r.Name, other.Name))
}

// String is the form that findings use, "configmap/NAME".
func (r Ref) String() string { return r.Kind + "/" + r.Name }

// PodSpec is what the API says of a pod on this node.
type PodSpec struct {
	// Dir names the pod's directory: its UID, or a static pod's hash.
	Dir                  string
	UID, Namespace, Name string
	// Workload is its controller, as in "deployment/web".
	Workload          string
	ResourceVersion   string
	Running, Finished bool
	// WrittenAt is its last write, in whole seconds of wall time.
	WrittenAt time.Time
	// Deadline is when a deleted pod must be gone, in wall time.
	Deadline  time.Time
	Ignore    string
	Sandboxed bool
	// StopHook is the longest that a preStop hook can run, or 0 if there is none.
	StopHook time.Duration
	Volumes  map[string][]Projection
	// Claims names the PersistentVolumeClaim of each volume that has one.
	Claims map[string]string
	// Follow has the volumes that its api.FollowAnnotation names.
	Follow     []string
	Containers []ContainerSpec
	// Debuggers are the IDs of its ephemeral containers, which kubectl debug starts.
	Debuggers []string
}

// Projection is one source of a volume's files. Without a Ref, Items are files
// whose bytes the agent cannot predict, such as tokens.
type Projection struct {
	Ref      Ref
	Optional bool
	Items    []Item
	// Made says what the kubelet makes the files from, if there is no Ref.
	Made Made
}

// Made is a source of files that is no ConfigMap or Secret, worded for messages.
type Made string

// Such sources. The zero value is one that is newer than this code.
const (
	FromToken       Made = "a service-account token"
	FromFixedField  Made = "a field of the pod that cannot change"
	FromField       Made = "a field of the pod that can change"
	FromTrustBundle Made = "a ClusterTrustBundle"
	FromCertificate Made = "a pod certificate"
)

// Item puts a key at a path.
type Item struct{ Key, Path string }

// File is the name that the kubelet gives the file.
func (i Item) File() string { return path.Clean(i.Path) }

// ContainerSpec is one container of a PodSpec.
type ContainerSpec struct {
	Name, ID string
	Running  bool
	Restarts int
	// Done is set once it has ended and will not be started again.
	Done bool
	// Init is set for an init container that runs to completion.
	Init bool
	// StartedAt is when one that has ended began, in whole seconds of wall time.
	StartedAt time.Time
	// StartHook is set if it has a postStart hook.
	StartHook bool
	Mounts    []MountHint
	Env       []EnvSource
}

// Watching says which kinds of object the agent follows.
type Watching struct{ ConfigMaps, Secrets bool }

// Covers says whether an object is of such a kind.
func (w Watching) Covers(ref Ref) bool {
	return ref.Kind == ConfigMap && w.ConfigMaps || ref.Kind == Secret && w.Secrets
}

// Watched lists the objects that the agent follows for a pod. A finished pod has none.
func (p *PodSpec) Watched(watching Watching) []Ref {
	var refs []Ref
	add := func(ref Ref) {
		if !p.Finished && ref.Name != "" && watching.Covers(ref) {
			refs = append(refs, ref)
		}
	}
	for _, projections := range p.Volumes {
		for _, projection := range projections {
			add(projection.Ref)
		}
	}
	for _, container := range p.Containers {
		for _, env := range container.Env {
			add(env.Ref)
		}
	}
	slices.SortFunc(refs, Ref.Compare)
	return slices.Compact(refs)
}

// PodSpecs replaces, or with Listed unset updates, the node's pods.
type PodSpecs struct {
	Listed  bool
	Present []*PodSpec
	Deleted []*PodSpec
}

// Object is a version of a ConfigMap or Secret, or with no UID its absence.
type Object struct {
	Ref Ref
	At  time.Time
	// Live is set if a watch delivered it, so that At is when it changed.
	Live bool
	// Outdated is set if a later version is already known of.
	Outdated             bool
	UID, ResourceVersion string
	Immutable            bool
	Keys                 map[string]digest.Sum
	// Binary has the keys of a ConfigMap's binaryData.
	Binary map[string]bool
	// WrittenAt is the last write that the API server has on record, in whole seconds
	// of wall time. An edit that only removes a key may leave it unchanged.
	WrittenAt time.Time
	// DataWrittenAt is the last of those that can have been to its data, or zero if there is none.
	DataWrittenAt time.Time
	// Write is the edit that gave it this data, or zero if that is not known.
	Write api.Write
}

// Outdated says that an object may have changed since its last version. The next is being fetched.
type Outdated struct{ Ref Ref }

// Source implements Fact.
func (Outdated) Source() Source { return API }

// Resource names a kind of watch.
type Resource string

// Resources.
const (
	Pods     Resource = "pods"
	Objects  Resource = "objects"
	CSINodes Resource = "csinodes"
)

// WatchState says that a watch is current, or with Problem that it is not.
type WatchState struct {
	Resource Resource
	Ref      Ref
	Problem  string
	// Refused is set if the problem is that the agent has no room for the object.
	Refused bool
}

// Namespace is the ignore annotation of a namespace that has pods on the node.
// It is empty if there is none, or if the agent may not read it.
type Namespace struct{ Name, Ignore string }

// Source implements Fact.
func (Namespace) Source() Source { return API }

// CSINode holds the node's registered CSI drivers, by name.
type CSINode struct{ Drivers map[string]DriverInfo }

// MountErrors holds a pod's latest FailedMount event for each volume.
type MountErrors struct {
	Pod     string
	Volumes map[string]MountError
}

// MountError is the kubelet's own account of a failure.
type MountError struct {
	At   time.Time
	Text string
}

// Source implements Fact.
func (PodSpecs) Source() Source { return API }

// Source implements Fact.
func (*Object) Source() Source { return API }

// Source implements Fact.
func (WatchState) Source() Source { return API }

// Source implements Fact.
func (CSINode) Source() Source { return API }

// Source implements Fact.
func (MountErrors) Source() Source { return API }
