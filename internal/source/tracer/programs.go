package tracer

import (
	"encoding/binary"

	"github.com/cilium/ebpf"
)

// programSet is one agent's programs, with their globals. It may be the last agent's,
// whose globals lie elsewhere than this release's.
type programSet struct {
	programs   map[string]*ebpf.Program
	globals    map[string]span
	globalsMap *ebpf.Map
	memory     *ebpf.Memory
}

// span is where a global lies.
type span struct{ Offset, Size uint32 }

func newProgramSet(spec *ebpf.CollectionSpec, loaded *ebpf.Collection) (s programSet, err error) {
	s = programSet{programs: loaded.Programs, globals: map[string]span{}, globalsMap: loaded.Maps[globalsMap]}
	for name, v := range spec.Variables {
		if v.SectionName == globalsMap {
			s.globals[name] = span{v.Offset, v.Size()}
		}
	}
	s.memory, err = s.globalsMap.Memory()
	return s, err
}

// get is empty for a global that these programs lack.
func (s programSet) get(name string) []byte {
	value := make([]byte, s.globals[name].Size)
	_, _ = s.memory.ReadAt(value, int64(s.globals[name].Offset)) // it fails only out of bounds
	return value
}

func (s programSet) set(name string, value []byte) {
	if place := s.globals[name]; int(place.Size) == len(value) {
		_, _ = s.memory.WriteAt(value, int64(place.Offset)) // as in get
	}
}

// counts reads a counter, or one for each class.
func (s programSet) counts(name string) (counts [bpfClassCLASS_COUNT]uint64) {
	value := s.get(name)
	for i := range min(len(counts), len(value)/8) {
		counts[i] = binary.NativeEndian.Uint64(value[8*i:])
	}
	return counts
}
