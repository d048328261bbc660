package kubectl

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mountsight/mountsight/internal/kubectl/cluster"
	"github.com/mountsight/mountsight/internal/kubectl/gate"
	"github.com/mountsight/mountsight/internal/kubectl/release"
	"github.com/mountsight/mountsight/internal/kubectl/status"
	"github.com/mountsight/mountsight/internal/view/group"
	"github.com/mountsight/mountsight/pkg/api"
)

type waitFlags struct {
	gate.Gate
	scope     status.Scope
	manifests release.Files
	output    output
}

func newWaitCommand(global *globalFlags) *cobra.Command {
	var flags waitFlags
	command := &cobra.Command{
		Use:   "wait TARGET... [-f FILE|DIR|-]",
		Short: "Wait until a release's ConfigMaps and Secrets have reached every process",
		Long: `Wait until the current version of each object has reached every pod that uses it.

A TARGET is configmap/, secret/, deployment/, statefulset/ or daemonset/NAME.
A workload stands for every object that it uses, in its own pods.

Exit codes: 0 reached, 1 failed or timed out, 2 error, 3 cannot tell.`,
		Example: `  kubectl apply -f release/ && kubectl mountsight wait -f release/
  kubectl mountsight wait configmap/app secret/tls --timeout=2m
  kubectl mountsight wait secret/tls --key tls.crt --key tls.key
  helm get manifest shop | kubectl mountsight wait -f -`,
		ValidArgsFunction: global.completeTarget(release.Kinds),
		RunE:              func(command *cobra.Command, args []string) error { return flags.run(command, global, args) },
	}
	set := command.Flags()
	set.StringVar((*string)(&flags.Goal), "for", string(api.HopRead), "How far to wait for: disk, container or read")
	set.DurationVar(&flags.Timeout, "timeout", 5*time.Minute, "How long to wait; 0 asks once")
	set.BoolVar(&flags.scope.SkipEnv, "ignore-env", false,
		"Leave out environment variables, which only a restart updates")
	set.StringArrayVar(&flags.scope.Keys, "key", nil,
		"After the disk, wait only for this key of the objects; can be repeated")
	set.BoolVar(&flags.AllowUnused, "allow-unused", false, "Pass even if some of the objects are used by no pod")
	set.StringSliceVarP(&flags.manifests.Paths, "filename", "f", nil, "A manifest, a directory of them, or - for stdin")
	set.BoolVarP(&flags.manifests.Recursive, "recursive", "R", false, "Read the subdirectories of -f too")
	addSelectorFlag(command, &flags.scope.Selector)
	flags.output.register(command)
	cobra.CheckErr(command.RegisterFlagCompletionFunc("for",
		cobra.FixedCompletions([]string{"disk", "container", "read"}, cobra.ShellCompDirectiveNoFileComp)))
	return command
}

func (w waitFlags) run(command *cobra.Command, global *globalFlags, args []string) error {
	targets, err := w.check(args, command.InOrStdin())
	if err != nil {
		return err
	}
	c, err := global.connect()
	if err != nil {
		return err
	}
	targets, err = release.Place(c.Cluster, targets)
	if err != nil {
		return err
	}
	w.scope.Keys = group.Distinct(w.scope.Keys)
	w.Progress = command.ErrOrStderr()
	w.scope.SkipEnv = w.scope.SkipEnv || w.Goal == api.HopDisk // variables never cross the disk
	r, err := w.Wait(command.Context(), gate.NewPoller(c, targets, w.scope, w.Goal).Poll)
	switch {
	case gate.ExitCode(err) == gate.ExitError:
		return err
	case w.output.isJSON():
		return cmp.Or(writeJSON(command.OutOrStdout(), w.Result(r, err)), err)
	default:
		newPrinter(command.OutOrStdout()).outcome(r, w.Gate, err)
		return gate.Silent(err)
	}
}

func (w waitFlags) check(args []string, stdin io.Reader) ([]cluster.Ref, error) {
	targets, err := cluster.ParseTargets(args, release.Kinds...)
	switch {
	case err != nil:
		return nil, err
	case len(targets)+len(w.manifests.Paths) == 0:
		return nil, errors.New("want -f FILE, or " + cluster.Forms(release.Kinds))
	case !slices.Contains(api.HopNames(), w.Goal):
		return nil, fmt.Errorf("--for must be disk, container or read, got %q", w.Goal)
	case w.Timeout < 0:
		return nil, fmt.Errorf("--timeout must not be negative, got %s", w.Timeout)
	}
	refs, err := w.manifests.Read(stdin)
	if err != nil {
		return nil, err
	}
	for _, t := range targets {
		refs = append(refs, cluster.Ref{Target: t})
	}
	if len(refs) == 0 {
		return nil, fmt.Errorf("-f %s has no ConfigMap, Secret, Deployment, StatefulSet or DaemonSet",
			strings.Join(w.manifests.Paths, ","))
	}
	return refs, nil
}
