//go:build e2e

package e2e

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"text/tabwriter"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/chart"
	"github.com/mountsight/mountsight/test/lab"
)

var confirmedChange = flag.Bool("confirmed-change", false, "run TestConfirmedChange, a row of make bench")

// allowSync gives the pipeline the right that --sync needs, in the scene's namespace.
func (k *kubectlPlugin) allowSync() {
	k.kubectl("create", "role", "sync", "--verb=patch", "--resource=pods")
	k.kubectl("create", "rolebinding", "sync", "--role=sync", "--serviceaccount=kube-system:"+pipeline)
}

// helmRelease gates a real release: good, bad, and rolled back.
func helmRelease(k *kubectlPlugin) func() {
	dir := k.t.TempDir()
	k.write(dir+"/Chart.yaml", "apiVersion: v2\nname: store\nversion: 1.0.0\n")
	helm := func(args ...string) string { return k.Node.Run(k.t, chart.Helm(k.t), append(args, "-n", k.Name)...) }
	// It opens its file late, and exits on a bad one.
	program := "sleep $DELAY; read v <" + keyFile + `; [ "$v" != bad ] || exit 7; exec ` + strings.Join(
		app("watch-dir"),
		" ",
	)
	render := func(value, delay string) string {
		pod := podWith("store", fromSecret("store"), shell(program))
		pod.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "DELAY", Value: delay}}
		return k.write(dir+"/templates/store.yaml", k.yamlOf(secret("store", data{"key": value}), deploymentOf(pod, 2)))
	}
	installed := func() string {
		return "wait --timeout=2m -f " + k.write(
			filepath.Join(k.t.TempDir(), "release.yaml"),
			helm("get", "manifest", "store"),
		)
	}
	render("first", "0")
	helm("install", "store", dir, "--wait")
	k.t.Cleanup(func() { k.kubectl("delete", "deployments,jobs", "--all") })
	k.allowSync()
	return func() {
		k.t.Log("good, while kubectl debug holds the old file")
		k.debug("app=store")
		k.expect(1, "wait --timeout=0 -f "+render("good", "0"), "differs from the manifest in key key")
		helm("upgrade", "store", dir)
		out := k.expect(0, installed()+" --sync", "ok: 2 of 2 reached read")
		requireContains(k.t, k.kubectl("logs", "deployment/store", "-c", "app"), `"good"`)
		// The lab's kubelet syncs so often that it can come first.
		if strings.Contains(out, "asked the kubelet") {
			requireContains(k.t, k.kubectl("get", "pods", "-o", "yaml"), "mountsight.io/sync")
		}
		if sets := strings.Fields(k.kubectl("get", "replicasets", "-o", "name")); len(sets) != 1 {
			k.t.Errorf("the sync started a rollout: %s", sets)
		}

		k.t.Log("bad: the rollout ends, and the new pods exit 6 s after their start")
		render("bad", "6")
		helm("upgrade", "store", dir)
		check := podWith("check", fromSecret("store"), shell("sleep 3; grep -q good "+keyFile)).Spec
		check.RestartPolicy = corev1.RestartPolicyNever
		k.Apply(&batchv1.Job{ObjectMeta: named("check"), Spec: batchv1.JobSpec{
			BackoffLimit: new(int32(0)), Template: corev1.PodTemplateSpec{Spec: check},
		}})
		k.expect(1, "wait --timeout=2m deployment/store", "failed:", "exited with code 7, after 2 restarts")
		k.expect(1, "wait --timeout=0 job/check", "failed:", "BackoffLimitExceeded", "exited with code 1")

		k.t.Log("rolled back")
		helm("rollback", "store")
		k.expect(0, installed()+" --sync", "ok: 2 of 2 reached read")
		k.kubectl("rollout", "status", "deployment/store", "--timeout=5s")
	}
}

// debug starts an ephemeral container that reads the key once, in one of the pods.
func (s *scene) debug(selector string) {
	pods := s.Node.Client.CoreV1().Pods(s.Name)
	list, err := pods.List(s.t.Context(), metav1.ListOptions{LabelSelector: selector})
	agenttest.Must(s.t, err)
	pod := &list.Items[0]
	pod.Spec.EphemeralContainers = []corev1.EphemeralContainer{
		{EphemeralContainerCommon: corev1.EphemeralContainerCommon(container("debugger", app("read-once")))},
	}
	_, err = pods.UpdateEphemeralContainers(s.t.Context(), pod.Name, pod, metav1.UpdateOptions{})
	agenttest.Must(s.t, err)
	s.AwaitPod(pod, "run the debugger", func() bool {
		debuggers := pod.Status.EphemeralContainerStatuses
		return len(debuggers) > 0 && debuggers[0].State.Running != nil
	})
	s.awaitLogOf(pod, "debugger", "ready")
}

// TestConfirmedChange measures from kubectl apply to exit 0, for 20 pods on the kubelet's default sync period.
func TestConfirmedChange(t *testing.T) {
	if !*confirmedChange {
		t.Skip("make bench runs it")
	}
	node := ownNode(t, lab.Config{Env: []string{"LAB_SYNC=1m"}})
	k := newKubectlPlugin(&scene{Namespace: node.Namespace(t), t: t})
	installChart(t, node, gateValues)
	k.allowSync()
	k.Apply(configMap("web", data{"key": "first"}))
	k.rollOut(deploymentOf(configMapPod("web", app("watch-dir")), 20))
	k.expect(0, "wait deployment/web")

	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	defer table.Flush()
	fmt.Fprintln(table, "MEASURE\tRESULT\tTARGET\t")
	changes := 0
	measure := func(how string, target time.Duration, confirm func(file string)) {
		changes++
		file, start := k.manifest(configMap("web", data{"key": fmt.Sprint(changes)})), time.Now()
		k.kubectl("apply", "--server-side", "--force-conflicts", "-f", file)
		confirm(file)
		took, verdict := time.Since(start), "none\t"
		if target > 0 {
			verdict = fmt.Sprintf("%s\t%s", target, map[bool]string{true: "met", false: "MISSED"}[took <= target])
		}
		fmt.Fprintf(table, "Confirmed change in 20 pods, %s\t%.1f s\t%s\n", how, took.Seconds(), verdict)
	}
	const reached = "ok: 20 of 20 reached read"
	measure("by the kubelet's timer", 0, func(file string) { k.expect(0, "wait -f "+file, reached) })
	for range 3 {
		measure("with --sync", 3*time.Second, func(file string) { k.expect(0, "wait --sync -f "+file, reached) })
	}
	measure("by rollout restart and rollout status", 0, func(string) {
		k.kubectl("rollout", "restart", "deployment/web")
		k.kubectl("rollout", "status", "deployment/web", "--timeout=10m")
	})
}
