package gate

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountsight/mountsight/internal/kubectl/cluster"
	"github.com/mountsight/mountsight/internal/kubectl/release"
	"github.com/mountsight/mountsight/internal/view/text"
	"github.com/mountsight/mountsight/internal/view/workload"
	"github.com/mountsight/mountsight/pkg/api"
)

// findEverywhere replaces each target without a namespace by one in each namespace whose pods have to do with it.
func (p *Poller) findEverywhere(ctx context.Context) error {
	namespaces := map[cluster.Target]map[string]bool{}
	for _, t := range p.targets {
		if t.Namespace == "" {
			namespaces[t.Target] = map[string]bool{}
		}
	}
	if len(namespaces) == 0 {
		return nil
	}
	err := p.client.EachPod(ctx, "", metav1.ListOptions{LabelSelector: p.scope.Selector}, func(pod *corev1.Pod) {
		for t, in := range namespaces {
			if workload.Of(pod) == t.String() || jobOf(pod) == t || seriesOf(jobOf(pod)) == t ||
				!cluster.Finished(pod) && len(release.UsesOf(pod, t)) > 0 {
				in[pod.Namespace] = true
			}
		}
	})
	if err != nil {
		return err
	}
	var targets []cluster.Ref
	p.found = map[cluster.Ref]bool{}
	for _, t := range p.targets {
		if t.Namespace != "" {
			targets = append(targets, t)
			continue
		} else if len(namespaces[t.Target]) == 0 {
			return fmt.Errorf("no namespace has a pod of %s: name one with -n", t.Target)
		}
		for _, namespace := range slices.Sorted(maps.Keys(namespaces[t.Target])) {
			if r := (cluster.Ref{Namespace: namespace, Target: t.Target}); !slices.Contains(p.targets, r) {
				targets, p.found[r] = append(targets, r), true
			}
		}
	}
	p.targets = targets
	return nil
}

// item is what a manifest gives of a target.
func (r *round) item(t cluster.Ref) release.Item {
	if r.found[t] {
		t.Namespace = ""
	}
	return r.given[t]
}

func (r *round) await(why string) {
	r.awaited = true
	r.hold(hold{state: api.Pending, why: why + "; has the manifest been applied?", cause: true})
}

// objects reads those that were named, and those that the named workloads use.
func (r *round) objects(ctx context.Context) (objects []cluster.Object, err error) {
	refs, optional, err := r.expand(ctx)
	if err != nil {
		return nil, err
	}
	for _, wanted := range refs {
		o, err := r.client.GetObject(ctx, wanted)
		first, seen := r.first[wanted]
		item, absent := r.item(wanted), apierrors.IsNotFound(err)
		switch differences := item.Differences(o); {
		case seen && absent:
			return nil, &verdictError{
				ExitCannotTell,
				"cannot tell: " + wanted.String() + " was deleted during the wait",
			}
		case absent && item.Gives():
			r.await(fmt.Sprintf("namespace %s has no %s", wanted.Namespace, wanted.Target))
		case absent && (optional[wanted] || r.awaited):
		case err != nil:
			return nil, err
		case seen && !first.SameContent(o):
			// An edit to metadata only moves the resourceVersion, which is why each poll reads it.
			return nil, &verdictError{ExitCannotTell, fmt.Sprintf(
				"cannot tell: %s changed during the wait, from resourceVersion %s to %s",
				wanted.Target, first.Digests.ResourceVersion, o.Digests.ResourceVersion)}
		case len(differences) > 0:
			r.await(fmt.Sprintf("%s in namespace %s differs from the manifest in key %s", wanted.Target,
				wanted.Namespace, text.List(differences)))
		default:
			objects = append(objects, o)
		}
	}
	// While a release is being applied, any of its objects may yet change.
	for _, o := range objects {
		if _, seen := r.first[o.Ref]; !seen && !r.awaited {
			r.first[o.Ref] = o
		}
		r.checkTemplates(o)
	}
	r.checkLastRuns(objects)
	return objects, nil
}

// checkTemplates fails a named workload that could not start another pod.
func (r *round) checkTemplates(o cluster.Object) {
	for _, t := range r.targets {
		w := r.rollouts[t]
		if _, over := r.succeeded[t]; w == nil || over || r.awaited || t.Namespace != o.Namespace {
			continue
		}
		if key := release.MissingKey(w.Template, o); key != "" {
			r.hold(hold{state: api.Failed, cause: true, why: missingKey(t.String(), key, o)})
		}
	}
}

func missingKey(who, key string, o cluster.Object) string {
	return fmt.Sprintf("%s needs the key %q, which %s lacks", who, key, o.Target)
}

func (r *round) expand(ctx context.Context) (refs []cluster.Ref, optional map[cluster.Ref]bool, err error) {
	r.scope.Workloads, optional = map[cluster.Ref][]string{}, map[cluster.Ref]bool{}
	add := func(object cluster.Ref, isOptional bool) {
		if _, added := optional[object]; !added {
			refs, optional[object] = append(refs, object), true
		}
		optional[object] = optional[object] && isOptional
	}
	for _, t := range r.targets {
		if !t.Kind.HasTemplate() {
			add(t, r.found[t])
			continue
		}
		sources, members, err := r.follow(ctx, t)
		if err != nil {
			return nil, nil, err
		}
		_, over := r.succeeded[t]
		for _, s := range sources {
			object := cluster.Ref{Namespace: t.Namespace, Target: s.Target}
			add(object, s.Optional || over)
			if !slices.Contains(r.targets, object) {
				r.scope.Workloads[object] = append(r.scope.Workloads[object], members...)
			}
		}
	}
	return refs, optional, nil
}

// follow holds the gate for a named workload's rollout. It returns its objects, and the names that its pods go by.
func (r *round) follow(ctx context.Context, t cluster.Ref) (sources []release.Source, members []string, err error) {
	w, over := r.succeeded[t]
	if !over {
		w, err = release.GetRollout(ctx, r.client.Cluster, t)
	}
	switch item, absent := r.item(t), apierrors.IsNotFound(err); {
	case absent && item.Expires:
		r.Skipped = append(r.Skipped, t.String()+" (gone, as its ttlSecondsAfterFinished allows)")
		return nil, nil, nil
	case absent && item.Gives():
		r.await(fmt.Sprintf("namespace %s has no %s", t.Namespace, t.Target))
		return nil, nil, nil
	case err != nil:
		return nil, nil, err
	}
	sources, members = release.SourcesOf(w.Template), []string{t.String()}
	for _, given := range r.item(t).Sources {
		if !hasSource(sources, given.Target) {
			r.await(fmt.Sprintf("%s does not use %s, as it does in the manifest", t.Target, given.Target))
			return nil, nil, nil
		}
	}
	r.rollouts[t] = &w
	r.holdFor(t, w, sources)
	if t.Kind == cluster.CronJob && len(sources) > 0 {
		runs, err := release.RunsOf(ctx, r.client.Cluster, t)
		for _, run := range runs {
			members, r.lastRuns[t] = append(members, run.String()), run
		}
		return sources, members, err
	}
	return sources, members, nil
}

func (r *round) holdFor(t cluster.Ref, w release.Rollout, sources []release.Source) {
	if len(sources) == 0 {
		r.Idle = append(r.Idle, t.String())
	} else {
		r.noteContainers(w.Template)
	}
	switch {
	case w.Failure != "":
		r.hold(hold{state: api.Failed, why: t.String() + " " + w.Failure})
	case w.Progress != "" && t.Kind == cluster.Job:
		r.hold(hold{state: api.Pending, why: fmt.Sprintf("%s has not finished: %s", t.Target, w.Progress)})
	case w.Progress != "":
		r.hold(hold{state: api.Pending, why: fmt.Sprintf("%s is rolling out: %s%s", t.Target, w.Progress, since(w))})
	case w.Rests != "":
		for _, s := range sources {
			r.rest(cluster.Ref{Namespace: t.Namespace, Target: s.Target}, t.String()+" "+w.Rests)
		}
		if w.Succeeded {
			r.succeeded[t] = w
		}
	}
}

// since says why a rollout will go no further by itself, if that is so.
func since(w release.Rollout) string {
	if w.Holding == "" {
		return ""
	}
	return " (" + w.Holding + ")"
}

func hasSource(sources []release.Source, t cluster.Target) bool {
	return slices.ContainsFunc(sources, func(s release.Source) bool { return s.Target == t })
}

func (r *round) noteContainers(spec *corev1.PodSpec) {
	for _, c := range slices.Concat(spec.InitContainers, spec.Containers) {
		r.containerNames[c.Name] = true
	}
}

// rollout reads a pod's workload once in a poll. It is nil for a custom controller, or without the right.
func (r *round) rollout(ctx context.Context, w cluster.Ref) *release.Rollout {
	if _, asked := r.rollouts[w]; !asked && w.Kind.HasTemplate() {
		r.rollouts[w] = nil
		if found, err := release.GetRollout(ctx, r.client.Cluster, w); err == nil {
			r.rollouts[w] = &found
		}
	}
	return r.rollouts[w]
}
