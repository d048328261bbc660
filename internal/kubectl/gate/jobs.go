package gate

import (
	"cmp"
	"context"
	"maps"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountsight/mountsight/internal/kubectl/cluster"
	"github.com/mountsight/mountsight/internal/kubectl/release"
	"github.com/mountsight/mountsight/pkg/api"
)

// jobOf is zero unless a Job made the pod.
func jobOf(pod *corev1.Pod) cluster.Target {
	if owner := metav1.GetControllerOf(pod); owner != nil && owner.Kind == "Job" {
		return cluster.Target{Kind: cluster.Job, Name: owner.Name}
	}
	return cluster.Target{}
}

// scheduled is how a CronJob names its Jobs: after itself and the minute.
var scheduled = regexp.MustCompile(`^(.+)-\d{8,}$`)

// seriesOf is a Job's CronJob, or else the Job.
func seriesOf(job cluster.Target) cluster.Target {
	if parts := scheduled.FindStringSubmatch(job.Name); parts != nil {
		return cluster.Target{Kind: cluster.CronJob, Name: parts[1]}
	}
	return job
}

// addRun notes a pod that runs to an end: a Job's, or a bare one that has just ended.
func (s *survey) addRun(p *watchedPod) {
	series := seriesOf(jobOf(p.Pod))
	if series.Name == "" {
		endedLately := slices.ContainsFunc(containersOf(p.Pod), func(c container) bool {
			return c.lastExit() != nil && s.client.Now().Sub(c.lastExit().FinishedAt.Time) < recent
		})
		if metav1.GetControllerOf(p.Pod) != nil || p.Spec.RestartPolicy == corev1.RestartPolicyAlways || !endedLately {
			return
		}
		series = cluster.Target{Kind: cluster.Pod, Name: p.Name}
	}
	if newest := s.runs[series]; newest == nil || !p.CreationTimestamp.Before(&newest.CreationTimestamp) {
		s.runs[series] = p
	}
}

// judgeRuns goes by the last run of each Job, if that had the present content or the Job was named.
func (s *survey) judgeRuns(ctx context.Context) {
	byName := func(a, b cluster.Target) int { return cmp.Compare(a.String(), b.String()) }
	for _, series := range slices.SortedFunc(maps.Keys(s.runs), byName) {
		p := s.runs[series]
		job := cluster.Ref{Namespace: s.namespace, Target: cmp.Or(jobOf(p.Pod), series)}
		if !cluster.Finished(p.Pod) || !p.isNew(p.CreationTimestamp.Time) && !slices.Contains(s.targets, job) {
			continue
		}
		h := hold{state: api.Failed, cause: true, why: job.String() + " has failed"}
		succeeded := p.Status.Phase == corev1.PodSucceeded
		if w := s.rollout(ctx, job); w != nil {
			succeeded = w.Succeeded || succeeded && w.Failure == ""
			if h.why = job.String() + " " + w.Failure; w.Failure == "" {
				h.state, h.why = api.Pending, job.String()+" has not finished"
			}
		}
		if succeeded {
			for _, o := range p.objects {
				s.rest(o.Ref, job.String()+" has succeeded")
			}
			continue
		}
		for _, o := range p.objects {
			s.rests[o.Ref] = true
		}
		for _, c := range containersOf(p.Pod) {
			if exit := c.State.Terminated; exit != nil && exit.ExitCode != 0 {
				h.why, h.command = h.why+": "+c.exitWords(p.Pod), c.logs(p.Pod)
				break
			}
		}
		s.hold(h)
	}
}

// checkLastRuns fails a named CronJob whose last Job has failed on the present content. It may have left no pod.
func (r *round) checkLastRuns(objects []cluster.Object) {
	for _, t := range r.targets {
		run := r.lastRuns[t]
		if run.Failure == "" || r.awaited {
			continue
		}
		sources := release.SourcesOf(r.rollouts[t].Template)
		if !slices.ContainsFunc(objects, func(o cluster.Object) bool {
			changedSince := o.Digests.DataWrittenAt.After(run.CreatedAt)
			return changedSince && o.Namespace == t.Namespace && hasSource(sources, o.Target)
		}) {
			r.hold(hold{state: api.Failed, why: run.String() + " " + run.Failure})
		}
	}
}
