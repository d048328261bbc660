package kubectl

import (
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountsight/mountsight/test/fake"
)

func TestJobs(t *testing.T) {
	const jobs, name = "/apis/batch/v1/namespaces/shop/jobs", "report-29000000"
	// job makes the scene's pod a Job's, which was started some seconds ago.
	job := func(phase corev1.PodPhase, end batchv1.JobConditionType, seconds int) func(scene) {
		return func(s scene) {
			s.pod.OwnerReferences[0].Kind, s.pod.OwnerReferences[0].Name = "Job", name
			s.pod.CreationTimestamp, s.pod.Status.Phase = ago(seconds), phase
			if s.pod.Spec.RestartPolicy = corev1.RestartPolicyNever; phase != corev1.PodRunning {
				s.main.State = exited(map[corev1.PodPhase]int32{corev1.PodFailed: 3}[phase], seconds, 1)
			}
			j := batchv1.Job{Spec: batchv1.JobSpec{Template: s.web.Spec.Template}}
			j.Name, j.OwnerReferences = name, []metav1.OwnerReference{
				{Kind: "CronJob", Name: "report", Controller: new(true)},
			}
			j.CreationTimestamp = ago(seconds)
			j.Status.Conditions = []batchv1.JobCondition{{Type: end, Status: corev1.ConditionTrue, Reason: "Backoff"}}
			s.Others[jobs+"/"+name], s.Others[jobs] = &j, &batchv1.JobList{Items: []batchv1.Job{j}}
			s.Others["/apis/batch/v1/namespaces/shop/cronjobs/report"] = &batchv1.CronJob{
				Spec: batchv1.CronJobSpec{JobTemplate: batchv1.JobTemplateSpec{Spec: j.Spec}},
			}
		}
	}
	for _, target := range []string{"job.batch/" + name, "cronjob/report", "cm/app", "cj/report -A"} {
		t.Run(target, func(t *testing.T) {
			is(job(corev1.PodFailed, batchv1.JobFailed, 5), fails, "has failed (Backoff)", "with code 3").run(t, target)
			is(job(corev1.PodFailed, "", 5), waits, "has not finished").run(t, target)
			is(job(corev1.PodSucceeded, batchv1.JobComplete, 5)).run(t, target)
		})
	}
	is(job(corev1.PodRunning, "", 50), waits, "has not finished").run(t, "job/"+name)
	is(job(corev1.PodRunning, "", 50)).run(t, "cronjob/report")
	is(job(corev1.PodFailed, batchv1.JobFailed, 500)).run(t, "cronjob/report") // before the change
	is(func(s scene) { job(corev1.PodFailed, batchv1.JobFailed, 5)(s); s.Pods = nil }, fails).run(t, "cronjob/report")
	is(func(s scene) { job(corev1.PodSucceeded, batchv1.JobComplete, 5)(s); s.Pods = nil }).run(t, "job/"+name)
	is(func(s scene) {
		job(corev1.PodSucceeded, batchv1.JobComplete, 500)(s)
		s.web.Spec.Template.Spec.Volumes[0].ConfigMap.Items = []corev1.KeyToPath{{Key: "gone"}}
	}, fails, `cronjob/report needs the key "gone"`).run(t, "cronjob/report")
	is(func(s scene) {
		s.Pods = append(s.Pods, fake.Pod("evicted", "n"))
		s.Pods[2].Status.Phase = corev1.PodFailed
	}).
		run(t, "cm/app")
}
