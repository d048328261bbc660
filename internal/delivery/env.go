package delivery

import (
	"maps"
	"slices"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/pkg/api"
)

// StaleVariables are the keys of an object that have changed since a container took them as variables.
type StaleVariables struct {
	Container *model.Container
	Ref       fact.Ref
	Keys      []string
}

func (j *judge) addStaleVariables(c *model.Container) {
	for ref, keys := range j.changedEnv(c) {
		j.verdict.Variables = append(j.verdict.Variables, StaleVariables{c, ref, keys})
	}
}

// changedEnv lists the keys of each object that have changed since the container took them as variables.
func (j *judge) changedEnv(c *model.Container) map[fact.Ref][]string {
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

// addEnvironments judges each object that the pod's containers take as variables.
// Those never cross the disk, and nothing opens them.
func (j *judge) addEnvironments() {
	pod, specs := j.Pod, j.Pod.ContainerSpecs()
	for i := range specs {
		var seen []fact.Ref
		for _, env := range specs[i].Env {
			if specs[i].Done && !specs[i].Init || pod.Spec.Finished || slices.Contains(seen, env.Ref) ||
				j.Object != "" && j.Object != env.Ref.String() {
				continue
			}
			seen = append(seen, env.Ref)
			d := Delivery{
				ObjectVersion: j.versionOf(env.Ref),
				ContainerName: specs[i].Name,
				WantsDigests:  j.wantsDigests(env.Ref),
				Outlook:       Outlook{OnChange: api.NeedsRestart, Why: TakesVariables},
				Hops:          Hops{unused(NoReason), j.environment(pod, &specs[i], env.Ref), unused(NoReason)},
			}
			if specs[i].Init && !handsOn(pod, &specs[i]) {
				d.Outlook = Outlook{OnChange: api.OnChangeUnused, Why: LeavesNothing}
			}
			j.verdict.Deliveries = append(j.verdict.Deliveries, d)
		}
	}
}

func (j *judge) environment(pod *model.Pod, spec *fact.ContainerSpec, ref fact.Ref) Hop {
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
		return j.watchedVariables(c, ref).unlessAccepted(pod, api.EnvStale, "", "")
	}
	return j.absent(spec)
}

func (j *judge) watchedVariables(c *model.Container, ref fact.Ref) Hop {
	version := j.Node.Cluster.Objects[ref].Object
	switch {
	case slices.ContainsFunc(j.changedEnv(c)[ref], j.asksAboutKey):
		hop := pending(EnvDiffers, version.At).stuck()
		hop.Stops = []Stop{{Hop: api.HopContainer, ContainerID: c.ID, Subject: ref.String()}}
		return hop
	case version.UID == "":
		return absentSource(len(c.Env[ref.String()]) > 0)
	default:
		found := j.compareAll(c, version, byValue)
		// The kubelet keeps an object that was immutable for as long as any pod of the node uses that name.
		if c.EnvWitnessed[ref.String()] && !j.Node.Cluster.Objects[ref].WasImmutable {
			found.differing = nil // its launcher has changed them
		}
		return j.narrow(found).hop(c, version, c.EnvWitnessed[ref.String()])
	}
}

func absentSource(wasUsed bool) Hop {
	if wasUsed {
		return unknown(EnvUnwitnessed)
	}
	return unused(NoSuchObject)
}

func (j *judge) offeredVariables(c *model.Container, version *fact.Object) Hop {
	took, remembered := c.EnvKeys[version.Ref.String()]
	if version.UID == "" {
		return absentSource(len(took) > 0)
	}
	found, older := j.compareAll(c, version, byHash), c.StartedAfterWrite(version)
	removed := slices.ContainsFunc(took, func(key string) bool { return !version.Keys[key].Known() && j.asksAboutKey(key) })
	switch {
	case len(found.compared) > 0 && !j.mayTell(version.Ref, j.Keys, found.compared, found.equal == len(found.compared)):
		return unknown(TooManyGuesses)
	case removed, slices.ContainsFunc(slices.Concat(found.differing, found.missing), j.asksAboutKey) && !c.MayPostdate(version):
		return Hop{State: api.Failed, Why: EnvDiffers, Stuck: true}
	}
	// With the keys that it took on record, none can have gone unnoticed.
	found.whole = found.whole && !remembered
	hop := j.narrow(found).hop(c, version, older)
	if hop.State == api.OK && !found.partial && len(j.Keys) == 0 {
		j.verdict.Matches = append(j.verdict.Matches, Match{c, version.Ref, model.SortedKeys(found.compared)})
	}
	return hop
}
