package traces

import (
	"context"
	"crypto/rand"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/mountsight/mountsight/internal/fact/clock"
	"github.com/mountsight/mountsight/internal/version"
)

// maxQueued bounds the spans that wait for the collector. More are dropped and counted.
const maxQueued = 2048

// Config is what New needs beside the OTEL_* variables.
type Config struct {
	Node    string
	Clock   *clock.Clock
	Log     *slog.Logger
	Dropped func(spans int)
}

// New returns nil if the environment does not ask for traces. It does not connect.
func New(ctx context.Context, config Config) (*Traces, error) {
	exporter, err := exporterFromEnv(ctx, config.Log)
	if exporter == nil || err != nil {
		return nil, err
	}
	attributes := []attribute.KeyValue{
		attribute.String("service.name", "mountsight"),
		attribute.String("service.version", version.String()),
	}
	if config.Node != "" {
		attributes = append(attributes, attribute.String("k8s.node.name", config.Node))
	}
	about := resource.NewSchemaless(append(attributes, attributesFromEnv(config.Log)...)...)
	// The provider would read the variable again, and keep the parts of one that is void.
	if err := os.Unsetenv("OTEL_RESOURCE_ATTRIBUTES"); err != nil {
		return nil, err
	}
	var warnedAt atomic.Int64
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) {
		if now := time.Now().Unix(); now-warnedAt.Load() > 300 {
			warnedAt.Store(now)
			config.Log.Warn("cannot export traces; detection goes on", "error", err)
		}
	}))

	queue := &queue{SpanExporter: exporter, dropped: config.Dropped}
	batches := sdk.NewBatchSpanProcessor(queue)
	provider := sdk.NewTracerProvider(sdk.WithResource(about), sdk.WithIDGenerator(ids{}),
		sdk.WithSpanProcessor(admission{batches, queue}))
	return &Traces{
		provider: provider,
		tracer:   provider.Tracer("github.com/mountsight/mountsight"),
		clock:    config.Clock,
	}, nil
}

// queue counts the spans between the agent and the collector. The SDK drops
// spans silently when its own queue is full.
type queue struct {
	sdk.SpanExporter
	waiting atomic.Int64
	dropped func(spans int)
}

func (q *queue) ExportSpans(ctx context.Context, spans []sdk.ReadOnlySpan) error {
	defer q.waiting.Add(-int64(len(spans)))
	err := q.SpanExporter.ExportSpans(ctx, spans)
	if err != nil {
		q.dropped(len(spans))
	}
	return err
}

type admission struct {
	sdk.SpanProcessor
	queue *queue
}

func (a admission) OnEnd(span sdk.ReadOnlySpan) {
	if a.queue.waiting.Load() >= maxQueued {
		a.queue.dropped(1)
		return
	}
	a.queue.waiting.Add(1)
	a.SpanProcessor.OnEnd(span)
}

// ids lets a rollout choose its trace's ID, and derives its root span's from that.
type ids struct{}

type traceIDKey struct{}

func rootSpanID(id trace.TraceID) trace.SpanID { return trace.SpanID(id[:8]) }

func (ids) NewIDs(ctx context.Context) (trace.TraceID, trace.SpanID) {
	id, chosen := ctx.Value(traceIDKey{}).(trace.TraceID)
	if !chosen {
		rand.Read(id[:])
	}
	return id, rootSpanID(id)
}

func (ids) NewSpanID(context.Context, trace.TraceID) (id trace.SpanID) {
	rand.Read(id[:])
	return id
}
