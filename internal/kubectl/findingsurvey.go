package kubectl

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// surveyNamespace collects the namespace's findings, and those of its pods'
// nodes that name no pod.
func surveyNamespace(ctx context.Context, c *agentClient) (report, error) {
	var nodes []string
	err := c.eachLivePod(ctx, c.namespace, metav1.ListOptions{}, func(pod *corev1.Pod) {
		if pod.Spec.NodeName != "" {
			nodes = append(nodes, pod.Spec.NodeName)
		}
	})
	if err != nil {
		return report{}, err
	}
	answers, err := c.askNodes(ctx, distinct(nodes), question{findings: true})
	if err != nil {
		return report{}, err
	}
	var r report
	r.addAnswers(answers, func(f nodeFinding) bool { return f.Namespace == c.namespace || f.Namespace+f.PodUID == "" })
	return r, nil
}

// surveyCluster collects every finding.
func surveyCluster(ctx context.Context, c *agentClient) (report, error) {
	withAgent, err := c.agentNodes(ctx)
	if err != nil {
		return report{}, err
	}
	nodes, err := c.linuxNodes(ctx)
	forbidden := apierrors.IsForbidden(err)
	if err != nil && !forbidden {
		return report{}, err
	}
	nodes = distinct(append(nodes, withAgent...))
	answers, err := c.askNodes(ctx, nodes, question{findings: true})
	if err != nil {
		return report{}, err
	}
	var r report
	r.addAnswers(answers, func(nodeFinding) bool { return true })
	if forbidden {
		r.UnknownNodes = append(r.UnknownNodes,
			unknownNode{"*", "you may not list nodes, so any without an agent are left out"})
	}
	return r, nil
}
