package model

import (
	"hash/maphash"
	"maps"
	"weak"
)

// wantedTable is one table of files for all the volumes that should hold the same, as those of a service account do.
type wantedTable struct{ files map[string]WantedFile }

// wantedTables finds a table by its content. It keeps none alive.
type wantedTables struct {
	byHash map[uint64]weak.Pointer[wantedTable]
	// alive is how many were at the last sweep.
	alive int
}

var wantedSeed = maphash.MakeSeed()

// share gives a finished payload the table of an equal one, if there is any.
func (t *wantedTables) share(p *Payload) {
	type named struct {
		name string
		file WantedFile
	}
	var hash uint64
	for name, file := range p.Files {
		hash += maphash.Comparable(wantedSeed, named{name, file})
	}
	if p.table = t.byHash[hash].Value(); p.table != nil && maps.Equal(p.table.files, p.Files) {
		p.Files = p.table.files
		return
	}
	if len(t.byHash) > 2*t.alive {
		maps.DeleteFunc(t.byHash, func(_ uint64, old weak.Pointer[wantedTable]) bool { return old.Value() == nil })
		t.alive = len(t.byHash)
	}
	p.table = &wantedTable{p.Files}
	put(&t.byHash, hash, weak.Make(p.table))
}
