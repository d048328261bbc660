package api

import "time"

// Delivery is one version of one object on its way to one container. A hop that
// the change cannot have reached yet is never OK.
type Delivery struct {
	Namespace string `json:"namespace,omitempty"`
	Pod       string `json:"pod,omitempty"`
	PodUID    string `json:"podUID"`
	Workload  string `json:"workload,omitempty"`
	// Container is empty if no container is known to mount the volume.
	Container string `json:"container,omitempty"`
	// Volume is empty if Env is set: the container takes the object as environment variables.
	Volume string `json:"volume,omitempty"`
	Env    bool   `json:"env,omitempty"`
	// Object is empty for files whose source the agent does not know, and for tokens.
	ObjectVersion
	Hops Hops `json:"hops"`
	// OnChange is what would become of the next change, and OnChangeReason the evidence.
	OnChange       OnChange `json:"onChange,omitempty"`
	OnChangeReason string   `json:"onChangeReason,omitempty"`
	// ReadsOnce is set if a process is behind that the agent has long seen to read only once, and
	// nothing else runs in its pod that could make it reload.
	ReadsOnce bool `json:"readsOnce,omitempty"`
	// WantsDigests is set if the agent does not watch the object, and would compare it with Digests.
	WantsDigests bool `json:"wantsDigests,omitempty"`
	// Readers lists up to 32 reads, with those of old bytes first.
	Readers []Reader `json:"readers,omitempty"`
	// Copies lists up to 32 files that the container wrote from the object's keys, or that it takes them from.
	Copies []Copy `json:"copies,omitempty"`
}

// OnChange says how a container takes up a change.
type OnChange string

// Ways to take up a change.
const (
	// Reloads has been seen to read a change.
	Reloads OnChange = "reloads"
	// Watches has a live watch or polls, and has not been seen with a change yet.
	Watches OnChange = "watches"
	// NeedsRestart has the object as variables, by subPath or from an init container, or read it once.
	NeedsRestart OnChange = "restart"
	// Broken has a dead watch, a detached mount or a frozen volume.
	Broken          OnChange = "broken"
	OnChangeUnused  OnChange = "unused"
	OnChangeUnknown OnChange = "unknown"
)

// Digests stands for one version of an object that the caller has read. The agent
// answers only whether all of it matches, and limits the wrong ones that it takes.
// Without a UID it says that the object does not exist.
type Digests struct {
	Namespace string `json:"namespace"`
	ObjectVersion
	// WrittenAt is the latest time in the object's managedFields.
	WrittenAt time.Time `json:"writtenAt,omitzero"`
	// DataWrittenAt is the latest among the managers of its data.
	DataWrittenAt time.Time `json:"dataWrittenAt,omitzero"`
	// SHA256 has the hash of each key's value.
	SHA256 map[string][]byte `json:"sha256"`
	// Binary lists the keys of a ConfigMap's binaryData, which give no variables.
	Binary []string `json:"binary,omitempty"`
}

// DigestList is the body of a POST to DeliveriesPath. It counts for that one answer.
type DigestList struct {
	Items []Digests `json:"items"`
}

// Reader is the version of a key that a live process holds.
type Reader struct {
	Key     string    `json:"key"`
	Process Process   `json:"process"`
	ReadAt  time.Time `json:"readAt"`
	// Current is set if the process is known to have the bytes that are on disk.
	Current bool `json:"current"`
	// OpenedBy is set if a short-lived child opened the file, or an earlier program of the process.
	OpenedBy *Process `json:"openedBy,omitempty"`
}

// Copy is a file that a container wrote just after it read a key.
type Copy struct {
	Key string `json:"key"`
	// Path leads from the root of the file's filesystem.
	Path      string    `json:"path"`
	Writer    string    `json:"writer"`
	WrittenAt time.Time `json:"writtenAt"`
	// Followed is false if no other container of the pod mounts the file. The
	// agent does not know who else reads it.
	Followed bool `json:"followed"`
}

// DeliveryList is the answer at DeliveriesPath.
type DeliveryList struct {
	Node  string      `json:"node,omitempty"`
	Blind []BlindSpot `json:"blind,omitempty"`
	Items []Delivery  `json:"items"`
}
