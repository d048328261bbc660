package fix

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/mountsight/mountsight/internal/kubectl/agents"
	"github.com/mountsight/mountsight/internal/kubectl/cluster"
	"github.com/mountsight/mountsight/internal/kubectl/gate"
	"github.com/mountsight/mountsight/internal/kubectl/status"
	"github.com/mountsight/mountsight/internal/view/remedy"
	"github.com/mountsight/mountsight/internal/view/terminal"
	"github.com/mountsight/mountsight/internal/view/text"
	"github.com/mountsight/mountsight/internal/view/workload"
	"github.com/mountsight/mountsight/pkg/api"
)

const (
	// afterSync is how long a process has to take up a file by itself, if nothing says that it will.
	afterSync = 3 * time.Second
	// afterReload is how long a process that has failed before has to answer its command.
	afterReload = 15 * time.Second
)

// Runner carries a plan out. It keeps nothing between runs: each step is planned afresh from the cluster.
type Runner struct {
	Client *agents.Client
	// Timeout bounds each wait.
	Timeout  time.Duration
	Progress io.Writer
	// Done are the steps that have been carried out and confirmed.
	Done []remedy.Step
}

func failed(format string, args ...any) error {
	return gate.Verdict(gate.ExitNotReached, "failed: "+fmt.Sprintf(format, args...))
}

func (r *Runner) say(words string) {
	for _, line := range terminal.Fold(words, terminal.Width) {
		fmt.Fprintln(r.Progress, line)
	}
}

// Run mends one workload at a time, and stops at the first failure.
func (r *Runner) Run(ctx context.Context, plan Plan) error {
	scope := plan.scope
	for _, w := range plan.Workloads {
		if w.Name == "" || !slices.ContainsFunc(w.Steps, canRun) {
			continue
		}
		scope.Namespace, scope.workload = w.Namespace, w.Name
		if err := r.mend(ctx, scope); err != nil {
			return err
		}
	}
	return nil
}

func canRun(s remedy.Step) bool { return s.Action != remedy.Manual && s.Action != remedy.Unknown }

func (r *Runner) mend(ctx context.Context, scope Scope) error {
	for tried := map[remedy.Action]bool{}; ; {
		plan, err := Make(ctx, r.Client, scope)
		if err != nil || len(plan.Workloads) == 0 {
			return err
		}
		w := plan.Workloads[0]
		at := slices.IndexFunc(w.Steps, canRun)
		if at < 0 {
			return nil
		}
		step := w.Steps[at]
		if tried[step.Action] && step.Action == remedy.Wait && !w.Rolling {
			return nil // it is left, and is no reason to leave the others
		} else if tried[step.Action] {
			return failed("%s is still behind after a %s: %s", w.Name, step.Action, step.Reason)
		}
		tried[step.Action] = true
		r.say(fmt.Sprintf("%s: %s in namespace %s, for %s", step.Action, w.Name, w.Namespace,
			text.Count(len(step.Pods), "pod")))
		if err := r.carryOut(ctx, w.Workload, step); err != nil {
			return err
		} else if step.Action != remedy.Wait {
			r.Done = append(r.Done, step)
		}
	}
}

func (r *Runner) carryOut(ctx context.Context, w remedy.Workload, step remedy.Step) error {
	g := gate.Gate{Goal: api.HopRead, Timeout: r.Timeout, Progress: r.Progress, AllowUnused: true}
	switch {
	case step.Action == remedy.Sync:
		onDisk := g
		onDisk.Goal, onDisk.Sync = api.HopDisk, gate.NewSyncer(r.Client.Cluster)
		if err := r.confirm(ctx, onDisk, step); err != nil {
			return err
		}
		g.Timeout, g.Progress = min(afterSync, r.Timeout), io.Discard
		return onlyErrors(r.confirm(ctx, g, step))
	case step.Action == remedy.Reload:
		return r.reloadAll(ctx, g, step)
	case step.Action == remedy.Wait && w.Rolling:
		return onlyErrors(r.confirmRollout(ctx, g, w))
	case step.Action == remedy.Wait:
		return onlyErrors(r.confirm(ctx, g, step))
	case w.Manner == remedy.ByRollout:
		if err := r.rollOut(ctx, w); err != nil {
			return err
		}
		return r.confirmRollout(ctx, g, w)
	default:
		return r.evictAndConfirm(ctx, g, w, step)
	}
}

// onlyErrors drops a verdict, where the next plan will say what is left.
func onlyErrors(err error) error {
	if gate.ExitCode(err) != gate.ExitError {
		return nil
	}
	return err
}

// reloadAll tries one pod before it touches the rest.
func (r *Runner) reloadAll(ctx context.Context, g gate.Gate, step remedy.Step) error {
	for _, first := range []bool{true, false} {
		part := step
		part.Needs = slices.DeleteFunc(slices.Clone(step.Needs),
			func(n remedy.Need) bool { return n.Pod == step.Needs[0].Pod != first })
		for _, n := range part.Containers() {
			if err := r.reload(ctx, step.Namespace, n); err != nil {
				return err
			}
		}
		start := time.Now()
		err := r.confirm(ctx, g, part)
		for gate.ExitCode(err) == gate.ExitNotReached && time.Since(start) < min(afterReload, r.Timeout) {
			err = r.confirm(ctx, g, part)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *Runner) evictAndConfirm(ctx context.Context, g gate.Gate, w remedy.Workload, step remedy.Step) error {
	old, err := r.readiness(ctx, w)
	if err != nil {
		return err
	}
	isNew := func(pod *corev1.Pod) bool {
		_, was := old[string(pod.UID)]
		return !was && workload.Of(pod) == w.Name
	}
	return r.evictAll(ctx, w, step, func() error { return r.gateOn(ctx, g, step, status.Scope{Only: isNew}, nil) })
}

func (r *Runner) confirmRollout(ctx context.Context, g gate.Gate, w remedy.Workload) error {
	targets := []cluster.Ref{cluster.RefOf(w.Namespace, w.Name)}
	_, err := g.Wait(ctx, gate.NewPoller(r.Client, targets, status.Scope{}, g.Goal).Poll)
	return err
}

// confirm gates just the containers and objects that a step is for.
func (r *Runner) confirm(ctx context.Context, g gate.Gate, step remedy.Step) error {
	pods, needed := map[string]bool{}, map[[3]string]bool{}
	for _, n := range step.Needs {
		pods[n.Pod.UID], needed[[3]string{n.Pod.UID, n.Container, n.Object}] = true, true
	}
	scope := status.Scope{Only: func(pod *corev1.Pod) bool { return pods[string(pod.UID)] }}
	scope.SkipEnv = step.Action != remedy.Wait
	err := r.gateOn(ctx, g, step, scope, func(object string, row status.Row) bool {
		return !needed[[3]string{row.PodUID, row.Container, object}]
	})
	if err != nil {
		return err
	}
	return r.confirmFiles(ctx, step, min(afterReload, g.Timeout))
}

func (r *Runner) gateOn(
	ctx context.Context, g gate.Gate, step remedy.Step, scope status.Scope, leftOut func(string, status.Row) bool,
) error {
	var targets []cluster.Ref
	for _, name := range slices.DeleteFunc(step.Objects(), isFile) {
		// An optional object may be gone. The next plan covers that.
		ref := cluster.RefOf(step.Namespace, name)
		if _, err := r.Client.GetObject(ctx, ref); !apierrors.IsNotFound(err) {
			targets = append(targets, ref)
		}
	}
	if len(targets) == 0 {
		return nil
	}
	poller := gate.NewPoller(r.Client, targets, scope, g.Goal)
	_, err := g.Wait(ctx, func(ctx context.Context) (gate.Snapshot, error) {
		snapshot, err := poller.Poll(ctx)
		for i, one := range snapshot.Reports {
			snapshot.Reports[i].Rows = slices.DeleteFunc(slices.Clone(one.Rows),
				func(row status.Row) bool { return leftOut != nil && leftOut(one.Object.Object, row) })
		}
		return snapshot, err
	})
	return err
}
