// Package kubectl is the kubectl plugin. It joins what the Kubernetes API says
// about an object and its pods with what the agents on their nodes have seen.
package kubectl

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/mountsight/mountsight/internal/version"
	"github.com/mountsight/mountsight/internal/view/text"
)

// globalFlags are the flags that every subcommand takes.
type globalFlags struct {
	kube           *genericclioptions.ConfigFlags
	agentNamespace string
	stderr         io.Writer
}

func (f *globalFlags) connect() (*agentClient, error) {
	c, err := connectTo(f.kube)
	return &agentClient{cluster: c, agentNamespace: f.agentNamespace, progress: f.stderr}, err
}

// Run executes one command line and returns its exit code.
func Run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	flags := &globalFlags{kube: genericclioptions.NewConfigFlags(true), stderr: stderr}
	root := &cobra.Command{
		Use:           "kubectl-mountsight",
		Short:         "Ask whether a ConfigMap or Secret change reached every running process",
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
	root.AddCommand(newAuditCommand(flags), newWaitCommand(flags), newCertsCommand(flags), newStatusCommand(flags))
	cobra.CheckErr(root.RegisterFlagCompletionFunc("namespace", flags.completeNamespace))
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)

	err := root.ExecuteContext(ctx)
	code := exitCode(err)
	if code == exitError {
		// Only cobra's suggestions have lines of their own.
		for line := range strings.Lines("error: " + err.Error()) {
			fmt.Fprintln(stderr, text.Printable(strings.TrimSpace(line)))
		}
	} else if err != nil && err.Error() != "" {
		fmt.Fprintln(stderr, text.Printable(err.Error()))
	}
	return code
}
