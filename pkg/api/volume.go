package api

import "time"

// HopName is one of the three steps that a change takes to reach a process.
type HopName string

// Hops, in the order that a change crosses them.
const (
	HopDisk      HopName = "disk"
	HopContainer HopName = "container"
	HopRead      HopName = "read"
)

// State says whether a change has crossed a hop.
type State string

// States of a hop.
const (
	// Unused means that nothing needs the change: no container mounts the
	// key, or the container has never opened it.
	Unused State = "unused"
	OK     State = "ok"
	// Unknown means that the agent has no evidence either way.
	Unknown State = "unknown"
	Pending State = "pending"
	Failed  State = "failed"
)

// Rank orders states for a summary, in which the highest stands for all.
func (s State) Rank() int {
	switch s {
	case Unused:
		return 0
	case OK:
		return 1
	case Pending:
		return 3
	case Failed:
		return 4
	default:
		return 2
	}
}

// Hop is the state of one hop, with its evidence.
type Hop struct {
	State State `json:"state"`
	// Reason explains the state in words.
	Reason string `json:"reason,omitempty"`
	// Finding names the finding behind a failed hop.
	Finding Reason `json:"finding,omitempty"`
	// Since is when a pending or failed hop began to wait.
	Since         time.Time `json:"since,omitzero"`
	WaitedSeconds float64   `json:"waitedSeconds,omitempty"`
	// Stuck is set on a pending or failed hop that no waiting can mend.
	Stuck bool `json:"stuck,omitempty"`
	// Accepted is set on a pending or failed hop whose finding the pod's IgnoreAnnotation names.
	Accepted bool `json:"accepted,omitempty"`
	// Unsettled is set on a pending hop that shows no old content: the container is not running, or the agent is still looking.
	Unsettled bool `json:"unsettled,omitempty"`
	// Doubt is set on a hop that every change the agent saw has crossed, if an earlier one may not have. It says why.
	Doubt string `json:"doubt,omitempty"`
}

// WatchIsDown begins the reason of a hop that is unknown only until the agent reaches the API server again.
const WatchIsDown = "not compared: the API watch on "

// Hops sums up a volume: each hop is the worst of its keys and containers.
type Hops struct {
	Disk      Hop `json:"disk"`
	Container Hop `json:"container"`
	Read      Hop `json:"read"`
}

// Volume is one ConfigMap, Secret, projected, downwardAPI or CSI volume of a pod.
type Volume struct {
	Namespace string `json:"namespace,omitempty"`
	Pod       string `json:"pod,omitempty"`
	PodUID    string `json:"podUID"`
	Name      string `json:"volume"`
	// Type is configmap, secret, projected, downwardapi or csi.
	Type string `json:"type"`
	Path string `json:"path"`
	// Generation is the timestamped directory that ..data points to.
	Generation string `json:"generation,omitempty"`
	// LastSync is when the kubelet was last seen checking the volume.
	LastSync time.Time `json:"lastSync,omitzero"`
	// Objects are the volume's sources. It is empty without the Kubernetes API.
	Objects []Object `json:"objects,omitempty"`
	Hops    Hops     `json:"hops"`
	Keys    []Key    `json:"keys"`
	// Rollouts are the most recent updates, newest first.
	Rollouts []Rollout `json:"rollouts"`
}

// ObjectVersion identifies the version of a ConfigMap or Secret that an answer
// is about. UID and ResourceVersion are empty if the object is gone or was not
// compared.
type ObjectVersion struct {
	// Object is "configmap/NAME" or "secret/NAME".
	Object          string `json:"object"`
	UID             string `json:"uid,omitempty"`
	ResourceVersion string `json:"resourceVersion,omitempty"`
}

// Object is a source of a volume, and whether that version of it is on disk.
type Object struct {
	ObjectVersion
	Disk Hop `json:"disk"`
}

// Key is one file of a volume, on disk or still awaited.
type Key struct {
	// Name is the file's path inside the volume.
	Name string `json:"key"`
	// Object is the source of the file, where known.
	Object string `json:"object,omitempty"`
	// FormerObject is the source that it had before, as when an override was removed.
	FormerObject string    `json:"formerObject,omitempty"`
	Disk         Hop       `json:"disk"`
	ChangedAt    time.Time `json:"changedAt,omitzero"`
	// Expires is the end of the certificate or token on disk.
	Expires    time.Time  `json:"expires,omitzero"`
	Containers []Consumer `json:"containers,omitempty"`
	// Unparsed says why a certificate or token has no Expires.
	Unparsed string `json:"unparsed,omitempty"`
}

// Consumer is one container's view of one key. Both hops compare with the
// node's disk, so they speak of the API object only where Key.Disk is OK.
type Consumer struct {
	Name      string    `json:"name"`
	Container Hop       `json:"container"`
	Read      Hop       `json:"read"`
	ReadAt    time.Time `json:"readAt,omitzero"`
	Process   *Process  `json:"process,omitempty"`
	// Expires is the end of the certificate or token that it last read.
	Expires time.Time `json:"expires,omitzero"`
}

// Rollout is one update of a volume, or one failed attempt.
type Rollout struct {
	Generation string          `json:"generation,omitempty"`
	TraceID    string          `json:"traceID,omitempty"`
	Objects    []ObjectVersion `json:"objects,omitempty"`
	// RequestedAt is when the agent saw the API object change.
	RequestedAt time.Time `json:"requestedAt,omitzero"`
	StartedAt   time.Time `json:"startedAt"`
	// SwappedAt is zero if the write failed before the commit.
	SwappedAt time.Time `json:"swappedAt,omitzero"`
	// MountedAt is when a container's mount was first seen to show it.
	MountedAt time.Time `json:"mountedAt,omitzero"`
	// Writes are the edits that it brought, of the objects that the agent watches.
	Writes []Write `json:"writes,omitempty"`
	// Error is "STEP: ERRNO" for a failed write.
	Error       string     `json:"error,omitempty"`
	ChangedKeys []string   `json:"changedKeys,omitempty"`
	Rearms      []Reaction `json:"rearms,omitempty"`
	Reads       []Reaction `json:"reads,omitempty"`
}

// Reaction is a re-armed watch, or a container's first read of a changed key.
type Reaction struct {
	At        time.Time `json:"at"`
	Container string    `json:"container"`
	Key       string    `json:"key,omitempty"`
	Process   Process   `json:"process"`
}

// VolumeList is the answer at VolumesPath.
type VolumeList struct {
	Node  string      `json:"node,omitempty"`
	Blind []BlindSpot `json:"blind,omitempty"`
	Items []Volume    `json:"items"`
}
