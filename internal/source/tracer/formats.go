package tracer

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
)

const (
	globalsMap = ".bss"
	mapPrefix  = "map "
)

// formats says how a release lays out what one agent leaves to the next: events and maps. The programs may
// change freely, and maps and kinds of event may come and go. Any other change costs each node one gap.
type formats map[string]string

func formatsOf(spec *ebpf.CollectionSpec) (formats, error) {
	f := formats{}
	var header *btf.Struct
	err := spec.Types.TypeByName("header", &header)
	if err == nil {
		f["header"], err = layoutOf(header)
	}
	for _, name := range []string{"op", "target", "class", "file_state"} {
		var enum *btf.Enum
		if enumErr := spec.Types.TypeByName(name, &enum); enumErr != nil {
			return nil, enumErr
		}
		for _, value := range enum.Values {
			f[value.Name] = fmt.Sprint(value.Value)
		}
	}
	for name, m := range spec.Maps {
		// Globals and scratch space belong to one set of programs.
		if strings.HasPrefix(name, ".") || m.Type == ebpf.PerCPUArray {
			continue
		}
		layout, layoutErr := layoutOf(m.Key, m.Value)
		f[mapPrefix+name] = fmt.Sprint(uint32(m.Type), m.Flags, m.MaxEntries, m.KeySize, m.ValueSize, " ", layout)
		err = errors.Join(err, layoutErr)
	}
	return f, err
}

// layoutOf sums up the names, sizes and places of the types' fields.
func layoutOf(types ...btf.Type) (string, error) {
	hash := sha256.New()
	for _, typ := range types {
		if _, void := typ.(*btf.Void); void || typ == nil {
			continue
		}
		declaration, err := new(btf.GoFormatter).TypeDeclaration("T", typ)
		if err != nil {
			return "", err
		}
		hash.Write([]byte(declaration))
	}
	return fmt.Sprintf("%.8x", hash.Sum(nil)), nil
}

// differsFrom names the first thing that both have, and not alike.
func (f formats) differsFrom(other formats) (name string, differs bool) {
	for _, name := range slices.Sorted(maps.Keys(f)) {
		if format, has := other[name]; has && format != f[name] {
			return name, true
		}
	}
	return "", false
}
