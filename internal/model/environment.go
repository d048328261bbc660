package model

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/mountsight/mountsight/internal/digest"
	"github.com/mountsight/mountsight/internal/fact"
)

// kubeletLag is how far the kubelet's cache of an object is taken to trail the agent's.
const kubeletLag = 500 * time.Millisecond

// noteEnvironment records the objects as the container got them. For one that
// started before the agent, that is how they were first seen.
func (c *Container) noteEnvironment() {
	spec := c.Spec()
	if spec == nil {
		return
	}
	c.Name = cmp.Or(c.Name, spec.Name)
	if spec.ID == c.ID && spec.Running {
		c.PodVersion = cmp.Or(c.PodVersion, c.pod.Spec.ResourceVersion)
	}
	for _, source := range spec.Env {
		name, o := source.Ref.String(), c.pod.env.Cluster.Objects[source.Ref]
		if _, noted := c.Env[name]; noted || o == nil || o.Object == nil {
			continue
		}
		version := o.Object
		for _, older := range slices.Backward(o.earlier) {
			if version.Live && version.At.After(c.StartedAt) {
				version = older
			}
		}
		put(&c.Env, name, takenKeys(spec, version))
		if c.startedAfter(version) || c.StartedAfterWrite(version) {
			put(&c.EnvWitnessed, name, true)
		}
		c.pod.env.Revision++
	}
}

// takenKeys leaves out the keys of an object that are no variables of the container.
func takenKeys(spec *fact.ContainerSpec, version *fact.Object) map[string]digest.Sum {
	taken := map[string]digest.Sum{}
	for _, source := range spec.Env {
		if source.Ref != version.Ref {
			continue
		}
		if source.Key == "" {
			return version.Keys
		}
		if sum, exists := version.Keys[source.Key]; exists {
			taken[source.Key] = sum
		}
	}
	return taken
}

// startedAfter says whether the kubelet must have had this version when it made the container.
func (c *Container) startedAfter(version *fact.Object) bool {
	if version.Live {
		return version.At.Add(kubeletLag).Before(c.StartedAt)
	}
	return version.At.Before(c.StartedAt)
}

// StartedAfterWrite says whether an object's own metadata shows that it has not been written since the container started.
func (c *Container) StartedAfterWrite(version *fact.Object) bool {
	const wholeSecond = time.Second
	return c.MayPostdate(version) && version.WrittenAt.Add(wholeSecond+kubeletLag).Before(c.startedAtWall())
}

// MayPostdate says whether the container can have started after an object's last write.
func (c *Container) MayPostdate(version *fact.Object) bool {
	// Removing a key need not move WrittenAt. But the pod was written when the container
	// started, so in one store an object with a higher version is newer than that.
	object, errObject := strconv.ParseUint(version.ResourceVersion, 10, 64)
	pod, errPod := strconv.ParseUint(cmp.Or(c.PodVersion, c.pod.Spec.ResourceVersion), 10, 64)
	older := errObject == nil && errPod == nil && object < pod
	return older && !version.WrittenAt.IsZero() && version.WrittenAt.Before(c.startedAtWall())
}

func (c *Container) startedAtWall() time.Time { return c.StartedAt.Add(c.pod.env.Skew) }

func (c *Container) needsVariables() bool {
	spec := c.Spec()
	return spec != nil && len(spec.Env) > 0 && c.Variables == nil && c.Unread == "" && !c.Sandbox && !c.Infra
}

// NoteEnvKeys records keys that the process's own variables have confirmed. The list only grows.
func (c *Container) NoteEnvKeys(ref fact.Ref, keys []string) {
	before, known := c.EnvKeys[ref.String()]
	all := append(append([]string{}, before...), keys...)
	slices.Sort(all)
	if all = slices.Compact(all); !known || len(all) > len(before) {
		put(&c.EnvKeys, ref.String(), all)
		c.pod.env.Revision++
	}
}
