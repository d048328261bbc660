package delivery

import (
	"path"
	"slices"
	"strings"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/model/process"
	"github.com/mountsight/mountsight/pkg/api"
)

// The kubelet reads the file of a fileKeyRef as it starts the container, so no process of the pod opens that copy.

func takesFileFrom(spec *fact.ContainerSpec, volume string) bool {
	return slices.ContainsFunc(spec.Env, func(s fact.EnvSource) bool { return s.Volume == volume })
}

// writesVariables says whether a container can write to a volume that another takes variables from.
func writesVariables(pod *model.Pod, writer *fact.ContainerSpec) bool {
	return slices.ContainsFunc(writer.Mounts, func(m fact.MountHint) bool {
		return !m.ReadOnly && slices.ContainsFunc(pod.Spec.Containers,
			func(reader fact.ContainerSpec) bool { return takesFileFrom(&reader, m.Volume) })
	})
}

// envFile covers a container whose variables come from a copy of a key. Its hop is zero if they do not.
func (u *use) envFile(key string) (hop Hop) {
	spec := u.Container.Spec()
	if spec == nil {
		return hop
	}
	for _, source := range spec.Env {
		if source.Volume == "" {
			continue
		}
		for _, cp := range u.Pod.Flow.Copies {
			h := cp.Has.Get(u.slot(key, process.Content))
			if h == nil || h.KubeletMade || !u.mayBeFile(cp, source) {
				continue
			}
			rewritten := cp.WrittenAt.After(u.Container.StartedAt) && u.changedAt(key).After(u.Container.StartedAt)
			if h.ReplacedAt.IsZero() && !rewritten {
				hop = ok(NoReason)
				continue
			}
			hop = Hop{State: api.Failed, Why: EnvFileStale, Key: key, Path: source.Path, Stuck: true}
			return hop.with(u.titleOf(cp.Writer)).unlessAccepted(u.Pod, api.EnvStale, "", "")
		}
	}
	return hop
}

// mayBeFile goes by the directory, since a copy's first name may be a temporary one.
func (u *use) mayBeFile(cp *process.Copy, source fact.EnvSource) bool {
	dir, inside := path.Dir(cp.Path), path.Dir("/"+source.Path)
	if strings.HasSuffix(dir, path.Join("/kubernetes.io~empty-dir", source.Volume, inside)) {
		return true
	}
	// An emptyDir in memory is a filesystem of its own.
	writer := u.Pod.SpecOf(u.titleOf(cp.Writer))
	return dir == inside && (writer == nil || declares(writer, source.Volume))
}
