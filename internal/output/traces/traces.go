// Package traces exports one trace for each rollout. Spans are made after the
// fact, with the kernel's times, and a late re-arm or read joins its trace later.
package traces

import (
	"cmp"
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/clock"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/view/text"
	"github.com/mountsight/mountsight/pkg/api"
)

// maxKeys bounds the changed keys that a span lists.
const maxKeys = 64

// Traces never blocks. It is for the model's goroutine, since it reads rollouts.
type Traces struct {
	provider *sdk.TracerProvider
	tracer   trace.Tracer
	clock    *clock.Clock
}

// Close sends what it can before ctx ends.
func (t *Traces) Close(ctx context.Context) { _ = t.provider.Shutdown(ctx) } // the error handler has logged it

// str escapes as well: one invalid byte would make the collector refuse a whole batch.
func str(key, value string) attribute.KeyValue { return attribute.String(key, text.Printable(value)) }

func podAttributes(pod *model.Pod) []attribute.KeyValue {
	return []attribute.KeyValue{
		str("k8s.namespace.name", pod.Namespace),
		str("k8s.pod.name", pod.Name),
		str("k8s.pod.uid", pod.UID),
	}
}

func processAttributes(process api.Process) []attribute.KeyValue {
	return []attribute.KeyValue{attribute.Int("process.pid", process.PID), str("process.executable.name", process.Name)}
}

func rolloutAttributes(r *model.Rollout) []attribute.KeyValue {
	attributes := append(podAttributes(r.Pod), str("k8s.volume.name", r.Volume.Name),
		str("k8s.volume.type", string(r.Volume.Type)), str("mountsight.generation", r.Generation))
	if len(r.Objects) == 0 {
		return attributes
	}
	var names, uids, versions []string
	for _, object := range r.Objects {
		names, uids, versions = append(
			names, object.Object), append(uids, object.UID), append(versions, object.ResourceVersion)
	}
	return append(attributes, attribute.StringSlice("mountsight.object", names),
		attribute.StringSlice("mountsight.object.uid", uids),
		attribute.StringSlice("mountsight.object.resource_version", versions))
}

// span describes a finished span in steady times.
type span struct {
	name       string
	from, to   time.Time
	failure    string
	steps      []model.Step
	attributes []attribute.KeyValue
}

// emit says whether the span was sampled.
func (t *Traces) emit(ctx context.Context, s span) bool {
	skew := t.clock.Skew()
	_, out := t.tracer.Start(ctx, s.name, trace.WithTimestamp(s.from.Add(skew)), trace.WithAttributes(s.attributes...))
	for _, step := range s.steps {
		out.AddEvent(string(step.Step), trace.WithTimestamp(step.At.Add(skew)))
	}
	if s.failure != "" {
		out.SetStatus(codes.Error, text.Printable(s.failure))
	}
	out.End(trace.WithTimestamp(clock.Later(s.from, s.to).Add(skew)))
	return out.SpanContext().IsSampled()
}

func (t *Traces) emitChild(r *model.Rollout, s span) {
	if !r.Sampled {
		return
	}
	root := trace.NewSpanContext(
		trace.SpanContextConfig{TraceID: r.ID(), SpanID: rootSpanID(r.ID()), TraceFlags: trace.FlagsSampled})
	s.attributes = append(s.attributes, rolloutAttributes(r)...)
	t.emit(trace.ContextWithSpanContext(context.Background(), root), s)
}

// RolledOut sends the root span, the wait for the kubelet and the write.
func (t *Traces) RolledOut(r *model.Rollout) {
	write := span{name: "write", from: r.StartedAt, to: r.SwappedAt, failure: r.Error, steps: r.Steps}
	if len(r.Steps) > 0 {
		write.to = clock.Later(write.to, r.Steps[len(r.Steps)-1].At)
	}
	root := span{
		name:    "rollout",
		from:    cmp.Or(r.RequestedAt, r.StartedAt),
		to:      clock.Later(write.to, r.MountedAt),
		failure: r.Error,
	}
	for _, reactions := range [][]api.Reaction{r.Rearms, r.Reads} {
		for _, reaction := range reactions {
			root.to = clock.Later(root.to, reaction.At)
		}
	}
	var keys []string
	for _, key := range r.ChangedKeys[:min(len(r.ChangedKeys), maxKeys)] {
		keys = append(keys, text.Printable(key))
	}
	root.attributes = append(rolloutAttributes(r), attribute.StringSlice("mountsight.changed_keys", keys))
	r.Sampled = t.emit(context.WithValue(context.Background(), traceIDKey{}, trace.TraceID(r.ID())), root)

	if !r.RequestedAt.IsZero() {
		t.emitChild(r, span{name: "wait", from: r.RequestedAt, to: r.StartedAt})
	}
	t.emitChild(r, write)
}

// Reacted sends a span from the swap to a re-arm, or to a container's first read.
func (t *Traces) Reacted(r *model.Rollout, reaction api.Reaction, rearm bool) {
	s := span{name: "read", from: r.SwappedAt, to: reaction.At}
	if rearm {
		s.name = "rearm"
	}
	s.attributes = append(processAttributes(reaction.Process), str("k8s.container.name", reaction.Container),
		str("mountsight.key", reaction.Key))
	t.emitChild(r, s)
}

// Failed adds to a rollout's trace the finding that says where it stopped.
func (t *Traces) Failed(r *model.Rollout, f api.Finding, now time.Time) {
	s := span{name: string(f.Reason), from: r.SwappedAt, to: now, failure: f.Message, attributes: []attribute.KeyValue{
		str("mountsight.cause", string(f.Cause)), str("mountsight.severity", string(f.Severity)),
		str("k8s.container.name", f.Container), str("mountsight.key", f.Key),
	}}
	if f.Process != nil {
		s.attributes = append(s.attributes, processAttributes(*f.Process)...)
	}
	t.emitChild(r, s)
}

// QuotaCalled sends a quota operation as a trace of its own. pod may be nil.
func (t *Traces) QuotaCalled(call fact.QuotaCall, pod *model.Pod, failed bool) {
	s := span{name: "quota", from: call.At, to: call.At, attributes: append(processAttributes(call.Process),
		str("mountsight.quota.operation", call.Operation),
		attribute.Int64("mountsight.quota.project_id", int64(call.ID)))}
	if pod != nil {
		s.attributes = append(append(s.attributes, podAttributes(pod)...), str("k8s.volume.name", call.Path.Volume))
	}
	if failed {
		s.failure = string(model.ErrnoName(call.Errno))
	}
	t.emit(context.Background(), s)
}
