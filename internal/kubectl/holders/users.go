package holders

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountsight/mountsight/internal/kubectl/cluster"
	"github.com/mountsight/mountsight/internal/kubectl/release"
	"github.com/mountsight/mountsight/internal/view/workload"
)

// findPods takes in terminating ones too.
func (l *look) findPods(ctx context.Context) error {
	listed := 0
	return l.list(ctx, cluster.Pod, func(namespace string) error {
		return l.client.EachLivePod(ctx, namespace, metav1.ListOptions{}, func(pod *corev1.Pod) {
			listed++
			l.progress("looked at %d pods", listed)
			user := Item{Namespace: pod.Namespace, Workload: workload.Of(pod), Pods: []string{pod.Name}}
			if l.addUser(user, &pod.Spec, "") {
				l.Pods++
			}
			if pod.Status.Phase == corev1.PodRunning {
				l.noteOrphan(user, &pod.Spec)
			}
		})
	})
}

// findTemplates adds what will start with an older value. A workload's pods come first, and so give the reason.
func (l *look) findTemplates(ctx context.Context) error {
	anyStale := false
	for _, m := range l.matches {
		anyStale = anyStale || len(m.stale) > 0
	}
	if l.old == nil && !anyStale {
		return nil
	}
	for _, k := range release.TemplateKinds {
		err := l.list(ctx, k, func(namespace string) error {
			return release.EachTemplate(ctx, l.client.Cluster, k, namespace, func(r cluster.Ref, spec *corev1.PodSpec) {
				l.addUser(Item{Namespace: r.Namespace, Workload: r.String()}, spec, "; its next pod will start with it")
			})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// addUser lists a pod or a template for each stale key that it takes. It says whether it takes any matching key.
func (l *look) addUser(user Item, spec *corev1.PodSpec, suffix string) (takes bool) {
	add := func(object, key, why string) {
		item := user
		item.Object, item.Key, item.Cause, item.Reason = object, key, Stored, why+suffix
		l.Items, takes = append(l.Items, item), true
	}
	for _, source := range release.SourcesOf(spec) {
		m := l.matches[cluster.Ref{Namespace: user.Namespace, Target: source.Target}]
		if m == nil {
			continue
		}
		for key, why := range m.stale {
			if release.TakesKey(spec, source.Target, key) {
				m.used[key] = true
				add(source.String(), key, why)
			}
		}
		for _, key := range m.current {
			if len(user.Pods) > 0 && release.TakesKey(spec, source.Target, key) {
				m.used[key], takes = true, true
			}
		}
	}
	for _, place := range l.oldLiterals(spec) {
		add(user.Workload, place, "the old value is written in the pod's spec")
	}
	return takes
}

// oldLiterals names the variables that have the old value, and "command" for a command or its arguments.
func (l *look) oldLiterals(spec *corev1.PodSpec) (places []string) {
	if l.old == nil {
		return nil
	}
	see := func(place, text string) {
		if len(text) >= shortest && l.hasOld(readingsOf([]byte(text), 1)) {
			places = append(places, place)
		}
	}
	for _, c := range slices.Concat(spec.InitContainers, spec.Containers) {
		see("command", strings.Join(slices.Concat(c.Command, c.Args), " "))
		for _, variable := range c.Env {
			see(variable.Name, variable.Value)
		}
	}
	return places
}

// noteOrphan covers a pod that has outlived an object, as when a release replaces a Secret by one of another name.
func (l *look) noteOrphan(user Item, spec *corev1.PodSpec) {
	for _, source := range release.SourcesOf(spec) {
		r := cluster.Ref{Namespace: user.Namespace, Target: source.Target}
		if r.Kind == l.Kind && !source.Optional && !l.exists[r] && !slices.Contains(l.Unrelated, r.Namespace) &&
			!slices.Contains(l.denied[r.Namespace], string(r.Kind)+"s") {
			l.orphans[r] = append(l.orphans[r], user)
		}
	}
}

func (l *look) confirmOrphans(ctx context.Context) error {
	for r, users := range l.orphans {
		content, err := l.client.GetContent(ctx, r)
		why := "the object has been deleted, so what the pod took from it cannot be searched"
		switch {
		case err == nil:
			if l.search(content); l.matches[r] == nil {
				continue
			}
			why = "the object was created during the search"
		case apierrors.IsForbidden(err):
			why = "you may not read the object"
		case !apierrors.IsNotFound(err):
			return err
		}
		for _, user := range users {
			user.Object, user.Reason = r.String(), why
			l.Unknown = append(l.Unknown, user)
		}
	}
	return nil
}
