package delivery

import (
	"maps"
	"slices"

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
				ObjectVersion: versionOf(j.Node, env.Ref), ContainerName: specs[i].Name, Env: true,
				Hops: Hops{unused(NoReason), j.environment(pod, &specs[i], env.Ref), unused(NoReason)},
			})
		}
	}
	return deliveries
}

func (j Judge) environment(pod *model.Pod, spec *fact.ContainerSpec, ref fact.Ref) Hop {
	if problem := j.Node.Cluster.Uncompared(ref); problem != "" {
		return unknown(NotCompared).with(problem)
	}
	for _, c := range pod.Containers {
		switch {
		case c.Spec() != spec:
		case len(j.ChangedEnv(c)[ref]) > 0:
			place := finding.Place{PodUID: pod.UID}
			stop := finding.Stop{Hop: api.HopContainer, Place: place, ContainerID: c.ID, Subject: ref.String()}
			return j.orFailed(pending(EnvDiffers, j.Node.Cluster.Objects[ref].At), stop)
		case c.EnvWitnessed[ref.String()] && j.Node.Cluster.Objects[ref].UID != "":
			return ok(UnchangedSinceStart)
		default:
			return unknown(EnvUnwitnessed)
		}
	}
	return absent(pod, spec)
}
