package main

import "github.com/grafana/grafana-foundation-sdk/go/units"

func drilldown() board {
	const inScope = `namespace=~"$namespace", node=~"$node"`
	nodeRate := func(labels, metric string) string {
		return "sum by (" + labels + ") (rate(" + metric + `{node=~"$node"}[$__rate_interval]))`
	}
	return board{
		uid:         drilldownUID,
		title:       "mountsight / Namespace and node",
		description: "The findings of a namespace or a node, and what the node's kubelet and processes did.",
		variables: []variable{
			{"namespace", "mountsight_finding_since_timestamp_seconds"},
			{"node", "mountsight_build_info"},
		},
		sections: append(threeJobs(inScope), []section{
			{
				"Findings",
				[]panel{
					findingsTable("Findings", "The 500 oldest, with those of severity info.", inScope),
					graph(
						full,
						"History",
						"When each kind of finding held.",
						units.Short,
						"{{namespace}} {{reason}}/{{cause}}",
						`count by (namespace, reason, cause) (mountsight_finding_since_timestamp_seconds{`+inScope+`})`,
					),
					listing(
						"Expiring credentials",
						"Time left for the copy that a container last read, and for the copy on disk.",
						"time left",
						units.Seconds,
						`min by (namespace, pod, container, volume, key, copy) (mountsight_credential_expiry_timestamp_seconds{`+inScope+`}) - time()`,
						"namespace",
						"pod",
						"container",
						"volume",
						"key",
						"copy",
					).Height(6),
				},
			},
			{
				"Rollouts on the node, in all namespaces",
				append(
					latencies(`, node=~"$node"`),
					graph(third, "Volume updates", "By the kubelet or a sidecar.", units.OpsPerSecond,
						"{{volume_type}}", nodeRate("volume_type", "mountsight_swaps_total")),
					graph(third, "Failed writes", "Steps of the kubelet's write that failed. Empty until one does.",
						units.OpsPerSecond, "{{step}} {{errno}}",
						nodeRate("step, errno", "mountsight_write_errors_total")),
					graph(third, "Watch re-arms", "What processes did after an update ended their file watch.",
						units.OpsPerSecond, "{{result}}", nodeRate("result", "mountsight_watch_rearms_total")),
				),
			},
			{
				"The node",
				[]panel{
					graph(half, "Volumes", "The volumes that the agent follows.", units.Short, "{{volume_type}}",
						`sum by (volume_type) (mountsight_volumes{node=~"$node"})`),
					graph(half, "Hops", "The state of each hop. Unused ones are left out.", units.Short,
						"{{hop}} {{state}}", `sum by (hop, state) (mountsight_hops{node=~"$node", state!="unused"})`),
					graph(half, "Quota operations",
						"Project-quota calls for pod directories. Empty without quota monitoring.", units.OpsPerSecond,
						"{{operation}} {{result}}", nodeRate("operation, result", "mountsight_quota_operations_total")),
					graph(half, "Events", "Facts that reached the agent.", units.OpsPerSecond, "{{source}}",
						nodeRate("source", "mountsight_events_total")),
				},
			},
		}...),
	}
}
