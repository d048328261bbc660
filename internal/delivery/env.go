package delivery

import (
	"maps"
	"slices"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/rules/finding"
	"github.com/mountsight/mountsight/pkg/api"
)

// ChangedEnv lists the keys of each object that have changed since the container took them as variables.
func (j Judge) ChangedEnv(c *model.Container) map[fact.Ref][]string {
	spec, cluster := c.Spec(), &j.Node.Cluster
	if spec == nil || len(spec.Env) == 0 {
		return nil
	}
	changed := map[fact.Ref][]string{}
	for i, env := range spec.Env {
		started, known := c.Env[env.Ref.String()]
		if !known || cluster.Uncompared(env.Ref) != "" || cluster.Objects[env.Ref].UID == "" {
			continue
		}
		now := cluster.Objects[env.Ref].Keys
		if !c.EnvWitnessed[env.Ref.String()] && !c.MayPostdate(cluster.Objects[env.Ref].Object) {
			var found variables
			found.compare(c, env, now, byValue, j.overridable(spec, i))
			changed[env.Ref] = slices.Concat(changed[env.Ref], found.differing, found.missing)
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
			if specs[i].Done && !specs[i].Init || pod.Spec.Finished || slices.Contains(seen, env.Ref) {
				continue
			}
			seen = append(seen, env.Ref)
			d := Delivery{
				ObjectVersion: j.versionOf(env.Ref),
				ContainerName: specs[i].Name,
				Env:           true,
				WantsDigests:  j.wantsDigests(env.Ref),
				Outlook:       Outlook{OnChange: api.NeedsRestart, Why: TakesVariables},
				Hops:          Hops{unused(NoReason), j.environment(pod, &specs[i], env.Ref), unused(NoReason)},
			}
			if specs[i].Init && !handsOn(pod, &specs[i]) {
				d.Outlook = Outlook{OnChange: api.OnChangeUnused, Why: LeavesNothing}
			}
			deliveries = append(deliveries, d)
		}
	}
	return deliveries
}

func (j Judge) environment(pod *model.Pod, spec *fact.ContainerSpec, ref fact.Ref) Hop {
	if spec.Init && spec.Done {
		return j.initVariables(pod, spec, ref)
	}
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
		return absentSource(len(c.Env[ref.String()]) > 0)
	default:
		found := j.compareAll(c, version, byValue)
		// The kubelet keeps an object that was immutable for as long as any pod of the node uses that name.
		if c.EnvWitnessed[ref.String()] && !j.Node.Cluster.Objects[ref].WasImmutable {
			found.differing = nil // its launcher has changed them
		}
		return found.hop(c, version, c.EnvWitnessed[ref.String()])
	}
}

func absentSource(wasUsed bool) Hop {
	if wasUsed {
		return unknown(EnvUnwitnessed)
	}
	return unused(NoSuchObject)
}

func (j Judge) offeredVariables(c *model.Container, version *fact.Object) Hop {
	took, remembered := c.EnvKeys[version.Ref.String()]
	if version.UID == "" {
		return absentSource(len(took) > 0)
	}
	found, older := j.compareAll(c, version, byHash), c.StartedAfterWrite(version)
	removed := slices.ContainsFunc(took, func(key string) bool { return !version.Keys[key].Known() })
	switch {
	case len(found.compared) > 0 && !j.mayTell(version.Ref, found.compared, found.equal == len(found.compared)):
		return unknown(TooManyGuesses)
	case removed, len(found.differing)+len(found.missing) > 0 && !c.MayPostdate(version):
		return Hop{State: api.Failed, Why: EnvDiffers, Stuck: true}
	}
	// With the keys that it took on record, none can have gone unnoticed.
	found.whole = found.whole && !remembered
	hop := found.hop(c, version, older)
	if hop.State == api.OK && !found.partial {
		c.NoteEnvKeys(version.Ref, model.SortedKeys(found.compared))
	}
	return hop
}
