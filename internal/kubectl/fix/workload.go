package fix

import (
	"cmp"
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	typedpolicyv1 "k8s.io/client-go/kubernetes/typed/policy/v1"

	"github.com/mountsight/mountsight/internal/kubectl/cluster"
	"github.com/mountsight/mountsight/internal/view/remedy"
)

// rollout is what a controller's spec and status say of a rollout restart.
type rollout struct {
	// useless says why one would not replace the pods one by one.
	useless string
	// surges is set if it takes no pod away before another is ready, so that it can break no budget.
	surges, rolling, abandoned bool
	labels                     labels.Set
}

// Inspect finds how a workload's pods can be replaced. One that cannot be read goes by its name.
func Inspect(ctx context.Context, c *cluster.Cluster, namespace, name string) remedy.Workload {
	w := remedy.Named(namespace, name)
	if t := cluster.TargetOf(name); t.Kind == cluster.Pod {
		pod, err := c.Core.Pods(namespace).Get(ctx, t.Name, metav1.GetOptions{})
		if err == nil && cluster.DirectoryUID(pod) != string(pod.UID) {
			w.Note = remedy.StaticPod
		}
	}
	if w.Manner != remedy.ByRollout {
		return w
	}
	r, err := readRollout(ctx, c, cluster.RefOf(namespace, name))
	if err != nil {
		return w
	}
	if r.useless == "" {
		w.Rolling, w.Abandoned = r.rolling && !r.abandoned, r.abandoned
	}
	if w.Note = r.useless; w.Note == "" && !r.surges && mayHaveBudget(ctx, c, namespace, r.labels) {
		w.Note = "a rollout would not heed a disruption budget"
	}
	if w.Note != "" {
		w.Manner, w.Note = remedy.ByEviction, w.Note+", so its pods are evicted one at a time"
	}
	return w
}

func readRollout(ctx context.Context, c *cluster.Cluster, w cluster.Ref) (rollout, error) {
	switch w.Kind {
	case cluster.Deployment:
		d, err := c.Apps.Deployments(w.Namespace).Get(ctx, w.Name, metav1.GetOptions{})
		return ofDeployment(cmp.Or(d, &appsv1.Deployment{})), err
	case cluster.StatefulSet:
		s, err := c.Apps.StatefulSets(w.Namespace).Get(ctx, w.Name, metav1.GetOptions{})
		return ofStatefulSet(cmp.Or(s, &appsv1.StatefulSet{})), err
	default:
		d, err := c.Apps.DaemonSets(w.Namespace).Get(ctx, w.Name, metav1.GetOptions{})
		return ofDaemonSet(cmp.Or(d, &appsv1.DaemonSet{})), err
	}
}

// An operator would take the annotation of a rollout restart out again.
func operated(object metav1.Object) string {
	if metav1.GetControllerOf(object) != nil {
		return "another controller owns its template"
	}
	return ""
}

const onDelete = "it updates only on delete"

func ofDeployment(d *appsv1.Deployment) rollout {
	r, status := rollout{labels: d.Spec.Template.Labels, useless: operated(d)}, d.Status
	wanted, unavailable := *cmp.Or(d.Spec.Replicas, new(int32(1))), new(intstr.FromString("25%"))
	if update := d.Spec.Strategy.RollingUpdate; update != nil {
		unavailable = cmp.Or(update.MaxUnavailable, unavailable)
		surge, _ := intstr.GetScaledValueFromIntOrPercent(cmp.Or(update.MaxSurge, unavailable), int(wanted), true)
		if surge == 0 {
			unavailable = new(intstr.FromInt(1))
		}
	}
	most, err := intstr.GetScaledValueFromIntOrPercent(unavailable, int(wanted), false)
	r.surges = err == nil && most == 0
	r.rolling = status.ObservedGeneration < d.Generation || status.UpdatedReplicas < status.Replicas
	r.abandoned = r.rolling && slices.ContainsFunc(status.Conditions, func(c appsv1.DeploymentCondition) bool {
		return c.Reason == "ProgressDeadlineExceeded" && status.ObservedGeneration >= d.Generation
	})
	if d.Spec.Paused {
		r.useless = "it is paused"
	} else if d.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType && wanted > 1 {
		r.useless = "a rollout would stop all its pods at once"
	} else if d.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType {
		r.surges = false
	}
	return r
}

func ofStatefulSet(s *appsv1.StatefulSet) rollout {
	r, status := rollout{labels: s.Spec.Template.Labels, useless: operated(s)}, s.Status
	r.rolling = status.ObservedGeneration < s.Generation || status.UpdatedReplicas < status.Replicas
	if strategy := s.Spec.UpdateStrategy; strategy.Type == appsv1.OnDeleteStatefulSetStrategyType {
		r.useless = onDelete
	} else if update := strategy.RollingUpdate; update != nil && update.Partition != nil && *update.Partition > 0 {
		r.useless = "a rollout stops at its partition"
	}
	return r
}

func ofDaemonSet(d *appsv1.DaemonSet) rollout {
	r, status := rollout{labels: d.Spec.Template.Labels, useless: operated(d)}, d.Status
	r.rolling = status.ObservedGeneration < d.Generation ||
		status.UpdatedNumberScheduled < status.CurrentNumberScheduled
	if d.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType {
		r.useless = onDelete
	}
	return r
}

// mayHaveBudget is true too for a caller who may not list them.
func mayHaveBudget(ctx context.Context, c *cluster.Cluster, namespace string, pod labels.Set) bool {
	client, err := typedpolicyv1.NewForConfig(c.Config)
	if err != nil {
		return true
	}
	budgets, err := client.PodDisruptionBudgets(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return !apierrors.IsNotFound(err)
	}
	return slices.ContainsFunc(budgets.Items, func(budget policyv1.PodDisruptionBudget) bool {
		selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
		return err != nil || selector.Matches(pod)
	})
}
