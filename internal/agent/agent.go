// Package agent wires the sources to the model and the model to the outputs.
package agent

import (
	"context"
	"errors"
	"log/slog"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"

	"github.com/mountsight/mountsight/internal/engine"
	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/blind"
	"github.com/mountsight/mountsight/internal/fact/clock"
	"github.com/mountsight/mountsight/internal/fact/digest"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/output/events"
	"github.com/mountsight/mountsight/internal/output/metrics"
	"github.com/mountsight/mountsight/internal/output/traces"
	"github.com/mountsight/mountsight/internal/report"
	"github.com/mountsight/mountsight/internal/source/inspect"
	"github.com/mountsight/mountsight/internal/source/kube"
	"github.com/mountsight/mountsight/internal/source/mounts"
	"github.com/mountsight/mountsight/internal/source/notify"
	"github.com/mountsight/mountsight/internal/source/plugin"
	"github.com/mountsight/mountsight/internal/source/proc"
	"github.com/mountsight/mountsight/internal/source/tracer"
	"github.com/mountsight/mountsight/pkg/api"
)

const (
	// maxQueued facts wait for the model. Past that the sources wait, and the
	// kernel's queues drop and count.
	maxQueued       = 1024
	maxBatches      = 4
	snapshotTimeout = 10 * time.Second
	flushTimeout    = 2 * time.Second
)

// Config holds the flags.
type Config struct {
	KubeletRoot, Procfs, Logs, Etc string
	// REST is nil without the API.
	REST                             *rest.Config
	Node                             string
	Tracer                           tracer.Kind
	Graces                           model.Graces
	CompareSecrets, ProbeCSI, Events bool
	TakeDigests, SkipConfigMaps      bool
	// StateName is the install's own directory in StateDir, if it has one.
	StateDir, StateName string
	// MemoryLimit is in bytes, and 0 for none.
	MemoryLimit int64
	// Once makes a single pass, without BPF or inotify.
	Once bool
	Log  *slog.Logger
	// Wall is time.Now, except in tests.
	Wall func() time.Time
}

// Agent is the whole node agent but for its HTTP servers.
type Agent struct {
	Config
	Metrics *metrics.Metrics

	clock     *clock.Clock
	key       digest.Key
	mounts    *mounts.Own
	tracer    *tracer.Tracer
	notify    *notify.Watcher
	inspector *inspect.Inspector
	registry  *plugin.Registry
	kube      *kube.Client
	traces    *traces.Traces
	poster    *events.Poster
	saver     *saver
	keeping   *keeping
	// blind is what is known at the start not to work.
	blind []api.BlindSpot

	// These belong to the loop's goroutine.
	engine *engine.Engine
	node   *model.Node
	// mark is how far the model has the kernel's events.
	mark fact.Mark

	// tick is the shortest period of routine work.
	tick      time.Duration
	facts     chan fact.Fact
	batches   chan tracer.Batch
	snapshots chan snapshotRequest
	stopped   chan struct{}
	notReady  atomic.Pointer[string]
}

type snapshotRequest struct {
	report.Request
	answer chan *report.Snapshot
}

// New attaches the tracer and restores any checkpoint. Run must follow, to release them.
func New(ctx context.Context, config Config) (_ *Agent, err error) {
	g := &config.Graces
	g.Settle = min(max(g.Rearm, time.Second), 5*time.Second)
	if config.Once {
		g.Settle = time.Second
	}
	a := &Agent{
		Config: config, clock: clock.New(config.Wall), key: digest.NewKey(),
		tick:  shortestTick(*g),
		facts: make(chan fact.Fact, maxQueued), batches: make(chan tracer.Batch, maxBatches),
		snapshots: make(chan snapshotRequest), stopped: make(chan struct{}),
	}
	if config.Once {
		a.tick = 100 * time.Millisecond
	}
	a.Metrics = metrics.New(a.Snapshot)
	a.notReady.Store(new("the first scan is not done"))
	defer func() {
		if err != nil {
			a.close()
		}
	}()

	procfs, err := proc.Open(config.Procfs)
	if err != nil {
		return nil, err
	}
	a.mounts, err = mounts.OpenOwn()
	if err != nil {
		return nil, err
	}
	restore := a.loadCheckpoint(procfs)
	if err := a.openOutputs(ctx); err != nil {
		return nil, err
	}
	if err := a.openSources(procfs); err != nil {
		return nil, err
	}
	a.engine = engine.New(model.Config{
		Graces: a.Graces, PodsDir: inspect.PodsDir(a.KubeletRoot), Once: a.Once, Observer: observer{a},
		Traced: a.tracer != nil, SeesWrites: a.tracer != nil && a.tracer.Kind() == tracer.Tracepoint,
		API: a.kube != nil, CompareSecrets: a.CompareSecrets, TakesDigests: a.TakeDigests, Key: a.key,
		SkipConfigMaps: a.SkipConfigMaps, Blind: a.blind, WhenDenied: procfs.WhyDenied(),
	}, a.clock.Now())
	a.node = a.engine.Model
	restore()
	return a, nil
}

func (a *Agent) openOutputs(ctx context.Context) (err error) {
	if a.Once {
		return nil
	}
	if a.Events {
		a.poster = events.New(a.Node)
	}
	dropped := func(spans int) { a.Metrics.Dropped.WithLabelValues(metrics.DroppedSpans).Add(float64(spans)) }
	a.traces, err = traces.New(ctx, traces.Config{Node: a.Node, Clock: a.clock, Log: a.Log, Dropped: dropped})
	return err
}

func (a *Agent) openSources(procfs proc.FS) (err error) {
	if a.REST != nil {
		a.kube, err = kube.New(kube.Config{
			REST:        a.REST,
			Node:        a.Node,
			Watching:    fact.Watching{ConfigMaps: !a.SkipConfigMaps, Secrets: a.CompareSecrets},
			Key:         a.key,
			Clock:       a.clock,
			Log:         a.Log,
			MemoryLimit: a.MemoryLimit,
			Requested:   func(verb, resource, code string) { a.Metrics.APIRequests.WithLabelValues(verb, resource, code).Inc() },
		})
		if err != nil {
			return err
		}
	}
	scans := inspect.Config{
		KubeletRoot: a.KubeletRoot,
		Logs:        a.Logs,
		Etc:         a.Etc,
		Proc:        procfs,
		Mounts:      a.mounts,
		Clock:       a.clock,
		Key:         a.key,
		Log:         a.Log,
	}
	if procfs.IsContainersOwn() {
		a.blind = append(a.blind, blind.NoHostPID)
	}
	watch := func(string) {}
	if !a.Once {
		if err := a.openTracer(procfs); err != nil {
			return err
		} else if a.tracer != nil {
			scans.Tracer = a.tracer
		}
		a.notify = notify.New(a.clock, a.Log, a.Metrics.Dropped.WithLabelValues(string(fact.Inotify)).Inc)
		scans.Watcher, watch = a.notify, a.notify.Watch
	}
	a.inspector = inspect.New(scans)
	a.registry = plugin.New(plugin.Config{
		KubeletRoot: a.KubeletRoot,
		Proc:        procfs,
		Mounts:      a.mounts,
		Clock:       a.clock,
		Log:         a.Log,
		Watch:       watch,
		Probe:       a.ProbeCSI,
	})
	return nil
}

// Run works until ctx ends or, with Once, the pass is done. It returns the last state.
func (a *Agent) Run(ctx context.Context) (*report.Snapshot, error) {
	ctx, stop := context.WithCancelCause(ctx)
	// Loading BPF needs several times the memory that running does.
	if a.tracer != nil {
		debug.FreeOSMemory()
	}
	l := newLoop(a)
	var sources sync.WaitGroup
	send := func(f fact.Fact) {
		select {
		case a.facts <- f:
		case <-ctx.Done():
		}
	}
	if a.tracer != nil {
		sources.Go(func() {
			err := a.tracer.Run(ctx, a.tick, func(batch tracer.Batch) {
				select {
				case a.batches <- batch:
				case <-ctx.Done():
				}
			})
			if err != nil {
				stop(err)
			}
		})
	}
	if a.keeping != nil {
		sources.Go(func() { a.keeping.run(ctx) })
	}
	if a.notify != nil {
		sources.Go(func() { a.notify.Run(send, a.registry.Changed) })
	}
	if a.kube != nil {
		sources.Go(func() { a.kube.Run(ctx, send) })
		if a.poster != nil {
			sources.Go(func() { a.poster.Run(ctx, a.kube.CreateEvent) })
		}
	}
	// These two do file I/O, and are not waited for: a dead disk must not hold up an exit.
	go a.registry.Run(ctx, min(5*a.tick, max(a.tick, a.Graces.Plugin/10)), send)
	go l.inspect(ctx)

	err := l.run(ctx)
	if cause := context.Cause(ctx); err == nil && cause != nil && !errors.Is(cause, context.Canceled) {
		err = cause
	}
	stop(nil)
	close(a.stopped)
	a.node.Flush()
	if a.saver != nil && a.NotReady() == "" {
		a.saver.finish()
	}
	a.close()
	sources.Wait()
	return a.engine.Snapshot(report.Request{Volumes: a.Once, Deliveries: a.Once, Sizes: true}), err
}

func (a *Agent) close() {
	if a.keeping != nil {
		a.keeping.drop()
	}
	if a.tracer != nil {
		a.tracer.Close()
	}
	if a.notify != nil {
		a.notify.Close()
	}
	if a.traces != nil {
		ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
		defer cancel()
		a.traces.Close(ctx)
	}
	if a.mounts != nil {
		a.mounts.Close()
	}
}

// drainPatience bounds the wait for a ring that never runs empty.
const drainPatience = 200 * time.Millisecond

// Snapshot returns the present state, or nil if the agent has stopped or hangs.
// It may be called from any goroutine.
func (a *Agent) Snapshot(request report.Request) *report.Snapshot {
	// Routine events wait in the ring, and one of them may be a stale copy's open.
	if a.tracer != nil && request.Deliveries && request.Rest == nil {
		ctx, cancel := context.WithTimeout(context.Background(), drainPatience)
		defer cancel()
		a.tracer.Drain(ctx)
	}
	answer := make(chan *report.Snapshot, 1)
	select {
	case a.snapshots <- snapshotRequest{request, answer}:
		return <-answer
	case <-a.stopped:
	case <-time.After(snapshotTimeout):
	}
	return nil
}

// NotReady says why the agent cannot answer for the node yet, or is "".
func (a *Agent) NotReady() string { return *a.notReady.Load() }

// Denied says, once Run has returned, whether a lack of permission hid anything.
func (a *Agent) Denied() bool { return a.inspector.Denied() }
