package main

import (
	"fmt"
	"strings"

	"github.com/grafana/grafana-foundation-sdk/go/units"
)

// behind are the reasons that mean a container has old content now.
const behind = "VolumeStale|WriteFailed|MountDetached|SubPathStale|EnvStale|ReloadMissed|CopyStale"

// threeJobs is on each dashboard: what audit, wait and certs say.
func threeJobs(scope string) []section {
	table := func(title, description, value, unit, expr, labels string) []panel {
		return []panel{
			listing(title, description, value, unit, fmt.Sprintf(expr, labels, scope), strings.Split(labels, ", ")...).
				Height(6).OverrideByName("namespace", drillBy("namespace")),
		}
	}
	return []section{
		{"Stale workloads", table("Workloads that have old content",
			"Info is by design or accepted. An object file/NAME is a volume that the kubelet does not write. "+
				"Secrets in env show only in kubectl mountsight audit.", "pods", units.Short,
			`topk(500, count by (%[1]s) (group by (%[1]s, pod) `+
				`(mountsight_finding_since_timestamp_seconds{%[2]s, reason=~"`+behind+`"})))`,
			"namespace, pod_owner, object, reason, cause, severity")},
		{
			"Deliveries under way",
			table("Changes that are on their way",
				"The longest wait among the pods. Up to about 90 s at disk is the kubelet's normal pace.", "waited",
				units.Seconds,
				`topk(500, time() - min by (%s) (mountsight_delivery_pending_since_timestamp_seconds{%s}))`,
				"namespace, object, volume, hop"),
		},
		{"Certificates in use", table("Certificates that containers have read",
			"A stale one has been renewed on disk. See kubectl mountsight certs.", "time left", units.Seconds,
			`bottomk(500, min by (%s) (mountsight_certificate_in_use_expiry_timestamp_seconds{%s}) - time())`,
			"namespace, pod_owner, object, key, stale")},
	}
}
