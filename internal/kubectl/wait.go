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

	containers          []string
	grace, settle       time.Duration
	sync, allNamespaces bool
}

func newWaitCommand(global *globalFlags) *cobra.Command {
	var flags waitFlags
	command := &cobra.Command{
		Use:   "wait TARGET... [-f FILE|DIR|-] [-k DIR]",
		Short: "Wait until a release's ConfigMaps and Secrets have reached every process",
		Long: `Wait until the current version of each object has reached every pod that uses it.

A TARGET is configmap/, secret/, deployment/, statefulset/, daemonset/, job/ or
cronjob/NAME. A workload stands for every object that it uses, in its own pods, and
for the end of its rollout. With -f or -k, the cluster must have the manifest's data.

Exit codes: 0 reached, 1 failed or timed out, 2 error, 3 cannot tell.`,
		Example: `  kubectl apply -f release/ && kubectl mountsight wait -f release/ --sync
  kubectl mountsight wait configmap/app secret/tls --timeout=2m
  kubectl mountsight wait secret/tls --key tls.crt --key tls.key
  helm get manifest shop | kubectl mountsight wait -f -`,
		ValidArgsFunction: global.completeTarget(release.Kinds),
		RunE: func(command *cobra.Command, args []string) error {
			return flags.run(command, global, args)
		},
	}
	set := command.Flags()
	set.StringVar((*string)(&flags.Goal), "for", string(api.HopRead), "How far to wait for: disk, container or read")
	set.DurationVar(&flags.Timeout, "timeout", 5*time.Minute, "How long to wait; 0 asks once")
	set.BoolVar(&flags.scope.SkipEnv, "ignore-env", false,
		"Leave out environment variables, which only a restart updates")
	set.StringArrayVar(&flags.scope.Keys, "key", nil,
		"Wait only for processes to get this key; can be repeated")
	set.BoolVar(&flags.AllowUnused, "allow-unused", false, "Pass even if some of the objects are used by no pod")
	set.StringSliceVarP(&flags.manifests.Paths, "filename", "f", nil, "A manifest, a directory of them, or - for stdin")
	set.BoolVarP(&flags.manifests.Recursive, "recursive", "R", false, "Read the subdirectories of -f too")
	set.StringVarP(&flags.manifests.Kustomize, "kustomize", "k", "", "A kustomization's directory")
	set.StringArrayVar(&flags.containers, "container", nil, "Wait only for containers of this name; can be repeated")
	set.BoolVarP(&flags.allNamespaces, "all-namespaces", "A", false, "Look for the targets in every namespace")
	set.DurationVar(&flags.grace, "grace", 0,
		"How long a process may take to read a file that has arrived (default: the agents' --grace.reload), "+
			"or a pod to find a node (default: 30s)")
	set.DurationVar(&flags.settle, "settle", gate.DefaultSettle,
		"How long a new container may take to open its files; 0 believes it at once")
	set.BoolVar(&flags.sync, "sync", false, "Have the kubelet deliver now, by annotating the pods that are waiting")
	addSelectorFlag(command, &flags.scope.Selector)
	flags.output.register(command)
	cobra.CheckErr(command.RegisterFlagCompletionFunc("for",
		cobra.FixedCompletions([]string{"disk", "container", "read"}, cobra.ShellCompDirectiveNoFileComp)))
	return command
}

func (w waitFlags) run(command *cobra.Command, global *globalFlags, args []string) error {
	manifest, err := w.check(args, command.InOrStdin())
	if err != nil {
		return err
	}
	c, err := global.connect()
	if err != nil {
		return err
	}
	manifest.Items, err = release.Place(c.Cluster, manifest.Items, w.allNamespaces)
	if err != nil {
		return err
	}
	var targets []cluster.Ref
	for _, item := range manifest.Items {
		targets = append(targets, item.Ref)
	}
	if w.sync {
		w.Sync = gate.NewSyncer(c.Cluster)
	}
	w.scope.Keys = group.Distinct(w.scope.Keys)
	w.Progress = command.ErrOrStderr()
	w.scope.SkipEnv = w.scope.SkipEnv || w.Goal == api.HopDisk // variables never cross the disk
	poller := gate.NewPoller(c, targets, w.scope, w.Goal)
	poller.Manifest, poller.Containers, poller.Grace, poller.Settle = manifest, w.containers, w.grace, w.settle
	r, err := w.Wait(command.Context(), poller.Poll)
	switch {
	case gate.ExitCode(err) == gate.ExitError:
		return err
	case w.output.isJSON():
		return cmp.Or(writeJSON(command.OutOrStdout(), w.Result(r, err)), err)
	default:
		newPrinter(command.OutOrStdout()).knowing(command.Context(), c).outcome(r, w.Gate, err)
		return gate.Silent(err)
	}
}

// check returns the manifests, with the targets of the command line among their items.
func (w waitFlags) check(args []string, stdin io.Reader) (m release.Manifest, err error) {
	targets, err := cluster.ParseTargets(args, release.Kinds...)
	switch {
	case err != nil:
	case len(targets)+len(w.manifests.Paths) == 0 && w.manifests.Kustomize == "":
		err = errors.New("want -f FILE, or " + cluster.Forms(release.Kinds))
	case !slices.Contains(api.HopNames(), w.Goal):
		err = fmt.Errorf("--for must be disk, container or read, got %q", w.Goal)
	case w.Timeout < 0:
		err = fmt.Errorf("--timeout must not be negative, got %s", w.Timeout)
	case w.grace < 0 || w.settle < 0:
		err = errors.New("--grace and --settle must not be negative")
	default:
		m, err = w.manifests.Read(stdin)
	}
	for _, t := range targets {
		m.Items = append(m.Items, release.Item{Ref: cluster.Ref{Target: t}})
	}
	if err == nil && len(m.Items) == 0 {
		err = fmt.Errorf("%s has no ConfigMap, Secret, Deployment, StatefulSet, DaemonSet, Job or CronJob",
			strings.Trim(strings.Join(w.manifests.Paths, ",")+","+w.manifests.Kustomize, ","))
	}
	return m, err
}
