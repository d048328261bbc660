package gate

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/mountsight/mountsight/internal/kubectl/cluster"
	"github.com/mountsight/mountsight/internal/kubectl/release"
	"github.com/mountsight/mountsight/internal/view/workload"
	"github.com/mountsight/mountsight/pkg/api"
)

// When each version of an object has a name of its own, the pods on the old one have no row. This file finds them.

// family is the live pods of one controller.
type family struct{ kinds []*podKind }

// podKind stands for those of them that are of one revision, and use the same objects.
type podKind struct {
	pod, workload, revision string
	sources                 []release.Source
	slots                   map[string][]release.Source
	terminating             bool
}

func (s *survey) addToFamily(pod *corev1.Pod) {
	k := podKind{
		pod: pod.Name, workload: workload.Of(pod), revision: workload.Revision(pod),
		sources: release.SourcesOf(&pod.Spec), terminating: pod.DeletionTimestamp != nil,
	}
	name := k.workload
	switch kind := cluster.TargetOf(name).Kind; {
	case kind == cluster.Pod || kind.IsBatch():
		return
	case kind == "replicaset" && strings.Contains(name, "-"):
		name = name[:strings.LastIndex(name, "-")] // a controller names each after itself and a hash
	}
	if s.families[name] == nil {
		s.families[name] = &family{}
	}
	if f := s.families[name]; !slices.ContainsFunc(f.kinds, func(other *podKind) bool {
		return other.revision == k.revision && other.terminating == k.terminating &&
			slices.Equal(other.sources, k.sources)
	}) {
		k.slots = release.Slots(&pod.Spec)
		f.kinds = append(f.kinds, &k)
	}
}

// holdForOldPods holds the gate while a workload that has moved to an object has a pod that lacks it.
func (s *survey) holdForOldPods(ctx context.Context, o cluster.Object) {
	for _, name := range slices.Sorted(maps.Keys(s.families)) {
		kinds := s.families[name].kinds
		for _, old := range kinds {
			only, ref := s.scope.Workloads[o.Ref], cluster.RefOf(s.namespace, old.workload)
			if hasSource(old.sources, o.Target) || only != nil && !slices.Contains(only, old.workload) {
				continue
			}
			why := fmt.Sprintf("pod %s of %s does not use %s yet", old.pod, old.workload, o.Target)
			moved := slices.ContainsFunc(kinds, func(k *podKind) bool { return k.succeeds(old, o.Target) })
			if !moved && !slices.Contains(s.targets, ref) {
				continue
			}
			if w := s.rollout(ctx, ref); w != nil {
				// What the template lacks is being left, or was injected into some of the pods.
				moved, why = hasSource(release.SourcesOf(w.Template), o.Target), why+since(*w)
			}
			if old.terminating {
				why = "waiting for pod " + old.pod + ", which is terminating"
			}
			if moved {
				s.hold(hold{state: api.Pending, why: why})
			}
		}
	}
}

// succeeds says whether these pods have an object, and look like a later version of others that lack it.
func (k *podKind) succeeds(old *podKind, object cluster.Target) bool {
	// An operator can give each pod an object of its own.
	if !hasSource(k.sources, object) || k.terminating || strings.Contains(object.Name, k.pod) {
		return false
	} else if k.revision != "" && old.revision != "" {
		return k.revision != old.revision
	}
	for slot, sources := range k.slots {
		if hasSource(sources, object) && len(old.slots[slot]) > 0 && !sameSuffix(k.pod, object.Name) {
			return true
		}
	}
	return false
}

// sameSuffix tells names that end in the same ordinal, as "db-1" and "config-1" do.
func sameSuffix(pod, object string) bool {
	at := strings.LastIndex(pod, "-")
	return at >= 0 && strings.HasSuffix(object, pod[at:])
}
