package model

import (
	"path"
	"slices"
	"strings"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/layout"
)

// maxNested bounds the nested mounts that are remembered of one container.
const maxNested = 64

// withLostMounts adds, to the mounts that a scan found, those that have gone from inside a volume.
// The kernel drops a mount without trace when the kubelet removes its mount point.
func (c *Container) withLostMounts(found *fact.ContainerScan) []fact.Mount {
	at := func(list []fact.Nested, point string) bool {
		return slices.ContainsFunc(list, func(n fact.Nested) bool { return n.Path == point })
	}
	for _, nested := range slices.Concat(found.Nested, c.declaredNested(found.Mounts)) {
		if !at(c.Nested, nested.Path) && len(c.Nested) < maxNested {
			c.Nested = append(c.Nested, nested)
			c.pod.env.Revision++
		}
	}
	mounts := slices.Clip(found.Mounts)
	for _, nested := range c.Nested {
		// If the outer mount is detached too, that is the one fault.
		attached := func(m fact.Mount) bool { return m.Path == nested.Outer && !m.Detached }
		if !at(found.Nested, nested.Path) && slices.ContainsFunc(found.Mounts, attached) {
			mounts = append(mounts, fact.Mount{
				Volume:   nested.Volume,
				Path:     nested.Path,
				SubPath:  nested.SubPath,
				Detached: true,
				NestedIn: nested.Outer,
			})
		}
	}
	return mounts
}

// declaredNested lists what the pod's spec mounts inside these volumes, which covers a container that is older than the agent.
func (c *Container) declaredNested(volumes []fact.Mount) (nested []fact.Nested) {
	spec := c.Spec()
	if spec == nil {
		return nil
	}
	for _, outer := range volumes {
		// Only an update can have removed a mount point.
		if v := c.pod.Volumes[outer.Volume]; v == nil || outer.Loose || outer.SubPath != "" ||
			!v.SwappedAt.After(c.StartedAt) {
			continue
		}
		for _, hint := range spec.Mounts {
			inside, is := strings.CutPrefix(hint.Path, outer.Path+"/")
			if is && !c.coveredBetween(outer.Path, hint.Path) {
				point := path.Join(outer.Path, strings.TrimPrefix(inside, layout.DataLink+"/"))
				nested = append(nested, fact.Nested{Path: point, Outer: outer.Path, Volume: hint.Volume})
			}
		}
	}
	return nested
}

// coveredBetween says whether the spec has a further mount on the way to a path. Its links could lead anywhere.
func (c *Container) coveredBetween(outer, inner string) bool {
	return slices.ContainsFunc(c.Spec().Mounts, func(m fact.MountHint) bool {
		return m.Path != inner && layout.Within(inner, m.Path) && len(m.Path) > len(outer)
	})
}
