package holders

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/mountsight/mountsight/internal/kubectl/cluster"
	"github.com/mountsight/mountsight/internal/kubectl/release"
	"github.com/mountsight/mountsight/internal/kubectl/status"
	"github.com/mountsight/mountsight/internal/view/remedy"
	"github.com/mountsight/mountsight/pkg/api"
)

// askAgents finds the pods that are behind on a key that has the present value.
func (l *look) askAgents(ctx context.Context) error {
	type question struct{ namespace, key string }
	questions := map[question][]cluster.Object{}
	for r, m := range l.matches {
		for _, key := range m.current {
			if q := (question{r.Namespace, key}); m.used[key] {
				questions[q] = append(questions[q], m.Object)
			}
		}
	}
	var covered []status.Report
	for q, objects := range questions {
		l.progress("asked the agents about %d objects", len(covered))
		// A pod without a node holds nothing, and will start with what the object has.
		takesKey := func(pod *corev1.Pod) bool {
			return pod.Spec.NodeName != "" && slices.ContainsFunc(objects,
				func(o cluster.Object) bool { return release.TakesKey(&pod.Spec, o.Target, q.key) })
		}
		reports, err := status.OfObjects(ctx, l.client, objects, status.Scope{Keys: []string{q.key}, Only: takesKey})
		if err != nil {
			return err
		}
		for _, one := range reports {
			for _, row := range one.Rows {
				l.judge(one.Object.Object, q.key, row)
			}
			covered = append(covered, status.Report{Coverage: one.Coverage})
		}
	}
	l.Coverage = status.JoinCoverage(covered)
	return nil
}

// judge is stricter than the gate. A pod that accepts being behind has the old value all the same, and one that may
// have missed a change from before the agent is unknown.
func (l *look) judge(object, key string, row status.Row) {
	currency, name := row.Hops.Currency()
	if currency == api.Current {
		return
	}
	hop := row.Hops.At(name)
	why := strings.TrimSuffix(cmp.Or(hop.Why(), string(hop.Finding), string(hop.State)), ".")
	item := Item{
		Namespace: row.Namespace, Workload: row.Workload, Object: object, Key: key, Pods: []string{row.Pod},
		Reason: fmt.Sprintf("container %s: %s", row.Container, why),
	}
	switch {
	case currency == api.CurrencyUnknown:
		l.Unknown = append(l.Unknown, item)
		return
	case row.Terminating:
		item.Cause, item.Reason = Leaving, "the pod is terminating; "+item.Reason
	default:
		item.Cause, item.Command = Behind, remedy.FixUsers(row.Namespace, object, key)
	}
	l.Items = append(l.Items, item)
}
