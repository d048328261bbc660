package delivery

import (
	"maps"
	"slices"

	"github.com/mountsight/mountsight/internal/digest"
	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/finding"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/pkg/api"
)

// ChangedEnv lists the keys of each object that have changed since the container took them as variables.
func (j Judge) ChangedEnv(c *model.Container) map[fact.Ref][]string {
	spec, cluster := c.Spec(), &j.Node.Cluster
	if spec == nil || len(spec.Env) == 0 {
		return nil
	}
	changed := map[fact.Ref][]string{}
	for _, env := range spec.Env {
		started, known := c.Env[env.Ref.String()]
		if !known || cluster.Uncompared(env.Ref) != "" || cluster.Objects[env.Ref].UID == "" {
			continue
		}
		now := cluster.Objects[env.Ref].Keys
		if !c.EnvWitnessed[env.Ref.String()] && !c.MayPostdate(cluster.Objects[env.Ref].Object) {
			differing := compareVariables(c, env, now, func(p digest.Pair) digest.Sum { return p.Value }).differing
			changed[env.Ref] = append(changed[env.Ref], differing...)
		}
		keys := []string{env.Key}
		if env.Key == "" {
			keys = slices.AppendSeq(slices.Collect(maps.Keys(started)), maps.Keys(now))
		}
		for _, key := range keys {
			if started[key] != now[key] && !slices.Contains(env.Shadowed, key) {
				changed[env.Ref] = append(changed[env.Ref], key)
			}
		}
	}
	for ref, keys := range changed {
		slices.Sort(keys)
		changed[ref] = slices.Compact(keys)
	}
	maps.DeleteFunc(changed, func(_ fact.Ref, keys []string) bool { return len(keys) == 0 })
	return changed
}

// Environments judges each object that the pod's containers take as variables.
// Those never cross the disk, and nothing opens them.
func (j Judge) Environments(pod *model.Pod) (deliveries []Delivery) {
	specs := pod.ContainerSpecs()
	for i := range specs {
		var seen []fact.Ref
		for _, env := range specs[i].Env {
			if specs[i].Done || slices.Contains(seen, env.Ref) {
				continue
			}
			seen = append(seen, env.Ref)
			deliveries = append(deliveries, Delivery{
				ObjectVersion: j.versionOf(env.Ref),
				ContainerName: specs[i].Name,
				Env:           true,
				WantsDigests:  j.wantsDigests(env.Ref),
				Outlook:       Outlook{OnChange: api.NeedsRestart, Why: TakesVariables},
				Hops:          Hops{unused(NoReason), j.environment(pod, &specs[i], env.Ref), unused(NoReason)},
			})
		}
	}
	return deliveries
}

func (j Judge) environment(pod *model.Pod, spec *fact.ContainerSpec, ref fact.Ref) Hop {
	if problem := j.Node.Cluster.Uncompared(ref); problem != "" && j.offered(ref) == nil {
		return unknown(NotCompared).with(problem)
	}
	for _, c := range pod.Containers {
		if c.Spec() != spec {
			continue
		}
		if offered := j.offered(ref); offered != nil {
			return j.offeredVariables(c, offered).unlessAccepted(pod, api.EnvStale, "", "")
		}
		return j.watchedVariables(pod, c, ref).unlessAccepted(pod, api.EnvStale, "", "")
	}
	return absent(pod, spec)
}

func (j Judge) watchedVariables(pod *model.Pod, c *model.Container, ref fact.Ref) Hop {
	version := j.Node.Cluster.Objects[ref].Object
	switch {
	case len(j.ChangedEnv(c)[ref]) > 0:
		place := finding.Place{PodUID: pod.UID}
		stop := finding.Stop{Hop: api.HopContainer, Place: place, ContainerID: c.ID, Subject: ref.String()}
		return j.orFailed(pending(EnvDiffers, version.At).stuck(), stop)
	case version.UID == "":
		return unknown(EnvUnwitnessed)
	case c.EnvWitnessed[ref.String()]:
		return ok(UnchangedSinceStart)
	default:
		return compareAll(c, version, func(p digest.Pair) digest.Sum { return p.Value }).hop(c, version)
	}
}

func (j Judge) offeredVariables(c *model.Container, version *fact.Object) Hop {
	found := compareAll(c, version, func(p digest.Pair) digest.Sum { return p.Hash })
	switch {
	case c.StartedAfterWrite(version):
		return ok(UnchangedSinceStart) // whatever a launcher has made of the variables
	case len(found.compared) > 0 && !j.mayTell(version.Ref, found.compared, len(found.differing) == 0 && !found.partial):
		return unknown(TooManyGuesses)
	case len(found.differing) > 0:
		return Hop{State: api.Failed, Why: EnvDiffers, Stuck: true}
	default:
		return found.hop(c, version)
	}
}

// variables is an object held against the environment of a container's first process.
type variables struct {
	compared  map[string]digest.Sum
	differing []string
	// partial is set if some could not be compared, and whole if the container takes every key.
	partial, whole bool
}

func compareAll(c *model.Container, version *fact.Object, kind func(digest.Pair) digest.Sum) variables {
	all := variables{compared: map[string]digest.Sum{}}
	for _, env := range c.Spec().Env {
		if env.Ref == version.Ref {
			one := compareVariables(c, env, version.Keys, kind)
			maps.Copy(all.compared, one.compared)
			all.differing = append(all.differing, one.differing...)
			all.partial, all.whole = all.partial || one.partial, all.whole || one.whole
		}
	}
	return all
}

func compareVariables(
	c *model.Container, env fact.EnvSource, keys map[string]digest.Sum, kind func(digest.Pair) digest.Sum,
) variables {
	found := variables{compared: map[string]digest.Sum{}, partial: len(c.Variables) == 0, whole: env.Key == ""}
	if found.partial {
		return found
	}
	names := map[string]string{env.Key: env.Name}
	if found.whole {
		clear(names)
		for key := range keys {
			if !slices.Contains(env.Shadowed, key) {
				names[key] = env.Name + key
			}
		}
	}
	for key, name := range names {
		found.compared[key] = keys[key]
		if differs := kind(c.Variables[name]) != keys[key]; differs && env.Overridable {
			found.partial = true
		} else if differs {
			found.differing = append(found.differing, key)
		}
	}
	return found
}

// hop covers variables of which none is known to differ. A key that has been
// removed from the object cannot be told from the image's own variables.
func (v variables) hop(c *model.Container, version *fact.Object) Hop {
	switch {
	case v.partial || len(v.differing) > 0:
		return unknown(EnvUnwitnessed)
	case v.whole && !c.MayPostdate(version):
		return unknown(EnvUnclear)
	default:
		return ok(NoReason)
	}
}
