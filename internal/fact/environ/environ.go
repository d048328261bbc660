// Package environ follows the kubelet's makeEnvironmentVariables, on digests in place of values.
package environ

import (
	"slices"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/digest"
)

// Part is a key whose value goes into a variable.
type Part struct {
	Ref fact.Ref
	Key string
	Sum digest.Sum
}

// Variable says what the kubelet makes one variable of.
type Variable struct {
	// Parts is empty for one that comes from the pod's spec or from a file.
	Parts []Part
	// Slot is the entry of a scanned environment that holds exactly the one part, or "" if none does.
	Slot string
	// Step is the place, among the container's sources, of the one that set it.
	Step int
	// Unsure is set if an object that is not known may have overridden it, or one of its parts.
	Unsure bool
}

// Of lists the keys of an object that go into it.
func (v Variable) Of(ref fact.Ref) (keys []string) {
	for _, part := range v.Parts {
		if part.Ref == ref {
			keys = append(keys, part.Key)
		}
	}
	return keys
}

// Same says whether two are made of the same bytes.
func (v Variable) Same(other Variable) bool {
	return slices.EqualFunc(v.Parts, other.Parts, func(a, b Part) bool { return a.Sum == b.Sum })
}

// Resolve makes a container's variables, by name. versionOf gives nil for an object that is not known.
// A required key that is missing counts as an optional one, though the kubelet would not start the container.
func Resolve(sources []fact.EnvSource, versionOf func(fact.Ref) *fact.Object) map[string]Variable {
	all := map[string]Variable{}
	for step, source := range sources {
		if source.Ref.Name == "" {
			all[source.Name] = expand(source, step, all)
			continue
		}
		version := versionOf(source.Ref)
		take := func(name, key string) {
			if sum, exists := version.Variable(key); exists {
				all[name] = Variable{Parts: []Part{{source.Ref, key, sum}}, Slot: name, Step: step}
			}
		}
		switch {
		case version != nil && source.Key != "":
			take(source.Name, source.Key)
		case version != nil:
			for key := range version.Keys {
				take(source.Name+key, key)
			}
		case source.Key != "" && !source.Optional:
			all[source.Name] = Variable{Step: step}
		default:
			for name, v := range all {
				if _, may := source.KeyFor(name); may {
					v.Unsure = true
					all[name] = v
				}
			}
		}
	}
	return all
}

// expand makes a variable that the spec gives. $(NAME) sees only what has been set before it.
func expand(source fact.EnvSource, step int, all map[string]Variable) Variable {
	v := Variable{Step: step}
	if earlier, set := all[source.Name]; set && source.Optional {
		// The file may lack the key.
		earlier.Unsure = true
		return earlier
	}
	seen := map[Part]bool{}
	for _, name := range source.Uses {
		v.Unsure = v.Unsure || all[name].Unsure
		for _, part := range all[name].Parts {
			if !seen[part] {
				seen[part], v.Parts = true, append(v.Parts, part)
			}
		}
	}
	if len(source.Uses) == 1 && all[source.Uses[0]].Slot == source.Uses[0] {
		v.Slot = fact.CutSlot(source.Name)
	}
	return v
}
