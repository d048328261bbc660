package kubectl

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
)

var statusKinds = []kind{configMapKind, secretKind, podKind}

type statusFlags struct {
	allNamespaces bool
	output        output
	selector      string
}

func newStatusCommand(global *globalFlags) *cobra.Command {
	var flags statusFlags
	command := &cobra.Command{
		Use:   "status [configmap/NAME | secret/NAME | pod/NAME]",
		Short: "Show how far a change has come, or what is broken",
		Long: `Show each container that uses a ConfigMap or Secret against the three steps
(disk, container, read), with the evidence and remedy for what is broken.
For a pod, show all its volumes and their recent rollouts.
With no argument, list the findings, worst first.`,
		Example: `  kubectl mountsight status configmap/app
  kubectl mountsight status pod/web-0 -n shop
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
			r, err := flags.survey(command.Context(), c, t)
			if err != nil {
				return err
			}
			if flags.output.isJSON() {
				return writeJSON(command.OutOrStdout(), r)
			}
			newPrinter(command.OutOrStdout()).status(r, t)
			return nil
		},
	}
	command.Flags().
		BoolVarP(&flags.allNamespaces, "all-namespaces", "A", false, "List the findings of every namespace and node")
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
	case f.allNamespaces && len(args) > 0:
		err = fmt.Errorf("%s is in one namespace: use -n, not -A", t)
	case f.selector != "" && t.kind != configMapKind && t.kind != secretKind:
		err = errors.New("--selector needs configmap/NAME or secret/NAME")
	}
	return t, err
}

func (f statusFlags) survey(ctx context.Context, c *cluster, t target) (report, error) {
	switch {
	case f.allNamespaces:
		return c.surveyCluster(ctx)
	case t == target{}:
		return c.surveyNamespace(ctx)
	case t.kind == podKind:
		return c.surveyPod(ctx, t.name)
	}
	o, err := c.getObject(ctx, ref{c.namespace, t})
	if err != nil {
		return report{}, err
	}
	reports, err := c.surveyObjects(ctx, []object{o}, scope{selector: f.selector})
	if err != nil {
		return report{}, err
	}
	return reports[0], nil
}
