package kubectl

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountsight/mountsight/internal/view/workload"
)

// rollout is how far a workload has come in replacing its pods.
type rollout struct {
	template *corev1.PodSpec
	// progress is "" unless the controller is replacing pods.
	progress string
	// abandoned is set once a Deployment has passed its progress deadline.
	abandoned bool
	// uniform is set if the controller says that every pod is of one revision.
	uniform bool
}

func getRollout(ctx context.Context, c *cluster, r ref) (rollout, error) {
	var found rollout
	var err error
	switch r.kind {
	case deploymentKind:
		found, err = orError(deploymentRollout)(c.apps.Deployments(r.namespace).Get(ctx, r.name, metav1.GetOptions{}))
	case statefulSetKind:
		found, err = orError(statefulSetRollout)(c.apps.StatefulSets(r.namespace).Get(ctx, r.name, metav1.GetOptions{}))
	default:
		found, err = orError(daemonSetRollout)(c.apps.DaemonSets(r.namespace).Get(ctx, r.name, metav1.GetOptions{}))
	}
	if err != nil {
		return found, fmt.Errorf("get %s in namespace %s: %w", r.target, r.namespace, err)
	}
	return found, nil
}

func orError[W appsv1.Deployment | appsv1.StatefulSet | appsv1.DaemonSet](
	describe func(*W) rollout,
) func(*W, error) (rollout, error) {
	return func(w *W, err error) (rollout, error) {
		if err != nil {
			return rollout{}, err
		}
		return describe(w), nil
	}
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

func deploymentRollout(d *appsv1.Deployment) rollout {
	r, status := rollout{template: &d.Spec.Template.Spec}, d.Status
	if d.Spec.Paused {
		return r
	}
	unseen := status.ObservedGeneration < d.Generation
	r.progress = progress(unseen, status.UpdatedReplicas, replicas(d.Spec.Replicas),
		status.Replicas-status.UpdatedReplicas)
	r.uniform = r.progress == ""
	r.abandoned = !unseen && r.progress != "" &&
		slices.ContainsFunc(status.Conditions, func(c appsv1.DeploymentCondition) bool {
			return c.Type == appsv1.DeploymentProgressing && c.Reason == "ProgressDeadlineExceeded"
		})
	return r
}

func statefulSetRollout(s *appsv1.StatefulSet) rollout {
	r, strategy, wanted := rollout{template: &s.Spec.Template.Spec}, s.Spec.UpdateStrategy, replicas(s.Spec.Replicas)
	if strategy.RollingUpdate != nil && strategy.RollingUpdate.Partition != nil {
		wanted -= *strategy.RollingUpdate.Partition
	}
	if strategy.Type != appsv1.OnDeleteStatefulSetStrategyType {
		r.progress = progress(s.Status.ObservedGeneration < s.Generation, s.Status.UpdatedReplicas, wanted, 0)
	}
	return r
}

func daemonSetRollout(d *appsv1.DaemonSet) rollout {
	r, status := rollout{template: &d.Spec.Template.Spec}, d.Status
	if d.Spec.UpdateStrategy.Type != appsv1.OnDeleteDaemonSetStrategyType {
		unseen := status.ObservedGeneration < d.Generation
		r.progress = progress(unseen, status.UpdatedNumberScheduled, status.DesiredNumberScheduled, 0)
	}
	return r
}

// podMix is what a list of pods shows of one workload.
type podMix struct {
	// revision is that of the first pod that is staying, and mixed says that another's differs.
	revision           *string
	mixed, terminating bool
}

type podMixes map[string]podMix

func (mixes podMixes) add(pod *corev1.Pod) {
	name, revision := workload.Of(pod), workload.Revision(pod)
	mix := mixes[name]
	if pod.DeletionTimestamp != nil {
		mix.terminating = true
	} else {
		mix.revision = cmp.Or(mix.revision, &revision)
		mix.mixed = mix.mixed || *mix.revision != revision
	}
	mixes[name] = mix
}

// isRolling goes by the pods' revisions where the workload cannot be read.
func isRolling(ctx context.Context, c *cluster, w ref, pods podMix) bool {
	if w.kind.isWorkload() {
		if found, err := getRollout(ctx, c, w); err == nil {
			// The pods were listed first, so the rollout may have ended since.
			return found.progress != "" && !found.abandoned || found.uniform && pods.mixed
		}
	}
	return pods.mixed || pods.terminating
}
