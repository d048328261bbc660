package kubectl

import (
	"context"
	"slices"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/mountsight/mountsight/internal/kubectl/agents"
	"github.com/mountsight/mountsight/internal/kubectl/cluster"
	"github.com/mountsight/mountsight/internal/kubectl/fix"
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

// namespace is "" for all.
func (f *listFlags) namespace(c *cluster.Cluster) string {
	if f.allNamespaces {
		return ""
	}
	return c.Namespace
}

// pods lists those that have a node and are not on their way out.
func (f *listFlags) pods(
	ctx context.Context, c *cluster.Cluster, keep func(*corev1.Pod) bool,
) (namespace string, pods cluster.PodsByNode, err error) {
	namespace, pods = f.namespace(c), cluster.PodsByNode{}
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

type auditFlags struct {
	listFlags
	exitCode bool
}

func newAuditCommand(global *globalFlags) *cobra.Command {
	var flags auditFlags
	command := &cobra.Command{
		Use:   "audit [TARGET...]",
		Short: "List the workloads that are stale now, or would miss the next change",
		Long: `List each workload, container and ConfigMap or Secret, worst first.

` + targetHelp + `

CURRENT is yes, no or unknown. ON CHANGE is what would become of the next edit:
  reloads    it has been seen to read a change
  watches    it watches or polls, and has not been seen with a change yet
  protected  its pods would be replaced: a checksum annotation, or a hashed name
  restart    it needs new pods: env, subPath, an init container, or read once
  broken     it means to follow, and cannot
  unused     it has never opened the files
  unknown    the agent cannot tell`,
		Example:           "  kubectl mountsight audit -A\n  kubectl mountsight audit deployment/web --exit-code",
		ValidArgsFunction: global.completeTarget(fix.Kinds),
		RunE: func(command *cobra.Command, args []string) error {
			return flags.run(command, global, args)
		},
	}
	flags.register(command)
	command.Flags().BoolVar(&flags.exitCode, "exit-code", false,
		"Exit 1 if something is stale, or else 3 if something cannot be told")
	return command
}

func (f auditFlags) run(command *cobra.Command, global *globalFlags, args []string) error {
	targets, err := cluster.ParseTargets(args, fix.Kinds...)
	if err != nil {
		return err
	}
	c, err := global.connectPlain()
	if err != nil {
		return err
	}
	ctx, a := command.Context(), auditor{targets, map[types.UID][]string{}}
	namespace, pods, err := f.pods(ctx, c.Cluster, a.keep)
	if err == nil {
		err = a.targets.Check(ctx, c.Cluster, namespace, pods)
	}
	if err != nil {
		return err
	}
	result, err := a.ask(ctx, c, namespace, pods)
	if err != nil {
		return err
	} else if f.output.isJSON() {
		err = writeJSON(command.OutOrStdout(), result)
	} else {
		newPrinter(command.OutOrStdout()).knowing(ctx, c).audit(result, namespace)
	}
	if err != nil || !f.exitCode {
		return err
	}
	return exitFor(audit.Left(result.Items))
}

func (p printer) audit(result auditResult, namespace string) {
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
}

type auditor struct {
	targets fix.Targets
	// checksums names each pod's annotations of that kind.
	checksums map[types.UID][]string
}

func (au auditor) keep(pod *corev1.Pod) bool {
	if !release.IsFollowed(pod) || !au.targets.Concern(pod) {
		return false
	}
	if names := audit.Checksums(pod.Annotations); len(names) > 0 {
		au.checksums[pod.UID] = names
	}
	return true
}

func (au auditor) ask(
	ctx context.Context, c *agents.Client, namespace string, pods cluster.PodsByNode,
) (auditResult, error) {
	tally := audit.Tally{Workload: inspector(ctx, c)}
	answers := map[string]agents.Answer{}
	add := func(node string, pods []*corev1.Pod, a agents.Answer) {
		for _, pod := range pods {
			if status.IsSpoilt(pod, a) {
				tally.Spoil(pod.Namespace, workload.Of(pod))
			}
		}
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
				if au.targets.Cover(pod, d.Object) {
					tally.Add(d, au.checksums[pod.UID]...)
				}
			}
		}
	}
	err := c.AskDeliveries(ctx, pods, agents.Question{Filter: client.Filter{Namespace: namespace}, Findings: true}, add)
	var ignored status.Report
	ignored.AddAnswers(answers, func(status.Finding) bool { return true })
	return auditResult{tally.Items(), ignored.Findings, ignored.Coverage}, err
}
