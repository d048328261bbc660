package kubectl

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountsight/mountsight/internal/view/workload"
)

var statusKinds = []kind{configMapKind, secretKind, podKind, deploymentKind, statefulSetKind, daemonSetKind}

type statusFlags struct {
	allNamespaces bool
	output        output
	selector      string
}

func newStatusCommand(global *globalFlags) *cobra.Command {
	var flags statusFlags
	command := &cobra.Command{
		Use:   "status [KIND/NAME]",
		Short: "Show how far a change has come, what is broken, and what happened",
		Long: `For a configmap or secret, show each container that uses it against the three
steps (disk, container, read), with the evidence and remedy for what is broken.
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
			c, err := global.connect()
			if err != nil {
				return err
			}
			reports, err := flags.surveyAll(command.Context(), c, t)
			if err != nil {
				return err
			}
			if flags.output.isJSON() {
				return writeJSON(command.OutOrStdout(), joined(reports))
			}
			p := newPrinter(command.OutOrStdout())
			for _, r := range reports {
				p.status(r, t)
			}
			return nil
		},
	}
	command.Flags().
		BoolVarP(&flags.allNamespaces, "all-namespaces", "A", false, "Look in every namespace and on every node")
	flags.output.register(command)
	addSelectorFlag(command, &flags.selector)
	return command
}

func addSelectorFlag(command *cobra.Command, selector *string) {
	command.Flags().
		StringVarP(selector, "selector", "l", "", "Look only at the pods that match this label selector")
}

// check returns the zero target if there is no argument.
func (f statusFlags) check(args []string) (t target, err error) {
	targets, err := parseTargets(args, statusKinds...)
	if len(targets) > 0 {
		t = targets[0]
	}
	switch {
	case err != nil:
	case len(targets) > 1:
		err = fmt.Errorf("want one target, got %d", len(targets))
	case f.selector != "" && (t.kind == podKind || t == target{}):
		err = errors.New("--selector needs a ConfigMap, a Secret or a workload")
	}
	return t, err
}

// surveyAll has one report, or with -A and a target one for each namespace in which a live pod has to do with it.
func (f statusFlags) surveyAll(ctx context.Context, c *agentClient, t target) (reports []report, err error) {
	namespaces := []string{c.namespace}
	if f.allNamespaces && t != (target{}) {
		namespaces = nil
		err = c.eachLivePod(ctx, "", metav1.ListOptions{LabelSelector: f.selector}, func(pod *corev1.Pod) {
			if t == (target{podKind, pod.Name}) || workload.Of(pod) == t.String() || len(usesOf(pod, t)) > 0 {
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
	for _, namespace := range distinct(namespaces) {
		r, err := f.survey(ctx, c, ref{namespace, t})
		if err != nil {
			return nil, err
		}
		reports = append(reports, r)
	}
	return reports, nil
}

func (f statusFlags) survey(ctx context.Context, c *agentClient, t ref) (report, error) {
	switch {
	case t.target == target{} && f.allNamespaces:
		return surveyCluster(ctx, c)
	case t.target == target{}:
		return surveyNamespace(ctx, c)
	case t.kind == podKind:
		return surveyPod(ctx, c, t)
	case t.kind.isWorkload():
		return surveyWorkload(ctx, c, t, f.selector)
	}
	o, err := c.getObject(ctx, t)
	if err != nil {
		return report{}, err
	}
	reports, err := surveyObjects(ctx, c, []object{o}, scope{selector: f.selector})
	if err != nil {
		return report{}, err
	}
	return reports[0], nil
}
