package gate

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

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
	// Idle are the named workloads that use no object.
	Idle []string
	// Resting says of each Job and CronJob that needs no live pod why that is.
	Resting []string
	// Skipped are the objects of the manifests that are not gated.
	Skipped []string
	// holds are what keeps the gate shut, apart from the rows.
	holds []hold
	// rests are the objects that those Jobs and CronJobs use, or one that has failed.
	rests map[cluster.Ref]bool
}

// hold is one reason to keep the gate shut.
type hold struct {
	state api.State
	why   string
	// cause is set if it explains any row that is behind, and so is the better thing to say.
	cause bool
	// command shows more.
	command string
	// until is when it will fail, if that is known.
	until time.Time
}

func (r *Snapshot) hold(h hold) { r.holds = append(r.holds, h) }

func (r *Snapshot) rest(object cluster.Ref, why string) {
	if r.rests[object] = true; !slices.Contains(r.Resting, why) {
		r.Resting = append(r.Resting, why)
	}
}

func (r Snapshot) restsOn(one status.Report) bool {
	return r.rests[cluster.RefOf(one.Namespace, one.Object.Object)]
}

// Unused names the objects that no live pod uses, and apart from them those whose every use was left out.
func (r Snapshot) Unused() (objects, leftOut []string) {
	for _, one := range r.Reports {
		switch {
		case len(one.Rows) > 0 || r.restsOn(one):
		case one.LeftOut:
			leftOut = append(leftOut, one.Object.Object)
		default:
			objects = append(objects, one.Object.Object)
		}
	}
	return objects, leftOut
}

// DefaultSettle is how long a new container has to open its files.
const DefaultSettle = 30 * time.Second

// Poller asks about, again and again, the content that it first found in each object.
// Its exported fields can be set before the first poll.
type Poller struct {
	// Manifest has what manifests give of the targets, and what they have besides.
	Manifest release.Manifest
	// Containers, if any, are the only ones that count.
	Containers []string
	// Grace is how long a process has to read a file that has arrived. With 0 the agents decide.
	Grace time.Duration
	// Settle is how long a new container is watched, at most.
	Settle time.Duration

	client  *agents.Client
	targets []cluster.Ref
	// found are the targets that were looked for in all namespaces. An object need not exist in each.
	found map[cluster.Ref]bool
	scope status.Scope
	goal  api.HopName
	first map[cluster.Ref]cluster.Object
	// succeeded keeps the Jobs that have, since they can be deleted at once.
	succeeded map[cluster.Ref]release.Rollout
}

// NewPoller makes a poller for objects and workloads. One without a namespace is looked for in all.
func NewPoller(client *agents.Client, targets []cluster.Ref, scope status.Scope, goal api.HopName) *Poller {
	return &Poller{
		Settle: DefaultSettle, client: client, targets: targets, scope: scope, goal: goal,
		first: map[cluster.Ref]cluster.Object{}, succeeded: map[cluster.Ref]release.Rollout{},
	}
}

// round is the work of one poll.
type round struct {
	*Poller
	Snapshot
	given map[cluster.Ref]release.Item
	// rollouts has the workloads that have been read, and nil for one that could not be.
	rollouts map[cluster.Ref]*release.Rollout
	// lastRuns has the newest Job of each named CronJob.
	lastRuns map[cluster.Ref]release.Run
	// awaited is set while the cluster lacks something that a manifest gives.
	awaited bool
	// containerNames are those of the pods and templates that use an object.
	containerNames map[string]bool
}

// Poll asks once. It returns a verdict as its error if an object has changed since the first time.
func (p *Poller) Poll(ctx context.Context) (Snapshot, error) {
	if err := p.findEverywhere(ctx); err != nil {
		return Snapshot{}, err
	}
	r := &round{
		Poller: p, Snapshot: Snapshot{Skipped: slices.Clip(p.Manifest.Skipped), rests: map[cluster.Ref]bool{}},
		containerNames: map[string]bool{}, lastRuns: map[cluster.Ref]release.Run{},
		given: map[cluster.Ref]release.Item{}, rollouts: map[cluster.Ref]*release.Rollout{},
	}
	for _, item := range p.Manifest.Items {
		r.given[item.Ref] = item
	}
	objects, err := r.objects(ctx)
	if err != nil || r.awaited {
		return r.Snapshot, err
	}
	if err := checkKeys(p.scope.Keys, objects); err != nil {
		return r.Snapshot, err
	}
	for _, inNamespace := range group.By(objects, func(o cluster.Object) string { return o.Namespace }) {
		s, scope := newSurvey(r, inNamespace), p.scope
		scope.Visit = s.visit
		reports, err := status.OfObjects(ctx, p.client, inNamespace, scope)
		if err != nil {
			return r.Snapshot, err
		}
		s.conclude(ctx, reports)
		r.Reports = append(r.Reports, reports...)
	}
	for _, name := range p.Containers {
		if len(r.containerNames) > 0 && !r.containerNames[name] {
			return r.Snapshot, fmt.Errorf("--container: there is no container %q in the pods that use %s", name,
				group.Names(objects, cluster.Object.String))
		}
	}
	p.remember(r.Snapshot)
	return r.Snapshot, nil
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
