package release

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountsight/mountsight/internal/kubectl/cluster"
	"github.com/mountsight/mountsight/internal/view/workload"
)

// Rollout is how far a workload has come in replacing its pods.
type Rollout struct {
	Template *corev1.PodSpec
	// Progress is "" unless the controller is replacing pods.
	Progress string
	// Abandoned is set once a Deployment has passed its progress deadline.
	Abandoned bool
	// uniform is set if the controller says that every pod is of one revision.
	uniform bool
}

// GetRollout reads a Deployment, StatefulSet or DaemonSet.
func GetRollout(ctx context.Context, c *cluster.Cluster, r cluster.Ref) (Rollout, error) {
	switch r.Kind {
	case cluster.Deployment:
		return get(ctx, r, c.Apps.Deployments(r.Namespace).Get, deploymentRollout)
	case cluster.StatefulSet:
		return get(ctx, r, c.Apps.StatefulSets(r.Namespace).Get, statefulSetRollout)
	default:
		return get(ctx, r, c.Apps.DaemonSets(r.Namespace).Get, daemonSetRollout)
	}
}

func get[W appsv1.Deployment | appsv1.StatefulSet | appsv1.DaemonSet](
	ctx context.Context, r cluster.Ref, read func(context.Context, string, metav1.GetOptions) (*W, error),
	describe func(*W) Rollout,
) (Rollout, error) {
	w, err := read(ctx, r.Name, metav1.GetOptions{})
	if err != nil {
		return Rollout{}, fmt.Errorf("get %s in namespace %s: %w", r.Target, r.Namespace, err)
	}
	return describe(w), nil
}

func progress(unseen bool, updated, wanted, old int32) string {
	switch {
	case unseen:
		return "its controller has not seen the edit yet"
	case updated < wanted:
		return fmt.Sprintf("%d of %d pods are new", updated, wanted)
	case old > 0:
		return fmt.Sprintf("%d of its old pods are left", old)
	default:
		return ""
	}
}

func replicas(wanted *int32) int32 { return *cmp.Or(wanted, new(int32(1))) }

func deploymentRollout(d *appsv1.Deployment) Rollout {
	r, status := Rollout{Template: &d.Spec.Template.Spec}, d.Status
	if d.Spec.Paused {
		return r
	}
	unseen := status.ObservedGeneration < d.Generation
	r.Progress = progress(unseen, status.UpdatedReplicas, replicas(d.Spec.Replicas),
		status.Replicas-status.UpdatedReplicas)
	r.uniform = r.Progress == ""
	r.Abandoned = !unseen && r.Progress != "" &&
		slices.ContainsFunc(status.Conditions, func(c appsv1.DeploymentCondition) bool {
			return c.Type == appsv1.DeploymentProgressing && c.Reason == "ProgressDeadlineExceeded"
		})
	return r
}

func statefulSetRollout(s *appsv1.StatefulSet) Rollout {
	r, strategy, wanted := Rollout{Template: &s.Spec.Template.Spec}, s.Spec.UpdateStrategy, replicas(s.Spec.Replicas)
	if strategy.RollingUpdate != nil && strategy.RollingUpdate.Partition != nil {
		wanted -= *strategy.RollingUpdate.Partition
	}
	if strategy.Type != appsv1.OnDeleteStatefulSetStrategyType {
		r.Progress = progress(s.Status.ObservedGeneration < s.Generation, s.Status.UpdatedReplicas, wanted, 0)
	}
	return r
}

func daemonSetRollout(d *appsv1.DaemonSet) Rollout {
	r, status := Rollout{Template: &d.Spec.Template.Spec}, d.Status
	if d.Spec.UpdateStrategy.Type != appsv1.OnDeleteDaemonSetStrategyType {
		unseen := status.ObservedGeneration < d.Generation
		r.Progress = progress(unseen, status.UpdatedNumberScheduled, status.DesiredNumberScheduled, 0)
	}
	return r
}

// Revisions is what a list of pods shows of one workload.
type Revisions struct {
	// revision is that of the first pod that is staying, and mixed says that another's differs.
	revision           *string
	mixed, terminating bool
}

// RevisionsByWorkload has names such as "deployment/web" for keys.
type RevisionsByWorkload map[string]Revisions

// Add takes in one pod.
func (all RevisionsByWorkload) Add(pod *corev1.Pod) {
	name, revision := workload.Of(pod), workload.Revision(pod)
	seen := all[name]
	if pod.DeletionTimestamp != nil {
		seen.terminating = true
	} else {
		seen.revision = cmp.Or(seen.revision, &revision)
		seen.mixed = seen.mixed || *seen.revision != revision
	}
	all[name] = seen
}

// IsRolling goes by the pods' revisions where the workload cannot be read.
func IsRolling(ctx context.Context, c *cluster.Cluster, w cluster.Ref, pods Revisions) bool {
	if w.Kind.IsWorkload() {
		if found, err := GetRollout(ctx, c, w); err == nil {
			// The pods were listed first, so the rollout may have ended since.
			return found.Progress != "" && !found.Abandoned || found.uniform && pods.mixed
		}
	}
	return pods.mixed || pods.terminating
}
