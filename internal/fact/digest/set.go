package digest

import (
	"bytes"
	"maps"
	"slices"
)

// Set is a set of digests.
type Set map[Sum]bool

// SetOf is never nil.
func SetOf(sums []Sum) Set {
	s := Set{}
	s.Add(sums)
	return s
}

// Add puts these in.
func (s Set) Add(sums []Sum) {
	for _, sum := range sums {
		s[sum] = true
	}
}

// HasAny says whether one of these is in it.
func (s Set) HasAny(sums []Sum) bool {
	return slices.ContainsFunc(sums, func(sum Sum) bool { return s[sum] })
}

// List is in order.
func (s Set) List() []Sum {
	return slices.SortedFunc(maps.Keys(s), func(a, b Sum) int { return bytes.Compare(a[:], b[:]) })
}
