package digest

import (
	"bytes"
	"hash/maphash"
	"math/bits"
)

// A mark stands for the start of a value. The kernel cuts a process's name after longestMark
// bytes, and a value of under shortestMark is in most names by chance.
const (
	shortestMark = 4
	longestMark  = 15
	maxMarks     = 4096
)

var markSeed = maphash.MakeSeed()

// Mark lets a value be found inside a name. Its low four bits are a length, and it means nothing to another process.
type Mark uint64

// MarkOf is zero for a value that is too short. Space around a value is lost in a shell, and so here.
func MarkOf(value []byte) Mark {
	if value = bytes.TrimSpace(value); len(value) < shortestMark {
		return 0
	}
	value = value[:min(len(value), longestMark)]
	return Mark(maphash.Bytes(markSeed, value)<<4 | uint64(len(value)))
}

// Marks is a bounded set of them.
type Marks struct {
	now, before map[Mark]bool
	lengths     uint16
}

// Add makes room at the cost of those that have not been added for the longest.
func (m *Marks) Add(mark Mark) {
	if mark == 0 || m.now[mark] {
		return
	}
	if m.now == nil || len(m.now) >= maxMarks {
		m.now, m.before = map[Mark]bool{}, m.now
	}
	m.now[mark] = true
	m.lengths |= 1 << (mark & longestMark)
}

// In says whether a name contains one of the values.
func (m *Marks) In(name string) bool {
	for lengths := m.lengths; lengths != 0; lengths &= lengths - 1 {
		length := bits.TrailingZeros16(lengths)
		for at := 0; at+length <= len(name); at++ {
			mark := Mark(maphash.String(markSeed, name[at:at+length])<<4 | uint64(length))
			if m.now[mark] || m.before[mark] {
				return true
			}
		}
	}
	return false
}
