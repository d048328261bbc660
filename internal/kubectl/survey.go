package kubectl

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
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
func surveyObjects(ctx context.Context, c *agentClient, objects []object, s scope) ([]report, error) {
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
	markLeaving(ctx, c.cluster, namespace, reports, mixes)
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

// markLeaving marks the rows that are behind in a workload whose pods are being replaced.
func markLeaving(ctx context.Context, c *cluster, namespace string, reports []report, mixes podMixes) {
	rolling := map[string]bool{}
	for _, r := range reports {
		for i := range r.Rows {
			row := &r.Rows[i]
			if _, stopped := row.Hops.Stop(api.HopRead); !stopped {
				continue
			}
			if _, asked := rolling[row.Workload]; !asked {
				rolling[row.Workload] = isRolling(ctx, c, ref{namespace, targetOf(row.Workload)}, mixes[row.Workload])
			}
			row.RollingOut = rolling[row.Workload]
		}
	}
}
