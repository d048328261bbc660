package fix

import (
	"context"
	"fmt"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/mountsight/mountsight/internal/kubectl/cluster"
	"github.com/mountsight/mountsight/internal/kubectl/release"
	"github.com/mountsight/mountsight/internal/view/workload"
)

// Kinds are those that Targets can name.
var Kinds = []cluster.Kind{
	cluster.ConfigMap, cluster.Secret, cluster.Pod, cluster.Deployment, cluster.StatefulSet, cluster.DaemonSet,
	cluster.Job, cluster.CronJob,
}

// Targets narrow a look to some objects, workloads and pods. None stands for all.
type Targets []cluster.Target

// A CronJob names each Job after itself and the minute.
var scheduledJob = regexp.MustCompile(`^job/(.*)-\d+$`)

func owns(t cluster.Target, pod *corev1.Pod) bool {
	owner := workload.Of(pod)
	return t.Kind == cluster.Pod && t.Name == pod.Name || t.String() == owner ||
		t.Kind == cluster.CronJob && scheduledJob.ReplaceAllString(owner, "$1") == t.Name
}

func concerns(t cluster.Target, pod *corev1.Pod) bool {
	return owns(t, pod) || len(release.UsesOf(pod, t)) > 0
}

// Concern says whether a pod has to do with any of them.
func (ts Targets) Concern(pod *corev1.Pod) bool {
	return len(ts) == 0 || slices.ContainsFunc(ts, func(t cluster.Target) bool { return concerns(t, pod) })
}

// Cover says whether they are about an object in a pod.
func (ts Targets) Cover(pod *corev1.Pod, object string) bool {
	return len(ts) == 0 ||
		slices.ContainsFunc(ts, func(t cluster.Target) bool { return owns(t, pod) || t.String() == object })
}

// Check refuses a target that none of the pods has to do with, unless it exists in the namespace, which is "" for all.
func (ts Targets) Check(ctx context.Context, c *cluster.Cluster, namespace string, pods cluster.PodsByNode) error {
	left := slices.Clone(ts)
	for _, node := range pods.Nodes() {
		if len(left) == 0 {
			break
		}
		for _, pod := range pods.On(node) {
			left = slices.DeleteFunc(left, func(t cluster.Target) bool { return concerns(t, pod) })
		}
	}
	for _, t := range left {
		var err error
		switch r := (cluster.Ref{Namespace: namespace, Target: t}); {
		case namespace == "" || t.Kind == cluster.Pod:
			err = fmt.Errorf("no running pod in %s has to do with %s", cluster.DescribeNamespace(namespace), t)
		case t.Kind.HasTemplate():
			_, err = release.GetRollout(ctx, c, r)
		default:
			_, err = c.GetObject(ctx, r)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// WithoutPods leaves out the pods, which an earlier run may have replaced.
func (ts Targets) WithoutPods() Targets {
	return slices.DeleteFunc(slices.Clone(ts), func(t cluster.Target) bool { return t.Kind == cluster.Pod })
}
