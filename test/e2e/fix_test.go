//go:build e2e

package e2e

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/mountsight/mountsight/internal/view/remedy"
	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/chart"
	"github.com/mountsight/mountsight/test/lab"
)

var fixRestarts = flag.Bool("fix-restarts", false, "run TestPodsThatFixRestarts, a row of make bench")

// newFixer has a kubelet that syncs nothing by itself, and a pipeline with the rights that docs/fix.md lists.
func newFixer(t *testing.T) *kubectlPlugin {
	node := ownNode(t, lab.Config{Env: []string{"LAB_SYNC=10m"}})
	k := newKubectlPlugin(&scene{Namespace: node.Namespace(t), t: t})
	installChart(t, node, gateValues)
	for name, rights := range map[string]string{
		"patch": "pods,deployments", "create": "pods/exec,pods/eviction", "get": "pods/exec,statefulsets",
		"list": "poddisruptionbudgets",
	} {
		k.kubectl("create", "role", name, "--verb="+name, "--resource="+rights)
		k.kubectl("create", "rolebinding", name, "--role="+name, "--serviceaccount=kube-system:"+pipeline)
	}
	t.Cleanup(func() { k.kubectl("delete", "deployments", "--all") })
	return k
}

// usersOfOneObject are a watcher, a program with a reload command, one with variables, and one that never reads.
func usersOfOneObject() []*corev1.Pod {
	reloading := podWith("reloading", fromConfigMap("app"), app("read-once"))
	reloading.Annotations = data{api.ReloadAnnotation: "app=kill -HUP 1"}
	return []*corev1.Pod{
		podWith("watching", fromConfigMap("app"), app("watch-dir")), reloading,
		withVariables("variables", variablesOfConfigMap("app")), podWith("idle", fromConfigMap("app"), app("idle")),
	}
}

// steps runs fix, and has the actions of each workload.
func (k *kubectlPlugin) steps(args string) map[string]string {
	k.t.Helper()
	var out, progress strings.Builder
	got := k.exit(k.command(&out, &progress, "kubectl", strings.Fields("mountsight fix -o json "+args)...))
	var result struct{ Items []remedy.Step }
	if err := json.Unmarshal([]byte(out.String()), &result); err != nil || got != 0 {
		k.t.Fatalf("fix %s: exit %d:\n%s%s", args, got, &progress, &out)
	}
	k.t.Logf("$ kubectl mountsight fix %s\n%s", args, &progress)
	actions := map[string]string{}
	for _, step := range result.Items {
		name := strings.TrimPrefix(step.Workload, "deployment/")
		actions[name] = strings.TrimSpace(actions[name] + " " + string(step.Action))
	}
	return actions
}

// replacedSince counts the pods of an earlier list that have gone or are going.
func (s *scene) replacedSince(before []string) (replaced int) {
	now := strings.Join(s.livePods(), " ")
	for _, uid := range before {
		if !strings.Contains(now, uid) {
			replaced++
		}
	}
	return replaced
}

func (s *scene) livePods() []string {
	const template = `{{range .items}}{{if not .metadata.deletionTimestamp}}{{.metadata.uid}} {{end}}{{end}}`
	return strings.Fields(s.kubectl("get", "pods", "-o", "go-template="+template))
}

func TestFixAHelmRelease(t *testing.T) {
	k, dir := newFixer(t), t.TempDir()
	k.write(dir+"/Chart.yaml", "apiVersion: v2\nname: shop\nversion: 1.0.0\n")
	helm := func(verb, value string) {
		objects := []runtime.Object{configMap("app", data{"key": value})}
		for _, pod := range usersOfOneObject() {
			objects = append(objects, deploymentOf(pod, 1))
		}
		k.write(dir+"/templates/all.yaml", k.yamlOf(objects...))
		k.Node.Run(t, chart.Helm(t), verb, "shop", dir, "-n", k.Name, "--wait")
	}
	helm("install", "old")
	// The kubelet syncs a pod again in the seconds after its start, which would bring the upgrade by itself.
	k.expect(0, "wait configmap/app --settle=10s")
	before := k.livePods()
	helm("upgrade", "new")

	planned := data{"idle": "sync", "reloading": "sync", "variables": "restart", "watching": "sync"}
	agenttest.Within(t, lab.Patience, func() error {
		if got := k.steps(""); !maps.Equal(got, planned) {
			return fmt.Errorf("planned %v, want %v", got, planned)
		}
		return nil
	})
	k.expect(0, "fix", "3 to sync, 0 to reload, 1 to restart", "rollout restart deployment/variables")
	k.expect(1, "audit configmap/app --exit-code")
	planned["reloading"] = "sync reload"
	if done := k.steps("--yes --timeout=1m"); !maps.Equal(done, planned) {
		t.Errorf("did %v, want %v", done, planned)
	}
	for _, name := range []string{"watching", "reloading"} {
		requireContains(t, k.kubectl("logs", "deployment/"+name), `"new"`)
	}
	requireContains(t, k.kubectl("exec", "deployment/variables", "--", "env"), "key=new")
	if again := k.steps("--yes"); len(again) > 0 || k.replacedSince(before) != 1 {
		t.Errorf("a second run did %v, and %d pods were replaced", again, k.replacedSince(before))
	}
	k.expect(0, "audit configmap/app --exit-code")
}

// TestPodsThatFixRestarts is a row of make bench. A disruption budget has the stale pods go by eviction.
func TestPodsThatFixRestarts(t *testing.T) {
	if !*fixRestarts {
		t.Skip("make bench runs it")
	}
	const replicas = 4
	k := newFixer(t)
	k.Apply(configMap("app", data{"key": "old"}))
	for _, pod := range usersOfOneObject() {
		k.rollOut(deploymentOf(pod, replicas))
	}
	k.kubectl("create", "pdb", "variables", "--selector=app=variables", "--max-unavailable=0")
	k.expect(0, "wait configmap/app --settle=0")
	before := k.livePods()
	k.Apply(configMap("app", data{"key": "new"}))
	k.expect(1, "wait deployment/variables")
	k.expect(1, "fix deployment/variables --yes --timeout=2s", "a disruption budget does not allow")
	if k.replacedSince(before) > 0 {
		t.Fatal("a pod went against its budget")
	}
	k.kubectl("patch", "pdb", "variables", "-p", `{"spec":{"maxUnavailable":1}}`)

	start := time.Now()
	k.steps("--yes")
	fmt.Printf("Pods restarted by fix, of %d that use the object\t%d in %.0f s\n", len(before), k.replacedSince(before),
		time.Since(start).Seconds())
	before, start = k.livePods(), time.Now()
	k.kubectl("rollout", "restart", "deployments")
	k.kubectl("rollout", "status", "deployments", "--timeout=10m")
	fmt.Printf(
		"Pods restarted by restarting every user\t%d in %.0f s\n",
		k.replacedSince(before),
		time.Since(start).Seconds(),
	)
}
