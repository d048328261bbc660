package fix

import (
	"cmp"
	"context"
	"slices"

	"github.com/mountsight/mountsight/internal/kubectl/agents"
	"github.com/mountsight/mountsight/internal/kubectl/holders"
	"github.com/mountsight/mountsight/internal/view/remedy"
)

// ForHolders plans for what a query lists. The plan is empty only if that list is.
func ForHolders(ctx context.Context, c *agents.Client, q holders.Query) (plan Plan, err error) {
	report, err := holders.Look(ctx, c, q)
	if err != nil {
		return plan, err
	}
	scope := Scope{Namespace: report.Searched, held: map[use]bool{}}
	for _, item := range report.Items {
		if item.Cause == holders.Behind {
			scope.held[use{item.Namespace, item.Workload, item.Object}] = true
		}
	}
	if len(scope.held) > 0 {
		if plan, err = Make(ctx, c, scope); err != nil {
			return plan, err
		}
	}
	plan.Pods, plan.Coverage = report.Pods, report.Coverage
	planned := plan.Workloads
	leave := func(action remedy.Action, item holders.Item) {
		why := item.Why()
		plan.Workloads = append(plan.Workloads, Workload{Steps: []remedy.Step{{
			Namespace: item.Namespace, Workload: cmp.Or(item.Workload, item.Object), Action: action, Reason: why,
			Pods: append([]string{}, item.Pods...), Needs: []remedy.Need{{Why: why}},
		}}})
	}
	for _, item := range report.Items {
		isItems := func(w Workload) bool { return w.Namespace == item.Namespace && w.Name == item.Workload }
		if item.Cause == holders.Stored {
			leave(remedy.Manual, item) // a new pod would start with the same value
		} else if !slices.ContainsFunc(planned, isItems) {
			leave(remedy.Wait, item)
		}
	}
	for _, item := range report.Unknown {
		leave(remedy.Unknown, item)
	}
	return plan, nil
}
