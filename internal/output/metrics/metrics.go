// Package metrics defines the agent's Prometheus metrics. A healthy node's
// number of series does not depend on its number of pods.
package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/version"
	"github.com/mountsight/mountsight/pkg/api"
)

// DroppedSpans is the source of spans that did not reach the collector.
const DroppedSpans = "trace"

// Definition describes a metric, for the manual.
type Definition struct {
	Name, Type, Help string
	Labels           []string
}

// Metrics holds the counters. Gauges about the node are read from a snapshot at
// each scrape, so that what is gone needs no cleaning up. It is safe for concurrent use.
type Metrics struct {
	Registry    *prometheus.Registry
	Definitions []Definition

	Swaps, WriteErrors, Rearms, QuotaOperations *prometheus.CounterVec
	Events, Dropped, APIRequests                *prometheus.CounterVec
	CheckpointErrors                            prometheus.Counter
	rollouts                                    *prometheus.HistogramVec
	tracer, degraded, checkpoint, kept          *prometheus.GaugeVec
}

// New registers every metric. snapshot returns nil if the agent cannot answer.
func New(snapshot Snapshotter) *Metrics {
	m := &Metrics{Registry: prometheus.NewRegistry()}
	m.Registry.MustRegister(newState(m, snapshot), collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))

	m.Swaps = m.counter("swaps_total", "Updates of a volume. Its first write is not one.", "volume_type")
	m.WriteErrors = m.counter("write_errors_total",
		"Attempts to write a volume that failed, by the first call that did.", "step", "errno")
	m.Rearms = m.counter("watch_rearms_total", "Watches that an update ended, by what followed: ok, failed or missed.",
		"result")
	m.QuotaOperations = m.counter("quota_operations_total",
		"Project ioctls on pod directories, and project quotactl calls: ok or error.", "operation", "result")
	d := m.define(
		"rollout_duration_seconds",
		"histogram",
		"Time to cross a hop. disk runs from the API change to the swap (without the API, from the start of the "+
			"write); container and read run from the swap.",
		"hop",
	)
	m.rollouts = prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: d.Name,
		Help: d.Help,
		Buckets: []float64{
			.001,
			.005,
			.025,
			.1,
			.5,
			1,
			2.5,
			5,
			15,
			30,
			60,
			90,
			120,
			180,
			300,
			600,
		},
		NativeHistogramBucketFactor:     1.1,
		NativeHistogramMaxBucketNumber:  160,
		NativeHistogramMinResetDuration: time.Hour,
	}, d.Labels)
	m.Registry.MustRegister(m.rollouts)
	m.Events = m.counter("events_total", "Facts taken in: bpf, inotify, api, or proc for scans.", "source")
	m.Dropped = m.counter(
		"events_dropped_total",
		"Events lost: by bpf, by inotify (overflows and refused watches), by a full table in the model, or trace "+
			"spans. Those of a container that forks or writes past its limit are busy, and cost only it its answers.",
		"source",
	)
	m.APIRequests = m.counter("api_requests_total", "Requests to the Kubernetes API.", "verb", "resource", "code")
	m.CheckpointErrors = m.counter("checkpoint_errors_total", "Checkpoints that could not be read or written.").
		WithLabelValues()
	m.checkpoint = m.gauge("checkpoint_timestamp_seconds",
		"When the checkpoint was last saved, or 0. An idle agent saves every four minutes. Absent without --state.dir.")
	m.kept = m.gauge(
		"tracer_kept",
		"1 while the keeper holds the BPF programs, so that a restart misses no event. Absent without --state.dir or BPF.",
	)
	m.tracer = m.gauge("tracer_info", "The tracer in use.", "tracer")
	m.degraded = m.gauge("tracer_degraded", "1 if --tracer=auto could attach no BPF program.")
	m.gauge("build_info", "The agent's version.", "version").WithLabelValues(version.String()).Set(1)

	// A series that starts at its first increase hides that increase from rate().
	for _, kind := range layout.VolumeTypes() {
		m.Swaps.WithLabelValues(string(kind))
	}
	for _, result := range []string{model.RearmOK, model.RearmFailed, model.RearmMissed} {
		m.Rearms.WithLabelValues(result)
	}
	for _, result := range []string{"ok", "error"} {
		m.QuotaOperations.WithLabelValues(fact.SetProject, result)
	}
	m.WriteErrors.WithLabelValues(string(fact.Write), "ENOSPC")
	for _, hop := range api.HopNames() {
		m.rollouts.WithLabelValues(string(hop))
	}
	for _, source := range []fact.Source{fact.BPF, fact.Inotify, fact.API, fact.Scan} {
		m.Events.WithLabelValues(string(source))
	}
	sources := []string{string(fact.BPF), string(fact.Busy), string(fact.Inotify), model.DroppedByModel, DroppedSpans}
	for _, source := range sources {
		m.Dropped.WithLabelValues(source)
	}
	return m
}

func (m *Metrics) define(name, kind, help string, labels ...string) Definition {
	d := Definition{"mountsight_" + name, kind, help, labels}
	m.Definitions = append(m.Definitions, d)
	return d
}

func (m *Metrics) counter(name, help string, labels ...string) *prometheus.CounterVec {
	counter := prometheus.NewCounterVec(
		prometheus.CounterOpts{Name: m.define(name, "counter", help, labels...).Name, Help: help}, labels)
	m.Registry.MustRegister(counter)
	return counter
}

func (m *Metrics) gauge(name, help string, labels ...string) *prometheus.GaugeVec {
	gauge := prometheus.NewGaugeVec(
		prometheus.GaugeOpts{Name: m.define(name, "gauge", help, labels...).Name, Help: help}, labels)
	m.Registry.MustRegister(gauge)
	return gauge
}

// SetTracer records the choice of tracer.
func (m *Metrics) SetTracer(name string, degraded bool) {
	m.tracer.WithLabelValues(name).Set(1)
	m.degraded.WithLabelValues().Set(one(degraded))
}

// SetKept records whether the keeper holds the tracer's programs.
func (m *Metrics) SetKept(kept bool) { m.kept.WithLabelValues().Set(one(kept)) }

// SetCheckpoint records the time of the checkpoint on disk, which is zero if there is none.
func (m *Metrics) SetCheckpoint(at time.Time) {
	m.checkpoint.WithLabelValues().Set(float64(max(at.Unix(), 0)))
}

// Reached observes a hop's duration, with an exemplar if traceID is not "".
func (m *Metrics) Reached(hop api.HopName, took time.Duration, traceID string) {
	observer, seconds := m.rollouts.WithLabelValues(string(hop)), max(took, 0).Seconds()
	if traceID == "" {
		observer.Observe(seconds)
		return
	}
	observer.(prometheus.ExemplarObserver).ObserveWithExemplar(seconds, prometheus.Labels{"trace_id": traceID})
}

func one(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
