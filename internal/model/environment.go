package model

import (
	"cmp"
	"slices"
	"time"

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
		put(&c.Env, name, version.Keys)
		if c.startedAfter(version) {
			put(&c.EnvWitnessed, name, true)
		}
		c.pod.env.Revision++
	}
}

// startedAfter says whether the kubelet must have had this version when it made the container.
func (c *Container) startedAfter(version *fact.Object) bool {
	if version.Live {
		return version.At.Add(kubeletLag).Before(c.StartedAt)
	}
	return version.At.Before(c.StartedAt)
}
