package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/mountsight/mountsight/internal/agent"
	"github.com/mountsight/mountsight/internal/output/table"
	"github.com/mountsight/mountsight/pkg/api"
)

func scanCommand(o *options) *cobra.Command {
	var format choice
	cmd := &cobra.Command{
		Use: "scan", Short: "Look at the node once, without BPF", Args: cobra.NoArgs,
		Long: "Look at the node once, without BPF.\n\nExit status: 0 clean, 1 findings above info, 2 could not look.",
		RunE: func(cmd *cobra.Command, _ []string) error { return scan(cmd, o, format.value == "json") },
	}
	format.register(cmd.Flags(), "output", "o", "The output's format", "table", "json")
	return cmd
}

func scan(cmd *cobra.Command, o *options, asJSON bool) error {
	if !cmd.Flags().Changed("log.level") {
		o.logLevel.value = "warn"
	}
	if err := o.complete(cmd.ErrOrStderr()); err != nil {
		return err
	}
	o.Once = true
	defaultGCPercent(400) // it ends too soon for collecting to pay
	a, err := agent.New(cmd.Context(), o.Config)
	if err != nil {
		return err
	}
	snapshot, err := a.Run(cmd.Context())
	if err != nil {
		return err
	} else if cmd.Context().Err() != nil {
		return errors.New("interrupted before the scan was done")
	}

	findings, out := snapshot.Items(), cmd.OutOrStdout()
	switch {
	case asJSON:
		encoder := json.NewEncoder(out)
		encoder.SetIndent("", "  ")
		err = encoder.Encode(api.FindingList{Node: o.Node, Items: findings})
	case len(findings) > 0:
		err = table.Findings(out, findings, time.Now())
	}
	if !asJSON {
		fmt.Fprintf(
			out,
			"Found %s in %s with %s.\nOne pass cannot see failed writes, lost watches or missed reloads: "+
				"mountsight run does.\n",
			count(len(findings), "finding"),
			count(snapshot.Sizes["pods"], "pod"),
			count(len(snapshot.Volumes), "volume"),
		)
	}
	// A node can be idle, but not one on which this is itself in a pod.
	unseen, inPod := snapshot.Sizes["pods"] > 0 &&
		snapshot.Sizes["containers"] == 0, os.Getenv(
		"KUBERNETES_SERVICE_HOST",
	) != ""
	if unseen {
		fmt.Fprintln(cmd.ErrOrStderr(), "No pod has a visible process, so no mount or watch was checked. "+
			"If pods are running, set hostPID: true, or point --path.procfs at the node's /proc.")
	}
	switch {
	case err != nil:
		return err
	case slices.ContainsFunc(findings, func(f api.Finding) bool { return f.Severity != api.Info }):
		return errFaults
	case a.Denied():
		return errors.New("permission was denied on some pods, so this is no clean bill: run as root")
	case unseen && inPod:
		return errors.New("this pod cannot see the node's processes")
	default:
		return nil
	}
}

func count(n int, noun string) string {
	switch n {
	case 0:
		return "no " + noun + "s"
	case 1:
		return "1 " + noun
	default:
		return fmt.Sprintf("%d %ss", n, noun)
	}
}
