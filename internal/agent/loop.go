package agent

import (
	"context"
	"errors"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/clock"
	"github.com/mountsight/mountsight/internal/report"
	"github.com/mountsight/mountsight/internal/source/inspect"
	"github.com/mountsight/mountsight/internal/source/tracer"
	"github.com/mountsight/mountsight/pkg/api"
)

const (
	// Work that events ask for may take one part in dutyCycle of a core.
	dutyCycle = 10
	// minRulesGap lets a burst of events be judged together.
	minRulesGap = 20 * time.Millisecond
	// maxRulesGap is for a starved agent, whose runs take long and use little.
	maxRulesGap = 2 * time.Second
	// A job that takes longer than longestJob is taken to hang.
	longestJob = 2 * time.Minute
	// apiPatience is how long a single pass waits for the API.
	apiPatience = 15 * time.Second
)

// loop is the goroutine that owns the model.
type loop struct {
	*Agent
	jobs    chan inspect.Job
	results chan result
	plan    plan
	// memory is nil without a limit.
	memory *memory

	// rulesAt is when the rules must run next, and rulesNotBefore rations that.
	nextTick, rulesAt, rulesNotBefore time.Time
	askedEvents                       map[string]time.Time
	problem                           string
	blindSpots                        []api.BlindSpot
	startedAt, settledAt              time.Time
	saveWanted                        bool
}

type result struct {
	facts []fact.Fact
	err   error
}

func newLoop(a *Agent) *loop {
	l := &loop{
		Agent: a, jobs: make(chan inspect.Job, 1), results: make(chan result, 1),
		plan: newPlan(), askedEvents: map[string]time.Time{}, startedAt: a.clock.Now(),
	}
	if a.MemoryLimit > 0 {
		l.memory = newMemory(a.MemoryLimit)
	}
	return l
}

// inspect does the loop's file I/O, one job at a time.
func (l *loop) inspect(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case job := <-l.jobs:
			facts, err := l.inspector.Do(job)
			l.results <- result{facts, err}
		}
	}
}

func (l *loop) run(ctx context.Context) error {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case f := <-l.facts:
			l.node.Now = l.clock.Now()
			l.apply(f)
			l.applyQueued()
		case batch := <-l.batches:
			l.node.Now = l.clock.Now()
			l.applyBatch(batch)
		case r := <-l.results:
			l.node.Now = l.clock.Now()
			if err := l.finishJob(r); err != nil {
				return err
			}
		case request := <-l.snapshots:
			l.node.Now = l.clock.Now()
			l.applyQueued()
			request.answer <- l.snapshot(request.Request)
		case <-timer.C:
			l.node.Now = l.clock.Now()
		}

		now := l.node.Now
		l.keepBudget()
		if !now.Before(l.nextTick) {
			pace := paceOf(l.node, l.tick)
			l.nextTick, l.rulesAt = now.Add(pace.tick), now
			l.plan.routine(l.node, pace, l.engine.Findings.Open)
			l.askForMountErrors()
			l.saveWanted = true
		}
		rulesAt := clock.Later(l.rulesAt, l.rulesNotBefore)
		if !now.Before(rulesAt) {
			l.runDueRules()
			rulesAt = clock.Later(l.rulesAt, l.rulesNotBefore)
		}
		if l.saver != nil && l.NotReady() == "" && (l.saveWanted || l.saver.pressed()) {
			l.saveWanted = false
			l.saver.offer()
		}
		// What happened while no agent ran goes before the first scan, which shows what came of it.
		if l.replaying() {
			timer.Reset(l.tick)
			continue
		}
		if job, ok := l.plan.next(l.node); ok {
			job.WatchStats = l.node.WantsStats()
			l.jobs <- job
		}
		if l.Once && l.passDone() {
			return nil
		}
		timer.Reset(l.plan.wakeAt(clock.Earlier(l.nextTick, rulesAt)).Sub(now))
	}
}

// snapshot withholds the model while a scan hangs, since it is no longer being
// repaired. That fails /healthz and the scrape, which is how someone finds out.
func (l *loop) snapshot(request report.Request) *report.Snapshot {
	if l.plan.busy && l.node.Now.Sub(l.plan.busySince) > longestJob {
		return nil
	}
	if request.Rest == nil {
		l.runRules(0)
	}
	snapshot := l.engine.Snapshot(request)
	for _, d := range snapshot.Deliveries {
		// Only a scan shows who listens, and fetches the kernel's counts of repeated opens.
		if !d.Hops.Read.Crossed() || request.Object == "" && d.OnChange == api.NeedsRestart && !d.Env {
			l.plan.look(d.PodUID, l.node.Pods[d.PodUID].SeenAt.Add(time.Second))
		}
	}
	return snapshot
}

func (l *loop) applyQueued() {
	for range len(l.facts) {
		l.apply(<-l.facts)
	}
	for range len(l.batches) {
		l.applyBatch(<-l.batches)
	}
}

func (l *loop) applyBatch(batch tracer.Batch) {
	for _, f := range batch.Facts {
		l.apply(f)
	}
	replaying := l.replaying()
	if l.mark = batch.Mark; replaying && !l.replaying() {
		l.recall()
	}
}

// replaying says whether events from before the agent's start are still to come.
func (l *loop) replaying() bool { return l.tracer != nil && l.mark.At.Before(l.startedAt) }

func (l *loop) apply(f fact.Fact) {
	revision := l.node.Revision
	l.engine.Apply(f)
	switch f := f.(type) {
	case fact.CaughtUp, fact.Lost, fact.ProjectFiles, fact.Plugins:
		return
	case fact.CSINode:
		l.registry.CSINodeChanged()
	case fact.PathCall:
		if f.Step == fact.Readlink {
			l.Metrics.Events.WithLabelValues(string(f.Via)).Inc()
			return // a heartbeat can wait for the tick
		}
	case fact.ContainerCall:
		// A shell loop makes several of these each second, and few change anything.
		l.Metrics.Events.WithLabelValues(string(f.Source())).Inc()
		if l.node.Revision != revision {
			l.rulesAt = l.node.Now
		}
		return
	}
	l.Metrics.Events.WithLabelValues(string(f.Source())).Inc()
	if f.Source() != fact.Scan {
		l.rulesAt = l.node.Now
	}
}

// finishJob returns an error only if the agent cannot go on.
func (l *loop) finishJob(r result) error {
	for _, f := range r.facts {
		if scan, ok := f.(*fact.PodScan); ok {
			l.jot(scan)
		}
		l.apply(f)
	}
	if !l.plan.finish(l.node, r) {
		l.rulesAt = l.node.Now
	}
	starting := l.NotReady() != ""
	switch {
	case r.err == nil:
		l.problem = ""
	case l.Once || starting && !errors.Is(r.err, inspect.ErrNoRoot):
		return r.err
	case r.err.Error() != l.problem:
		// The kubelet may simply not have started yet.
		l.problem = r.err.Error()
		l.apply(fact.NodeScan{At: l.node.Now, WrongRoot: errors.Is(r.err, inspect.ErrNoRoot)})
		if starting {
			l.notReady.Store(new(l.problem))
		}
		l.Log.Error(l.problem + "; trying again until that changes")
	}
	if starting && l.plan.listedAll() {
		l.runRules(len(l.node.Pods))
		l.notReady.Store(new(""))
		l.saveWanted = true
		l.Log.Info("ready", "pods", len(l.node.Pods), "api", l.kube != nil)
	}
	return nil
}

// runDueRules is for the runs that nobody waits for, which are rationed.
func (l *loop) runDueRules() {
	now, began, mostHeavy := l.node.Now, time.Now(), 0
	if l.plan.turns.mayJudge(now) {
		mostHeavy = 1
	}
	judged := l.runRules(mostHeavy)
	took := time.Since(began)
	if judged > 0 {
		l.plan.turns.judged(now, now.Add(took))
	}
	l.rulesNotBefore = now.Add(min(max(minRulesGap, dutyCycle*took), maxRulesGap))
}

// runRules judges at most so many heavy pods, since nothing else happens meanwhile, and says how many it did.
func (l *loop) runRules(mostHeavy int) int {
	n := l.node
	n.Skew = l.clock.Skew()
	changes, judged, waiting := l.engine.UpdateWithin(mostHeavy)
	l.announce(changes)
	l.announceBlindSpots()
	for uid, at := range changes.Looks {
		l.plan.look(uid, at)
	}
	l.rulesAt = l.nextTick
	if !changes.Next.IsZero() {
		l.rulesAt = clock.Earlier(l.rulesAt, changes.Next)
	}
	// The end of a scan runs the rules too.
	if waiting > 0 && !l.plan.turns.scanning {
		l.rulesAt = clock.Earlier(l.rulesAt, l.plan.turns.judgeFrom)
	}
	return judged
}

// passDone says whether a single pass has heard from every source, and has
// looked again at whatever it suspected.
func (l *loop) passDone() bool {
	n := l.node
	if l.NotReady() != "" || l.engine.Plugins.Plugins.At.IsZero() || l.plan.busy ||
		!n.Cluster.Answered() && n.Now.Sub(l.startedAt) < apiPatience {
		return false
	}
	if l.settledAt.IsZero() {
		l.settledAt = n.Now
	}
	l.runRules(len(l.node.Pods))
	return len(l.engine.Findings.Suspected) == 0 ||
		n.Now.Sub(l.settledAt) > n.Graces.Settle+7*l.tick && !l.plan.overdue(n.Now)
}
