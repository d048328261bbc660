package main

import (
	"fmt"
	"strings"

	"github.com/grafana/grafana-foundation-sdk/go/cog"
	"github.com/grafana/grafana-foundation-sdk/go/common"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
	"github.com/grafana/grafana-foundation-sdk/go/prometheus"
	"github.com/grafana/grafana-foundation-sdk/go/stat"
	"github.com/grafana/grafana-foundation-sdk/go/table"
	"github.com/grafana/grafana-foundation-sdk/go/timeseries"
	"github.com/grafana/grafana-foundation-sdk/go/units"
)

// Panel widths, of Grafana's 24 columns.
const (
	sixth = 4
	third = 8
	half  = 12
	full  = 24
)

const runbooks = "https://github.com/mountsight/mountsight/blob/main/docs/runbooks.md"

func query(expr string) *prometheus.DataqueryBuilder {
	return prometheus.NewDataqueryBuilder().Datasource(datasource).RefId("A").Expr(expr)
}

// counter is a number that should be 0, and takes the colour when it is not.
func counter(title, description, colour, expr string) panel {
	return stat.NewPanelBuilder().Title(title).Description(description).Datasource(datasource).
		Span(sixth).Height(4).Unit(units.Short).Decimals(0).Orientation(common.VizOrientationAuto).
		ReduceOptions(common.NewReduceDataOptionsBuilder().Calcs([]string{"lastNotNull"})).
		Thresholds(dashboard.NewThresholdsConfigBuilder().Mode(dashboard.ThresholdsModeAbsolute).
			Steps([]dashboard.Threshold{{Color: "green"}, {Color: colour, Value: new(1.0)}})).
		WithTarget(query(expr).Instant())
}

func graph(width uint32, title, description, unit, legend, expr string) *timeseries.PanelBuilder {
	p := emptyGraph(width, title, description, unit).WithTarget(query(expr).Range().LegendFormat(legend))
	if unit == units.Short {
		// These are counts. Unstacked, equal ones would hide each other.
		p.Decimals(0).Stacking(common.NewStackingConfigBuilder().Mode(common.StackingModeNormal))
	}
	return p
}

func emptyGraph(width uint32, title, description, unit string) *timeseries.PanelBuilder {
	return timeseries.NewPanelBuilder().Title(title).Description(description).Datasource(datasource).
		Span(width).Height(8).Unit(unit).Min(0).FillOpacity(10).
		Tooltip(common.NewVizTooltipOptionsBuilder().Mode(common.TooltipDisplayModeMulti).
			Sort(common.SortOrderDescending)).
		Legend(common.NewVizLegendOptionsBuilder().ShowLegend(true).
			DisplayMode(common.LegendDisplayModeList).Placement(common.LegendPlacementBottom))
}

// latencies is one graph for each hop. matchers is empty or starts with a comma.
func latencies(matchers string) []panel {
	var panels []panel
	for _, hop := range []struct{ name, description string }{
		{"disk", "How long changes took to reach the node's disk. Up to about 90 s is the kubelet's normal pace."},
		{"container", "How long changes took to show in the container's mount."},
		{"read", "How long it took until a container opened the new file."},
	} {
		p := emptyGraph(third, "Latency: "+hop.name,
			hop.description+" A dot is one rollout, and links its trace if exemplars are stored.", units.Seconds).
			ShowPoints(common.VisibilityModeAlways)
			// rollouts are rare, so lines are short
		for _, percentile := range []int{50, 99} {
			name := fmt.Sprint("p", percentile)
			// A Prometheus that scrapes native histograms has no _bucket series.
			p.WithTarget(query(fmt.Sprintf(
				`histogram_quantile(0.%[1]d, sum(rate(%[2]s%[3]s))) or `+
					`histogram_quantile(0.%[1]d, sum by (le) (rate(%[2]s_bucket%[3]s)))`,
				percentile, "mountsight_rollout_duration_seconds",
				fmt.Sprintf("{hop=%q%s}[$__rate_interval]", hop.name, matchers),
			)).Range().RefId(name).LegendFormat(name).Exemplar(percentile == 99))
		}
		panels = append(panels, p)
	}
	return panels
}

// organize is the options of Grafana's transformation of that name.
type organize struct {
	Exclude map[string]bool   `json:"excludeByName"`
	Order   map[string]int    `json:"indexByName"`
	Rename  map[string]string `json:"renameByName"`
}

// listing is a table of an instant query's labels, in order, and then its value.
func listing(title, description, valueName, unit, expr string, labels ...string) *table.PanelBuilder {
	columns := organize{
		map[string]bool{"Time": true},
		map[string]int{"Value": len(labels)},
		map[string]string{"Value": valueName, "pod_owner": "workload"},
	}
	for i, label := range labels {
		columns.Order[label] = i
	}
	return table.NewPanelBuilder().Title(title).Description(description).Datasource(datasource).
		Span(full).Height(9).Filterable(true).
		WithTarget(query(expr).Instant().Format(prometheus.PromQueryFormatTable)).
		WithTransformation(dashboard.DataTransformerConfig{Id: "organize", Options: columns}).
		OverrideByName(valueName, []dashboard.DynamicConfigValue{{Id: "unit", Value: unit}})
}

type link struct {
	Title string `json:"title"`
	URL   string `json:"url"`
}

func linkTo(title, url string) []dashboard.DynamicConfigValue {
	return []dashboard.DynamicConfigValue{{Id: "links", Value: []link{{title, url}}}}
}

// drillBy links a cell to the drill-down for its value.
func drillBy(label string) []dashboard.DynamicConfigValue {
	return linkTo("Drill down",
		"/d/"+drilldownUID+"?var-"+label+"=${__value.raw}&${datasource:queryparam}&${__url_time_range}")
}

// findingsTable lists findings, oldest first.
func findingsTable(title, description, matchers string) panel {
	const labels = "severity, reason, cause, namespace, pod, container, volume, object, node"
	return listing(
		title,
		description+" kubectl mountsight status has the evidence and the remedy.",
		"age",
		units.Seconds,
		fmt.Sprintf(`topk(500, time() - min by (%s) (mountsight_finding_since_timestamp_seconds{%s}))`, labels, matchers),
		strings.Split(labels, ", ")...).
		SortBy([]cog.Builder[common.TableSortByFieldState]{common.NewTableSortByFieldStateBuilder().DisplayName("age").Desc(true)}).
		OverrideByName("reason", linkTo("Runbook", runbooks+"#${__value.raw}")).
		OverrideByName("namespace", drillBy("namespace")).
		OverrideByName("node", drillBy("node"))
}
