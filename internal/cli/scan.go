package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/mountsight/mountsight/internal/agent"
	"github.com/mountsight/mountsight/internal/fact/blind"
	"github.com/mountsight/mountsight/internal/output/table"
	"github.com/mountsight/mountsight/internal/report"
	"github.com/mountsight/mountsight/internal/view/audit"
	"github.com/mountsight/mountsight/internal/view/remedy"
	"github.com/mountsight/mountsight/internal/view/terminal"
	"github.com/mountsight/mountsight/internal/view/text"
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

	findings := snapshot.Items()
	err = printScan(cmd.OutOrStdout(), o.Node, snapshot, asJSON)
	// A node can be idle, but not one on which this is itself in a pod.
	unseen := snapshot.Sizes["pods"] > 0 && snapshot.Sizes["containers"] == 0
	inPod := os.Getenv("KUBERNETES_SERVICE_HOST") != ""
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
	case len(snapshot.Blind) > 0:
		return blind.Error{BlindSpot: snapshot.Blind[0]}
	case unseen && inPod:
		return errors.New("this pod cannot see the node's processes")
	default:
		return nil
	}
}

// scanResult is the form of "scan -o json".
type scanResult struct {
	api.FindingList
	Audit []audit.Item `json:"audit"`
}

func printScan(out io.Writer, node string, snapshot *report.Snapshot, asJSON bool) error {
	findings, uncompared := snapshot.Items(), false
	for i := range findings {
		findings[i].Remedy = remedy.WithoutGateFlags(findings[i].Remedy)
	}
	// A scan often has no API, and never a caller's digests. It can still say what has the node's own files.
	for i := range snapshot.Deliveries {
		if disk := &snapshot.Deliveries[i].Hops.Disk; disk.State == api.Unknown {
			*disk, uncompared = api.Hop{State: api.Unused}, true
		}
	}
	items := audit.Items(snapshot.Deliveries)
	if asJSON {
		encoder := json.NewEncoder(out)
		encoder.SetIndent("", "  ")
		return encoder.Encode(scanResult{api.FindingList{Node: node, Items: findings, Blind: snapshot.Blind}, items})
	}
	if len(findings) > 0 {
		if err := table.Findings(out, findings, time.Now()); err != nil {
			return err
		}
	}
	p := terminal.New(out)
	for _, spot := range snapshot.Blind {
		p.Line("Cannot see " + spot.What + ": " + spot.Message + ".")
	}
	p.Line(fmt.Sprintf("Found %s in %s with %s.", count(len(findings), "finding"), count(snapshot.Sizes["pods"], "pod"),
		count(len(snapshot.Volumes), "volume")))
	p.Line("One pass cannot see failed writes, lost watches or missed reloads: mountsight run does.")
	if len(items) == 0 {
		return nil
	}
	if uncompared {
		p.Line("Not every volume was compared with the API: for those, current means current with the node's disk.")
	}
	audit.Print(p, items)
	return nil
}

func count(n int, noun string) string {
	if n == 0 {
		return "no " + noun + "s"
	}
	return text.Count(n, noun)
}
