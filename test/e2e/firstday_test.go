//go:build e2e

package e2e

import (
	cryptorand "crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountsight/mountsight/internal/view/audit"
	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/lab"
)

// firstDayCase starts its pods, and returns what to do once the chart is installed.
type firstDayCase func(*kubectlPlugin) (then func())

// TestFirstDay installs the chart beside pods that are already running, and gives its agent no right to Secrets.
func TestFirstDay(t *testing.T) {
	node := sharedNode(t)
	plugin := newKubectlPlugin(&scene{Namespace: node.Namespace(t), t: t})
	recipes := node.Namespace(t)
	all := map[string]firstDayCase{
		"audit": auditOfOlderPods, "secrets": secretsOnTheDefaults, "rollout": releaseWithARollout,
		"certificates": certificatesOfOlderPods, "helm": helmRelease,
		"recipes": func(k *kubectlPlugin) func() { k.Namespace = recipes.For(k.t); return gateRecipes(k) },
	}
	installed := make(chan struct{})
	var starting, running sync.WaitGroup
	starting.Add(len(all))
	for name, start := range all {
		running.Go(func() {
			started := sync.OnceFunc(starting.Done)
			defer started()
			t.Run(name, func(t *testing.T) {
				defer started()
				own := *plugin
				own.scene = &scene{Namespace: node.Namespace(t), t: t}
				then := start(&own)
				started()
				<-installed
				then()
			})
		})
	}
	starting.Wait()
	func() {
		defer close(installed)
		gate := "--set=kubectlUsers[1].kind=ServiceAccount,kubectlUsers[1].name=mountsight-gate,kubectlUsers[1].namespace="
		installChart(t, node, append(slices.Clone(gateValues), gate+recipes.Name, "--set=log.level=debug"))
	}()
	t.Cleanup(func() { uninstallChart(t, node) })
	running.Wait()
}

func deploymentOf(pod *corev1.Pod, replicas int32) *appsv1.Deployment {
	labels := map[string]string{"app": pod.Name}
	return &appsv1.Deployment{ObjectMeta: named(pod.Name), Spec: appsv1.DeploymentSpec{
		Replicas: &replicas,
		Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: labels, Annotations: pod.Annotations},
			Spec:       pod.Spec,
		},
	}}
}

func (s *scene) kubectl(args ...string) string {
	s.t.Helper()
	return s.Node.Run(s.t, "kubectl", append([]string{"-n", s.Name}, args...)...)
}

func (s *scene) rollOut(deployments ...*appsv1.Deployment) {
	s.t.Helper()
	for _, d := range deployments {
		s.Apply(d)
	}
	s.t.Cleanup(func() { s.kubectl("delete", "deployments", "--all") })
	for _, d := range deployments {
		s.kubectl("rollout", "status", "deployment/"+d.Name, "--timeout=120s")
	}
}

// withVariables takes an object as variables, and mounts nothing.
func withVariables(name string, from corev1.EnvFromSource) *corev1.Pod {
	pod := configMapPod(name, app("idle"))
	pod.Spec.Volumes, pod.Spec.Containers[0].VolumeMounts = nil, nil
	pod.Spec.Containers[0].EnvFrom = []corev1.EnvFromSource{from}
	return pod
}

func variablesOfConfigMap(name string) corev1.EnvFromSource {
	return corev1.EnvFromSource{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: ref(name)}}
}

func variablesOfSecret(name string) corev1.EnvFromSource {
	return corev1.EnvFromSource{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: ref(name)}}
}

// requireAudit waits for "CURRENT ONCHANGE" of each workload's container "app".
func (k *kubectlPlugin) requireAudit(want map[string]string) {
	k.t.Helper()
	k.awaitAudit(func(items []audit.Item) error {
		got := map[string]string{}
		for _, item := range items {
			if item.Container == "app" {
				got[item.Workload] = fmt.Sprint(item.Current, " ", item.OnChange)
			}
		}
		if !maps.Equal(got, want) {
			return fmt.Errorf("got %v, want %v", got, want)
		}
		return nil
	})
}

func auditOfOlderPods(k *kubectlPlugin) func() {
	k.setSource("app", "old")
	mounting := func(mode string) *corev1.Pod { return podWith(mode, fromConfigMap("app"), app(mode)) }
	copied := podWith("init-copy", fromConfigMap("app"), []string{"app", "--file", "/shared/key"})
	copied.Spec.InitContainers = []corev1.Container{container("init", []string{"cp", keyFile, "/shared/key"})}
	addVolume(copied, "shared", corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})
	copied.Spec.InitContainers[0].VolumeMounts = copied.Spec.Containers[0].VolumeMounts
	copied.Spec.Containers[0].VolumeMounts = copied.Spec.Containers[0].VolumeMounts[1:]
	k.Start(mounting("watch-dir"), mounting("poll-stat"), mounting("poll-link"), mounting("read-once"), copied,
		withSubPath(mounting("poll")), withVariables("env", variablesOfConfigMap("app")))
	return func() {
		k.requireAudit(map[string]string{
			"pod/watch-dir": "yes watches",
			"pod/poll-stat": "yes watches",
			"pod/poll-link": "yes broken",
			"pod/read-once": "yes restart",
			"pod/init-copy": "yes restart",
			"pod/poll":      "yes restart",
			"pod/env":       "yes restart",
		})
		k.expect(0, "audit", "Stale now: 0 of 7 workloads. Would miss the next change: 5 more.")

		k.t.Log("an edit that changes no data passes")
		k.kubectl("annotate", "configmap/app", "edited=yes")
		k.expect(0, "wait configmap/app --timeout=1m")

		k.t.Log("the audit was right")
		k.setSource("app", "new")
		k.awaitAudit(func(items []audit.Item) error {
			for _, item := range items {
				follows := item.Workload == "pod/watch-dir" || item.Workload == "pod/poll-stat"
				reloaded := item.Current == api.Current && item.OnChange == api.Reloads
				if item.Container == "app" && (follows != reloaded || !follows && item.Current == api.Current) {
					return fmt.Errorf("%s is %s", item.Workload, item.Current)
				}
			}
			return nil
		})
		k.expect(0, "audit", "stale: configmap/app in pod/env")
	}
}

func secretsOnTheDefaults(k *kubectlPlugin) func() {
	values := []string{"canary-" + cryptorand.Text(), "canary-" + cryptorand.Text()}
	setAll := func(value string) {
		for _, name := range []string{"followed", "missed", "variables", "accepted"} {
			k.Apply(secret(name, data{"key": value}))
		}
	}
	setAll(values[0])
	follower := podWith("follower", fromSecret("followed"), app("watch-dir"))
	accepting := withSubPath(podWith("accepting", fromSecret("accepted"), app("read-once")))
	accepting.Annotations = data{api.IgnoreAnnotation: "SubPathStale"}
	k.Start(follower, accepting, podWith("deaf", fromSecret("missed"), app("watch-dir-key")))
	k.rollOut(deploymentOf(withVariables("worker", variablesOfSecret("variables")), 1))
	return func() {
		outputs := []string{
			k.expect(0, "wait secret/followed secret/missed secret/variables", "ok: 3 of 3 reached read"),
		}
		setAll(values[1])
		outputs = append(outputs, k.expect(0, "wait secret/followed --timeout=1m", "reached read in 1 pod"))
		k.awaitLog(follower, values[1])
		outputs = append(outputs,
			k.expect(1, "wait secret/missed --timeout=1m", "failed:", "ReloadMissed"),
			k.expect(0, "wait secret/accepted --timeout=1m", "accepted", api.IgnoreAnnotation),
			k.expect(1, "wait deployment/worker --timeout=1m", "failed:", "rollout restart deployment/worker"))
		k.kubectl("rollout", "restart", "deployment/worker")
		outputs = append(outputs, k.expect(0, "wait secret/variables --timeout=90s", "reached read in 1 pod"))

		outputs = append(outputs, k.holdersOfCanaries(values)...)
		for _, command := range []string{
			"audit", "certs", "status secret/missed", "status pod/deaf", "status deployment/worker",
			"wait secret/missed --timeout=0",
		} {
			for _, format := range []string{"table", "json"} {
				_, out := k.run(command + " -o " + format)
				outputs = append(outputs, out)
			}
		}
		k.requireNoValue(values, outputs)
	}
}

// holdersOfCanaries has what holders and fix print when they find both values, and when one is given by mistake.
func (k *kubectlPlugin) holdersOfCanaries(values []string) (outputs []string) {
	k.kubectl("create", "role", "search", "--verb=list",
		"--resource=secrets,configmaps,deployments,statefulsets,daemonsets,jobs,cronjobs")
	k.kubectl("create", "rolebinding", "search", "--role=search", "--serviceaccount=kube-system:"+pipeline)
	k.Apply(secret("forgotten", data{"url": "postgres://app:" + values[0] + "@db"}))
	old := k.t.TempDir() + "/old"
	k.write(old, values[0]+"\n")
	query := " secret/missed --key=key --old-value-file="
	k.awaitOutput("holders"+query+old, "secret/forgotten")
	for _, format := range []string{" -o table", " -o json"} {
		outputs = append(outputs,
			k.expect(1, "holders"+query+old+format, "pod/deaf", "pod/accepting", "secret/forgotten"),
			k.expect(1, "holders"+query+old+format+" -A --timeout=1s", "you may not list"),
			k.expect(0, "fix"+query+old+format, "secret/forgotten"))
	}
	_, mistake := k.run("holders" + query + values[0])
	return append(outputs, mistake)
}

// requireNoValue looks in the outputs, and in every route and the log of the agent.
func (k *kubectlPlugin) requireNoValue(values, outputs []string) {
	k.t.Helper()
	pages := []string{":9753/metrics"}
	for _, route := range []string{
		api.FindingsPath, api.VolumesPath, api.DeliveriesPath, api.CertificatesPath, api.HistoryPath,
	} {
		pages = append(pages, ":9754"+route)
	}
	for _, page := range pages {
		outputs = append(outputs, k.Node.Run(k.t, "busybox", "wget", "-qO-", "http://127.0.0.1"+page))
	}
	all := strings.Join(
		outputs, "\n") + k.Node.Run(k.t, "kubectl", "-n", agentNamespace, "logs", "daemonset/mountsight")
	requireContains(k.t, all, "secret/missed")
	for _, value := range values {
		for _, form := range disguises(value) {
			if strings.Contains(all, form) {
				k.t.Errorf("the Secret's value appears as %s", form)
			}
		}
	}
}

// releaseWithARollout changes a ConfigMap together with a checksum annotation, as a Helm chart does.
func releaseWithARollout(k *kubectlPlugin) func() {
	version := func(value string) (*corev1.ConfigMap, *appsv1.Deployment) {
		pod := withSubPath(configMapPod("shop", app("read-once")))
		pod.Spec.Containers[0].EnvFrom = []corev1.EnvFromSource{variablesOfConfigMap("shop")}
		pod.Annotations = data{"checksum/config": value}
		d := deploymentOf(pod, 2)
		d.Spec.MinReadySeconds = 5 // so that the old pods outlive their findings' graces
		return configMap("shop", data{"key": value}), d
	}
	config, deployment := version("old")
	k.Apply(config)
	k.rollOut(deployment)
	return func() {
		config, deployment = version("new")
		file := k.manifest(config, deployment)
		k.kubectl("apply", "--server-side", "--force-conflicts", "-f", file)
		out := k.expect(0, "wait -f "+file+" --timeout=2m", "deployment/shop is rolling out", "reached read in 2 pods")
		if strings.Contains(out, "failed") {
			k.t.Error("it blamed the pods that were leaving")
		}
		pods, err := k.Node.Client.CoreV1().Pods(k.Name).List(k.t.Context(), metav1.ListOptions{})
		agenttest.Must(k.t, err)
		for _, pod := range pods.Items {
			if pod.Status.Phase == corev1.PodRunning {
				k.requireSees(&pod, "echo -n $key; cat "+keyFile, "newnew")
			}
		}
	}
}

// certificatesOfOlderPods runs nginx, and takes the truth from its handshake.
func certificatesOfOlderPods(k *kubectlPlugin) func() {
	const tls = "listen 127.0.0.1:8080 ssl; ssl_certificate /config/tls.crt; ssl_certificate_key /config/tls.key"
	config := strings.Replace(nginxConfig("return 200"), "listen 127.0.0.1:8080", tls, 1)
	trials := map[string]*programTrial{}
	var pods []*corev1.Pod
	for name, sidecar := range map[string]string{"early": "", "late": "", "reloaded": onSwap(hangUp)} {
		row := programRow{
			program: nginxProgram,
			command: writeFile("/tmp/conf", config) + runNginx + "/tmp/conf",
			sidecar: sidecar,
			ask:     askHandshake,
		}
		pod := row.pod(k.scene)
		pod.Name, pod.Spec.Volumes[0].VolumeSource = name, fromSecret(name)
		k.Apply(secret(name, markedKeyPair(k.t, firstVersion)))
		trials[name] = &programTrial{kubectlPlugin: *k, row: row, on: labNode{k.Node}, pod: pod}
		pods = append(pods, pod)
	}
	k.Start(pods...)
	k.awaitLogOf(trials["reloaded"].pod, "sidecar", "Watches established")
	renew := func(name string) {
		trials[name].served()
		pair := markedKeyPair(k.t, firstVersion+1)
		k.Apply(secret(name, pair))
		agenttest.Within(k.t, lab.Patience, func() error {
			if k.Exec(name, "cat /config/tls.crt") != pair["tls.crt"] {
				return errors.New("the certificate is not on disk")
			}
			return nil
		})
	}
	renew("early")
	return func() {
		renew("late")
		renew("reloaded")
		awaitItems(k, "certs", func(items []api.Certificate) error {
			items = slices.DeleteFunc(items, func(c api.Certificate) bool { return c.Container != "app" })
			for _, c := range items {
				stale := trials[c.Pod].served() == firstVersion
				if c.Stale != stale || stale == (c.Pod == "reloaded") ||
					c.ReadNotAfter.IsZero() != (c.Pod == "early") ||
					c.Object != "secret/"+c.Pod ||
					c.Key != "tls.crt" ||
					c.DiskNotAfter.IsZero() {
					return fmt.Errorf("pod %s serves a stale certificate: %v", c.Pod, stale)
				}
			}
			if len(items) != len(trials) {
				return errors.New("want one for each pod")
			}
			return nil
		})
		k.expect(0, "certs", "Stale: 2 of")
		if out := k.expect(0, "certs --stale", "pod/early", "pod/late"); strings.Contains(out, "pod/reloaded") {
			k.t.Error("--stale lists a current one")
		}
	}
}
