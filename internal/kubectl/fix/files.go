package fix

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/mountsight/mountsight/internal/view/remedy"
	"github.com/mountsight/mountsight/pkg/api"
)

func isFile(object string) bool { return strings.HasPrefix(object, api.FilePrefix) }

// confirmFiles waits until a step's containers have the files that the kubelet does not write.
// The API has no version of those to gate on, so it plans again until they are needed no more.
func (r *Runner) confirmFiles(ctx context.Context, step remedy.Step, timeout time.Duration) error {
	if !slices.ContainsFunc(step.Objects(), isFile) {
		return nil
	}
	isOurs := func(left remedy.Need) bool {
		return isFile(left.Object) && slices.ContainsFunc(step.Needs, func(n remedy.Need) bool {
			return n.Pod.UID == left.Pod.UID && n.Container == left.Container && n.Object == left.Object
		})
	}
	for start := time.Now(); ; {
		plan, err := Make(ctx, r.Client, Scope{Namespace: step.Namespace, workload: step.Workload})
		if err != nil {
			return err
		}
		var left []remedy.Need
		for _, w := range plan.Workloads {
			for _, s := range w.Steps {
				left = append(left, s.Needs...)
			}
		}
		at := slices.IndexFunc(left, isOurs)
		if at < 0 && len(plan.UnknownNodes) == 0 {
			return nil
		} else if time.Since(start) >= timeout && at < 0 {
			return failed("the agent of node %s has not answered", plan.UnknownNodes[0].Node)
		} else if time.Since(start) >= timeout {
			return failed("%s has not reached pod %s: %s", left[at].Object, left[at].Pod.Name, left[at].Why)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(time.Second):
		}
	}
}
