package kubectl

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mountsight/mountsight/internal/kubectl/certs"
	"github.com/mountsight/mountsight/internal/kubectl/cluster"
	"github.com/mountsight/mountsight/internal/kubectl/fix"
	"github.com/mountsight/mountsight/internal/kubectl/status"
	"github.com/mountsight/mountsight/internal/view/text"
)

// certsResult is the form of "certs -o json".
type certsResult struct {
	Items []certs.Item `json:"items"`
	// Unseen and NotLookedAt are set where the answer is a gate's.
	Unseen      []certs.Unseen `json:"unseen,omitempty"`
	NotLookedAt string         `json:"notLookedAt,omitempty"`
	status.Coverage
}

type certsFlags struct {
	listFlags
	stale, probe, exitCode  bool
	lacks, trusts, issuedBy string
}

func newCertsCommand(global *globalFlags) *cobra.Command {
	var flags certsFlags
	command := &cobra.Command{
		Use:   "certs [TARGET...]",
		Short: "List the certificates that containers have read, and those on disk",
		Long: `List, for each container, when the certificate that it last read ends, and when
the one on disk does. The soonest comes first. In a chain the earliest end counts,
up to the root in a bundle, and in a bundle of CAs the latest.

` + targetHelp + `

To rotate a CA, add the new root and wait until --lacks lists nothing. Then
renew the leaves and wait until --issued-by lists nothing. Then drop the old root.`,
		Example: `  kubectl mountsight certs -A
  kubectl mountsight certs deployment/web --probe
  kubectl mountsight certs -A --lacks new-ca.pem --trusts old-ca.pem --exit-code
  kubectl mountsight certs -A --issued-by old-ca.pem --exit-code`,
		ValidArgsFunction: global.completeTarget(fix.Kinds),
		RunE: func(command *cobra.Command, args []string) error {
			return flags.run(command, global, args)
		},
	}
	flags.register(command)
	f := command.Flags()
	f.BoolVar(&flags.stale, "stale", false, "List only containers that have an older certificate than the disk")
	f.StringVar(&flags.lacks, "lacks", "", "List the trust bundles in use that do not have the CA in this file")
	f.StringVar(&flags.trusts, "trusts", "", "With --lacks, look only at the bundles that have the CA in this file")
	f.StringVar(
		&flags.issuedBy,
		"issued-by",
		"",
		"List the leaves, in use or on disk, that chain to the CA in this file",
	)
	f.BoolVar(&flags.probe, "probe", false, "Make a TLS handshake with each program, through port-forward")
	f.BoolVar(&flags.exitCode, "exit-code", false, "Exit 1 if something is left, or else 3 if something cannot be told")
	return command
}

// question refuses an empty name, so that a script's unset variable cannot turn one gate into another.
func (f certsFlags) question(command *cobra.Command) (q certs.Question, err error) {
	given := command.Flags().Changed
	switch q.Stale = f.stale; {
	case given("lacks") && given("issued-by"), f.stale && (given("lacks") || given("issued-by")):
		return q, errors.New("--lacks, --issued-by and --stale are separate questions: ask one at a time")
	case given("trusts") && !given("lacks"):
		return q, errors.New("--trusts needs --lacks")
	}
	read := func(flag, file string) (cas []certs.CA) {
		if given(flag) && err == nil {
			if cas, err = certs.ReadCAs(file); err != nil {
				err = fmt.Errorf("--%s: %w", flag, err)
			}
		}
		return cas
	}
	q.Lacks, q.Trusts, q.IssuedBy = read("lacks", f.lacks), read("trusts", f.trusts), read("issued-by", f.issuedBy)
	return q, err
}

func (f certsFlags) run(command *cobra.Command, global *globalFlags, args []string) error {
	q, err := f.question(command)
	targets, badTarget := cluster.ParseTargets(args, fix.Kinds...)
	if err = cmp.Or(err, badTarget); err != nil {
		return err
	}
	c, err := global.connectPlain()
	if err != nil {
		return err
	}
	ctx := command.Context()
	scope := certs.Scope{
		Namespace: f.namespace(c.Cluster),
		Selector:  f.selector,
		Targets:   targets,
		Leaving:   q.IsAboutCA(),
	}
	survey, err := certs.Take(ctx, c, scope)
	if err != nil {
		return err
	}
	if f.probe {
		survey.Probe(ctx, c.DialPod)
	}
	answer := survey.Ask(q, c.Now())
	result := certsResult{Items: answer.Items, Coverage: survey.Coverage}
	if f.exitCode || q.IsAboutCA() {
		result.Unseen, result.NotLookedAt = survey.Unseen, f.notLookedAt(scope, answer)
	}
	if f.output.isJSON() {
		err = writeJSON(command.OutOrStdout(), result)
	} else {
		p := newPrinter(command.OutOrStdout()).knowing(ctx, c)
		certsPrinter{p, q, scope, survey}.print(result, answer)
	}
	if err != nil || !f.exitCode {
		return err
	}
	return exitFor(answer.Left, answer.Unknown)
}

func (f certsFlags) notLookedAt(scope certs.Scope, answer certs.Answer) string {
	parts := []string{
		"programs outside the cluster", "workloads with no pod",
		"certificates from variables, the API, images or other files that the agents do not follow",
	}
	if scope.Namespace != "" {
		parts = append(parts, "other namespaces")
	}
	if len(scope.Targets) > 0 || scope.Selector != "" {
		parts = append(parts, "what was not named")
	}
	if answer.Unopened > 0 {
		parts = append(parts, text.Count(answer.Unopened, "bundle")+" that no process has opened")
	}
	if !f.probe && f.lacks == "" {
		parts = append(parts, "what programs present (--probe)")
	}
	return strings.Join(parts, "; ")
}
