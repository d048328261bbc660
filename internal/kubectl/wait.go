package kubectl

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/mountsight/mountsight/pkg/api"
)

var waitKinds = []kind{configMapKind, secretKind}

func newWaitCommand(global *globalFlags) *cobra.Command {
	var (
		goal    string
		timeout time.Duration
		s       scope
	)
	command := &cobra.Command{
		Use:   "wait (configmap/NAME | secret/NAME)",
		Short: "Wait until the object's current version has reached its pods",
		Long: `Wait until the agents say that the object's current version has crossed a hop
in every pod that uses it.

Exit codes: 0 reached, 1 failed or timed out, 2 error, 3 cannot tell.`,
		Example:           `  kubectl apply -f app-config.yaml && kubectl mountsight wait configmap/app --for=read --timeout=5m`,
		ValidArgsFunction: global.completeTarget(waitKinds),
		RunE: func(command *cobra.Command, args []string) error {
			t, err := parseTarget(args, waitKinds...)
			switch {
			case err != nil:
				return err
			case !slices.Contains(hopOrder, api.HopName(goal)):
				return fmt.Errorf("--for must be disk, container or read, got %q", goal)
			case timeout < 0:
				return fmt.Errorf("--timeout must not be negative, got %s", timeout)
			}
			c, err := global.connect()
			if err != nil {
				return err
			}
			g := gate{goal: api.HopName(goal), timeout: timeout, progress: command.ErrOrStderr()}
			s.skipEnv = s.skipEnv || g.goal == api.HopDisk // variables never cross the disk
			f := follower{cluster: c, target: t, scope: s, goal: g.goal}
			r, err := g.wait(command.Context(), f.look)
			p := newPrinter(command.OutOrStdout())
			if err == nil {
				p.reached(r, g.goal)
			} else if len(r.Rows) > 0 {
				p.status(r, t, c.namespace)
			}
			return err
		},
	}
	command.Flags().StringVar(&goal, "for", string(api.HopRead), "The last hop to wait for: disk, container or read")
	command.Flags().DurationVar(&timeout, "timeout", 5*time.Minute, "How long to wait; 0 looks once")
	command.Flags().
		BoolVar(&s.skipEnv, "ignore-env", false, "Leave out environment variables, which only a restart can update")
	addSelectorFlag(command, &s.selector)
	cobra.CheckErr(command.RegisterFlagCompletionFunc("for",
		cobra.FixedCompletions([]string{"disk", "container", "read"}, cobra.ShellCompDirectiveNoFileComp)))
	return command
}

// follower surveys, again and again, the content that its first look found.
type follower struct {
	cluster *cluster
	target  target
	scope   scope
	goal    api.HopName
	first   *object
}

func (f *follower) look(ctx context.Context) (report, error) {
	// Agents answer about the newest resourceVersion, which an edit to metadata moves.
	o, err := f.cluster.getObject(ctx, f.target)
	switch {
	case f.first != nil && apierrors.IsNotFound(err):
		return report{}, &verdictError{
			exitCannotTell,
			fmt.Sprintf("cannot tell: %s was deleted during the wait", f.target),
		}
	case err != nil:
		return report{}, err
	case f.first == nil:
		f.first = &o
	case !f.first.sameContent(o):
		return report{}, &verdictError{
			exitCannotTell,
			fmt.Sprintf("cannot tell: %s changed during the wait, from resourceVersion %s to %s",
				f.target, f.first.version.ResourceVersion, o.version.ResourceVersion),
		}
	}
	r, err := f.cluster.surveyObject(ctx, o, f.scope)
	if err != nil {
		return report{}, err
	}
	f.scope.settled = map[string][]row{}
	for _, row := range r.Rows {
		f.scope.settled[row.PodUID] = append(f.scope.settled[row.PodUID], row)
	}
	for _, row := range r.Rows {
		if _, stopped := row.stop(f.goal); stopped {
			delete(f.scope.settled, row.PodUID)
		}
	}
	return r, nil
}
