package proc

import (
	"bytes"
	"io"
	"os"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/digest"
)

// Limits on one environment. Past them it is no evidence.
const (
	maxVariables   = 1024
	maxEnvironment = 4 << 20
)

// Variables digests the environment that a process was started with. It is empty
// if that cannot be read, or has been overwritten, as nginx does to set its title.
func (fs FS) Variables(pid int, key digest.Key, cuts map[string]fact.Cut) map[string]digest.Pair {
	variables := map[string]digest.Pair{}
	f, err := os.Open(fs.Path(pid, "environ"))
	if err != nil {
		return variables
	}
	defer f.Close()
	content, err := io.ReadAll(io.LimitReader(f, maxEnvironment))
	defer clear(content)
	if err != nil || len(content) == maxEnvironment || bytes.Count(content, []byte{0}) > maxVariables {
		return variables
	}
	for variable := range bytes.SplitSeq(content, []byte{0}) {
		if name, value, ok := bytes.Cut(variable, []byte("=")); ok {
			variables[string(name)] = key.Both(value)
			if cut, asked := cuts[string(name)]; asked && cut.Before+cut.After <= len(value) {
				variables[fact.CutSlot(string(name))] = key.Both(value[cut.Before : len(value)-cut.After])
			}
		}
	}
	// The runtime puts this one near the start, which is what a title overwrites first.
	if _, intact := variables["HOSTNAME"]; !intact {
		clear(variables)
	}
	return variables
}
