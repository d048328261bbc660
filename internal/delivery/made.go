package delivery

import (
	"cmp"
	"path"
	"slices"

	"github.com/mountsight/mountsight/internal/fact"
)

// Some files come from no ConfigMap or Secret. A sync is no evidence that they are
// current: the kubelet can write the same stale bytes for ever.

// madeFiles is the state of the files of one such source.
func (d *Disk) madeFiles(projection fact.Projection) (hop Hop) {
	if len(projection.Items) == 0 {
		return unknown(MadeUncompared).with("a kind of source that is newer than the agent")
	}
	for _, item := range projection.Items {
		// A later source can take its place.
		if name := path.Clean(item.Path); d.v.Wanted == nil || d.v.Wanted.Files[name].Ref.Name == "" {
			hop = Worse(hop, d.madeFile(name))
		}
	}
	return hop
}

func (d *Disk) madeFile(name string) Hop {
	var from fact.Made
	for _, projection := range d.pod.Spec.Volumes[d.v.Name] {
		if slices.ContainsFunc(projection.Items, func(i fact.Item) bool { return path.Clean(i.Path) == name }) {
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
