package deploy_test

import (
	"io/fs"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/yaml"

	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/chart"
)

const (
	withImage  = "--set=image.repository=localhost/mountsight"
	everything = "--values=testdata/everything.yaml"
)

func render(t *testing.T, args ...string) chart.Objects {
	t.Helper()
	// Opening the chart's files makes go test's cache depend on them.
	agenttest.Must(t, fs.WalkDir(os.DirFS("."), ".", func(_ string, _ fs.DirEntry, err error) error { return err }))
	objects, err := chart.Render(t, args...)
	agenttest.Must(t, err)
	return objects
}

func agentPod(t *testing.T, objects chart.Objects) corev1.PodTemplateSpec {
	t.Helper()
	var daemonSet appsv1.DaemonSet
	agenttest.Must(t, yaml.UnmarshalStrict(objects["DaemonSet"], &daemonSet))
	return daemonSet.Spec.Template
}

func permissions(t *testing.T, objects chart.Objects) string {
	var all []string
	for _, rule := range chart.Decode[rbacv1.ClusterRole](t, objects, "ClusterRole").Rules {
		for _, resource := range rule.Resources {
			all = append(all, resource+":"+strings.Join(rule.Verbs, ","))
		}
	}
	return strings.Join(all, " ")
}

func expect[Value any](t *testing.T, what string, got, want Value) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func TestDefaultsGrantTheLeast(t *testing.T) {
	objects := render(t, withImage)
	expect(t, "kinds", slices.Sorted(maps.Keys(objects)),
		[]string{"ClusterRole", "ClusterRoleBinding", "DaemonSet", "Keeper", "PriorityClass", "ServiceAccount"})
	expect(t, "permissions", permissions(t, objects),
		"pods:list,watch namespaces:list,watch configmaps:list,watch csinodes:list,watch events:list")

	pod := agentPod(t, objects).Spec
	agent := pod.Containers[0]
	expect(t, "security context", *agent.SecurityContext, corev1.SecurityContext{
		Privileged: new(false), AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
		Capabilities: &corev1.Capabilities{
			Drop: []corev1.Capability{"ALL"},
			Add:  []corev1.Capability{"BPF", "PERFMON", "SYS_PTRACE", "DAC_READ_SEARCH"},
		},
	})
	var hostPaths []string
	for i, volume := range pod.Volumes {
		hostPaths = append(hostPaths, volume.HostPath.Path)
		expect(t, volume.Name+" is read-only", agent.VolumeMounts[i].ReadOnly, volume.Name != "state")
	}
	expect(t, "host paths", hostPaths, []string{"/var/lib/kubelet", "/etc", "/var/log", "/var/lib/mountsight"})
	expect(t, "host network", pod.HostNetwork, false)
	expect(t, "memory limit", agent.Resources.Limits.Memory().String(), "256Mi")
}

func TestNoTracerNeedsNoBPF(t *testing.T) {
	pod := agentPod(t, render(t, withImage, "--set=tracer=none,stateDir=")).Spec
	expect(t, "capabilities", pod.Containers[0].SecurityContext.Capabilities.Add,
		[]corev1.Capability{"SYS_PTRACE", "DAC_READ_SEARCH"})
	expect(t, "volumes", len(pod.Volumes), 3)
}

func TestNoWatchNeedsNoRightToConfigMaps(t *testing.T) {
	expect(t, "permissions", permissions(t, render(t, withImage, "--set=configMaps.watch=false")),
		"pods:list,watch namespaces:list,watch csinodes:list,watch events:list")
}

func TestValuesReachTheAgent(t *testing.T) {
	digest := "sha256:" + strings.Repeat("a", 64)
	objects := render(t, everything, "--set=image.digest="+digest)
	expect(
		t,
		"permissions",
		permissions(t, objects),
		"pods:list,watch namespaces:list,watch configmaps:list,watch secrets:list,watch csinodes:list,watch "+
			"events:list,create",
	)
	pod := agentPod(t, objects)
	agent := pod.Spec.Containers[0]
	for _, arg := range []string{
		"--kubelet.root=/var/lib/k0s/kubelet", "--secrets.compare", "--csi.probe", "--events", "--grace.reload=90s",
		"--grace.sync=3m", "--web.listen-address=:19753", "--api.listen-address=127.0.0.1:19754", "--web.config.file=/web/config.yaml",
	} {
		expect(t, "has "+arg, slices.Contains(agent.Args, arg), true)
	}
	expect(t, "image", agent.Image, "localhost/mountsight@"+digest)
	expect(t, "root in the container", agent.VolumeMounts[0].MountPath, "/var/lib/k0s/kubelet")
	expect(t, "root on the node", pod.Spec.Volumes[0].HostPath.Path, "/var/lib/k0s/kubelet")
	expect(t, "API port", agent.Ports[1], corev1.ContainerPort{Name: "api", ContainerPort: 19754})
	expect(t, "variables", agent.Env[1:], []corev1.EnvVar{
		{Name: "OTEL_EXPORTER_OTLP_ENDPOINT", Value: "http://collector.example:4317"},
		{Name: "OTEL_EXPORTER_OTLP_PROTOCOL", Value: "grpc"},
		{Name: "OTEL_SERVICE_NAME", Value: "agents"},
	})
	expect(t, "labels", pod.Labels, map[string]string{
		"app.kubernetes.io/name": "mountsight", "app.kubernetes.io/instance": "mountsight", "team": "platform",
	})

	var policy networkingv1.NetworkPolicy
	agenttest.Must(t, yaml.UnmarshalStrict(objects["NetworkPolicy"], &policy))
	expect(t, "policy types", policy.Spec.PolicyTypes, []networkingv1.PolicyType{"Ingress", "Egress"})
	expect(t, "peers", len(policy.Spec.Ingress[0].From), 1)
}

func TestChartCarriesTheShippedAlertsAndDashboards(t *testing.T) {
	objects := render(t, withImage, "--set=prometheusRule.enabled=true,dashboards.enabled=true")
	expect(t, "rules", chart.Decode[struct{ Spec ruleFile }](t, objects, "PrometheusRule").Spec, shippedRules(t))

	dashboards := chart.Decode[corev1.ConfigMap](t, objects, "ConfigMap")
	expect(t, "sidecar's label", dashboards.Labels["grafana_dashboard"], "1")
	expect(t, "dashboards", len(dashboards.Data), 2)
	for name, content := range dashboards.Data {
		expect(t, name, strings.TrimSpace(content) == strings.TrimSpace(read(t, "../dashboards/"+name)), true)
	}
}

func TestValuesTuneTheAlerts(t *testing.T) {
	alerts := chart.Decode[struct{ Spec ruleFile }](t, render(t, everything), "PrometheusRule").Spec.alerts()
	expect(t, "disabled alert", alerts["MountsightWatchLost"], rule{})
	expect(t, "job", alerts["MountsightAgentDown"].Expr, `up{job="agents"} == 0`)
	missed := alerts["MountsightReloadMissed"]
	expect(t, "durations", []string{missed.For, missed.KeepFiringFor}, []string{"1h", "1h"})
	expect(t, "labels", missed.Labels, map[string]string{"severity": "{{ $labels.severity }}", "team": "platform"})
	expect(t, "runbook", missed.Annotations["runbook_url"], "https://wiki.example/runbooks#reloadmissed")
}

func TestBadValuesAreNamed(t *testing.T) {
	for set, want := range map[string]string{
		"image.repository=":                   "no image is published",
		"image.repository=localhost/agent:v1": "repository",
		"kubeletRoot=var/lib/kubelet":         "kubeletRoot",
		"tracer=kprobe":                       "tracer",
		"grace.sync=0s":                       "sync",
		"grace.reload=5":                      "reload",
		"secret.compare=true":                 "secret",
		"otel.endpoint=collector:4317":        "endpoint",
		"prometheusRule.enabled=true,prometheusRule.disabled={WatchLost}": `"WatchLost", which is not one of`,
	} {
		if _, err := chart.Render(t, withImage, "--set="+set); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", set, err, want)
		}
	}
}
