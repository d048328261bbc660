package agenttest

import (
	"bytes"
	"fmt"
	"slices"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// Metrics is one scrape, by metric name.
type Metrics map[string]*dto.MetricFamily

// Metrics scrapes the agent.
func (a *Agent) Metrics(t T) Metrics {
	t.Helper()
	body, err := a.Get(a.WebAddress, "/metrics")
	Must(t, err)
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(body))
	Must(t, err)
	return families
}

// Sum adds up the series of a metric that have all the labels, each given as
// "name=value". A histogram counts as its number of observations. The test ends
// if there is no such series, so that a wrong name cannot pass for a zero.
func (m Metrics) Sum(t T, name string, labels ...string) float64 {
	t.Helper()
	sum, err := m.sum(name, labels)
	Must(t, err)
	return sum
}

func (m Metrics) sum(name string, labels []string) (float64, error) {
	selected := m.series(name, labels)
	if len(selected) == 0 {
		return 0, fmt.Errorf("there is no series %s%v; that name has %v", name, labels, m[name].GetMetric())
	}
	var sum float64
	for _, series := range selected {
		sum += series.GetCounter().GetValue() + series.GetGauge().GetValue()
		sum += float64(series.GetHistogram().GetSampleCount())
	}
	return sum, nil
}

func (m Metrics) series(name string, labels []string) []*dto.Metric {
	var selected []*dto.Metric
	for _, series := range m[name].GetMetric() {
		var has []string
		for _, label := range series.GetLabel() {
			has = append(has, label.GetName()+"="+label.GetValue())
		}
		if !slices.ContainsFunc(labels, func(label string) bool { return !slices.Contains(has, label) }) {
			selected = append(selected, series)
		}
	}
	return selected
}

// Metric scrapes the agent and returns one Sum.
func (a *Agent) Metric(t T, name string, labels ...string) float64 {
	t.Helper()
	return a.Metrics(t).Sum(t, name, labels...)
}

// Traced reports whether the agent has a BPF tracer attached.
func (a *Agent) Traced(t T) bool {
	t.Helper()
	const name = "mountsight_tracer_info"
	metrics := a.Metrics(t)
	attached := len(metrics.series(name, []string{"tracer=fentry"})) > 0 ||
		len(metrics.series(name, []string{"tracer=tracepoint"})) > 0
	if !attached {
		metrics.Sum(t, name, "tracer=none") // Ends the test unless the agent says so itself.
	}
	return attached
}

// WaitMetric waits until there are such series, and their Sum equals want.
func (a *Agent) WaitMetric(t T, want float64, name string, labels ...string) {
	t.Helper()
	a.wait(t, func() error {
		metrics := a.Metrics(t)
		got, err := metrics.sum(name, labels)
		if err == nil && got != want {
			err = fmt.Errorf("%s%v is %v, want %v; its series are %v",
				name, labels, got, want, metrics[name].GetMetric())
		}
		return err
	})
}

// WaitMetricAbove waits until there are such series, and their Sum exceeds floor.
func (a *Agent) WaitMetricAbove(t T, floor float64, name string, labels ...string) {
	t.Helper()
	a.wait(t, func() error {
		got, err := a.Metrics(t).sum(name, labels)
		if err == nil && got <= floor {
			err = fmt.Errorf("%s%v is %v, want more than %v", name, labels, got, floor)
		}
		return err
	})
}

// RequireSeriesEnd requires such series to exist, calls cause, and waits until they are gone.
func (a *Agent) RequireSeriesEnd(t T, cause func(), name string, labels ...string) {
	t.Helper()
	a.Metric(t, name, labels...)
	cause()
	a.wait(t, func() error {
		if left := a.Metrics(t).series(name, labels); len(left) > 0 {
			return fmt.Errorf("%s%v still has %v", name, labels, left)
		}
		return nil
	})
}
