package kubectl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mountsight/mountsight/internal/kubectl/cluster"
	"github.com/mountsight/mountsight/internal/kubectl/gate"
	"github.com/mountsight/mountsight/internal/kubectl/holders"
	"github.com/mountsight/mountsight/internal/view/group"
	"github.com/mountsight/mountsight/internal/view/terminal"
	"github.com/mountsight/mountsight/internal/view/text"
)

// valueFlags say which value is being replaced, for "holders" and "fix".
type valueFlags struct {
	keys, unrelated []string
	// oldValueFiles is a list, so that a second file or an empty path is refused and not passed over.
	oldValueFiles []string
}

func (f *valueFlags) register(command *cobra.Command, keyUsage string) {
	set := command.Flags()
	set.StringArrayVar(&f.keys, "key", nil, keyUsage)
	set.StringArrayVar(&f.oldValueFiles, "old-value-file", nil,
		"A file with the old value, or - for stdin, to search objects for")
	set.StringSliceVar(&f.unrelated, "unrelated", nil,
		"Namespaces whose object of the same name is meant to differ")
}

// query quotes no argument and no path in an error, since someone may have put the value there.
func (f valueFlags) query(args []string, allNamespaces bool, stdin io.Reader) (holders.Query, error) {
	targets, err := cluster.ParseTargets(args, holders.Kinds...)
	if err != nil || len(targets) != 1 {
		return holders.Query{}, errors.New("want one " + cluster.Forms(holders.Kinds))
	}
	q := holders.Query{Target: targets[0], Keys: f.keys, AllNamespaces: allNamespaces, Unrelated: f.unrelated}
	switch files := f.oldValueFiles; {
	case len(files) == 0:
	case len(files) > 1 || files[0] == "":
		err = errors.New("want one file, or - for standard input")
	case files[0] == "-":
		err = q.ReadOldValue(stdin)
	default:
		var opened *os.File
		if opened, err = os.Open(files[0]); err == nil {
			defer opened.Close()
			err = q.ReadOldValue(opened)
		}
	}
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		err = failed.Err
	}
	if err != nil {
		return q, fmt.Errorf("--old-value-file: %w", err)
	}
	return q, nil
}

type holdersFlags struct {
	valueFlags
	allNamespaces bool
	timeout       time.Duration
	output        output
}

func newHoldersCommand(global *globalFlags) *cobra.Command {
	var flags holdersFlags
	command := &cobra.Command{
		Use:   "holders secret/NAME|configmap/NAME",
		Short: "List all that still has, or will start with, an older value of a key",
		Long: `Say whether it is safe to revoke an old password. It lists:
  processes that are behind on the key, or on a copy of it in another object
  objects of the same name elsewhere whose key differs, with their workloads
  with --old-value-file, every object and pod spec that still has the old value

It searches with your own rights, and prints no value.

Exit codes: 0 nothing is left, 1 something is, 2 error, 3 cannot tell.`,
		Example: `  kubectl mountsight holders secret/db -n shop --key password -A
  kubectl mountsight holders secret/db -n shop --key password -A --old-value-file old.txt --timeout 10m`,
		ValidArgsFunction: global.completeTarget(holders.Kinds),
		RunE: func(command *cobra.Command, args []string) error {
			return flags.run(command, global, args)
		},
	}
	flags.register(command, "The key that changed; can be repeated (default: all)")
	command.Flags().BoolVarP(&flags.allNamespaces, "all-namespaces", "A", false,
		"Search every namespace; -n still says where the present value is")
	command.Flags().DurationVar(&flags.timeout, "timeout", 0, "How long to wait until nothing is left; 0 asks once")
	flags.output.register(command)
	return command
}

func (f holdersFlags) run(command *cobra.Command, global *globalFlags, args []string) error {
	query, err := f.query(args, f.allNamespaces, command.InOrStdin())
	if err != nil {
		return err
	} else if f.timeout < 0 {
		return fmt.Errorf("--timeout must not be negative, got %s", f.timeout)
	}
	c, err := global.connectPlain()
	if err != nil {
		return err
	}
	var r holders.Report
	err = gate.Gate{Timeout: f.timeout, Progress: command.ErrOrStderr()}.Until(command.Context(),
		func(ctx context.Context) (left string, err error) {
			r, err = holders.Look(ctx, c, query)
			return leftOf(r), err
		})
	if err != nil {
		return err
	}
	if f.output.isJSON() {
		err = writeJSON(command.OutOrStdout(), r)
	} else {
		newPrinter(command.OutOrStdout()).holders(r)
	}
	return cmp.Or(err, exitFor(len(r.Items), len(r.Unknown)))
}

func holderName(i holders.Item) string { return placed(cmp.Or(i.Workload, i.Object), i.Namespace) }

// leftOf is "" if nothing is left.
func leftOf(r holders.Report) string {
	var parts []string
	if len(r.Items) > 0 {
		parts = append(parts, "an older value is left in "+group.Names(r.Items, holderName))
	}
	if len(r.Unknown) > 0 {
		parts = append(parts, "nothing is sure of "+group.Names(r.Unknown, holderName))
	}
	return strings.Join(parts, "; ")
}

func (p printer) holders(r holders.Report) {
	p.gaps(r.Coverage)
	for _, item := range r.Items {
		p.Heading(terminal.Cell{Words: string(item.Cause) + ":", Colour: terminal.Red},
			holderName(item)+forPods(item.Pods))
		p.Detail(item.Why() + ".")
		p.Run(item.Command)
	}
	for _, alike := range group.By(r.Unknown,
		func(i holders.Item) string { return processIDs.ReplaceAllString(i.Why(), "") }) {
		p.Heading(terminal.Cell{Words: "unknown:", Colour: terminal.Yellow}, group.Names(alike, holderName))
		p.Detail(alike[0].Why() + ".")
	}
	p.Heading(terminal.Cell{Words: "Not looked at:"}, strings.Join(r.NotSeen, "; ")+".")
	searched := fmt.Sprintf("Searched %s in %s, and checked %s.",
		text.Count(r.Objects, "object"), cluster.DescribeNamespace(r.Searched), text.Count(r.Pods, "pod"))
	switch {
	case len(r.Items) > 0:
		p.Labelled(terminal.Cell{Words: "not safe:", Colour: terminal.Red},
			text.Count(len(r.Items), "holder")+" of an older value. "+searched)
	case len(r.Unknown) > 0:
		p.Labelled(terminal.Cell{Words: "cannot tell:", Colour: terminal.Yellow},
			"found no holder, but see what is unknown above. "+searched)
	default:
		p.Labelled(terminal.Cell{Words: "ok:", Colour: terminal.Green}, "no holder of an older value. "+searched)
	}
}
