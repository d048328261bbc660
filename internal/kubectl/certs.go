package kubectl

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/mountsight/mountsight/internal/kubectl/agents"
	"github.com/mountsight/mountsight/internal/kubectl/cluster"
	"github.com/mountsight/mountsight/internal/kubectl/status"
	"github.com/mountsight/mountsight/internal/view/group"
	"github.com/mountsight/mountsight/internal/view/terminal"
	"github.com/mountsight/mountsight/internal/view/text"
	"github.com/mountsight/mountsight/internal/view/workload"
	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/pkg/client"
)

// certsResult is the form of "certs -o json".
type certsResult struct {
	Items []api.Certificate `json:"items"`
	status.Coverage
}

func newCertsCommand(global *globalFlags) *cobra.Command {
	var flags listFlags
	var onlyStale bool
	command := &cobra.Command{
		Use: "certs", Args: cobra.NoArgs,
		Short: "List the certificates that containers have read, and those on disk",
		Long: `List, for each container, when the certificate that it last read ends, and when
the one on disk does. The soonest comes first. In a chain the earliest end counts,
and in a bundle of CAs the latest.`,
		Example: "  kubectl mountsight certs -A\n  kubectl mountsight certs --stale -o json",
		RunE: func(command *cobra.Command, _ []string) error {
			c, err := global.connectPlain()
			if err != nil {
				return err
			}
			namespace, pods, err := flags.pods(command.Context(), c.Cluster, func(*corev1.Pod) bool { return true })
			if err != nil {
				return err
			}
			result, err := listCertificates(command.Context(), c, namespace, pods)
			if err != nil {
				return err
			}
			all := slices.Clone(result.Items)
			result.Items = slices.DeleteFunc(result.Items,
				func(c api.Certificate) bool { return onlyStale && !c.Stale })
			if flags.output.isJSON() {
				return writeJSON(command.OutOrStdout(), result)
			}
			newPrinter(command.OutOrStdout()).knowing(command.Context(), c).certificates(result, all, namespace)
			return nil
		},
	}
	flags.register(command)
	command.Flags().
		BoolVar(&onlyStale, "stale", false, "List only containers that have an older certificate than the disk")
	return command
}

func listCertificates(
	ctx context.Context, c *agents.Client, namespace string, pods cluster.PodsByNode,
) (certsResult, error) {
	q := agents.Question{Filter: client.Filter{Namespace: namespace}, Certificates: true}
	answers, err := c.AskNodes(ctx, pods.Nodes(), q)
	if err != nil {
		return certsResult{}, err
	}
	result := certsResult{[]api.Certificate{}, status.CoverageOf(answers)}
	for node, a := range answers {
		byUID := map[string]*corev1.Pod{}
		for _, pod := range pods.On(node) {
			byUID[cluster.DirectoryUID(pod)] = pod
		}
		for _, item := range a.Certificates {
			if pod := byUID[item.PodUID]; pod != nil {
				item.Namespace, item.Pod, item.Workload = pod.Namespace, pod.Name, workload.Of(pod)
				item.Object = cmp.Or(item.Object, "volume/"+item.Volume)
				result.Items = append(result.Items, item)
			}
		}
	}
	slices.SortFunc(result.Items, func(a, b api.Certificate) int {
		return cmp.Or(firstEnd(a).Compare(firstEnd(b)), cmp.Compare(a.Namespace, b.Namespace),
			cmp.Compare(a.Pod, b.Pod), cmp.Compare(a.Container, b.Container), cmp.Compare(a.Volume, b.Volume),
			cmp.Compare(a.Key, b.Key))
	})
	return result, nil
}

// firstEnd is zero, and so sorts first, if the end is not known: it could be any day.
func firstEnd(c api.Certificate) time.Time {
	if c.Stale || c.ReadNotAfter.Before(c.DiskNotAfter) && !c.ReadNotAfter.IsZero() {
		return c.ReadNotAfter
	}
	return c.DiskNotAfter
}

// certificates sums up all, and lists those of the result.
func (p printer) certificates(result certsResult, all []api.Certificate, namespace string) {
	p.coverage(result.Coverage)
	if result.IsEmpty() {
		return
	}
	p.Break()
	p.Line(p.certificateSummary(all, namespace))
	if len(result.Items) == 0 {
		return
	}
	replicas := group.By(result.Items, func(c api.Certificate) string {
		return fmt.Sprintln(c.Namespace, c.Workload, c.Container, c.Object, c.Key, c.DiskNotAfter, c.ReadNotAfter,
			c.Stale, c.State)
	})
	lines := [][]terminal.Cell{
		terminal.Cells("WORKLOAD", "CONTAINER", "FILE", "PODS", "READ ENDS", "DISK ENDS", "STALE"),
	}
	for _, alike := range replicas {
		c := alike[0]
		line := terminal.Cells(c.Workload, c.Container, cluster.TargetOf(c.Object).Name+"/"+c.Key,
			fmt.Sprint(len(alike)), p.ends(c.ReadNotAfter), p.ends(c.DiskNotAfter), "no")
		if namespace == "" {
			line[0].Words = c.Namespace + "/" + cluster.TargetOf(c.Workload).Name
		}
		switch {
		case c.Stale:
			line[6] = terminal.Cell{Words: "yes", Colour: terminal.Red}
		case c.State == api.Unused:
			line[4].Words = "never read"
		case c.Currency() == api.CurrencyUnknown:
			line[6] = stateCell(api.Unknown)
		}
		lines = append(lines, line)
	}
	p.Table(lines)
	for _, alike := range replicas {
		p.explainCertificate(alike)
	}
}

func (p printer) certificateSummary(all []api.Certificate, namespace string) string {
	if len(all) == 0 {
		return "No running pod in " + cluster.DescribeNamespace(namespace) + " mounts a certificate."
	}
	counts := map[api.Currency]int{}
	for _, c := range all {
		counts[c.Currency()]++
	}
	words := fmt.Sprintf("Stale: %d of %s in containers.", counts[api.Stale], text.Count(len(all), "certificate"))
	if unknown := counts[api.CurrencyUnknown]; unknown > 0 {
		words += fmt.Sprintf(" Cannot tell: %d.", unknown)
	}
	if at := slices.IndexFunc(all, func(c api.Certificate) bool { return !firstEnd(c).IsZero() }); at >= 0 {
		words += " First to end: " + p.ends(firstEnd(all[at])) + "."
	}
	return words
}

func (p printer) ends(at time.Time) string {
	switch {
	case at.IsZero():
		return "unknown"
	case at.Before(p.now):
		return text.Duration(p.now.Sub(at)) + " ago"
	default:
		return "in " + text.Duration(at.Sub(p.now))
	}
}

func (p printer) explainCertificate(alike []api.Certificate) {
	c, end := alike[0], firstEnd(alike[0])
	label := terminal.Cell{Words: "unknown:", Colour: terminal.Yellow}
	switch {
	case c.Stale:
		label = terminal.Cell{Words: "stale:", Colour: terminal.Red}
	case !end.IsZero() && end.Before(p.now):
		label = terminal.Cell{Words: "expired:", Colour: terminal.Red}
	case !end.IsZero() && c.Link != "leaf" && c.Link != "CA":
		label.Words = "chain:"
	case !end.IsZero() && c.Currency() == api.Current:
		return
	}
	var pods []string
	for _, replica := range alike {
		pods = append(pods, replica.Pod)
	}
	p.Heading(label, fmt.Sprintf("%s of %s, in container %s of %s", c.Key, c.Object, c.Container, text.List(pods)))
	if !end.IsZero() {
		p.Detail(fmt.Sprintf("The %s certificate is valid until %s.", c.Link, end.UTC().Format("2 Jan 2006 15:04 MST")))
	}
	if c.Currency() != api.Current || c.DiskNotAfter.IsZero() {
		p.Detail(c.Reason)
	}
	if c.Stale {
		p.restart(c.Namespace, c.Workload, pods)
	}
}
