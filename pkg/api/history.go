package api

import "time"

// Record is something that happened on a node: it has either a Rollout or a Finding that has ended.
type Record struct {
	Namespace string `json:"namespace,omitempty"`
	Pod       string `json:"pod,omitempty"`
	PodUID    string `json:"podUID,omitempty"`
	Workload  string `json:"workload,omitempty"`
	Volume    string `json:"volume,omitempty"`

	Rollout *Rollout `json:"rollout,omitempty"`
	// Finding is as it was at its worst.
	Finding *Finding  `json:"finding,omitempty"`
	EndedAt time.Time `json:"endedAt,omitzero"`
	// Interrupted is set if the finding still held at EndedAt, when an agent last saved its state.
	Interrupted bool `json:"interrupted,omitempty"`
}

// Write is an edit of an object's data, as its managedFields record it.
type Write struct {
	Object string `json:"object"`
	// Manager is the name that the client gave itself, such as "helm". It is no proof of identity.
	Manager string `json:"manager"`
	// At is in whole seconds, by the API server's clock.
	At time.Time `json:"at"`
}

// RecordList is the answer at HistoryPath, oldest first.
type RecordList struct {
	Node  string      `json:"node,omitempty"`
	Blind []BlindSpot `json:"blind,omitempty"`
	Items []Record    `json:"items"`
}
