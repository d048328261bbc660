package gate

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/mountsight/mountsight/internal/kubectl/agents"
	"github.com/mountsight/mountsight/internal/kubectl/cluster"
	"github.com/mountsight/mountsight/internal/kubectl/release"
	"github.com/mountsight/mountsight/internal/kubectl/status"
	"github.com/mountsight/mountsight/internal/view/group"
	"github.com/mountsight/mountsight/pkg/api"
)

// Snapshot is one poll of everything that a wait is for.
type Snapshot struct {
	// Reports has one for each object.
	Reports []status.Report
	// rollouts are the named workloads that are still replacing their pods.
	rollouts []namedRollout
	// Idle are the named workloads that use no object.
	Idle []string
}

type namedRollout struct {
	cluster.Ref
	release.Rollout
}

// Unused names the objects that no live pod uses, and apart from them those whose every use was left out.
func (r Snapshot) Unused() (objects, leftOut []string) {
	for _, one := range r.Reports {
		if len(one.Rows) == 0 && one.LeftOut {
			leftOut = append(leftOut, one.Object.Object)
		} else if len(one.Rows) == 0 {
			objects = append(objects, one.Object.Object)
		}
	}
	return objects, leftOut
}

// Poller asks about, again and again, the content that it first found in each object.
type Poller struct {
	client  *agents.Client
	targets []cluster.Ref
	scope   status.Scope
	goal    api.HopName
	first   map[cluster.Ref]cluster.Object
}

// NewPoller makes a poller for objects and workloads, which have their namespaces.
func NewPoller(client *agents.Client, targets []cluster.Ref, scope status.Scope, goal api.HopName) *Poller {
	return &Poller{client: client, targets: targets, scope: scope, goal: goal, first: map[cluster.Ref]cluster.Object{}}
}

// Poll asks once. It returns a verdict as its error if an object has changed since the first time.
func (p *Poller) Poll(ctx context.Context) (Snapshot, error) {
	var r Snapshot
	refs, optional, err := p.expand(ctx, &r)
	if err != nil {
		return r, err
	}
	var objects []cluster.Object
	for _, wanted := range refs {
		o, err := p.get(ctx, wanted)
		if optional[wanted] && apierrors.IsNotFound(err) {
			continue
		} else if err != nil {
			return r, err
		}
		objects = append(objects, o)
	}
	if err := checkKeys(p.scope.Keys, objects); err != nil {
		return r, err
	}
	for _, inNamespace := range group.By(objects, func(o cluster.Object) string { return o.Namespace }) {
		reports, err := status.OfObjects(ctx, p.client, inNamespace, p.scope)
		if err != nil {
			return r, err
		}
		r.Reports = append(r.Reports, reports...)
	}
	p.remember(r)
	return r, nil
}

// checkKeys refuses a key that none of the objects has, since nothing would then hold the gate.
func checkKeys(keys []string, objects []cluster.Object) error {
	for _, key := range keys {
		if !slices.ContainsFunc(objects, func(o cluster.Object) bool { return o.Has(key) }) {
			names := cmp.Or(group.Names(objects, cluster.Object.String), "workloads that use no ConfigMap or Secret")
			return fmt.Errorf("--key: there is no key %q in %s", key, names)
		}
	}
	return nil
}

// expand lists the objects that were named, and those that the named workloads use.
func (p *Poller) expand(
	ctx context.Context, r *Snapshot,
) (refs []cluster.Ref, optional map[cluster.Ref]bool, err error) {
	p.scope.Workloads, optional = map[cluster.Ref][]string{}, map[cluster.Ref]bool{}
	add := func(object cluster.Ref, isOptional bool) {
		if !slices.Contains(refs, object) {
			refs, optional[object] = append(refs, object), true
		}
		optional[object] = optional[object] && isOptional
	}
	for _, t := range p.targets {
		if !t.Kind.IsWorkload() {
			add(t, false)
			continue
		}
		found, err := release.GetRollout(ctx, p.client.Cluster, t)
		if err != nil {
			return nil, nil, err
		}
		sources := release.SourcesOf(found.Template)
		if len(sources) == 0 {
			r.Idle = append(r.Idle, t.String())
		} else if found.Progress != "" {
			r.rollouts = append(r.rollouts, namedRollout{t, found})
		}
		for _, s := range sources {
			object := cluster.Ref{Namespace: t.Namespace, Target: s.Target}
			add(object, s.Optional)
			if !slices.Contains(p.targets, object) {
				p.scope.Workloads[object] = append(p.scope.Workloads[object], t.String())
			}
		}
	}
	return refs, optional, nil
}

// get fetches an object each time: agents answer about the newest resourceVersion, which an edit to metadata moves.
func (p *Poller) get(ctx context.Context, wanted cluster.Ref) (cluster.Object, error) {
	o, err := p.client.GetObject(ctx, wanted)
	first, seen := p.first[wanted]
	switch {
	case seen && apierrors.IsNotFound(err):
		return o, &verdictError{ExitCannotTell, "cannot tell: " + wanted.String() + " was deleted during the wait"}
	case err != nil:
		return o, err
	case !seen:
		p.first[wanted] = o
	case !first.SameContent(o):
		return o, &verdictError{ExitCannotTell, fmt.Sprintf(
			"cannot tell: %s changed during the wait, from resourceVersion %s to %s",
			wanted.Target, first.Digests.ResourceVersion, o.Digests.ResourceVersion)}
	}
	return o, nil
}

// remember notes the pods that an object has reached, so that their nodes are not asked again.
func (p *Poller) remember(r Snapshot) {
	p.scope.Reached = map[status.ReachedKey][]status.Row{}
	for _, one := range r.Reports {
		for rest := one.Rows; len(rest) > 0; {
			// A pod's rows are together. Slicing spares a large cluster a copy of them all.
			count := slices.IndexFunc(rest, func(r status.Row) bool { return r.PodUID != rest[0].PodUID })
			if count < 0 {
				count = len(rest)
			}
			rows := rest[:count:count]
			rest = rest[count:]
			// An accepted finding is asked for again, so that it can be shown at the end.
			open := func(r status.Row) bool { _, stopped := r.Hops.Stop(p.goal); return stopped || r.Accepted() != "" }
			if !slices.ContainsFunc(rows, open) {
				key := status.ReachedKey{Object: cluster.TargetOf(one.Object.Object), PodUID: rows[0].PodUID}
				p.scope.Reached[key] = rows
			}
		}
	}
}
