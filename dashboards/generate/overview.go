package main

import (
	"slices"

	"github.com/grafana/grafana-foundation-sdk/go/units"
)

func overview() board {
	return board{
		uid:         overviewUID,
		title:       "mountsight / Cluster",
		description: "Do ConfigMap and Secret changes reach the running processes?",
		variables:   []variable{{"job", "mountsight_build_info"}},
		sections: slices.Concat([]section{faults()}, threeJobs(`job=~"$job"`), []section{
			{
				"All findings",
				[]panel{
					counter("Critical", "Findings of severity critical.", "red",
						`sum(mountsight_findings{job=~"$job", severity="critical"})`),
					counter("Warning", "Findings of severity warning.", "orange",
						`sum(mountsight_findings{job=~"$job", severity="warning"})`),
					counter("Pending hops", "Changes that are on their way. This is not a fault.", "blue",
						`sum(mountsight_hops{job=~"$job", state="pending"})`),
					counter("Not listed",
						"Findings beyond an agent's limit on series. They are in no table and no alert.", "orange",
						`sum(mountsight_findings_omitted{job=~"$job"})`),
					counter("Agents down", "Agents that Prometheus cannot scrape. Nothing is known about their nodes.",
						"red", `sum(1 - up{job=~"$job"})`),
					counter("Agents without eBPF", "Agents whose tracer could not be attached. They see no reads.",
						"orange", `sum(mountsight_tracer_degraded{job=~"$job"})`),
					findingsTable("Findings", "The 500 oldest findings above info.", `job=~"$job", severity!="info"`),
					graph(half, "Findings by reason", "Findings above info, for the reasons that have any.",
						units.Short, "{{reason}}",
						`sum by (reason) (mountsight_findings{job=~"$job", severity!="info"}) > 0`),
					graph(half, "Hops that are not ok",
						"Unknown means no evidence, as for a Secret that is not compared.", units.Short,
						"{{hop}} {{state}}",
						`sum by (hop, state) (mountsight_hops{job=~"$job", state=~"pending|failed|unknown"})`),
				},
			},
			{
				"Rollouts",
				append(
					latencies(`, job=~"$job"`),
					graph(full, "Volume updates", "Token renewals count as projected, a sidecar's as emptydir.",
						units.OpsPerSecond, "{{volume_type}}",
						`sum by (volume_type) (rate(mountsight_swaps_total{job=~"$job"}[$__rate_interval]))`),
				),
			},
			{
				"Agents",
				[]panel{
					graph(third, "Agents by tracer", "fentry costs other processes least; none sees least.",
						units.Short, "{{tracer}}", `sum by (tracer) (mountsight_tracer_info{job=~"$job"})`),
					graph(third, "Events lost", "After a loss the agent scans again, and what it missed is unknown.",
						units.OpsPerSecond, "{{source}}",
						`sum by (source) (rate(mountsight_events_dropped_total{job=~"$job"}[$__rate_interval]))`),
					graph(third, "Agents cut off from the API", "Their disk hops are unknown.", units.Short, "agents",
						`sum(1 - mountsight_api_connected{job=~"$job"})`),
					graph(
						third,
						"API requests",
						"All the agents' load on the API server.",
						units.RequestsPerSecond,
						"{{verb}} {{resource}} {{code}}",
						`sum by (verb, resource, code) (rate(mountsight_api_requests_total{job=~"$job"}[$__rate_interval]))`,
					),
					graph(third, "Memory", "Resident memory of the five largest agents.", units.BytesIEC, "{{node}}",
						`topk(5, process_resident_memory_bytes{job=~"$job"})`),
					graph(third, "CPU", "Share of one core, for the five busiest agents.", units.PercentUnit,
						"{{node}}", `topk(5, rate(process_cpu_seconds_total{job=~"$job"}[$__rate_interval]))`),
					graph(half, "Agents that would miss events in a restart",
						"No keeper holds their BPF programs. That is every agent if keeper.enabled is off.",
						units.Short, "agents", `sum(1 - mountsight_tracer_kept{job=~"$job"})`),
					graph(half, "Checkpoint age",
						"The five oldest, by each node's clock. An idle agent saves every four minutes.",
						units.Seconds, "{{node}}",
						`topk(5, time() - (mountsight_checkpoint_timestamp_seconds{job=~"$job"} > 0))`),
				},
			},
		}),
	}
}
