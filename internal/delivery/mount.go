package delivery

import (
	"maps"
	"slices"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/model/process"
	"github.com/mountsight/mountsight/pkg/api"
)

// shows says whether a mount is meant to show a key of a volume.
func shows(m fact.Mount, v *model.Volume, key string) bool {
	return m.Volume == v.Name && layout.Within(key, m.Part) &&
		(m.SubPath == layout.DataLink || layout.Within(key, m.SubPath))
}

// frozen says whether a mount fails to show a key as the volume has it.
func frozen(m fact.Mount, v *model.Volume, key string) bool {
	if !shows(m, v, key) || m.Detached {
		return shows(m, v, key)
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

// frozenKeys lists the keys that a subPath mount does not show as the volume has them.
func frozenKeys(m fact.Mount, v *model.Volume) []string {
	if m.SubPath == "" || m.View == nil || v == nil || v.Content == nil {
		return nil
	}
	keys := slices.AppendSeq(slices.Collect(maps.Keys(m.View.Files)), maps.Keys(v.Content.Files))
	slices.Sort(keys)
	return slices.DeleteFunc(slices.Compact(keys), func(key string) bool { return !frozen(m, v, key) })
}

// FrozenMount is a mount that is detached, or a subPath mount whose Keys differ from the volume's.
type FrozenMount struct {
	fact.Mount
	Container *model.Container
	Reason    api.Reason
	Cause     api.Cause
	Keys      []string
}

func (j *judge) addFrozenMounts(c *model.Container) {
	for _, m := range c.Mounts {
		v := j.Pod.Volumes[m.Volume]
		if keys := frozenKeys(m, v); m.Detached || len(keys) > 0 {
			reason, cause := faultOf(m, v)
			j.verdict.Mounts = append(j.verdict.Mounts, FrozenMount{m, c, reason, cause, keys})
		}
	}
}

// faultOf names what is wrong with a frozen mount. v may be nil.
func faultOf(m fact.Mount, v *model.Volume) (api.Reason, api.Cause) {
	reason := api.SubPathStale
	if m.Detached {
		reason = api.MountDetached
	}
	switch {
	case m.NestedIn != "":
		return reason, api.Nested
	// A directory is emptied before it is deleted; a tmpfs is unmounted first.
	case m.View != nil && len(m.View.Files) == 0, m.View == nil && (v == nil || v.Type == layout.ConfigMap):
		return reason, api.Emptied
	default:
		return reason, api.Frozen
	}
}

// cutOff says whether a key cannot reach the container, so that no watch or reload
// would help. A watch on a directory has the key "" or that directory.
func (u *use) cutOff(key string) bool {
	return slices.ContainsFunc(u.Container.Mounts, func(m fact.Mount) bool {
		emptied := m.View != nil && len(m.View.Files) == 0
		return frozen(m, u.Volume, key) || emptied && shows(m, u.Volume, key)
	})
}

// reaches says whether the container has the key by a mount, or by the host's own paths.
func (u *use) reaches(key string) bool {
	c := u.Container
	return slices.ContainsFunc(c.Mounts, func(m fact.Mount) bool { return shows(m, u.Volume, key) }) ||
		len(c.Mounts) == 0 && c.Uses[u.Volume.Name] != nil ||
		slices.ContainsFunc(u.byAge(), func(p *process.Process) bool {
			h := u.holding(p, key)
			return h != nil && h.Copy == nil
		})
}

// pinned says whether the container sees the key only through subPath mounts, whose bytes never change.
func (u *use) pinned(key string) bool {
	whole := func(m fact.Mount) bool { return shows(m, u.Volume, key) && m.SubPath == "" }
	return len(u.Container.Mounts) > 0 && !slices.ContainsFunc(u.Container.Mounts, whole)
}

// mount is the container hop of one key.
func (u *use) mount(key string) (hop Hop) {
	for _, m := range u.Container.Mounts {
		if shows(m, u.Volume, key) {
			hop = worse(hop, u.oneMount(m, key))
		}
	}
	return hop.or(unknown(MountNotFound))
}

func (u *use) oneMount(m fact.Mount, key string) Hop {
	v := u.Volume
	file, exists := v.File(key)
	switch {
	case frozen(m, v, key):
		hop := pending(MountDiffers, u.Pod.SeenAt).stuck()
		hop.Stops = []Stop{{api.HopContainer, v.Name, u.Container.ID, m.Path}}
		reason, cause := faultOf(m, v)
		return hop.unlessAccepted(u.Pod, reason, cause, v.Name)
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
