package model

import (
	"slices"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
)

const maxWrites = 8 // of one source

// CopySource is a key that a copy was written from.
type CopySource struct {
	Volume string `json:"volume"`
	Key    string `json:"key"`
	// Writes has the first write from each of the key's recent generations, oldest first. It is never empty.
	Writes []CopyWrite `json:"writes"`
	// Rewritten is set once the copy has been written from two different values.
	Rewritten bool `json:"rewritten,omitempty"`

	// root finds the volume once a scan has.
	root fact.Inode
}

// CopyWrite is one writing of a copy, and the version of the key that it came from.
type CopyWrite struct {
	At         time.Time `json:"at"`
	Generation string    `json:"generation"`
	// File has no digest until the agent has read the generation.
	File fact.File `json:"file"`
}

// SameBytes says whether two writes are known to have come from equal values.
func (w CopyWrite) SameBytes(other CopyWrite) bool {
	return w.Generation == other.Generation || w.File.Digest.Known() && w.File.Digest == other.File.Digest
}

// Last is the latest write.
func (s *CopySource) Last() CopyWrite { return s.Writes[len(s.Writes)-1] }

// Since is when the copy began to hold the value that it holds now.
func (s *CopySource) Since() time.Time {
	first := len(s.Writes) - 1
	for first > 0 && s.Writes[first-1].SameBytes(s.Last()) {
		first--
	}
	return s.Writes[first].At
}

// WriteBefore is the write that an open at this time found. It is zero if none is known.
func (s *CopySource) WriteBefore(open time.Time) CopyWrite {
	for _, write := range slices.Backward(s.Writes) {
		if !write.At.After(open) {
			return write
		}
	}
	return CopyWrite{}
}

// add makes room by dropping a write that changed nothing, or else the oldest.
func (s *CopySource) add(write CopyWrite) {
	if len(s.Writes) == maxWrites {
		drop := 0
		for i := 1; i < maxWrites && drop == 0; i++ {
			if s.Writes[i].SameBytes(s.Writes[i-1]) {
				drop = i
			}
		}
		s.Writes = slices.Delete(s.Writes, drop, drop+1)
	}
	s.Writes = append(s.Writes, write)
}
