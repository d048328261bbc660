package delivery

import (
	"cmp"
	"maps"
	"slices"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/pkg/api"
)

// Shows says whether a mount is meant to show a key of a volume.
func Shows(m fact.Mount, v *model.Volume, key string) bool {
	return m.Volume == v.Name && (m.SubPath == layout.DataLink || layout.Within(key, m.SubPath))
}

// frozen says whether a mount fails to show a key as the volume has it.
func frozen(m fact.Mount, v *model.Volume, key string) bool {
	if !Shows(m, v, key) || m.Detached {
		return Shows(m, v, key)
	}
	if m.View == nil || v.Content == nil {
		return false
	}
	seen, isSeen := m.View.Files[key]
	file, exists := v.File(key)
	if isSeen != exists {
		return !m.View.Partial && !v.Content.Partial
	}
	return seen.Digest.Known() && file.Digest.Known() && seen.Digest != file.Digest
}

// FrozenKeys lists the keys that a subPath mount does not show as the volume has them.
func FrozenKeys(m fact.Mount, v *model.Volume) []string {
	if m.SubPath == "" || m.View == nil || v == nil || v.Content == nil {
		return nil
	}
	keys := slices.AppendSeq(slices.Collect(maps.Keys(m.View.Files)), maps.Keys(v.Content.Files))
	slices.Sort(keys)
	return slices.DeleteFunc(slices.Compact(keys), func(key string) bool { return !frozen(m, v, key) })
}

// CutOff says whether a key cannot reach the container, so that no watch or reload
// would help. A watch on a directory has the key "" or that directory.
func (u *Use) CutOff(key string) bool {
	return slices.ContainsFunc(u.Container.Mounts, func(m fact.Mount) bool {
		emptied := m.View != nil && len(m.View.Files) == 0
		return frozen(m, u.Volume, key) || emptied && Shows(m, u.Volume, key)
	})
}

// Reaches says whether the container has the key by a mount, or by the host's own paths.
func (u *Use) Reaches(key string) bool {
	c := u.Container
	return slices.ContainsFunc(c.Mounts, func(m fact.Mount) bool { return Shows(m, u.Volume, key) }) ||
		c.Uses[u.Volume.Name] != nil && len(c.Mounts) == 0 || len(u.Holders(key)) > 0
}

// pinned says whether the container sees the key only through subPath mounts, whose bytes never change.
func (u *Use) pinned(key string) bool {
	whole := func(m fact.Mount) bool { return Shows(m, u.Volume, key) && m.SubPath == "" }
	return len(u.Container.Mounts) > 0 && !slices.ContainsFunc(u.Container.Mounts, whole)
}

// mount is the container hop of one key.
func (u *Use) mount(key string) (hop Hop) {
	for _, m := range u.Container.Mounts {
		if Shows(m, u.Volume, key) {
			hop = Worse(hop, u.oneMount(m, key))
		}
	}
	return cmp.Or(hop, unknown(MountNotFound))
}

func (u *Use) oneMount(m fact.Mount, key string) Hop {
	v := u.Volume
	file, exists := v.File(key)
	switch {
	case frozen(m, v, key):
		hop := u.orFailed(pending(MountDiffers, u.Pod.SeenAt).stuck(), u.stop(api.HopContainer, m.Path))
		if hop.Finding == nil && !m.Detached {
			return hop.unlessAccepted(u.Pod, api.SubPathStale, api.Frozen, v.Name)
		}
		return hop
	case !v.Present:
		return unknown(NoContent)
	case !v.Current():
		return pending(BeingRead, v.SwappedAt)
	case m.SubPath != "" && (m.View == nil || exists && !file.Digest.Known() && m.View.Generation != v.Latest):
		return unknown(SubPathUnread)
	default:
		return ok(NoReason)
	}
}
