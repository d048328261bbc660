package status

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountsight/mountsight/internal/kubectl/agents"
	"github.com/mountsight/mountsight/internal/kubectl/cluster"
	"github.com/mountsight/mountsight/internal/kubectl/release"
	"github.com/mountsight/mountsight/internal/view/workload"
	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/pkg/client"
)

// Scope narrows the uses of an object that a report covers.
type Scope struct {
	Selector string
	SkipEnv  bool
	// keys, if any, are the only ones that count after the disk.
	Keys []string
	// Workloads has, for an object that was not named itself, the workloads whose pods count.
	Workloads map[cluster.Ref][]string
	// Reached holds rows that need not be asked for again.
	Reached map[ReachedKey][]Row
	// Only, if set, picks the pods that count.
	Only func(*corev1.Pod) bool
	// Visit, if set, sees every pod that is listed, finished ones too. It must not keep the pod.
	Visit func(*corev1.Pod)
}

// ReachedKey is one object in one pod.
type ReachedKey struct {
	Object cluster.Target
	PodUID string
}

// UsesOf lists a pod's uses of an object that count.
func (s Scope) UsesOf(pod *corev1.Pod, o cluster.Object) []release.Use {
	uses, _ := s.usesOf(pod, o)
	return uses
}

// usesOf also says whether it has left out a use as variables.
func (s Scope) usesOf(pod *corev1.Pod, o cluster.Object) (uses []release.Use, leftOut bool) {
	if only := s.Workloads[o.Ref]; only != nil && !slices.Contains(only, workload.Of(pod)) {
		return nil, false
	}
	all := release.UsesOf(pod, o.Target)
	uses = slices.DeleteFunc(all, func(u release.Use) bool { return s.SkipEnv && u.Volume == nil })
	return uses, len(uses) < len(all)
}

// OfObjects has a report for each object of one namespace. It asks each node once, and only those that matter.
func OfObjects(ctx context.Context, c *agents.Client, objects []cluster.Object, s Scope) ([]Report, error) {
	reports, tallies := make([]Report, len(objects)), make([]*objectTally, len(objects))
	for i, o := range objects {
		tallies[i] = &objectTally{Object: o, answers: map[string]agents.Answer{}}
	}
	namespace, revisions, toAsk := objects[0].Namespace, release.RevisionsByWorkload{}, cluster.PodsByNode{}
	err := c.EachPod(ctx, namespace, metav1.ListOptions{LabelSelector: s.Selector}, func(pod *corev1.Pod) {
		if s.Only != nil && !s.Only(pod) {
			return
		}
		if s.Visit != nil {
			s.Visit(pod)
		}
		if cluster.Finished(pod) {
			return
		}
		revisions.Add(pod)
		open := false
		for _, one := range tallies {
			uses, leftOut := s.usesOf(pod, one.Object)
			if one.leftOut = one.leftOut || leftOut; len(uses) > 0 {
				rows := s.reachedRows(pod, one.Object)
				one.rows, open = append(one.rows, rows...), open || rows == nil
			}
		}
		if open {
			toAsk.Add(pod)
		}
	})
	if err != nil {
		return nil, err
	}
	q := agents.Question{Filter: client.Filter{Namespace: namespace}, Keys: s.Keys, Findings: true}
	if len(objects) == 1 {
		q.Object = objects[0].String()
	}
	err = c.AskDeliveries(ctx, toAsk, q, func(node string, pods []*corev1.Pod, a agents.Answer) {
		for _, one := range tallies {
			one.add(node, pods, a, s)
		}
	}, objects...)
	if err != nil {
		return nil, err
	}
	for i, one := range tallies {
		reports[i] = one.report()
		reports[i].Keys = slices.DeleteFunc(slices.Clone(s.Keys), func(key string) bool { return !one.Has(key) })
	}
	markLeaving(ctx, c.Cluster, namespace, reports, revisions)
	return reports, nil
}

func (s Scope) reachedRows(pod *corev1.Pod, o cluster.Object) []Row {
	return s.Reached[ReachedKey{o.Target, string(pod.UID)}]
}

// objectTally collects what the nodes say of one object.
type objectTally struct {
	cluster.Object
	rows    []Row
	leftOut bool
	answers map[string]agents.Answer
}

func (o *objectTally) add(node string, pods []*corev1.Pod, a agents.Answer, s Scope) {
	before, byPod := len(o.rows), a.ByPod()
	for _, pod := range pods {
		if uses, _ := s.usesOf(pod, o.Object); len(uses) > 0 && s.reachedRows(pod, o.Object) == nil {
			a.Deliveries = byPod[string(pod.UID)]
			o.rows = append(o.rows, objectRows(o.Version(), pod, uses, a)...)
		}
	}
	added := o.rows[before:]
	if len(added) == 0 || node == "" {
		return
	}
	a.Findings = slices.DeleteFunc(slices.Clone(a.Findings), func(f api.Finding) bool {
		return f.Object != "" && f.Object != o.String() ||
			!slices.ContainsFunc(added, func(r Row) bool { return r.Explains(Finding{node, f}) })
	})
	o.answers[node] = a.WithoutItems()
}

func (o *objectTally) report() Report {
	slices.SortStableFunc(o.rows, func(a, b Row) int { return cmp.Compare(a.Pod, b.Pod) })
	r := Report{Namespace: o.Namespace, Object: new(o.Version()), Rows: o.rows, LeftOut: o.leftOut}
	r.AddAnswers(o.answers, func(Finding) bool { return true })
	return r
}

// markLeaving marks the rows that are behind in a workload whose pods are being replaced.
func markLeaving(
	ctx context.Context, c *cluster.Cluster, namespace string, reports []Report, revisions release.RevisionsByWorkload,
) {
	rolling := map[string]bool{}
	for _, r := range reports {
		for i := range r.Rows {
			row := &r.Rows[i]
			if _, stopped := row.Hops.Stop(api.HopRead); !stopped {
				continue
			}
			if _, asked := rolling[row.Workload]; !asked {
				rolling[row.Workload] = release.IsRolling(ctx, c, cluster.RefOf(namespace, row.Workload),
					revisions[row.Workload])
			}
			row.RollingOut = rolling[row.Workload]
		}
	}
}
