package kubectl

import (
	"encoding/json"
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/mountsight/mountsight/internal/kubectl/gate"
	"github.com/mountsight/mountsight/internal/kubectl/holders"
	"github.com/mountsight/mountsight/internal/kubectl/status"
)

// output is the value of -o.
type output string

func (o *output) register(command *cobra.Command) {
	*o = "table"
	command.Flags().VarP(o, "output", "o", "Output format: table or json")
	cobra.CheckErr(command.RegisterFlagCompletionFunc("output",
		cobra.FixedCompletions([]string{"table", "json"}, cobra.ShellCompDirectiveNoFileComp)))
}

func (o *output) String() string { return string(*o) }
func (*output) Type() string     { return "string" }
func (o *output) isJSON() bool   { return *o == "json" }

func (o *output) Set(value string) error {
	if value != "table" && value != "json" {
		return errors.New("want table or json")
	}
	*o = output(value)
	return nil
}

func writeJSON[Result status.Report | gate.Result | auditResult | certsResult | fixResult | holders.Report](
	out io.Writer, result Result,
) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(result)
}
