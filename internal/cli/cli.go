// Package cli is the mountsight command: run, scan, doctor and check.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/mountsight/mountsight/internal/version"
	"github.com/mountsight/mountsight/internal/view/terminal"
	"github.com/mountsight/mountsight/internal/view/text"
)

// errFaults ends a command that has looked, and has printed what is wrong.
var errFaults = errors.New("faults found")

// Command builds the command tree.
func Command() *cobra.Command {
	root := &cobra.Command{
		Use:   "mountsight",
		Short: "Did this ConfigMap or Secret change reach every running process, and if not, where did it stop?",
		Long: `Did this ConfigMap or Secret change reach every running process, and if not, where did it stop?

This is the agent, which runs on each node. To ask a cluster, use "kubectl mountsight".`,
		Version: version.String(), SilenceUsage: true, SilenceErrors: true,
	}
	var shared options
	shared.register(root.PersistentFlags())
	root.AddCommand(runCommand(&shared), scanCommand(&shared), doctorCommand(&shared), checkCommand(),
		launcherCommand())
	return root
}

// Main returns the exit status: 0, 1 if it found faults, or 2 if it could not do its work.
func Main(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	root := Command()
	root.SetArgs(args)
	out := &terminal.Output{To: stdout}
	root.SetOut(out)
	root.SetErr(stderr)
	err := root.ExecuteContext(ctx)
	switch err = cmp.Or(out.Err(), err); {
	case err == nil:
		return 0
	case errors.Is(err, errFaults):
		return 1
	default:
		fmt.Fprintln(stderr, "mountsight:", text.Printable(err.Error()))
		return 2
	}
}
