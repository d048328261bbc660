package fact

import (
	"strings"

	"github.com/mountsight/mountsight/internal/fact/digest"
)

// EnvSource is one entry of a container's envFrom or env. The kubelet takes them in that order.
type EnvSource struct {
	// Ref is zero for a value that the spec, a field or a file gives.
	Ref Ref
	// Key is empty for all of an object's keys.
	Key string
	// Name is the variable's, or for a whole object the prefix of them all.
	Name     string
	Optional bool
	// Uses lists each $(NAME) in a value. Where there is one, Cut finds it in the result.
	Uses []string
	Cut  Cut
	// Volume and Path name the file of a fileKeyRef.
	Volume, Path string
}

// Whole says whether it takes every key of an object.
func (s EnvSource) Whole() bool { return s.Ref.Name != "" && s.Key == "" }

// KeyFor says which key of its object would give a variable.
func (s EnvSource) KeyFor(name string) (key string, may bool) {
	if s.Whole() {
		return strings.CutPrefix(name, s.Name)
	}
	return s.Key, name == s.Name
}

// Cut counts the bytes before and after a part of a value.
type Cut struct{ Before, After int }

// CutSlot is where a scanned environment has that part of a variable. No variable can have such a name.
func CutSlot(name string) string { return name + "=" }

// Cuts has the cut of each variable whose value refers to exactly one other.
func (c *ContainerSpec) Cuts() map[string]Cut {
	cuts := map[string]Cut{}
	for _, source := range c.Env {
		if len(source.Uses) == 1 {
			cuts[source.Name] = source.Cut
		}
	}
	return cuts
}

// Variable gives a key that can be a variable, which one of binaryData cannot.
func (o *Object) Variable(key string) (sum digest.Sum, exists bool) {
	sum, exists = o.Keys[key]
	return sum, exists && !o.Binary[key]
}
