package inspect

import (
	"path"
	"strings"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/internal/source/mounts"
)

// nestedIn lists the mounts inside a container's volumes. A mount point that was
// reached through a key's link lies in a generation, and goes with it.
func nestedIn(table *mounts.Table, volumes []fact.Mount) (nested []fact.Nested) {
	for _, outer := range volumes {
		for _, m := range table.All {
			inside, is := strings.CutPrefix(m.Point, outer.Path)
			if !is || !strings.HasPrefix(inside, "/") || outer.SubPath != "" {
				continue
			}
			if before, _, key, found := layout.CutGeneration(inside); found && before == "" {
				inside = key
			}
			one := fact.Nested{Path: path.Join(outer.Path, inside), Outer: outer.Path}
			for _, inner := range volumes {
				if inner.Path == m.Point {
					one.Volume, one.SubPath = inner.Volume, inner.SubPath
				}
			}
			nested = append(nested, one)
		}
	}
	return nested
}
