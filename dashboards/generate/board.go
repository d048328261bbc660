package main

import (
	"github.com/grafana/grafana-foundation-sdk/go/cog"
	"github.com/grafana/grafana-foundation-sdk/go/common"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
)

const (
	overviewUID  = "mountsight-overview"
	drilldownUID = "mountsight-drilldown"
	tag          = "mountsight"
)

var datasource = common.DataSourceRef{Type: new("prometheus"), Uid: new("${datasource}")}

type board struct {
	uid, title, description string
	variables               []variable
	sections                []section
}

// variable chooses among the values that a label has in a metric.
type variable struct{ label, metric string }

type section struct {
	title  string
	panels []panel
}

type panel = cog.Builder[dashboard.Panel]

//nolint:staticcheck // Its successor, schema v2, loads only in the newest Grafana.
func (b board) build() (dashboard.Dashboard, error) {
	builder := dashboard.NewDashboardBuilder(b.title).Uid(b.uid).Description(b.description).Tags([]string{tag}).
		Time("now-3h", "now").Refresh("1m").Tooltip(dashboard.DashboardCursorSyncCrosshair).
		Link(dashboard.NewDashboardLinkBuilder(tag).Type(dashboard.DashboardLinkTypeDashboards).Tags([]string{tag}).KeepTime(true).IncludeVars(true)).
		WithVariable(dashboard.NewDatasourceVariableBuilder("datasource").Label("Data source").Type("prometheus"))
	for _, v := range b.variables {
		choice := dashboard.NewQueryVariableBuilder(v.label).Datasource(datasource).
			Query(dashboard.StringOrMap{String: new("label_values(" + v.metric + ", " + v.label + ")")}).
			Refresh(dashboard.VariableRefreshOnTimeRangeChanged).Sort(dashboard.VariableSortAlphabeticalAsc).
			Multi(true).IncludeAll(true).
			Current(dashboard.VariableOption{
				Text:  dashboard.StringOrArrayOfString{String: new("All")},
				Value: dashboard.StringOrArrayOfString{String: new("$__all")},
			})
		// All namespaces must match a finding that has none. All jobs are ours only.
		if v.label != "job" {
			choice.AllValue(".*")
		}
		builder.WithVariable(choice)
	}
	for _, s := range b.sections {
		builder.WithRow(dashboard.NewRowBuilder(s.title))
		for _, p := range s.panels {
			builder.WithPanel(p)
		}
	}
	built, err := builder.Build()
	for i := range built.Links {
		built.Links[i].Placement = nil // the builder's default hides a link in a menu
	}
	for i := range built.Templating.List {
		v := &built.Templating.List[i]
		v.Auto, v.AutoMin, v.AutoCount = nil, nil, nil // the builder's defaults, which only an interval has
	}
	for i, p := range built.Panels {
		if id := uint32(i + 1); p.Panel != nil {
			p.Panel.Id = &id
		} else {
			p.RowPanel.Id = id
		}
	}
	return built, err
}
