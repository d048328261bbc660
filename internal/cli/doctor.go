package cli

import (
	"github.com/spf13/cobra"

	"github.com/mountsight/mountsight/internal/cli/doctor"
)

func doctorCommand(o *options) *cobra.Command {
	var watchConfigMaps bool
	cmd := &cobra.Command{
		Use: "doctor", Short: "Say what works on this node, what does not, and how to mend it", Args: cobra.NoArgs,
		Long: "Say what works on this node, what does not, and how to mend it. Give it the flags that run gets.\n\n" +
			"Exit status: 0 if the agent can do its whole job, 1 if not.",
		// So that the agent's own arguments can be passed as they are.
		FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true},
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := o.complete(cmd.ErrOrStderr()); err != nil {
				return err
			}
			o.SkipConfigMaps = !watchConfigMaps
			if !doctor.Print(cmd.OutOrStdout(), doctor.Examine(cmd.Context(), o.Config)) {
				return errFaults
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&o.Events, "events", false, "Check the permission to create Events too")
	cmd.Flags().BoolVar(&watchConfigMaps, "configmaps.watch", true, "Check the permission to watch ConfigMaps")
	cmd.Flags().StringVar(&o.StateDir, "state.dir", "", "Check that this directory is writable")
	cmd.Flags().StringVar(&o.StateName, "state.name", "", "Look for the keeper in this directory of --state.dir")
	return cmd
}
