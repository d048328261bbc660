package delivery

import (
	"cmp"
	"slices"

	"github.com/mountsight/mountsight/internal/fact"
)

// Some files come from no ConfigMap or Secret. A sync is no evidence that they are
// current: the kubelet can write the same stale bytes for ever.

// madeFiles is the state of the files of one such source.
func (d *disk) madeFiles(projection fact.Projection) (hop Hop) {
	if len(projection.Items) == 0 {
		return unknown(MadeUncompared).with("a kind of source that is newer than the agent")
	}
	for _, item := range projection.Items {
		// A later source can take its place.
		if name := item.File(); d.v.Wanted == nil || d.v.Wanted.Files[name].Ref.Name == "" {
			hop = worse(hop, d.madeFile(name))
		}
	}
	return hop
}

func (d *disk) madeFile(name string) Hop {
	var from fact.Made
	for _, projection := range d.Pod.Spec.Volumes[d.v.Name] {
		if slices.ContainsFunc(projection.Items, func(i fact.Item) bool { return i.File() == name }) {
			from = cmp.Or(projection.Made, from)
		}
	}
	file, exists := d.v.File(name)
	switch life := file.Credential; {
	case exists && from == fact.FromFixedField:
		return ok(FixedField)
	case from == fact.FromToken && life != nil && life.End.After(d.Node.Wall(d.Node.Now)):
		return ok(TokenValid)
	case from == fact.FromToken:
		return unknown(TokenInvalid)
	default:
		return unknown(MadeUncompared).with(string(from))
	}
}
