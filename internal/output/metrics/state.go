package metrics

import (
	"cmp"
	"errors"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/internal/report"
	"github.com/mountsight/mountsight/internal/view/text"
	"github.com/mountsight/mountsight/pkg/api"
)

// Caps on the series that name pods. The worst findings are kept.
const (
	maxFindingSeries     = 250
	maxExpirySeries      = 100
	maxCertificateSeries = 100
	maxPendingSeries     = 100
	maxLabelBytes        = 256
)

// Snapshotter returns the agent's state, or nil if it cannot answer.
type Snapshotter func(report.Request) *report.Snapshot

// state collects the gauges that describe the node.
type state struct {
	snapshot Snapshotter
	all      []*prometheus.Desc

	findings, since, omitted, hops, expiry, pods, volumes, connected, tracked *prometheus.Desc
	certificates, inUse, blind, underWay                                      *prometheus.Desc
}

func newState(m *Metrics, snapshot Snapshotter) *state {
	s := &state{snapshot: snapshot}
	gauge := func(name, help string, labels ...string) *prometheus.Desc {
		desc := prometheus.NewDesc(m.define(name, "gauge", help, labels...).Name, help, labels, nil)
		s.all = append(s.all, desc)
		return desc
	}
	s.findings = gauge("findings", "Findings that hold now.", "reason", "severity")
	s.since = gauge(
		"finding_since_timestamp_seconds",
		"When a finding began. Only while it holds; equal label sets merge into the earliest; "+
			"at most 250, worst first.",
		"reason",
		"cause",
		"severity",
		"namespace",
		"pod",
		"container",
		"volume",
		"object",
		"pod_owner",
	)
	s.omitted = gauge("findings_omitted", "Findings left out of the per-finding series by its cap.")
	s.hops = gauge("hops", "Volumes, by the worst state of each hop among their keys and containers.", "hop", "state")
	s.expiry = gauge("credential_expiry_timestamp_seconds",
		"The end of the copy of a credential that was read, and of the disk's. Only while a finding about it holds; "+
			"at most 100.",
		"namespace", "pod", "container", "volume", "key", "copy")
	s.certificates = gauge("certificates", "Certificate files in containers, by whether the container has an old one.",
		"stale")
	s.inUse = gauge("certificate_in_use_expiry_timestamp_seconds",
		"The end of the certificate that a container has read, where that is known. At most 100: stale ones first, "+
			"then the soonest.",
		"namespace", "pod_owner", "pod", "container", "object", "key", "stale")
	s.underWay = gauge("delivery_pending_since_timestamp_seconds",
		"Since when a change to a volume has waited at a hop. At most 100, oldest first.",
		"namespace", "pod", "volume", "object", "hop")
	s.blind = gauge("blind", "1 while the agent cannot see the node's reads, processes or pods.", "what", "cause",
		"fix")
	s.pods = gauge("pods", "Pod directories on the node.")
	s.volumes = gauge("volumes", "Volumes that are followed.", "volume_type")
	s.connected = gauge("api_connected", "1 while the watch on the node's pods is current. Absent without the API.")
	s.tracked = gauge("tracked", "Entries in each of the model's tables.", "kind")
	return s
}

// Describe implements prometheus.Collector.
func (s *state) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range s.all {
		out <- desc
	}
}

// Collect implements prometheus.Collector.
func (s *state) Collect(out chan<- prometheus.Metric) {
	var snapshot *report.Snapshot
	sums := newSums()
	for page := range report.Pages(s.snapshot, report.Request{Volumes: true, Certificates: true, Scrape: true, Sizes: true}) {
		if page == nil {
			// A failed scrape alerts; zeros would resolve every alert.
			out <- prometheus.NewInvalidMetric(s.findings, errors.New("the agent is not answering"))
			return
		}
		snapshot = cmp.Or(snapshot, page)
		sums.add(page)
	}
	emit := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	s.collectFindings(snapshot, emit)
	s.collectVolumes(sums, emit)
	s.collectCertificates(sums, emit)
	emit(s.pods, float64(snapshot.Sizes["pods"]))
	for kind, size := range snapshot.Sizes {
		emit(s.tracked, float64(size), kind)
	}
	for _, spot := range snapshot.Blind {
		emit(s.blind, 1, spot.What, spot.Cause, spot.Fix)
	}
	if snapshot.API {
		emit(s.connected, one(snapshot.Connected))
	}
}

type emitter func(desc *prometheus.Desc, value float64, labels ...string)

func (s *state) collectFindings(snapshot *report.Snapshot, emit emitter) {
	counts := map[[2]string]int{}
	since, expiries := series{limit: maxFindingSeries}, series{limit: maxExpirySeries}
	for _, f := range snapshot.Findings {
		counts[[2]string{string(f.Reason), string(f.Severity)}]++
		since.add(f.Since, string(f.Reason), string(f.Cause), string(f.Severity), f.Namespace, f.Pod, f.Container,
			f.Volume, f.Object, f.Workload)
		if f.Expiry != nil {
			expiries.add(f.Expiry.Read, f.Namespace, f.Pod, f.Container, f.Volume, f.Key, "read")
			expiries.add(f.Expiry.Disk, f.Namespace, f.Pod, f.Container, f.Volume, f.Key, "disk")
		}
	}
	for _, description := range api.Catalogue() {
		for _, severity := range []api.Severity{api.Info, api.Warning, api.Critical} {
			labels := [2]string{string(description.Reason), string(severity)}
			emit(s.findings, float64(counts[labels]), labels[:]...)
		}
	}
	since.emit(s.since, emit)
	expiries.emit(s.expiry, emit)
	emit(s.omitted, float64(since.omitted))
}

func (s *state) collectVolumes(sums *sums, emit emitter) {
	underWay := series{limit: maxPendingSeries}
	for _, w := range sums.waiting {
		underWay.add(w.since, w.labels...)
	}
	underWay.emit(s.underWay, emit)
	for _, kind := range layout.VolumeTypes() {
		emit(s.volumes, float64(sums.kinds[string(kind)]), string(kind))
	}
	for _, hop := range api.HopNames() {
		for _, state := range []api.State{api.OK, api.Pending, api.Failed, api.Unknown, api.Unused} {
			labels := [2]string{string(hop), string(state)}
			emit(s.hops, float64(sums.states[labels]), labels[:]...)
		}
	}
}

func (s *state) collectCertificates(sums *sums, emit emitter) {
	inUse := series{limit: maxCertificateSeries}
	for _, c := range sums.worst {
		inUse.add(c.ReadNotAfter, c.Namespace, c.Workload, c.Pod, c.Container, c.Object, c.Key, staleLabel(c))
	}
	for stale, count := range sums.certificates {
		emit(s.certificates, float64(count), stale)
	}
	inUse.emit(s.inUse, emit)
}

// series keeps the earliest time for each of a limited number of label sets.
type series struct {
	limit, omitted int
	times          map[string]time.Time
}

func (s *series) add(t time.Time, labels ...string) {
	for i, label := range labels {
		labels[i] = text.Printable(label[:min(len(label), maxLabelBytes)])
	}
	key := strings.Join(labels, "\n") // Printable leaves no newline in a label
	switch earlier, known := s.times[key]; {
	case t.IsZero() || known && earlier.Before(t):
	case !known && len(s.times) >= s.limit:
		s.omitted++
	case s.times == nil:
		s.times = map[string]time.Time{key: t}
	default:
		s.times[key] = t
	}
}

func (s *series) emit(desc *prometheus.Desc, emit emitter) {
	for key, t := range s.times {
		emit(desc, float64(t.UnixMilli())/1000, strings.Split(key, "\n")...)
	}
}
