// Package kubectl has the plugin's commands: their flags, and what they print.
// The work is done below it, and imports run one way: certs, fix, holders, gate, status, agents, release, cluster.
package kubectl

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/mountsight/mountsight/internal/kubectl/agents"
	"github.com/mountsight/mountsight/internal/kubectl/cluster"
	"github.com/mountsight/mountsight/internal/kubectl/gate"
	"github.com/mountsight/mountsight/internal/version"
	"github.com/mountsight/mountsight/internal/view/terminal"
	"github.com/mountsight/mountsight/internal/view/text"
)

// targetHelp is for the commands that take fix.Kinds.
const targetHelp = `A TARGET is configmap/, secret/, deployment/, statefulset/, daemonset/, job/,
cronjob/ or pod/NAME. Without one, it covers the namespace.`

// globalFlags are the flags that every subcommand takes.
type globalFlags struct {
	kube           *genericclioptions.ConfigFlags
	agentNamespace string
	stderr         io.Writer
}

func (f *globalFlags) connect() (*agents.Client, error) {
	c, err := cluster.Connect(f.kube)
	return &agents.Client{Cluster: c, AgentNamespace: f.agentNamespace, Progress: f.stderr}, err
}

// connectPlain is for every command but "wait", whose flags the agents' words offer.
func (f *globalFlags) connectPlain() (*agents.Client, error) {
	c, err := f.connect()
	c.Plain = true
	return c, err
}

// Run executes one command line and returns its exit code.
func Run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	flags := &globalFlags{kube: genericclioptions.NewConfigFlags(true), stderr: stderr}
	root := &cobra.Command{
		Use:   "kubectl-mountsight",
		Short: "Ask whether a ConfigMap or Secret change reached every running process",
		Long: `Ask whether a ConfigMap or Secret change reached every running process.

A change crosses three hops: to the node's disk, into the container, and to a
process's read. The mountsight agent on each node says how far it has come.`,
		Example: `  kubectl mountsight audit -A                 # what is stale?
  kubectl mountsight status deployment/web    # why?
  kubectl mountsight fix                      # what would make it current?
  kubectl mountsight wait -f release/         # has my release arrived?`,
		Annotations:   map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl mountsight"},
		Version:       version.String(),
		SilenceErrors: true,
		SilenceUsage:  true,
		// kubectl completes plugins itself, through kubectl_complete-mountsight.
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	flags.kube.AddFlags(root.PersistentFlags())
	root.PersistentFlags().StringVar(&flags.agentNamespace, "agent-namespace", "",
		"Namespace of the mountsight agents (default: look in all)")
	root.AddCommand(newAuditCommand(flags), newWaitCommand(flags), newFixCommand(flags), newCertsCommand(flags),
		newHoldersCommand(flags), newStatusCommand(flags))
	cobra.CheckErr(root.RegisterFlagCompletionFunc("namespace", flags.completeNamespace))
	root.SetArgs(args)
	out := &terminal.Output{To: stdout}
	root.SetOut(out)
	root.SetErr(stderr)

	err := root.ExecuteContext(ctx)
	err = cmp.Or(out.Err(), err)
	code := gate.ExitCode(err)
	if code == gate.ExitError {
		// Only cobra's suggestions have lines of their own.
		for line := range strings.Lines("error: " + err.Error()) {
			fmt.Fprintln(stderr, text.Printable(strings.TrimSpace(line)))
		}
	} else if err != nil && err.Error() != "" {
		fmt.Fprintln(stderr, text.Printable(err.Error()))
	}
	return code
}
