package api

import "time"

// Certificate is one key that holds certificates, in one container. Each time is
// the earliest end in a chain, or the latest in a bundle of CAs.
type Certificate struct {
	Namespace string `json:"namespace"`
	Pod       string `json:"pod"`
	PodUID    string `json:"podUID"`
	Workload  string `json:"workload,omitempty"`
	Container string `json:"container"`
	Volume    string `json:"volume"`
	Object    string `json:"object"`
	Key       string `json:"key"`
	// DiskNotAfter is zero if the file cannot be opened. Reason then says why.
	DiskNotAfter time.Time `json:"diskNotAfter,omitzero"`
	// ReadNotAfter is the end of the version that the container has, where that is known.
	ReadNotAfter time.Time `json:"readNotAfter,omitzero"`
	// Link is the certificate that ends at ReadNotAfter, or else at DiskNotAfter: "leaf", "intermediate", "root" or "CA".
	Link string `json:"link,omitempty"`
	// Stale is set if the container has an older version than the disk.
	Stale bool `json:"stale"`
	// State is that of the step from the disk to the container's processes.
	State    State  `json:"state"`
	Accepted bool   `json:"accepted,omitempty"`
	Reason   string `json:"reason,omitempty"`
}

// CertificateList is the answer at CertificatesPath.
type CertificateList struct {
	Node  string        `json:"node,omitempty"`
	Blind []BlindSpot   `json:"blind,omitempty"`
	Items []Certificate `json:"items"`
}
