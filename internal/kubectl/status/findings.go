package status

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountsight/mountsight/internal/kubectl/agents"
	"github.com/mountsight/mountsight/internal/view/group"
)

// OfNamespace collects the namespace's findings, and those of its pods'
// nodes that name no pod.
func OfNamespace(ctx context.Context, c *agents.Client) (Report, error) {
	var nodes []string
	err := c.EachLivePod(ctx, c.Namespace, metav1.ListOptions{}, func(pod *corev1.Pod) {
		if pod.Spec.NodeName != "" {
			nodes = append(nodes, pod.Spec.NodeName)
		}
	})
	if err != nil {
		return Report{}, err
	}
	answers, err := c.AskNodes(ctx, group.Distinct(nodes), agents.Question{Findings: true})
	if err != nil {
		return Report{}, err
	}
	var r Report
	r.AddAnswers(answers, func(f Finding) bool { return f.Namespace == c.Namespace || f.Namespace+f.PodUID == "" })
	return r, nil
}

// OfCluster collects every finding.
func OfCluster(ctx context.Context, c *agents.Client) (Report, error) {
	withAgent, err := c.Nodes(ctx)
	if err != nil {
		return Report{}, err
	}
	nodes, err := c.LinuxNodes(ctx)
	forbidden := apierrors.IsForbidden(err)
	if err != nil && !forbidden {
		return Report{}, err
	}
	nodes = group.Distinct(append(nodes, withAgent...))
	answers, err := c.AskNodes(ctx, nodes, agents.Question{Findings: true})
	if err != nil {
		return Report{}, err
	}
	var r Report
	r.AddAnswers(answers, func(Finding) bool { return true })
	if forbidden {
		r.UnknownNodes = append(r.UnknownNodes,
			UnknownNode{"*", "you may not list nodes, so any without an agent are left out"})
	}
	return r, nil
}
