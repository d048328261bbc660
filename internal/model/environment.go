package model

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/digest"
)

const (
	// kubeletLag is how far the kubelet's cache of an object is taken to trail the agent's.
	kubeletLag = 500 * time.Millisecond
	// startWrites is how long a pod's status is written on account of a container's start.
	startWrites = time.Minute
	// maxEnvKeys bounds what callers can have a container remember.
	maxEnvKeys = 1024
)

// Age is what an object's metadata says of it, against the start of a container.
type Age int

// Ages, youngest first.
const (
	// Younger: its data can have been written since.
	Younger Age = iota
	// Close: the two were within a moment of each other.
	Close
	// ValuesOlder: no value has been written since. Removing a key leaves no time, so one may have gone.
	ValuesOlder
	// Older: nothing has been written since.
	Older
)

// noteEnvironment records the objects as the container got them. For one that
// started before the agent, that is how they were first seen.
func (c *Container) noteEnvironment() {
	spec := c.Spec()
	if spec == nil {
		return
	}
	c.Name = cmp.Or(c.Name, spec.Name)
	if pod := c.pod.Spec; spec.ID == c.ID && spec.Running && c.PodVersion == "" {
		c.PodVersion, c.PodVersionLate = pod.ResourceVersion, pod.WrittenAt.Sub(c.startedAtWall()) > startWrites
	}
	for _, source := range spec.Env {
		name, o := source.Ref.String(), c.pod.env.Cluster.Objects[source.Ref]
		if _, noted := c.Env[name]; noted || o == nil || o.Object == nil || o.Fetching {
			continue
		}
		version := o.Object
		for _, older := range slices.Backward(o.Earlier) {
			if version.Live && version.At.After(c.StartedAt) {
				version = older
			}
		}
		put(&c.Env, name, takenKeys(spec, version))
		if c.startedAfter(version) || c.AgeOf(version) == Older {
			put(&c.EnvWitnessed, name, true)
		}
		c.pod.env.Revision++
	}
}

// takenKeys leaves out the keys of an object that no source of the container names.
func takenKeys(spec *fact.ContainerSpec, version *fact.Object) map[string]digest.Sum {
	taken := map[string]digest.Sum{}
	for _, source := range spec.Env {
		if source.Ref != version.Ref {
			continue
		}
		if source.Whole() && len(version.Keys) > 0 && len(version.Binary) == 0 {
			return version.Keys
		}
		keys := []string{source.Key}
		if source.Whole() {
			keys = SortedKeys(version.Keys)
		}
		for _, key := range keys {
			if sum, exists := version.Variable(key); exists {
				taken[key] = sum
			}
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

// AgeOf dates an object against the container's start.
func (c *Container) AgeOf(version *fact.Object) Age {
	start := c.startedAtWall()
	// The API's times are cut to whole seconds.
	age := c.ageAt(version, start.Add(-time.Second-kubeletLag))
	if age == Younger && c.ageAt(version, start) != Younger {
		return Close
	}
	return age
}

func (c *Container) ageAt(version *fact.Object, at time.Time) Age {
	switch written := cmp.Or(version.DataWrittenAt, version.WrittenAt); {
	case written.IsZero() || !written.Before(at):
		return Younger
	case version.WrittenAt.Before(at) && c.postdates(version):
		return Older
	default:
		return ValuesOlder
	}
}

// postdates goes by the order of writes in one store: the pod was written when its container started.
func (c *Container) postdates(version *fact.Object) bool {
	object, errA := strconv.ParseUint(version.ResourceVersion, 10, 64)
	pod, errB := strconv.ParseUint(cmp.Or(c.PodVersion, c.pod.Spec.ResourceVersion), 10, 64)
	return errA == nil && errB == nil && object < pod && !c.PodVersionLate
}

// Untouched says whether an object's last write of any kind came before the container's start, however closely.
func (c *Container) Untouched(version *fact.Object) bool {
	return c.ageAt(version, c.startedAtWall()) == Older
}

// noteInitEnvironments records what finished init containers took, while their objects have not been written since.
func (p *Pod) noteInitEnvironments() {
	specs := p.ContainerSpecs()
	for i := range specs {
		for _, source := range specs[i].Env {
			init, o := &specs[i], p.env.Cluster.Objects[source.Ref]
			if !init.Init || !init.Done || o == nil || o.Object == nil || o.Fetching {
				continue
			}
			if id := initEnvID(init, source.Ref); p.InitEnv[id] == nil && p.PredatesInit(o.Object, init) {
				put(&p.InitEnv, id, takenKeys(init, o.Object))
				p.env.Revision++
			}
		}
	}
}

func initEnvID(init *fact.ContainerSpec, ref fact.Ref) string { return init.ID + " " + ref.String() }

// InitTook is what a finished init container is known to have taken of a watched object, or nil.
func (p *Pod) InitTook(init *fact.ContainerSpec, ref fact.Ref) map[string]digest.Sum {
	if !p.env.Cluster.Watches(ref) {
		return nil
	}
	return p.InitEnv[initEnvID(init, ref)]
}

// PredatesInit says whether an object's metadata shows that an init container had it as it is.
func (p *Pod) PredatesInit(version *fact.Object, init *fact.ContainerSpec) bool {
	at := init.StartedAt.Add(time.Second) // both times are whole seconds
	mayLack := slices.ContainsFunc(init.Env, func(s fact.EnvSource) bool {
		_, exists := version.Variable(s.Key)
		return s.Ref == version.Ref && !exists
	})
	// Each lasting container started later, so the one that was seen first says the most.
	age := (&Container{pod: p}).ageAt(version, at)
	for _, c := range p.Containers {
		if c.PodVersion != "" {
			age = min(age, c.ageAt(version, at))
		}
	}
	return age == Older || age == ValuesOlder && !mayLack
}

func (c *Container) startedAtWall() time.Time { return c.StartedAt.Add(c.pod.env.Skew) }

func (c *Container) needsVariables() bool {
	spec := c.Spec()
	return spec != nil && len(spec.Env) > 0 && c.Variables == nil && c.Unread == "" && !c.Sandbox && !c.Infra
}

// NoteEnvKeys records the keys that an object had when the container was found current. The list only grows.
func (c *Container) NoteEnvKeys(ref fact.Ref, keys []string) {
	before, known := c.EnvKeys[ref.String()]
	all := append(append([]string{}, before...), keys...)
	slices.Sort(all)
	if all = slices.Compact(all); len(all) <= maxEnvKeys && (!known || len(all) > len(before)) {
		put(&c.EnvKeys, ref.String(), all)
		c.pod.env.Revision++
	}
}
