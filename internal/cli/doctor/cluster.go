package doctor

import (
	"context"
	"log/slog"
	"strings"

	"github.com/mountsight/mountsight/internal/agent"
	"github.com/mountsight/mountsight/internal/source/kube"
)

func cluster(ctx context.Context, config agent.Config) []Check {
	const name = "Kubernetes API"
	if config.REST == nil {
		return []Check{
			{
				Note,
				name,
				"not configured, so the disk is not compared with ConfigMaps or Secrets",
				"set --node.name, and --kubeconfig outside a pod",
			},
		}
	}
	client, err := kube.New(kube.Config{REST: config.REST, Node: config.Node, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		return []Check{{Fail, name, err.Error(), "check --kubeconfig"}}
	}
	checks := []Check{{OK, name, "reached " + config.REST.Host, ""}}
	for _, need := range []struct {
		wanted                 bool
		group, resource, verbs string
		use                    string
	}{
		{true, "", "pods", "list watch", "finds the node's pods"},
		{!config.SkipConfigMaps, "", "configmaps", "list watch", "compares ConfigMap volumes"},
		{config.CompareSecrets, "", "secrets", "list watch", "compares Secret volumes"},
		{true, "", "namespaces", "list watch", "reads their ignore annotations"},
		{true, "storage.k8s.io", "csinodes", "list watch", "checks CSI registration"},
		{true, "", "events", "list", "quotes the kubelet's FailedMount events"},
		{config.Events, "", "events", "create", "posts findings on pods"},
	} {
		if !need.wanted {
			continue
		}
		check := Check{OK, "RBAC " + need.resource, need.verbs + ": " + need.use, ""}
		for verb := range strings.FieldsSeq(need.verbs) {
			allowed, err := client.Can(ctx, verb, need.group, need.resource)
			if err != nil {
				return []Check{
					{
						Fail,
						name,
						err.Error(),
						"check the address, the credentials and any NetworkPolicy; " +
							"the agent runs meanwhile, with unknown disk hops",
					},
				}
			} else if !allowed {
				check.Status, check.Detail = Fail, "may not "+verb+", which "+need.use
				check.Fix = "grant " + strings.ReplaceAll(need.verbs, " ",
					" and ") + " on " + need.resource + " in the agent's ClusterRole"
			}
		}
		checks = append(checks, check)
	}
	return checks
}
