package kubectl

import (
	"context"
	"slices"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountsight/mountsight/internal/kubectl/agents"
	"github.com/mountsight/mountsight/internal/kubectl/cluster"
	"github.com/mountsight/mountsight/internal/kubectl/release"
	"github.com/mountsight/mountsight/internal/kubectl/status"
	"github.com/mountsight/mountsight/internal/view/audit"
	"github.com/mountsight/mountsight/internal/view/workload"
	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/pkg/client"
)

// listFlags are those of a command that looks at a namespace, or at all.
type listFlags struct {
	allNamespaces bool
	selector      string
	output        output
}

func (f *listFlags) register(command *cobra.Command) {
	command.Flags().BoolVarP(&f.allNamespaces, "all-namespaces", "A", false, "Look at every namespace")
	addSelectorFlag(command, &f.selector)
	f.output.register(command)
}

// pods lists those that have a node and are not on their way out. namespace is "" for all.
func (f *listFlags) pods(
	ctx context.Context, c *cluster.Cluster, keep func(*corev1.Pod) bool,
) (namespace string, pods cluster.PodsByNode, err error) {
	pods = cluster.PodsByNode{}
	if !f.allNamespaces {
		namespace = c.Namespace
	}
	err = c.EachLivePod(ctx, namespace, metav1.ListOptions{LabelSelector: f.selector}, func(pod *corev1.Pod) {
		if pod.Spec.NodeName != "" && pod.DeletionTimestamp == nil && keep(pod) {
			pods.Add(pod)
		}
	})
	return namespace, pods, err
}

// auditResult is the form of "audit -o json".
type auditResult struct {
	Items []audit.Item `json:"items"`
	// Ignored has the findings that an annotation accepts, and those about its unknown words.
	Ignored []status.Finding `json:"ignored,omitempty"`
	status.Coverage
}

func newAuditCommand(global *globalFlags) *cobra.Command {
	var flags listFlags
	command := &cobra.Command{
		Use: "audit", Args: cobra.NoArgs,
		Short: "List the workloads that are stale now, or would miss the next change",
		Long: `List each workload, container and ConfigMap or Secret, worst first.

CURRENT is yes, no or unknown. ON CHANGE is what would become of the next edit:
  reloads  it has been seen to read a change
  watches  it watches or polls, and has not been seen with a change yet
  restart  it needs new pods: env, subPath, an init container, or read once
  broken   it means to follow, and cannot
  unused   it has never opened the files`,
		Example: "  kubectl mountsight audit -A\n  kubectl mountsight audit -n shop -o json",
		RunE: func(command *cobra.Command, _ []string) error {
			c, err := global.connect()
			if err != nil {
				return err
			}
			namespace, pods, err := flags.pods(command.Context(), c.Cluster, usesObjects)
			if err != nil {
				return err
			}
			result, err := auditPods(command.Context(), c, namespace, pods)
			if err != nil {
				return err
			} else if flags.output.isJSON() {
				return writeJSON(command.OutOrStdout(), result)
			}
			p := newPrinter(command.OutOrStdout())
			p.coverage(result.Coverage)
			if len(result.Items) == 0 {
				p.Line("No running pod in " + cluster.DescribeNamespace(namespace) + " uses a ConfigMap or Secret.")
			} else {
				audit.Print(p.Printer, result.Items)
			}
			if len(result.Ignored) > 0 {
				p.Break()
				p.Line("What " + api.IgnoreAnnotation + " hides from the alerts and from wait:")
				p.findings(result.Ignored)
			}
			return nil
		},
	}
	flags.register(command)
	return command
}

func usesObjects(pod *corev1.Pod) bool { return len(release.SourcesOf(&pod.Spec)) > 0 }

func auditPods(ctx context.Context, c *agents.Client, namespace string, pods cluster.PodsByNode) (auditResult, error) {
	var tally audit.Tally
	answers := map[string]agents.Answer{}
	add := func(node string, pods []*corev1.Pod, a agents.Answer) {
		a.Findings = slices.DeleteFunc(a.Findings, func(f api.Finding) bool {
			concerns := func(pod *corev1.Pod) bool {
				return f.PodUID == cluster.DirectoryUID(pod) || f.PodUID == "" && f.Namespace == pod.Namespace
			}
			return !f.Accepted && f.Reason != api.IgnoreUnknown || !slices.ContainsFunc(pods, concerns)
		})
		answers[node] = a.WithoutItems()
		byPod := a.ByPod()
		for _, pod := range pods {
			a.Deliveries = byPod[cluster.DirectoryUID(pod)]
			for _, d := range append(a.Deliveries, status.Unanswered(pod, a)...) {
				d.Namespace, d.Pod, d.Workload = pod.Namespace, pod.Name, workload.Of(pod)
				tally.Add(d)
			}
		}
	}
	err := c.AskDeliveries(ctx, pods, agents.Question{Filter: client.Filter{Namespace: namespace}, Findings: true}, add)
	var ignored status.Report
	ignored.AddAnswers(answers, func(status.Finding) bool { return true })
	return auditResult{tally.Items(), ignored.Findings, ignored.Coverage}, err
}
