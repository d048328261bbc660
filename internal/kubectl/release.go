package kubectl

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/mountsight/mountsight/pkg/api"
)

// release is one look at everything that a wait is for.
type release struct {
	// reports has one for each object.
	reports []report
	// rollouts are the named workloads that are still replacing their pods.
	rollouts []namedRollout
	// idle are the named workloads that use no object.
	idle []string
}

type namedRollout struct {
	ref
	rollout
}

// unused names the objects that no live pod uses, and apart from them those whose every use was left out.
func (r release) unused() (objects, leftOut []string) {
	for _, one := range r.reports {
		if len(one.Rows) == 0 && one.leftOut {
			leftOut = append(leftOut, one.Object.Object)
		} else if len(one.Rows) == 0 {
			objects = append(objects, one.Object.Object)
		}
	}
	return objects, leftOut
}

// follower surveys, again and again, the content that it first found in each object.
type follower struct {
	client  *agentClient
	targets []ref
	scope   scope
	goal    api.HopName
	first   map[ref]object
}

// newPoller makes a poller for objects and workloads, which have their namespaces.
func newPoller(client *agentClient, targets []ref, scope scope, goal api.HopName) *follower {
	return &follower{client: client, targets: targets, scope: scope, goal: goal, first: map[ref]object{}}
}

func (f *follower) look(ctx context.Context) (release, error) {
	var r release
	refs, optional, err := f.expand(ctx, &r)
	if err != nil {
		return r, err
	}
	var objects []object
	for _, wanted := range refs {
		o, err := f.get(ctx, wanted)
		if optional[wanted] && apierrors.IsNotFound(err) {
			continue
		} else if err != nil {
			return r, err
		}
		objects = append(objects, o)
	}
	if err := checkKeys(f.scope.keys, objects); err != nil {
		return r, err
	}
	for _, inNamespace := range groupBy(objects, func(o object) string { return o.namespace }) {
		reports, err := surveyObjects(ctx, f.client, inNamespace, f.scope)
		if err != nil {
			return r, err
		}
		r.reports = append(r.reports, reports...)
	}
	f.settle(r)
	return r, nil
}

// checkKeys refuses a key that none of the objects has, since nothing would then hold the gate.
func checkKeys(keys []string, objects []object) error {
	for _, key := range keys {
		if !slices.ContainsFunc(objects, func(o object) bool { return o.has(key) }) {
			return fmt.Errorf("--key: there is no key %q in %s", key,
				cmp.Or(list(objects, object.String), "these workloads, which use no ConfigMap or Secret"))
		}
	}
	return nil
}

// expand lists the objects that were named, and those that the named workloads use.
func (f *follower) expand(ctx context.Context, r *release) (refs []ref, optional map[ref]bool, err error) {
	f.scope.workloads, optional = map[ref][]string{}, map[ref]bool{}
	add := func(object ref, isOptional bool) {
		if !slices.Contains(refs, object) {
			refs, optional[object] = append(refs, object), true
		}
		optional[object] = optional[object] && isOptional
	}
	for _, t := range f.targets {
		if !t.kind.isWorkload() {
			add(t, false)
			continue
		}
		found, err := getRollout(ctx, f.client.cluster, t)
		if err != nil {
			return nil, nil, err
		}
		sources := sourcesOf(found.template)
		if len(sources) == 0 {
			r.idle = append(r.idle, t.String())
		} else if found.progress != "" {
			r.rollouts = append(r.rollouts, namedRollout{t, found})
		}
		for _, s := range sources {
			object := ref{t.namespace, s.target}
			add(object, s.optional)
			if !slices.Contains(f.targets, object) {
				f.scope.workloads[object] = append(f.scope.workloads[object], t.String())
			}
		}
	}
	return refs, optional, nil
}

// get fetches an object each time: agents answer about the newest resourceVersion, which an edit to metadata moves.
func (f *follower) get(ctx context.Context, wanted ref) (object, error) {
	o, err := f.client.getObject(ctx, wanted)
	first, seen := f.first[wanted]
	switch {
	case seen && apierrors.IsNotFound(err):
		return o, &verdictError{
			exitCannotTell,
			fmt.Sprintf("cannot tell: %s was deleted during the wait", wanted.target),
		}
	case err != nil:
		return o, err
	case !seen:
		f.first[wanted] = o
	case !first.sameContent(o):
		return o, &verdictError{exitCannotTell, fmt.Sprintf(
			"cannot tell: %s changed during the wait, from resourceVersion %s to %s",
			wanted.target, first.digests.ResourceVersion, o.digests.ResourceVersion)}
	}
	return o, nil
}

// settle remembers the pods that an object has reached, so that their nodes are not asked again.
func (f *follower) settle(r release) {
	f.scope.settled = map[settledKey][]row{}
	for _, one := range r.reports {
		for rest := one.Rows; len(rest) > 0; {
			// A pod's rows are together. Slicing spares a large cluster a copy of them all.
			count := slices.IndexFunc(rest, func(r row) bool { return r.PodUID != rest[0].PodUID })
			if count < 0 {
				count = len(rest)
			}
			rows := rest[:count:count]
			rest = rest[count:]
			// An accepted finding is asked for again, so that it can be shown at the end.
			open := func(r row) bool { _, stopped := r.Hops.Stop(f.goal); return stopped || r.accepted() != "" }
			if !slices.ContainsFunc(rows, open) {
				f.scope.settled[settledKey{targetOf(one.Object.Object), rows[0].PodUID}] = rows
			}
		}
	}
}
