package kubectl

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountsight/mountsight/internal/kubectl/agents"
	"github.com/mountsight/mountsight/internal/kubectl/cluster"
	"github.com/mountsight/mountsight/internal/kubectl/release"
	"github.com/mountsight/mountsight/internal/kubectl/status"
	"github.com/mountsight/mountsight/internal/view/group"
	"github.com/mountsight/mountsight/internal/view/workload"
)

var statusKinds = []cluster.Kind{
	cluster.ConfigMap,
	cluster.Secret,
	cluster.Pod,
	cluster.Deployment,
	cluster.StatefulSet,
	cluster.DaemonSet,
}

type statusFlags struct{ listFlags }

func newStatusCommand(global *globalFlags) *cobra.Command {
	var flags statusFlags
	command := &cobra.Command{
		Use:   "status [KIND/NAME]",
		Short: "Show how far a change has come, what is broken, and what happened",
		Long: `For a configmap or secret, show each container that uses it against the three
hops (disk, container, read), with the evidence and remedy for what is broken.
For a pod, deployment, statefulset or daemonset, show its volumes, their last
changes and the findings that have ended, also in pods that were deleted.
With no argument, list the findings, worst first.`,
		Example: `  kubectl mountsight status configmap/app
  kubectl mountsight status deployment/web -n shop
  kubectl mountsight status -A`,
		ValidArgsFunction: global.completeTarget(statusKinds),
		RunE: func(command *cobra.Command, args []string) error {
			t, err := flags.check(args)
			if err != nil {
				return err
			}
			c, err := global.connectPlain()
			if err != nil {
				return err
			}
			reports, err := flags.reports(command.Context(), c, t)
			if err != nil {
				return err
			}
			if flags.output.isJSON() {
				return writeJSON(command.OutOrStdout(), status.Join(reports))
			}
			p := newPrinter(command.OutOrStdout()).knowing(command.Context(), c)
			for _, r := range reports {
				p.status(r, t)
			}
			return nil
		},
	}
	flags.register(command)
	return command
}

func addSelectorFlag(command *cobra.Command, selector *string) {
	command.Flags().
		StringVarP(selector, "selector", "l", "", "Look only at the pods that match this label selector")
}

// check returns the zero target if there is no argument.
func (f statusFlags) check(args []string) (t cluster.Target, err error) {
	targets, err := cluster.ParseTargets(args, statusKinds...)
	if len(targets) > 0 {
		t = targets[0]
	}
	switch {
	case err != nil:
	case len(targets) > 1:
		err = fmt.Errorf("want one target, got %d", len(targets))
	case f.selector != "" && (t.Kind == cluster.Pod || t == cluster.Target{}):
		err = errors.New("--selector needs a ConfigMap, a Secret or a workload")
	}
	return t, err
}

// reports has one report, or with -A and a target one for each namespace in which a live pod has to do with it.
func (f statusFlags) reports(
	ctx context.Context, c *agents.Client, t cluster.Target,
) (reports []status.Report, err error) {
	namespaces := []string{c.Namespace}
	if f.allNamespaces && t != (cluster.Target{}) {
		namespaces = nil
		err = c.EachLivePod(ctx, "", metav1.ListOptions{LabelSelector: f.selector}, func(pod *corev1.Pod) {
			if t == (cluster.Target{Kind: cluster.Pod, Name: pod.Name}) || workload.Of(pod) == t.String() ||
				len(release.UsesOf(pod, t)) > 0 {
				namespaces = append(namespaces, pod.Namespace)
			}
		})
		if err == nil && len(namespaces) == 0 {
			err = fmt.Errorf("no namespace has a live pod of %s: name one with -n", t)
		}
	}
	if err != nil {
		return nil, err
	}
	for _, namespace := range group.Distinct(namespaces) {
		r, err := f.report(ctx, c, cluster.Ref{Namespace: namespace, Target: t})
		if err != nil {
			return nil, err
		}
		reports = append(reports, r)
	}
	return reports, nil
}

func (f statusFlags) report(ctx context.Context, c *agents.Client, t cluster.Ref) (status.Report, error) {
	switch {
	case t.Target == cluster.Target{} && f.allNamespaces:
		return status.OfCluster(ctx, c)
	case t.Target == cluster.Target{}:
		return status.OfNamespace(ctx, c)
	case t.Kind == cluster.Pod:
		return status.OfPod(ctx, c, t)
	case t.Kind.IsWorkload():
		return status.OfWorkload(ctx, c, t, f.selector)
	}
	o, err := c.GetObject(ctx, t)
	if err != nil {
		return status.Report{}, err
	}
	reports, err := status.OfObjects(ctx, c, []cluster.Object{o}, status.Scope{Selector: f.selector})
	if err != nil {
		return status.Report{}, err
	}
	return reports[0], nil
}
