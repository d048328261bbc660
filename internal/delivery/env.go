package delivery

import (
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

// objectsOf lists the objects that a container takes variables from.
func objectsOf(spec *fact.ContainerSpec) (refs []fact.Ref) {
	for _, env := range spec.Env {
		if env.Ref.Name != "" && !slices.Contains(refs, env.Ref) {
			refs = append(refs, env.Ref)
		}
	}
	return refs
}

func (j *judge) addStaleVariables(c *model.Container) {
	if c.Spec() == nil {
		return
	}
	for _, ref := range objectsOf(c.Spec()) {
		if j.Node.Cluster.Uncompared(ref) != "" {
			continue
		}
		if found := j.compareVariables(c, j.knownVersion(ref), nil); len(found.stale) > 0 {
			j.verdict.Variables = append(j.verdict.Variables, StaleVariables{c, ref, found.stale})
		}
	}
}

// addEnvironments judges each object that the pod's containers take as variables.
// Those never cross the disk, and nothing opens them.
func (j *judge) addEnvironments() {
	pod, specs := j.Pod, j.Pod.ContainerSpecs()
	for i := range specs {
		for _, ref := range objectsOf(&specs[i]) {
			if specs[i].Done && !specs[i].Init || pod.Spec.Finished || j.Object != "" && j.Object != ref.String() {
				continue
			}
			d := Delivery{
				ObjectVersion: j.versionOf(ref),
				ContainerName: specs[i].Name,
				WantsDigests:  j.wantsDigests(ref),
				Outlook:       Outlook{OnChange: api.NeedsRestart, Why: TakesVariables},
				Hops: Hops{
					unused(NoReason), j.unlessFetching(ref, j.environment(&specs[i], ref)), unused(NoReason),
				},
			}
			if specs[i].Init && !handsOn(pod, &specs[i]) {
				d.Outlook = Outlook{OnChange: api.OnChangeUnused, Why: LeavesNothing}
			}
			j.verdict.Deliveries = append(j.verdict.Deliveries, d)
		}
	}
}

func (j *judge) environment(spec *fact.ContainerSpec, ref fact.Ref) Hop {
	if spec.Init && spec.Done {
		return j.initVariables(spec, ref)
	}
	version := j.knownVersion(ref)
	if version == nil {
		return unknown(NotCompared).with(j.Node.Cluster.Uncompared(ref))
	}
	for _, c := range j.Pod.Containers {
		if c.Spec() == spec {
			return j.variablesHop(c, version).unlessAccepted(j.Pod, api.EnvStale, "", "")
		}
	}
	return j.absent(spec)
}

func (j *judge) variablesHop(c *model.Container, version *fact.Object) Hop {
	ref, found := version.Ref, j.compareVariables(c, version, j.Keys)
	switch {
	case !found.watched && !j.mayTell(version, found.compared):
		return unknown(TooManyGuesses)
	case len(found.stale) > 0 && found.watched:
		hop := pending(EnvDiffers, version.At).stuck()
		hop.Stops = []Stop{{Hop: api.HopContainer, ContainerID: c.ID, Subject: ref.String()}}
		return hop
	case len(found.stale) > 0:
		return Hop{State: api.Failed, Why: EnvDiffers, Stuck: true}
	case version.UID == "" && len(c.Env[ref.String()])+len(c.EnvKeys[ref.String()]) > 0:
		return unknown(EnvUnwitnessed)
	case version.UID == "":
		return unused(NoSuchObject)
	case found.doubt != NoReason:
		return unknown(found.doubt)
	}
	if !found.watched && len(j.Keys) == 0 {
		j.verdict.Matches = append(j.verdict.Matches, Match{c, ref, found.taken})
	}
	if found.dated {
		return ok(UnchangedSinceStart)
	}
	return ok(NoReason)
}
