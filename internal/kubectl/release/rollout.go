package release

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/kubectl/pkg/polymorphichelpers"

	"github.com/mountsight/mountsight/internal/kubectl/cluster"
	"github.com/mountsight/mountsight/internal/view/workload"
)

// Rollout is how far a workload has come in replacing its pods, or a Job in its work.
type Rollout struct {
	Template *corev1.PodSpec
	// Progress is "" once kubectl rollout status would end, or has nothing to say, or a Job is complete.
	Progress string
	// Failure is set, in words that follow its name, for a Deployment past its progress deadline or a failed Job.
	Failure string
	// Holding says why its controller leaves old pods alone, if it does.
	Holding string
	// Rests says why a Job or a CronJob needs no live pod, if it does not.
	Rests string
	// Succeeded is set for a Job that is complete.
	Succeeded bool
	// replacing is set while old pods are on their way out, and uniform if every pod is of one revision.
	replacing, uniform bool
	// current tells the pods that are made from the template. It is nil if that is not known.
	current func(*corev1.Pod) bool
}

// Replaces says whether a pod is known to be of an earlier template, and on its way out.
func (r Rollout) Replaces(pod *corev1.Pod) bool {
	return r.replacing && r.current != nil && !r.current(pod)
}

// GetRollout reads a workload of any kind that has a template.
func GetRollout(ctx context.Context, c *cluster.Cluster, r cluster.Ref) (Rollout, error) {
	switch r.Kind {
	case cluster.Deployment:
		return get(ctx, r, c.Apps.Deployments(r.Namespace).Get, deploymentRollout)
	case cluster.StatefulSet:
		return get(ctx, r, c.Apps.StatefulSets(r.Namespace).Get, statefulSetRollout)
	case cluster.Job:
		return get(ctx, r, c.Batch.Jobs(r.Namespace).Get, jobRollout)
	case cluster.CronJob:
		return get(ctx, r, c.Batch.CronJobs(r.Namespace).Get, cronJobRollout)
	default:
		return get(ctx, r, c.Apps.DaemonSets(r.Namespace).Get, daemonSetRollout)
	}
}

func get[W appsv1.Deployment | appsv1.StatefulSet | appsv1.DaemonSet | batchv1.Job | batchv1.CronJob](
	ctx context.Context, r cluster.Ref, read func(context.Context, string, metav1.GetOptions) (*W, error),
	describe func(*W) Rollout,
) (Rollout, error) {
	w, err := read(ctx, r.Name, metav1.GetOptions{})
	if err != nil {
		return Rollout{}, fmt.Errorf("get %s in namespace %s: %w", r.Target, r.Namespace, err)
	}
	return describe(w), nil
}

const onDelete = "its update strategy is OnDelete"

// progress asks kubectl's own status viewer. That has no answer under OnDelete, or past a progress deadline.
func progress(viewer polymorphichelpers.StatusViewer, w runtime.Object) string {
	fields, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(w) // it was decoded from such fields
	words, done, err := viewer.Status(&unstructured.Unstructured{Object: fields}, 0)
	if done || err != nil {
		return ""
	}
	// "Waiting for deployment NAME rollout to finish: " goes without saying.
	if _, detail, found := strings.Cut(words, ": "); found {
		words = detail
	}
	return strings.ToLower(strings.TrimRight(words, ".\n"))
}

func replicas(wanted *int32) int32 { return *cmp.Or(wanted, new(int32(1))) }

func noPod(*corev1.Pod) bool { return false }

func deploymentRollout(d *appsv1.Deployment) Rollout {
	r := Rollout{Template: &d.Spec.Template.Spec, Progress: progress(&polymorphichelpers.DeploymentStatusViewer{}, d)}
	if d.Spec.Paused {
		r.Holding = "it is paused"
	}
	status := d.Status
	if status.ObservedGeneration < d.Generation {
		r.replacing, r.current = !d.Spec.Paused, noPod
		return r
	}
	r.uniform = status.UpdatedReplicas >= max(replicas(d.Spec.Replicas), status.Replicas)
	r.replacing = !r.uniform && !d.Spec.Paused
	for _, c := range status.Conditions {
		if c.Type != appsv1.DeploymentProgressing {
			continue
		} else if c.Reason == "ProgressDeadlineExceeded" {
			r.replacing, r.Failure = false, fmt.Sprintf("has passed its progress deadline, with %d of %d pods new "+
				"and %d available", status.UpdatedReplicas, status.Replicas, status.AvailableReplicas)
		}
		// Only this message names the new ReplicaSet, without the right to list those.
		if strings.Contains(c.Message, `"`+d.Name+"-") {
			r.current = func(pod *corev1.Pod) bool { return strings.Contains(c.Message, workload.Revision(pod)+`"`) }
		}
	}
	return r
}

func statefulSetRollout(s *appsv1.StatefulSet) Rollout {
	r := Rollout{Template: &s.Spec.Template.Spec, Progress: progress(&polymorphichelpers.StatefulSetStatusViewer{}, s)}
	strategy, wanted := s.Spec.UpdateStrategy, replicas(s.Spec.Replicas)
	if rolling := strategy.RollingUpdate; rolling != nil && rolling.Partition != nil && *rolling.Partition > 0 {
		r.Holding, wanted = fmt.Sprint("its partition is ", *rolling.Partition), wanted-*rolling.Partition
	}
	switch {
	case strategy.Type == appsv1.OnDeleteStatefulSetStrategyType:
		r.Holding = onDelete
	case s.Status.ObservedGeneration < s.Generation:
		r.replacing, r.current = true, noPod
	default:
		r.replacing = s.Status.UpdatedReplicas < wanted
		r.current = func(pod *corev1.Pod) bool { return workload.Revision(pod) == s.Status.UpdateRevision }
	}
	return r
}

func daemonSetRollout(d *appsv1.DaemonSet) Rollout {
	r := Rollout{Template: &d.Spec.Template.Spec, Progress: progress(&polymorphichelpers.DaemonSetStatusViewer{}, d)}
	switch {
	case d.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType:
		r.Holding = onDelete
	case d.Status.ObservedGeneration < d.Generation:
		r.replacing, r.current = true, noPod
	default:
		r.replacing = d.Status.UpdatedNumberScheduled < d.Status.DesiredNumberScheduled
		r.current = func(pod *corev1.Pod) bool {
			return pod.Labels["pod-template-generation"] == d.Annotations[appsv1.DeprecatedTemplateGeneration]
		}
	}
	return r
}

func jobRollout(j *batchv1.Job) Rollout {
	r := Rollout{Template: &j.Spec.Template.Spec}
	for _, c := range j.Status.Conditions {
		switch {
		case c.Status != corev1.ConditionTrue:
		case c.Type == batchv1.JobFailed || c.Type == batchv1.JobFailureTarget:
			r.Failure = "has failed (" + c.Reason + ")"
			return r
		case c.Type == batchv1.JobComplete:
			r.Rests, r.Succeeded = "has succeeded", true
			return r
		}
	}
	if j.Spec.Suspend != nil && *j.Spec.Suspend {
		r.Rests = "is suspended"
	} else {
		r.Progress = fmt.Sprintf("%d active, %d succeeded and %d failed", j.Status.Active, j.Status.Succeeded,
			j.Status.Failed)
	}
	return r
}

func cronJobRollout(c *batchv1.CronJob) Rollout {
	return Rollout{Template: &c.Spec.JobTemplate.Spec.Template.Spec, Rests: "takes the content at its next run"}
}

// Run is one Job of a CronJob.
type Run struct {
	cluster.Target
	CreatedAt time.Time
	// Failure is as in Rollout.
	Failure string
}

// RunsOf lists the Jobs that a CronJob has made, and those that were made from it by hand, oldest first.
func RunsOf(ctx context.Context, c *cluster.Cluster, cron cluster.Ref) (runs []Run, err error) {
	for options := (metav1.ListOptions{Limit: cluster.PageSize}); ; {
		page, err := c.Batch.Jobs(cron.Namespace).List(ctx, options)
		if err != nil {
			return nil, fmt.Errorf("list the jobs of %s in namespace %s: %w", cron.Target, cron.Namespace, err)
		}
		for _, job := range page.Items {
			owner := metav1.GetControllerOf(&job)
			if owner != nil && owner.Kind == "CronJob" && owner.Name == cron.Name {
				name := cluster.Target{Kind: cluster.Job, Name: job.Name}
				runs = append(runs, Run{name, job.CreationTimestamp.Time, jobRollout(&job).Failure})
			}
		}
		if options.Continue = page.Continue; options.Continue == "" {
			slices.SortStableFunc(runs, func(a, b Run) int { return a.CreatedAt.Compare(b.CreatedAt) })
			return runs, nil
		}
	}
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
			return found.replacing || found.uniform && pods.mixed
		}
	}
	return pods.mixed || pods.terminating
}
