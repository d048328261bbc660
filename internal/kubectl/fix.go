package kubectl

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mountsight/mountsight/internal/kubectl/agents"
	"github.com/mountsight/mountsight/internal/kubectl/cluster"
	"github.com/mountsight/mountsight/internal/kubectl/fix"
	"github.com/mountsight/mountsight/internal/kubectl/gate"
	"github.com/mountsight/mountsight/internal/kubectl/status"
	"github.com/mountsight/mountsight/internal/view/group"
	"github.com/mountsight/mountsight/internal/view/remedy"
	"github.com/mountsight/mountsight/internal/view/terminal"
	"github.com/mountsight/mountsight/internal/view/text"
	"github.com/mountsight/mountsight/pkg/api"
)

// fixResult is the form of "fix -o json". With --yes, Items are what was done and then what is left.
type fixResult struct {
	Items []fixItem `json:"items"`
	// Waiting are on their way by themselves, and Unknown cannot be judged. Neither is acted on.
	Waiting []remedy.Step `json:"waiting,omitempty"`
	Unknown []remedy.Step `json:"unknown,omitempty"`
	// Failure says why a run stopped.
	Failure string `json:"failure,omitempty"`
	status.Coverage
}

type fixItem struct {
	remedy.Step
	Done bool `json:"done,omitempty"`
}

type fixFlags struct {
	listFlags
	yes     bool
	timeout time.Duration
	value   valueFlags
}

func newFixCommand(global *globalFlags) *cobra.Command {
	var flags fixFlags
	command := &cobra.Command{
		Use:   "fix [TARGET...]",
		Short: "Print the smallest plan that makes everything current, and with --yes carry it out",
		Long: `Plan, for each workload that is behind:
  sync     have the kubelet deliver now
  reload   run the command in the pod's ` + api.ReloadAnnotation + ` annotation
  restart  replace its pods, by a rollout or one eviction at a time
  manual   nothing can be done safely; the reason says why

` + targetHelp + `

With --key it mends what "holders" lists, including users of copies of the value.

Nothing changes without --yes. With it, each step is confirmed before the next.

Exit codes with --yes: 0 nothing is left, 1 something is, 2 error, 3 cannot tell.`,
		Example:           "  kubectl mountsight fix -A\n  kubectl mountsight fix secret/tls -n shop --yes",
		ValidArgsFunction: global.completeTarget(fix.Kinds),
		RunE: func(command *cobra.Command, args []string) error {
			return flags.run(command, global, args)
		},
	}
	flags.register(command)
	flags.value.register(command, `Mend what "holders" lists for this key; can be repeated`)
	command.Flags().BoolVar(&flags.yes, "yes", false, "Carry the plan out, with your own rights")
	command.Flags().DurationVar(&flags.timeout, "timeout", 10*time.Minute, "With --yes, how long each step may take")
	return command
}

func (f fixFlags) run(command *cobra.Command, global *globalFlags, args []string) error {
	if f.timeout <= 0 {
		return fmt.Errorf("--timeout must be positive, got %s", f.timeout)
	}
	c, err := global.connectPlain()
	if err != nil {
		return err
	}
	makePlan, err := f.planner(command, c, args)
	if err != nil {
		return err
	}
	plan, err := makePlan()
	if err != nil {
		return err
	}
	runner := fix.Runner{Client: c, Timeout: f.timeout, Progress: command.ErrOrStderr()}
	var verdict error
	if f.yes && len(plan.Workloads) > 0 {
		verdict = runner.Run(command.Context(), plan)
		if plan, err = makePlan(); err != nil {
			return cmp.Or(verdict, err)
		}
	}
	result := resultOf(runner.Done, plan)
	if verdict != nil {
		result.Failure = remedy.WithoutGateFlags(verdict.Error())
	}
	if f.output.isJSON() {
		err = writeJSON(command.OutOrStdout(), result)
	} else {
		newPrinter(command.OutOrStdout()).plan(result, plan.Pods, f.yes)
	}
	switch {
	case err != nil || gate.ExitCode(verdict) == gate.ExitError:
		return cmp.Or(err, verdict)
	case verdict != nil || !f.yes:
		return gate.Silent(verdict)
	default:
		return exitFor(len(result.Items)-len(runner.Done)+len(result.Waiting), len(result.Unknown))
	}
}

// planner checks the command line, and returns what makes its plan afresh.
func (f fixFlags) planner(command *cobra.Command, c *agents.Client, args []string) (func() (fix.Plan, error), error) {
	ctx := command.Context()
	switch {
	case len(f.value.keys) == 0 && (len(f.value.oldValueFiles) > 0 || len(f.value.unrelated) > 0):
		return nil, errors.New("--old-value-file and --unrelated need --key")
	case len(f.value.keys) == 0:
		targets, err := cluster.ParseTargets(args, fix.Kinds...)
		scope := fix.Scope{Namespace: f.namespace(c.Cluster), Selector: f.selector, Targets: targets}
		return func() (fix.Plan, error) { return fix.Make(ctx, c, scope) }, err
	case f.selector != "":
		return nil, errors.New("--key is for every holder, so it takes no --selector")
	default:
		query, err := f.value.query(args, f.allNamespaces, command.InOrStdin())
		return func() (fix.Plan, error) { return fix.ForHolders(ctx, c, query) }, err
	}
}

// exitFor is the exit code for so many things that are left, and so many that cannot be told.
func exitFor(left, unknown int) error {
	if left > 0 {
		return gate.Verdict(gate.ExitNotReached, "")
	} else if unknown > 0 {
		return gate.Verdict(gate.ExitCannotTell, "")
	}
	return nil
}

func resultOf(done []remedy.Step, plan fix.Plan) fixResult {
	r := fixResult{Items: []fixItem{}, Coverage: plan.Coverage}
	for _, step := range done {
		r.Items = append(r.Items, fixItem{step, true})
	}
	for _, w := range plan.Workloads {
		for _, step := range w.Steps {
			switch step.Action {
			case remedy.Wait:
				r.Waiting = append(r.Waiting, step)
			case remedy.Unknown:
				r.Unknown = append(r.Unknown, step)
			default:
				r.Items = append(r.Items, fixItem{Step: step})
			}
		}
	}
	return r
}

func stepName(s remedy.Step) string { return placed(s.Workload, s.Namespace) }

func placed(name, namespace string) string { return strings.TrimSuffix(name+" in "+namespace, " in ") }

func forPods(pods []string) string {
	if len(pods) == 0 {
		return ""
	}
	return ", for " + text.List(pods)
}

func (p printer) plan(r fixResult, pods int, acted bool) {
	p.coverage(r.Coverage)
	counts, left := map[remedy.Action]int{}, 0
	for _, item := range r.Items {
		words := stepName(item.Step) + forPods(item.Pods)
		if item.Done {
			p.Labelled(terminal.Cell{Words: "done:", Colour: terminal.Green}, string(item.Action)+" of "+words)
			continue
		}
		counts[item.Action], left = counts[item.Action]+max(1, len(item.Pods)), left+1
		p.Heading(terminal.Cell{Words: string(item.Action) + ":", Colour: terminal.Yellow}, words)
		p.Detail(item.Reason + ".")
		p.Run(item.Command)
	}
	for _, alike := range group.By(slices.Concat(r.Waiting, r.Unknown), func(s remedy.Step) string {
		return string(s.Action) + processIDs.ReplaceAllString(s.Needs[0].Why, "")
	}) {
		p.Heading(
			terminal.Cell{Words: string(alike[0].Action) + ":", Colour: terminal.Yellow},
			group.Names(alike, stepName),
		)
		p.Detail(alike[0].Needs[0].Why + ".")
	}
	p.Break()
	switch {
	case r.Failure != "":
		p.Line("Stopped, " + r.Failure)
	case left > 0:
		words := fmt.Sprintf("Of %s: %d to sync, %d to reload, %d to restart, %d by hand.", text.Count(pods, "pod"),
			counts[remedy.Sync], counts[remedy.Reload], counts[remedy.Restart], counts[remedy.Manual])
		if !acted && len(counts) > min(counts[remedy.Manual], 1) {
			words += " Pass --yes to carry this out."
		}
		p.Line(words)
	case len(r.Waiting)+len(r.Unknown) > 0:
		p.Line("There is nothing to do now, and not every pod is known to be current.")
	default:
		p.Line("Nothing is left to fix in " + text.Count(pods, "pod") + ".")
	}
}
