package kubectl

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountsight/mountsight/pkg/client"
)

// scope narrows the uses of an object that a survey covers.
type scope struct {
	selector string
	skipEnv  bool
	// settled holds, by pod UID, rows that need no second look.
	settled map[string][]row
}

// surveyObject asks the nodes whose pods use the object.
func (c *cluster) surveyObject(ctx context.Context, o object, s scope) (report, error) {
	var pods []*corev1.Pod
	var nodes []string
	uses := map[*corev1.Pod][]use{}
	err := c.eachLivePod(ctx, c.namespace, metav1.ListOptions{LabelSelector: s.selector}, func(pod *corev1.Pod) {
		found := slices.DeleteFunc(usesOf(pod, o.target), func(u use) bool { return s.skipEnv && u.volume == nil })
		if len(found) == 0 {
			return
		}
		pods, uses[pod] = append(pods, pod), found
		if pod.Spec.NodeName != "" && s.settled[string(pod.UID)] == nil {
			nodes = append(nodes, pod.Spec.NodeName)
		}
	})
	if err != nil {
		return report{}, err
	}
	answers, err := c.askNodes(ctx, distinct(nodes),
		&question{filter: client.Filter{Namespace: c.namespace}, object: o.version.Object})
	if err != nil {
		return report{}, err
	}
	r := report{Object: &o.version}
	rowsOn := map[string][]row{}
	for _, pod := range pods {
		node, rows := pod.Spec.NodeName, s.settled[string(pod.UID)]
		if rows == nil {
			rows = objectRows(o.version, pod, uses[pod], answers[node])
		}
		r.Rows, rowsOn[node] = append(r.Rows, rows...), append(rowsOn[node], rows...)
	}
	r.addAnswers(answers, func(f nodeFinding) bool {
		return (f.Object == "" || f.Object == o.version.Object) &&
			slices.ContainsFunc(rowsOn[f.Node], func(r row) bool { return r.explains(f) })
	})
	return r, nil
}

// surveyPod asks one pod's node about all of its volumes.
func (c *cluster) surveyPod(ctx context.Context, name string) (report, error) {
	pod, err := c.core.Pods(c.namespace).Get(ctx, name, metav1.GetOptions{})
	switch {
	case err != nil:
		return report{}, fmt.Errorf("namespace %s: %w", c.namespace, err)
	case pod.Spec.NodeName == "":
		return report{}, fmt.Errorf("pod/%s is not scheduled, so no agent knows of it", name)
	}
	// A static pod's directory has the UID of the manifest, not of its mirror.
	uid := string(pod.UID)
	if static, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]; mirror {
		uid = static
	}
	answers, err := c.askNodes(ctx, []string{pod.Spec.NodeName}, &question{filter: client.Filter{PodUID: uid}})
	if err != nil {
		return report{}, err
	}
	a := answers[pod.Spec.NodeName]
	r := report{Volumes: a.volumes, Rows: podRows(pod, a)}
	r.addAnswers(answers, func(f nodeFinding) bool {
		return f.PodUID == uid || slices.ContainsFunc(r.Rows, func(r row) bool { return r.explains(f) })
	})
	return r, nil
}

// surveyNamespace collects the namespace's findings, and those of its pods'
// nodes that name no pod.
func (c *cluster) surveyNamespace(ctx context.Context) (report, error) {
	var nodes []string
	err := c.eachLivePod(ctx, c.namespace, metav1.ListOptions{}, func(pod *corev1.Pod) {
		if pod.Spec.NodeName != "" {
			nodes = append(nodes, pod.Spec.NodeName)
		}
	})
	if err != nil {
		return report{}, err
	}
	answers, err := c.askNodes(ctx, distinct(nodes), nil)
	if err != nil {
		return report{}, err
	}
	var r report
	r.addAnswers(answers, func(f nodeFinding) bool { return f.Namespace == c.namespace || f.Namespace+f.PodUID == "" })
	return r, nil
}

// surveyCluster collects every finding.
func (c *cluster) surveyCluster(ctx context.Context) (report, error) {
	agents, err := c.findAgents(ctx, nil)
	if err != nil {
		return report{}, err
	}
	nodes, err := c.linuxNodes(ctx)
	forbidden := apierrors.IsForbidden(err)
	if err != nil && !forbidden {
		return report{}, err
	}
	nodes = distinct(slices.AppendSeq(nodes, maps.Keys(agents)))
	var r report
	r.addAnswers(c.askAgents(ctx, agents, nodes, nil), func(nodeFinding) bool { return true })
	if forbidden {
		r.UnknownNodes = append(r.UnknownNodes,
			unknownNode{"*", "you may not list nodes, so any without an agent are left out"})
	}
	return r, nil
}

func distinct(names []string) []string {
	slices.Sort(names)
	return slices.Compact(names)
}
