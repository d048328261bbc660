package disk

import (
	"hash/maphash"
	"maps"
	"slices"
	"sync"
	"weak"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/digest"
)

// fewestShared files are worth the bookkeeping.
const fewestShared = 16

// sharing finds the table of files that another volume already has. It keeps none alive.
type sharing struct {
	mu     sync.Mutex
	tables map[uint64]weak.Pointer[fact.SharedFiles]
}

var fingerprintSeed = maphash.MakeSeed()

// share takes out the files' inodes, which are all that tells replicas apart, and returns them in the keys' order.
func (s *sharing) share(content *fact.Content) []uint64 {
	type named struct {
		key string
		sum digest.Sum
	}
	inodes, fingerprint := make([]uint64, 0, len(content.Files)), uint64(0)
	for _, key := range slices.Sorted(maps.Keys(content.Files)) {
		file := content.Files[key]
		inodes, file.Inode = append(inodes, file.Inode), 0
		content.Files[key] = file
		fingerprint += maphash.Comparable(fingerprintSeed, named{key, file.Digest})
	}
	if len(content.Files) < fewestShared {
		return inodes
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	table := s.tables[fingerprint].Value()
	if table == nil || !maps.EqualFunc(table.Files, content.Files, sameBytes) {
		if s.tables == nil {
			s.tables = map[uint64]weak.Pointer[fact.SharedFiles]{}
		}
		maps.DeleteFunc(s.tables, func(_ uint64, old weak.Pointer[fact.SharedFiles]) bool { return old.Value() == nil })
		table = &fact.SharedFiles{Files: content.Files}
		s.tables[fingerprint] = weak.Make(table)
	}
	content.Files, content.Shared = table.Files, table
	return inodes
}

func sameBytes(a, b fact.File) bool { return a.Digest == b.Digest }
