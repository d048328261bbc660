package api

import (
	"slices"
	"time"
)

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
	// Subject, Issuer and Serial are of that version's leaf, or of the last CA of a bundle. Serial is hexadecimal.
	Subject string `json:"subject,omitempty"`
	Issuer  string `json:"issuer,omitempty"`
	Serial  string `json:"serial,omitempty"`
	// Invalid says why no program can use the file on disk. It is one of the causes of CredentialInvalid.
	Invalid Cause `json:"invalid,omitempty"`
	// Stale is set if the container has an older version than the disk.
	Stale bool `json:"stale"`
	// State is that of the step from the disk to the container's processes.
	State    State  `json:"state"`
	Accepted bool   `json:"accepted,omitempty"`
	Reason   string `json:"reason,omitempty"`
	// Versions comes with the query parameter "versions". So does an item without a Key for each volume,
	// which is OK if the agent has read all of that volume.
	Versions *Versions `json:"versions,omitempty"`
}

// CertificateList is the answer at CertificatesPath.
type CertificateList struct {
	Node  string        `json:"node,omitempty"`
	Blind []BlindSpot   `json:"blind,omitempty"`
	Items []Certificate `json:"items"`
}

// Versions is what it takes to follow a file's chains, in each version that counts. It may change in any release.
type Versions struct {
	// Disk is nil if the file has no certificate that can be read, or has gone.
	Disk *Contents `json:"disk,omitempty"`
	// Held are the other versions that the container has.
	Held []*Contents `json:"held,omitempty"`
	// Before is the version that Disk replaced, whoever has it.
	Before *Contents `json:"before,omitempty"`
	// Closed is set if the file seems to have certificates, and cannot be opened.
	Closed bool `json:"closed,omitempty"`
	// Paired is set if its private key is in the same volume.
	Paired bool `json:"paired,omitempty"`
	// Complete is set if the container can have no version but these.
	Complete bool `json:"complete,omitempty"`
	// Witnessed is set if it was seen to have one of Held, which is then no presumption.
	Witnessed bool `json:"witnessed,omitempty"`
	// Ports are the TCP ports on which the file's readers listen.
	Ports []uint16 `json:"ports,omitempty"`
}

// All lists the versions that are set.
func (v *Versions) All() []*Contents {
	if v == nil {
		return nil
	}
	all := append([]*Contents{v.Disk, v.Before}, v.Held...)
	return slices.DeleteFunc(all, func(c *Contents) bool { return c == nil })
}

// Contents are the certificates of one version of a file.
type Contents struct {
	// ID numbers the lists of Certificates within one answer, which has each in full only the first time.
	ID           int    `json:"id,omitempty"`
	Certificates []X509 `json:"certificates,omitempty"`
	// Leaves are the places of those that a program could present, and Bundle is set if it has some to trust.
	Leaves []int `json:"leaves,omitempty"`
	Bundle bool  `json:"bundle,omitempty"`
	// Partial is set if it may have more certificates than these.
	Partial bool `json:"partial,omitempty"`
}

// X509 has some of a certificate's public fields. Bytes are in hexadecimal.
type X509 struct {
	Subject  string    `json:"subject"`
	Issuer   string    `json:"issuer"`
	Serial   string    `json:"serial"`
	NotAfter time.Time `json:"notAfter"`
	// Hosts has its first few DNS names, with spaces between.
	Hosts      string `json:"hosts,omitempty"`
	CA         bool   `json:"ca,omitempty"`
	SelfSigned bool   `json:"selfSigned,omitempty"`
	// ClientOnly is set if no server may use it.
	ClientOnly  bool   `json:"clientOnly,omitempty"`
	KeyID       string `json:"keyID,omitempty"`
	IssuerKeyID string `json:"issuerKeyID,omitempty"`
	// PublicKey is set if it can have signed others.
	PublicKey string `json:"publicKey,omitempty"`
	// Signature is its issuer's over the hash Signed. Neither is set for a root, or if Algorithm signs no hash.
	Algorithm string `json:"algorithm,omitempty"`
	Signed    string `json:"signed,omitempty"`
	Signature string `json:"signature,omitempty"`
}
