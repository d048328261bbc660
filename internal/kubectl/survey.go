package kubectl

import (
	"cmp"
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountsight/mountsight/internal/view/workload"
	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/pkg/client"
)

// scope narrows the uses of an object that a survey covers.
type scope struct {
	selector string
	skipEnv  bool
	// keys, if any, are the only ones that count after the disk.
	keys []string
	// workloads has, for an object that was not named itself, the workloads whose pods count.
	workloads map[ref][]string
	// settled holds rows that need no second look.
	settled map[settledKey][]row
}

type settledKey struct {
	object target
	podUID string
}

// usesOf also says whether it has left out a use as variables.
func (s scope) usesOf(pod *corev1.Pod, o object) (uses []use, leftOut bool) {
	if only := s.workloads[o.ref]; only != nil && !slices.Contains(only, workload.Of(pod)) {
		return nil, false
	}
	all := usesOf(pod, o.target)
	uses = slices.DeleteFunc(all, func(u use) bool { return s.skipEnv && u.volume == nil })
	return uses, len(uses) < len(all)
}

// surveyObjects has a report for each object of one namespace. It asks each node once, and only those that matter.
func (c *cluster) surveyObjects(ctx context.Context, objects []object, s scope) ([]report, error) {
	reports, surveys := make([]report, len(objects)), make([]*objectSurvey, len(objects))
	for i, o := range objects {
		surveys[i] = &objectSurvey{object: o, answers: map[string]answer{}}
	}
	namespace, mixes, unsettled := objects[0].namespace, podMixes{}, podsByNode{}
	err := c.eachLivePod(ctx, namespace, metav1.ListOptions{LabelSelector: s.selector}, func(pod *corev1.Pod) {
		mixes.add(pod)
		open := false
		for _, one := range surveys {
			uses, leftOut := s.usesOf(pod, one.object)
			if one.leftOut = one.leftOut || leftOut; len(uses) > 0 {
				rows := s.settledRows(pod, one.object)
				one.rows, open = append(one.rows, rows...), open || rows == nil
			}
		}
		if open {
			unsettled.add(pod)
		}
	})
	if err != nil {
		return nil, err
	}
	q := question{filter: client.Filter{Namespace: namespace}, keys: s.keys, findings: true}
	if len(objects) == 1 {
		q.object = objects[0].String()
	}
	err = c.askAbout(ctx, unsettled, q, func(node string, pods []*corev1.Pod, a answer) {
		for _, one := range surveys {
			one.add(node, pods, a, s)
		}
	}, objects...)
	if err != nil {
		return nil, err
	}
	for i, one := range surveys {
		reports[i] = one.report()
		reports[i].keys = slices.DeleteFunc(slices.Clone(s.keys), func(key string) bool { return !one.has(key) })
	}
	c.markLeaving(ctx, namespace, reports, mixes)
	return reports, nil
}

func (s scope) settledRows(pod *corev1.Pod, o object) []row {
	return s.settled[settledKey{o.target, string(pod.UID)}]
}

// objectSurvey collects what the nodes say of one object.
type objectSurvey struct {
	object
	rows    []row
	leftOut bool
	answers map[string]answer
}

func (o *objectSurvey) add(node string, pods []*corev1.Pod, a answer, s scope) {
	before, byPod := len(o.rows), a.byPod()
	for _, pod := range pods {
		if uses, _ := s.usesOf(pod, o.object); len(uses) > 0 && s.settledRows(pod, o.object) == nil {
			a.deliveries = byPod[string(pod.UID)]
			o.rows = append(o.rows, objectRows(o.version(), pod, uses, a)...)
		}
	}
	added := o.rows[before:]
	if len(added) == 0 || node == "" {
		return
	}
	a.findings = slices.DeleteFunc(slices.Clone(a.findings), func(f api.Finding) bool {
		return f.Object != "" && f.Object != o.String() ||
			!slices.ContainsFunc(added, func(r row) bool { return r.explains(nodeFinding{node, f}) })
	})
	o.answers[node] = a.brief()
}

func (o *objectSurvey) report() report {
	slices.SortStableFunc(o.rows, func(a, b row) int { return cmp.Compare(a.Pod, b.Pod) })
	r := report{Namespace: o.namespace, Object: new(o.version()), Rows: o.rows, leftOut: o.leftOut}
	r.addAnswers(o.answers, func(nodeFinding) bool { return true })
	return r
}

// directoryUID is the name of a pod's directory. A static pod's has the UID of the manifest, not of its mirror.
func directoryUID(pod *corev1.Pod) string {
	return cmp.Or(pod.Annotations[corev1.MirrorPodAnnotationKey], string(pod.UID))
}

// surveyNamespace collects the namespace's findings, and those of its pods'
// nodes that name no pod.
func (c *cluster) surveyNamespace(ctx context.Context) (report, error) {
	var nodes []string
	err := c.eachLivePod(ctx, c.namespace, metav1.ListOptions{}, func(pod *corev1.Pod) {
		if pod.Spec.NodeName != "" {
			nodes = append(nodes, pod.Spec.NodeName)
		}
	})
	if err != nil {
		return report{}, err
	}
	answers, err := c.askNodes(ctx, distinct(nodes), question{findings: true})
	if err != nil {
		return report{}, err
	}
	var r report
	r.addAnswers(answers, func(f nodeFinding) bool { return f.Namespace == c.namespace || f.Namespace+f.PodUID == "" })
	return r, nil
}

// surveyCluster collects every finding.
func (c *cluster) surveyCluster(ctx context.Context) (report, error) {
	agents, err := c.findAgents(ctx)
	if err != nil {
		return report{}, err
	}
	nodes, err := c.linuxNodes(ctx)
	forbidden := apierrors.IsForbidden(err)
	if err != nil && !forbidden {
		return report{}, err
	}
	nodes = distinct(slices.AppendSeq(nodes, maps.Keys(agents)))
	answers, err := c.askNodes(ctx, nodes, question{findings: true})
	if err != nil {
		return report{}, err
	}
	var r report
	r.addAnswers(answers, func(nodeFinding) bool { return true })
	if forbidden {
		r.UnknownNodes = append(r.UnknownNodes,
			unknownNode{"*", "you may not list nodes, so any without an agent are left out"})
	}
	return r, nil
}

func distinct(names []string) []string {
	slices.Sort(names)
	return slices.Compact(names)
}
