package metrics

import (
	"fmt"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/mountsight/mountsight/internal/report"
	"github.com/mountsight/mountsight/internal/rules/finding"
	"github.com/mountsight/mountsight/pkg/api"
)

func TestPerFindingSeriesMergeAndAreCapped(t *testing.T) {
	snapshot := &report.Snapshot{}
	add := func(pod string, severity api.Severity, since int64) {
		snapshot.Findings = append(
			snapshot.Findings,
			finding.Finding{
				Finding: api.Finding{Reason: api.WatchLost, Severity: severity, Pod: pod, Since: time.Unix(since, 0)},
			},
		)
	}
	add("bad\n\xff", api.Critical, 20)
	add("bad\n\xff", api.Critical, 10)
	for i := range maxFindingSeries + 4 {
		add(fmt.Sprint("pod", i), api.Info, 30)
	}
	registry := New(func(report.Request) *report.Snapshot { return snapshot }).Registry
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	values := map[string][]float64{}
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			values[family.GetName()] = append(values[family.GetName()], metric.GetGauge().GetValue())
		}
	}
	if since := values["mountsight_finding_since_timestamp_seconds"]; len(since) != maxFindingSeries ||
		since[0] != 10 ||
		values["mountsight_findings_omitted"][0] != 5 {
		t.Errorf("%d series, the first at %v; omitted %v", len(since), since[0], values["mountsight_findings_omitted"])
	}
	if problems, err := testutil.GatherAndLint(registry); err != nil || len(problems) > 0 {
		t.Errorf("lint: %v %v", problems, err)
	}
}

func TestScrapeFailsWhenTheAgentHangs(t *testing.T) {
	if _, err := New(func(report.Request) *report.Snapshot { return nil }).Registry.Gather(); err == nil {
		t.Error("a hung agent looks healthy")
	}
}

func TestOnlyOldContentWaitsAtAHop(t *testing.T) {
	ok, since := api.Hop{State: api.OK}, time.Unix(10, 0)
	sums := newSums()
	for pod, read := range map[string]api.Hop{
		"behind":   {State: api.Pending, Since: since},
		"starting": {State: api.Pending, Since: since, Unsettled: true},
		"failed":   {State: api.Failed, Since: since},
		"doubted":  {State: api.OK, Doubt: "it is older than the agent"},
	} {
		sums.noteWait(&api.Volume{Pod: pod, Hops: api.Hops{Disk: ok, Container: ok, Read: read}})
	}
	if len(sums.waiting) != 1 || fmt.Sprint(sums.waiting[0].labels) != "[ behind   read]" {
		t.Errorf("waiting: %v", sums.waiting)
	}
}
