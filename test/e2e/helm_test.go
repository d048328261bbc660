//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/chart"
	"github.com/mountsight/mountsight/test/lab"
)

const (
	agentNamespace = "mountsight"
	agentLabel     = "app.kubernetes.io/name=mountsight"
	// pipeline is an account with just the rights that docs/kubectl.md lists.
	pipeline = "pipeline"
)

// gateValues are what the plugin needs. They have hostNetwork because no other
// pod in the lab reaches the API.
var gateValues = []string{
	"--set=image.repository=localhost/mountsight,hostNetwork=true",
	"--set=grace.rearm=2s,grace.reload=" + graceReload.String(),
	"--set=kubectlUsers[0].kind=ServiceAccount,kubectlUsers[0].namespace=kube-system,kubectlUsers[0].name=" + pipeline,
}

var chartValues = append([]string{
	"--set=otel.endpoint=" + otlpEndpoints["http/protobuf"],
	"--set=dashboards.enabled=true,networkPolicy.enabled=true",
}, gateValues...)

// TestFromHelmInstallToAnAnswer follows a user's whole path, step by step.
func TestFromHelmInstallToAnAnswer(t *testing.T) {
	node := ownNode(t, lab.Config{SmallDisk: true})
	s := &scene{Namespace: node.Namespace(t), t: t}
	traces := startCollector(t, node)
	installChart(t, node, chartValues)
	requireLeastPrivilege(t, node)
	plugin := newKubectlPlugin(s)

	// The lab has no operator, so these two are given to Prometheus as files.
	operated, err := chart.Render(t, append([]string{
		"--set=podMonitor.enabled=true,prometheusRule.enabled=true,prometheusRule.grafanaUrl=http://grafana.example",
		"--set=prometheusRule.for.MountsightReloadMissed=3s",
	}, chartValues...)...)
	agenttest.Must(t, err)
	prom := startPrometheus(t, node, jobOfPodMonitor(t, operated), operated)
	native := startPrometheus(t, node, jobOfTheManual(t), operated, "--enable-feature=native-histograms")
	prom.await(`mountsight_tracer_info{job="mountsight", node="lab", tracer!="none"}`)

	healthy := s.deploy(configMapPod("healthy", app("rearm")))
	deaf := s.deployReplicas("deaf", 2, app("watch-dir-key"))
	plugin.expect(0, "wait configmap/deaf --for=read --settle=0", "reached read in 2 pods")

	t.Log("wait passes a healthy application, and only once it has read the change")
	s.Apply(configMap("healthy", data{"key": "new"}), configMap("deaf", data{"key": "new"}))
	plugin.expect(0, "wait configmap/healthy --for=read --timeout=2m", "reached read in 1 pod")
	s.requireSees(healthy, "cat "+keyFile, "new")
	s.awaitLog(healthy, `"new"`)
	plugin.expect(0, "status pod/healthy", "Rollout of volume config", "set a new watch", "read key")
	traces.WaitLine(t, `"Name":"rollout"`, healthy.Name)

	t.Log("it fails a deaf one, and one alert names the workload and a pod")
	plugin.expect(0, "wait configmap/deaf --for=container --timeout=2m", "reached container in 2 pods")
	plugin.expect(1, "wait configmap/deaf --for=read --timeout=2m", "failed: 0 of 2 reached read",
		"ReloadMissed/Notified", "Fix: ")
	plugin.awaitOutput("status -A", "ReloadMissed/Notified", deaf[0].Name, deaf[1].Name)
	fired := prom.awaitAlert("MountsightReloadMissed", "in 2 pod(s) of "+s.Name+"/deaf")
	if l := fired.Labels; l["namespace"] != s.Name || l["workload"] != "deaf" ||
		l["pod"] != deaf[0].Name && l["pod"] != deaf[1].Name {
		t.Errorf("the alert's labels are not the application's: %v", l)
	}
	requireContains(t, fired.Annotations["description"], "See: kubectl mountsight status deployment/deaf -n "+s.Name)
	plugin.expect(0, "status deployment/deaf", "is current in 0 of 2", "wrote configmap/deaf",
		"On disk in 2 pods, read in 0")
	requireContains(t, fired.Annotations["dashboard_url"], "/d/mountsight-drilldown?var-node=lab&var-namespace="+s.Name)
	native.awaitAlert("MountsightReloadMissed", "of "+s.Name+"/deaf")

	t.Log("every dashboard query gets data")
	repair := s.causeRarerFaults()
	prom.requireDashboardData(s.Name, "")
	native.await(`absent(mountsight_rollout_duration_seconds_bucket)`)
	native.requireDashboardData(s.Name, "histogram_quantile")
	requireCleanMetrics(t, prom)
	repair()

	t.Log("the alert resolves after a reload")
	for _, pod := range deaf {
		s.signal(pod, "SIGHUP")
	}
	plugin.expect(0, "wait configmap/deaf --for=read", "reached read in 2 pods")
	prom.await(`absent(ALERTS{alertname="MountsightReloadMissed"})`)

	t.Log("an agent that may not watch ConfigMaps gates them by their digests")
	node.Run(t, chart.Helm(t), "upgrade", "mountsight", chart.Dir(t), "-n", agentNamespace, "--reuse-values",
		"--set=configMaps.watch=false")
	awaitAgents(t, node)
	s.Apply(configMap("healthy", data{"key": "third"}), configMap("deaf", data{"key": "third"}))
	plugin.expect(0, "wait configmap/healthy --timeout=2m", "reached read in 1 pod")
	requireContains(t, s.Logs(healthy.Name, "app"), `"third"`)
	plugin.expect(1, "wait configmap/deaf --timeout=2m", "failed: 0 of 2 reached read", "ReloadMissed/Notified")

	t.Log("a namespace accepts the finding, and audit still lists it, with the word that names nothing")
	node.Run(t, "kubectl", "annotate", "namespace", s.Name, api.IgnoreAnnotation+"=ReloadMissed/Notified,WatchLots")
	plugin.awaitOutput("audit", "accepted ReloadMissed/Notified", "IgnoreUnknown: namespace "+s.Name, "WatchLots")
	plugin.expect(0, "wait configmap/deaf", "accepted")

	t.Log("a deleted pod's history has outlasted the agent's restart")
	s.deletePod(healthy)
	plugin.expect(0, "status pod/healthy", "is not running", "changed in the API", "wrote configmap/healthy",
		"read key")
	plugin.expect(0, "status deployment/deaf", "Ended warning ReloadMissed/Notified")
	s.deploy(configMapPod("healthy", app("rearm")))

	t.Log("without its agent, wait cannot tell")
	requireCleanUninstall(t, node)
	plugin.kubeconfig = node.Kubeconfig() // the pipeline's Role went with the release
	plugin.expect(3, "wait configmap/healthy --for=read --timeout=2s", "cannot tell", "unknown on node lab")

	t.Log("the plain manifest's agent answers from its own network, where it has no API")
	node.Run(t, "kubectl", "apply", "-f", filepath.Join(agenttest.ModuleRoot(t), "deploy", "mountsight.yaml"))
	agenttest.Eventually(t, func() error { // not for Ready: the lab's kubelet cannot probe that network
		_, err := node.Output(
			node.Command("sh", "-c", "kubectl -n "+agentNamespace+" logs daemonset/mountsight | grep msg=ready && "+
				"kubectl -n "+agentNamespace+" get pods -l "+agentLabel+" | grep Running"),
		)
		return err
	})
	plugin.expect(0, "status pod/healthy", "healthy/app")
	plugin.expect(3, "wait configmap/healthy --for=disk --timeout=0", "unknown at disk")
}

func installChart(t *testing.T, node *lab.Node, values []string) {
	node.ImportImage(t, buildImage(t))
	installImported(t, node, values)
}

func buildImage(t *testing.T) (archive string) {
	dist := t.TempDir()
	build := exec.Command("make", "-C", agenttest.ModuleRoot(t), "image", "IMAGE_ARCHS="+runtime.GOARCH, "DIST="+dist)
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("make image: %v\n%s", err, out)
	}
	return filepath.Join(dist, "mountsight-image.tar")
}

func installImported(t *testing.T, node *lab.Node, values []string) {
	node.Run(t, "kubectl", "apply", "-f", filepath.Join(agenttest.ModuleRoot(t), "deploy", "namespace.yaml"))
	install := []string{"install", "mountsight", chart.Dir(t), "-n", agentNamespace}
	notes := node.Run(t, chart.Helm(t), append(install, values...)...)
	awaitAgents(t, node)

	_, doctor, found := strings.Cut(notes, "kubectl exec ")
	if !found {
		t.Fatalf("the notes do not say how to run doctor:\n%s", notes)
	}
	doctor, _, _ = strings.Cut(doctor, "\n")
	report, err := node.Output(node.Command("kubectl", strings.Fields("exec "+doctor)...))
	t.Logf("$ kubectl exec %s\n%s", doctor, report)
	agenttest.Must(t, err)
}

func uninstallChart(t *testing.T, node *lab.Node) {
	node.Run(t, chart.Helm(t), "uninstall", "mountsight", "-n", agentNamespace, "--cascade=foreground", "--wait")
}

// requireCleanUninstall asks the kernel whether the keeper's programs are still attached afterwards.
func requireCleanUninstall(t *testing.T, node *lab.Node) {
	infos := node.Run(t, "sh", "-c", "cat /proc/"+pidOf(t, node, "mountsight-keeper")+"/fdinfo/*")
	links := regexp.MustCompile(`link_id:\s+(\d+)`).FindAllStringSubmatch(infos, -1)
	if len(links) == 0 {
		t.Fatal("the keeper holds no program")
	}
	uninstallChart(t, node)
	agenttest.Eventually(t, func() error {
		for _, match := range links {
			id, _ := strconv.Atoi(match[1]) // it is all digits
			attached, err := link.NewFromID(link.ID(id))
			if err == nil {
				attached.Close()
				return fmt.Errorf("link %d is still attached", id)
			} else if !errors.Is(err, os.ErrNotExist) {
				return err
			}
		}
		return nil
	})
}

func awaitAgents(t *testing.T, node *lab.Node) {
	t.Helper()
	kubectl := func(args string) (string, error) {
		return node.Output(node.Command("kubectl", strings.Fields("-n "+agentNamespace+" "+args)...))
	}
	if _, err := kubectl("rollout status daemonset/mountsight --timeout=10m"); err != nil {
		pods, _ := kubectl("describe pods")
		log, _ := kubectl("logs daemonset/mountsight")
		t.Fatalf("%v\n%s\n%s", err, pods, log)
	}
}

// requireLeastPrivilege asks the kernel, not the pod's spec.
func requireLeastPrivilege(t *testing.T, node *lab.Node) {
	pid := pidOf(t, node, "mountsight")
	const want uint64 = 1<<unix.CAP_BPF | 1<<unix.CAP_PERFMON | 1<<unix.CAP_SYS_PTRACE | 1<<unix.CAP_DAC_READ_SEARCH
	requireContains(t, node.Run(t, "cat", "/proc/"+pid+"/status"), fmt.Sprintf("CapBnd:\t%016x", want),
		"NoNewPrivs:\t1", "Seccomp:\t2")
}

func requireCleanMetrics(t *testing.T, prom *prometheus) {
	metrics, err := prom.fetch("http://127.0.0.1:9753/metrics")
	agenttest.Must(t, err)
	check := exec.Command(agenttest.NeedProgram(t, "promtool"), "check", "metrics")
	check.Stdin = strings.NewReader(string(metrics))
	if out, err := check.CombinedOutput(); err != nil || len(out) > 0 {
		t.Errorf("promtool check metrics: %v\n%s", err, out)
	}
}

// deployReplicas is deploy for a Deployment.
func (s *scene) deployReplicas(name string, replicas int32, command []string) []*corev1.Pod {
	labels := map[string]string{"app": name}
	s.Apply(
		configMap(name, data{"key": "old"}),
		&appsv1.Deployment{ObjectMeta: named(name), Spec: appsv1.DeploymentSpec{
			Replicas: &replicas,
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels},
				Spec:       configMapPod(name, command).Spec,
			},
		}},
	)
	s.Node.Run(s.t, "kubectl", "-n", s.Name, "rollout", "status", "deployment/"+name, "--timeout=90s")
	s.t.Cleanup(func() { s.Node.Run(s.t, "kubectl", "-n", s.Name, "delete", "deployment/"+name) })
	list, err := s.Node.Client.CoreV1().
		Pods(s.Name).
		List(s.t.Context(), metav1.ListOptions{LabelSelector: "app=" + name})
	agenttest.Must(s.t, err)
	var pods []*corev1.Pod
	for _, pod := range list.Items {
		s.awaitLog(&pod, "ready")
		pods = append(pods, &pod)
	}
	return pods
}

// causeRarerFaults gives data to the panels that are empty on a sound node: an
// expiring certificate, a quota call and a failed write.
func (s *scene) causeRarerFaults() (repair func()) {
	s.Apply(secret("tls", data{"key": certificate(s.t, 95*time.Hour, 5*time.Hour)}))
	s.Start(podWith("certificate", fromSecret("tls"), app("read-once")))
	dir := volumeDir(s.deploy(configMapPod("unwritable", app("idle"))), "config")
	s.Node.Run(s.t, "xfs_io", "-c", "chproj 1048577", dir)
	s.Node.Run(s.t, "chattr", "+i", dir)
	s.Apply(configMap("unwritable", data{"key": "new"}))
	repair = sync.OnceFunc(func() { s.Node.Run(s.t, "chattr", "-i", dir) })
	s.t.Cleanup(repair)
	return repair
}
