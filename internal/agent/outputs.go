package agent

import (
	"context"
	"encoding/hex"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/rules"
	"github.com/mountsight/mountsight/internal/rules/finding"
	"github.com/mountsight/mountsight/pkg/api"
)

// observer passes what the model observes to the metrics and the traces.
type observer struct{ *Agent }

func (o observer) Swapped(kind layout.VolumeType) {
	o.Metrics.Swaps.WithLabelValues(string(kind)).Inc()
}

func (o observer) WriteFailed(step fact.Step, errno api.Cause) {
	o.Metrics.WriteErrors.WithLabelValues(string(step), string(errno)).Inc()
}

func (o observer) Rearmed(result string) { o.Metrics.Rearms.WithLabelValues(result).Inc() }

func (o observer) Dropped(source string, count uint64) {
	o.Metrics.Dropped.WithLabelValues(source).Add(float64(count))
}

func (o observer) RolledOut(r *model.Rollout) {
	if o.traces != nil {
		o.traces.RolledOut(r)
	}
}

func (o observer) Reacted(r *model.Rollout, reaction api.Reaction, rearm bool) {
	if o.traces != nil {
		o.traces.Reacted(r, reaction, rearm)
	}
}

func (o observer) Reached(r *model.Rollout, hop api.HopName, took time.Duration) {
	var traceID string
	if r.Sampled {
		id := r.ID()
		traceID = hex.EncodeToString(id[:])
	}
	o.Metrics.Reached(hop, took, traceID)
}

func (o observer) QuotaCalled(call fact.QuotaCall, pod *model.Pod, failed bool) {
	result := "ok"
	if failed {
		result = "error"
	}
	o.Metrics.QuotaOperations.WithLabelValues(call.Operation, result).Inc()
	// The kubelet polls every volume's usage each minute, which would drown the rest.
	if o.traces != nil && (failed || !call.Query) {
		o.traces.QuotaCalled(call, pod, failed)
	}
}

// announce tells the log, the traces and the API's Events of what has changed.
func (l *loop) announce(changes finding.Changes) {
	if l.Once {
		return
	}
	for _, f := range changes.Opened {
		l.logFinding(opened, f.Finding, slog.String("message", f.Message), slog.String("remedy", f.Remedy))
		if f.Reason == api.WatchLost && f.Cause == api.NotRearmed {
			l.node.Observer.Rearmed(model.RearmMissed)
		}
		l.traceFinding(f)
	}
	for _, f := range changes.Changed {
		l.logFinding(opened, f.Finding, slog.Bool("changed", true), slog.String("message", f.Message),
			slog.String("remedy", f.Remedy))
	}
	for _, f := range changes.Cleared {
		l.logFinding(cleared, f.Finding, slog.Duration("lasted", l.node.Now.Sub(f.Since).Round(time.Millisecond)))
	}
	if l.saver != nil && len(changes.Opened) > 0 {
		l.saver.force()
	}
	for _, f := range l.engine.Findings.Open {
		if pod := l.node.Pods[f.PodUID]; l.poster != nil && pod != nil && pod.Spec != nil &&
			l.node.Cluster.Connected() {
			l.poster.Offer(f.Finding, pod.Spec, l.node.Now)
		}
	}
}

func (l *loop) announceBlindSpots() {
	for _, spot := range l.node.BlindSpots {
		if !l.Once && !slices.Contains(l.blindSpots, spot) {
			l.Log.Warn("cannot see "+spot.What+": "+spot.Message, "cause", spot.Cause, "fix", spot.Fix)
		}
	}
	for _, spot := range l.blindSpots {
		if !slices.Contains(l.node.BlindSpots, spot) {
			l.Log.Info("sees "+spot.What+" again", "cause", spot.Cause)
		}
	}
	l.blindSpots = l.node.BlindSpots
}

const (
	opened  = "finding opened"
	cleared = "finding cleared"
)

func (l *loop) logFinding(event string, f api.Finding, more ...slog.Attr) {
	attributes := []slog.Attr{
		slog.String("reason", string(f.Reason)),
		slog.String("cause", string(f.Cause)),
		slog.String("severity", string(f.Severity)),
	}
	for _, field := range [][2]string{
		{"namespace", f.Namespace}, {"pod", f.Pod}, {"podUID", f.PodUID}, {"container", f.Container},
		{"volume", f.Volume}, {"key", f.Key}, {"object", f.Object}, {"path", f.Path},
	} {
		if field[1] != "" {
			attributes = append(attributes, slog.String(field[0], field[1]))
		}
	}
	level := slog.LevelInfo
	if event == opened && f.Severity != api.Info {
		level = slog.LevelWarn
	}
	l.Log.LogAttrs(context.Background(), level, event, append(attributes, more...)...)
}

func (l *loop) traceFinding(f finding.Finding) {
	pod := l.node.Pods[f.PodUID]
	if l.traces == nil || pod == nil || pod.Volumes[f.Volume] == nil || f.ContainerID == "" ||
		f.Reason == api.CredentialExpiring {
		return
	}
	v := pod.Volumes[f.Volume]
	generation := v.Latest
	if change, ok := v.Changes[f.Key]; ok && f.Stops == api.HopRead {
		generation = change.Generation
	}
	if r := v.Rollout(generation); r != nil {
		l.node.Flush()
		l.traces.Failed(r, f.Finding, l.node.Now)
	}
}

// askForMountErrors fetches a troubled pod's events, less often once they have been found.
func (l *loop) askForMountErrors() {
	n := l.node
	if !n.Cluster.Connected() {
		return
	}
	maps.DeleteFunc(l.askedEvents, func(uid string, _ time.Time) bool { return n.Pods[uid] == nil })
	rules.NeedMountErrors(n, func(pod *model.Pod, known bool) {
		wait := max(n.Graces.Sync/6, time.Second)
		if known {
			wait *= 10
		}
		if n.Now.Sub(l.askedEvents[pod.UID]) >= wait && l.kube.AskMountErrors(pod.Spec) {
			l.askedEvents[pod.UID] = n.Now
		}
	})
}
