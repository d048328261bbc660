package cli

import (
	"encoding/json"
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/mountsight/mountsight/internal/check"
	"github.com/mountsight/mountsight/internal/source/child"
	"github.com/mountsight/mountsight/internal/view/terminal"
)

const launcherName = "check-launcher"

func checkCommand() *cobra.Command {
	var format choice
	config := check.Config{Launcher: []string{launcherName}, Timeout: 15 * time.Second, StartTimeout: time.Minute,
		Settle: 3 * time.Second}
	cmd := &cobra.Command{
		Use:   "check --from DIR [--to DIR] -- COMMAND...",
		Short: "Try whether a program follows an update, with no cluster and no root",
		Long: `Run a program against a volume that is laid out as the kubelet does it, update the
volume twice, and say whether the program read each update. {} in COMMAND is the volume's path.
The program's own output goes to standard error.

Exit status: 0 it followed, 1 it did not, 2 it could not be tried.`,
		Example: "  mountsight check --from config/ -- ./server --config {}/app.yaml",
		RunE: func(cmd *cobra.Command, args []string) error {
			if config.Command = args; config.From == "" || len(args) == 0 {
				return errors.New("want --from DIR, then -- and the command to try")
			}
			// Whatever signal comes, and however often, the program must be ended and its volume removed.
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP,
				syscall.SIGQUIT)
			defer stop()
			result, err := check.Run(ctx, config)
			if err != nil {
				return err
			}
			result.DropGateFlags()
			if format.value == "json" {
				encoder := json.NewEncoder(cmd.OutOrStdout())
				encoder.SetIndent("", "  ")
				err = encoder.Encode(result)
			} else {
				result.Print(terminal.New(cmd.OutOrStdout()))
			}
			if err == nil && !result.Followed {
				return errFaults
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.StringVar(&config.From, "from", "", "The directory whose files the volume starts with")
	flags.StringVar(&config.To, "to", "",
		"The files of the first update; by default each text file gains an empty line")
	flags.Var((*positive)(&config.Timeout), "timeout", "How long the program has to read an update")
	flags.Var((*positive)(&config.StartTimeout), "start-timeout", "How long the program has to open its first file")
	flags.Var((*positive)(&config.Settle), "settle",
		"How long to wait between the program's first open and the first update")
	format.register(flags, "output", "o", "The output's format", "text", "json")
	// The flags that describe a node mean nothing here.
	cmd.SetHelpFunc(func(cmd *cobra.Command, args []string) {
		cmd.InheritedFlags().VisitAll(func(flag *pflag.Flag) { flag.Hidden = true })
		cmd.Parent().HelpFunc()(cmd, args)
	})
	return cmd
}

// launcherCommand is how check starts the program.
func launcherCommand() *cobra.Command {
	return &cobra.Command{
		Use: launcherName, Hidden: true, DisableFlagParsing: true, Args: cobra.MinimumNArgs(2),
		Run: func(_ *cobra.Command, args []string) {
			child.Launch(args[0], args[1:])
			os.Exit(2)
		},
	}
}
