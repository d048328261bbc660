package model

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/digest"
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

// StartedAfterWrite says whether an object's own metadata shows that its data is older than the container.
func (c *Container) StartedAfterWrite(version *fact.Object) bool {
	const wholeSecond = time.Second
	return c.pod.dataPredates(version, c.startedAtWall().Add(-wholeSecond-kubeletLag), c.PodVersion)
}

// MayPostdate says whether the container can have started after the last write to an object's data.
func (c *Container) MayPostdate(version *fact.Object) bool {
	return c.pod.dataPredates(version, c.startedAtWall(), c.PodVersion)
}

// noteInitEnvironments records what finished init containers took, while their objects have not been written since.
func (p *Pod) noteInitEnvironments() {
	specs := p.ContainerSpecs()
	for i := range specs {
		for _, source := range specs[i].Env {
			init, o := &specs[i], p.env.Cluster.Objects[source.Ref]
			if !init.Init || !init.Done || o == nil || o.Object == nil {
				continue
			}
			if id := initEnvID(init, source.Ref); p.InitEnv[id] == nil && p.predatesInit(o.Object, init) {
				put(&p.InitEnv, id, takenKeys(init, o.Object))
				p.env.Revision++
			}
		}
	}
}

func initEnvID(init *fact.ContainerSpec, ref fact.Ref) string { return init.ID + " " + ref.String() }

// InitHas says whether a finished init container is known to have had the values that an object has now.
func (p *Pod) InitHas(init *fact.ContainerSpec, version *fact.Object) bool {
	if took := p.InitEnv[initEnvID(init, version.Ref)]; took != nil && p.env.Cluster.Watches(version.Ref) {
		return maps.Equal(took, takenKeys(init, version))
	}
	return p.predatesInit(version, init)
}

func (p *Pod) predatesInit(version *fact.Object, init *fact.ContainerSpec) bool {
	podVersion := ""
	for _, c := range p.Containers {
		if c.PodVersion != "" && (podVersion == "" || isOlder(c.PodVersion, podVersion)) {
			podVersion = c.PodVersion
		}
	}
	return p.dataPredates(version, init.StartedAt.Add(time.Second), podVersion) // both times are whole seconds
}

// dataPredates is told the pod's first version from after that time, if it is known.
func (p *Pod) dataPredates(version *fact.Object, at time.Time, podVersion string) bool {
	if !version.WrittenAt.Before(at) {
		return !version.DataWrittenAt.IsZero() && version.DataWrittenAt.Before(at)
	}
	// Removing a key need not leave a time. But the pod was written when its container
	// started, so in one store an object with a higher version is newer than that.
	return !version.WrittenAt.IsZero() && isOlder(version.ResourceVersion, cmp.Or(podVersion, p.Spec.ResourceVersion))
}

func isOlder(version, than string) bool {
	a, errA := strconv.ParseUint(version, 10, 64)
	b, errB := strconv.ParseUint(than, 10, 64)
	return errA == nil && errB == nil && a < b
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
