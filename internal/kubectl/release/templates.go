package release

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountsight/mountsight/internal/kubectl/cluster"
)

// TemplateKinds are those that EachTemplate lists.
var TemplateKinds = []cluster.Kind{
	cluster.Deployment, cluster.StatefulSet, cluster.DaemonSet, cluster.Job, cluster.CronJob,
}

// EachTemplate visits the workloads of a kind that can still make a pod, in a namespace or in all.
func EachTemplate(
	ctx context.Context, c *cluster.Cluster, k cluster.Kind, namespace string, visit func(cluster.Ref, *corev1.PodSpec),
) error {
	see := func(meta metav1.ObjectMeta, template *corev1.PodTemplateSpec) {
		visit(cluster.Ref{Namespace: meta.Namespace, Target: cluster.Target{Kind: k, Name: meta.Name}}, &template.Spec)
	}
	apps, batch, resource, all := c.Apps.RESTClient(), c.Batch.RESTClient(), string(k)+"s", metav1.ListOptions{}
	switch k {
	case cluster.Deployment:
		return cluster.Each(ctx, apps, namespace, resource, all,
			func(d *appsv1.Deployment) { see(d.ObjectMeta, &d.Spec.Template) })
	case cluster.StatefulSet:
		return cluster.Each(ctx, apps, namespace, resource, all,
			func(s *appsv1.StatefulSet) { see(s.ObjectMeta, &s.Spec.Template) })
	case cluster.DaemonSet:
		return cluster.Each(ctx, apps, namespace, resource, all,
			func(d *appsv1.DaemonSet) { see(d.ObjectMeta, &d.Spec.Template) })
	case cluster.CronJob:
		return cluster.Each(ctx, batch, namespace, resource, all,
			func(j *batchv1.CronJob) { see(j.ObjectMeta, &j.Spec.JobTemplate.Spec.Template) })
	default:
		return cluster.Each(ctx, batch, namespace, resource, all, func(j *batchv1.Job) {
			if r := jobRollout(j); !r.Succeeded && r.Failure == "" {
				see(j.ObjectMeta, &j.Spec.Template)
			}
		})
	}
}

// TakesKey says whether a spec that uses an object gets this key of it, as a variable or a file.
func TakesKey(spec *corev1.PodSpec, t cluster.Target, key string) bool {
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		// What is left takes either the whole object or this key.
		container.Env = slices.DeleteFunc(slices.Clone(container.Env), func(v corev1.EnvVar) bool {
			from := v.ValueFrom
			return from != nil && (from.SecretKeyRef != nil && from.SecretKeyRef.Key != key ||
				from.ConfigMapKeyRef != nil && from.ConfigMapKeyRef.Key != key)
		})
		if names(environmentSources(container), t) || slices.ContainsFunc(spec.Volumes,
			func(v corev1.Volume) bool { return mounts(container, v) && projects(v, t, key) }) {
			return true
		}
	}
	return false
}

func projects(v corev1.Volume, t cluster.Target, key string) bool {
	has := func(k cluster.Kind, name string, items []corev1.KeyToPath) bool {
		return t == cluster.Target{Kind: k, Name: name} &&
			(len(items) == 0 || slices.ContainsFunc(items, func(item corev1.KeyToPath) bool { return item.Key == key }))
	}
	switch {
	case v.ConfigMap != nil:
		return has(cluster.ConfigMap, v.ConfigMap.Name, v.ConfigMap.Items)
	case v.Secret != nil:
		return has(cluster.Secret, v.Secret.SecretName, v.Secret.Items)
	default:
		return v.Projected != nil && slices.ContainsFunc(v.Projected.Sources, func(from corev1.VolumeProjection) bool {
			return from.ConfigMap != nil && has(cluster.ConfigMap, from.ConfigMap.Name, from.ConfigMap.Items) ||
				from.Secret != nil && has(cluster.Secret, from.Secret.Name, from.Secret.Items)
		})
	}
}
