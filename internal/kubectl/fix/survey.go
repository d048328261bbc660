// Package fix gathers what the planner needs of a cluster, and carries its plan out with the caller's rights.
package fix

import (
	"cmp"
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountsight/mountsight/internal/kubectl/agents"
	"github.com/mountsight/mountsight/internal/kubectl/cluster"
	"github.com/mountsight/mountsight/internal/kubectl/release"
	"github.com/mountsight/mountsight/internal/kubectl/status"
	"github.com/mountsight/mountsight/internal/view/remedy"
	"github.com/mountsight/mountsight/internal/view/workload"
	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/pkg/client"
)

// Scope says which pods a plan is for.
type Scope struct {
	// Namespace is "" for all.
	Namespace, Selector string
	Targets             Targets
	// workload narrows it further.
	workload string
	// held, if set, are the only uses that count. They count even if their pods accept being behind.
	held map[use]bool
}

// use is one object in one workload.
type use struct{ namespace, workload, object string }

func (s Scope) concerns(pod *corev1.Pod) bool {
	if s.held == nil {
		return s.Targets.Concern(pod)
	}
	return slices.ContainsFunc(release.SourcesOf(&pod.Spec),
		func(source release.Source) bool { return s.covers(pod, source.String()) })
}

func (s Scope) covers(pod *corev1.Pod, object string) bool {
	if s.held == nil {
		return s.Targets.Cover(pod, object)
	}
	return s.held[use{pod.Namespace, workload.Of(pod), object}]
}

// Plan has the steps of each workload that is not known to be current.
type Plan struct {
	Workloads []Workload
	// Pods counts those that were looked at.
	Pods int
	status.Coverage
	scope Scope
}

// Workload is one workload's part of a plan. One without a name has only steps that are left to others.
type Workload struct {
	remedy.Workload
	Steps []remedy.Step
}

// replicas are the pods of one workload.
type replicas struct {
	pods []*remedy.Pod
	// behind is set if one is not known to be current, and spec is that one's.
	behind bool
	spec   *corev1.PodSpec
	// endsOnce is set if a pod is meant to run to an end, and someLeft if the scope leaves out a pod.
	endsOnce, someLeft bool
}

type survey struct {
	Scope
	workloads map[[2]string]*replicas
	// reloads has each pod's annotation, by UID.
	reloads map[string]string
	answers map[string]agents.Answer
}

func (s *survey) of(pod *corev1.Pod) *replicas {
	id := [2]string{pod.Namespace, workload.Of(pod)}
	if s.workloads[id] == nil {
		s.workloads[id] = &replicas{}
	}
	return s.workloads[id]
}

// Make asks the agents, and plans. It changes nothing.
func Make(ctx context.Context, c *agents.Client, scope Scope) (Plan, error) {
	s := &survey{scope, map[[2]string]*replicas{}, map[string]string{}, map[string]agents.Answer{}}
	pods, plan := cluster.PodsByNode{}, Plan{scope: scope}
	err := c.EachLivePod(ctx, s.Namespace, metav1.ListOptions{LabelSelector: s.Selector}, func(pod *corev1.Pod) {
		switch {
		case pod.Spec.NodeName == "" || pod.DeletionTimestamp != nil || !release.IsFollowed(pod):
		case s.workload != "" && s.workload != workload.Of(pod):
		case !s.concerns(pod):
			s.of(pod).someLeft = true
		default:
			s.reloads[string(pod.UID)], plan.Pods = pod.Annotations[api.ReloadAnnotation], plan.Pods+1
			pods.Add(pod)
		}
	})
	if err == nil && s.workload == "" {
		err = s.Targets.WithoutPods().Check(ctx, c.Cluster, s.Namespace, pods)
	}
	if err == nil {
		q := agents.Question{Filter: client.Filter{Namespace: s.Namespace}, Findings: true}
		err = c.AskDeliveries(ctx, pods, q, s.add)
	}
	if err != nil {
		return plan, err
	}
	plan.Coverage = status.CoverageOf(s.answers)
	for _, id := range slices.SortedFunc(maps.Keys(s.workloads), func(a, b [2]string) int {
		return cmp.Or(cmp.Compare(a[0], b[0]), cmp.Compare(a[1], b[1]))
	}) {
		if r := s.workloads[id]; r.behind {
			if w := r.plan(ctx, c.Cluster, id[0], id[1]); len(w.Steps) > 0 {
				plan.Workloads = append(plan.Workloads, w)
			}
		}
	}
	return plan, nil
}

func (s *survey) add(node string, pods []*corev1.Pod, a agents.Answer) {
	s.answers[node] = agents.Answer{Blind: a.Blind, Err: a.Err}
	byPod := a.ByPod()
	for _, pod := range pods {
		uid, r := cluster.DirectoryUID(pod), s.of(pod)
		p := &remedy.Pod{Name: pod.Name, UID: string(pod.UID)}
		a.Deliveries = byPod[uid]
		for _, d := range append(a.Deliveries, status.Unanswered(pod, a)...) {
			currency, _ := d.Hops.Currency()
			if currency == api.Current || d.Object == "" {
				continue
			}
			// Another object's broken volume still bears on a restart.
			if !s.covers(pod, d.Object) {
				d.Object = ""
			} else if s.held != nil {
				d.Hops.Disk.Accepted, d.Hops.Container.Accepted, d.Hops.Read.Accepted = false, false, false
			}
			d.Readers, d.Copies = nil, nil
			p.Deliveries, r.behind, r.spec = append(p.Deliveries, d), true, &pod.Spec
		}
		for _, f := range a.Findings {
			if f.PodUID == uid {
				p.Findings = append(p.Findings, f)
			}
		}
		p.Reloads, p.BadReloads = remedy.ParseReloads(s.reloads[p.UID], lasting(&pod.Spec))
		r.pods = append(r.pods, p)
		r.endsOnce = r.endsOnce || pod.Spec.RestartPolicy != "" && pod.Spec.RestartPolicy != corev1.RestartPolicyAlways
	}
}

// lasting names the containers and the sidecars.
func lasting(spec *corev1.PodSpec) (names []string) {
	for _, c := range spec.Containers {
		names = append(names, c.Name)
	}
	for _, c := range spec.InitContainers {
		if c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways {
			names = append(names, c.Name)
		}
	}
	return names
}

func (r *replicas) plan(ctx context.Context, c *cluster.Cluster, namespace, name string) Workload {
	w := Inspect(ctx, c, namespace, name)
	switch {
	case w.Manner == remedy.ByEviction && r.endsOnce:
		w.Manner, w.Note = remedy.ByHand, "its pods run to an end, and might not be made again"
	case w.Manner == remedy.ByRollout && r.someLeft:
		w.Manner = remedy.ByEviction
	}
	slices.SortFunc(r.pods, func(a, b *remedy.Pod) int { return cmp.Compare(a.Name, b.Name) })
	return Workload{w, remedy.Plan(w, r.pods, func() string { return unsafeSource(ctx, c, namespace, r.spec) })}
}
