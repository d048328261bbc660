//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"

	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/chart"
)

func (s *scene) yamlOf(objects ...runtime.Object) (documents string) {
	s.t.Helper()
	for _, object := range objects {
		kinds, _, err := scheme.Scheme.ObjectKinds(object)
		agenttest.Must(s.t, err)
		object.GetObjectKind().SetGroupVersionKind(kinds[0])
		document, err := yaml.Marshal(object)
		agenttest.Must(s.t, err)
		documents += "---\n" + string(document)
	}
	return documents
}

func (s *scene) write(path, content string) string {
	s.t.Helper()
	agenttest.Must(s.t, os.MkdirAll(filepath.Dir(path), 0o755))
	agenttest.Must(s.t, os.WriteFile(path, []byte(content), 0o644))
	return path
}

func (s *scene) manifest(objects ...runtime.Object) string {
	s.t.Helper()
	return s.write(filepath.Join(s.t.TempDir(), "release.yaml"), s.yamlOf(objects...))
}

func (s *scene) recipePath(name string) string {
	return filepath.Join(agenttest.ModuleRoot(s.t), "deploy", "recipes", name)
}

// recipe has the lab's image, and the node's network, which alone reaches the API here.
func (s *scene) recipe(name string) string {
	content, err := os.ReadFile(s.recipePath(name))
	agenttest.Must(s.t, err)
	const policy = "      restartPolicy: Never\n"
	return strings.NewReplacer("REGISTRY", "localhost", policy, policy+"      hostNetwork: true\n").
		Replace(string(content))
}

// gateRecipes runs each file of deploy/recipes, with only the rights of its rbac.yaml.
func gateRecipes(k *kubectlPlugin) func() {
	dir := k.t.TempDir()
	k.write(dir+"/Chart.yaml", "apiVersion: v2\nname: shop\nversion: 1.0.0\n")
	for _, name := range []string{"rbac.yaml", "rbac-sync.yaml", "helm-hook.yaml"} {
		k.write(dir+"/templates/"+name, k.recipe(name))
	}
	// The application follows "key", and has "frozen" by subPath.
	pod := podWith("web", fromSecret("web"), app("watch-dir"))
	mounts := &pod.Spec.Containers[0].VolumeMounts
	*mounts = append(*mounts, corev1.VolumeMount{Name: "config", MountPath: "/frozen", SubPath: "frozen"})
	helm := func(verb, key, frozen string) error {
		k.write(dir+"/templates/web.yaml",
			k.yamlOf(secret("web", data{"key": key, "frozen": frozen}), deploymentOf(pod, 1)))
		_, err := k.Node.Output(k.Node.Command(chart.Helm(k.t), verb, "shop", dir, "-n", k.Name))
		return err
	}
	agenttest.Must(k.t, helm("install", "old", "old"))
	k.t.Cleanup(func() { k.kubectl("delete", "deployments,jobs", "--all") })
	k.kubectl("rollout", "status", "deployment/web", "--timeout=120s")
	return func() {
		agenttest.Must(k.t, helm("upgrade", "new", "old"))
		requireContains(k.t, k.kubectl("logs", "deployment/web"), `"new"`)

		// Argo CD applies a hook as it is, and waits for the Job.
		k.kubectl("apply", "-f", k.write(filepath.Join(k.t.TempDir(), "hook.yaml"), k.recipe("argocd-postsync.yaml")))
		k.kubectl("wait", "job/mountsight-gate", "--for=condition=Complete", "--timeout=90s")
		requireContains(k.t, k.kubectl("logs", "job/mountsight-gate"), "secret/web", "reached read in 1 pod")

		// The hook replaces that Job of the same name, and goes once it has passed.
		if _, err := k.Node.Output(k.Node.Command(chart.Helm(k.t), "rollback", "shop", "-n", k.Name)); err != nil {
			k.t.Fatalf("%v\n%s", err, k.kubectl("logs", "job/mountsight-gate"))
		}
		if left := k.kubectl("get", "jobs", "-o", "name"); left != "" {
			k.t.Errorf("the rollback was not gated, and left %s", left)
		}

		if err := helm("upgrade", "new", "new"); err == nil {
			k.t.Error("the upgrade passed, with a stale subPath")
		}
		requireContains(k.t, k.kubectl("logs", "job/mountsight-gate"), "failed:")

		var out strings.Builder
		step := k.command(&out, &out, "sh", "-c", `cd "$0" && "$@"`, dir, k.recipePath("ci-step.sh"), "-f",
			"templates/web.yaml", "--token", strings.TrimSpace(k.kubectl("create", "token", "mountsight-gate")))
		code := k.exit(step)
		answer, err := os.ReadFile(dir + "/mountsight.json")
		if code != 1 || err != nil || !strings.Contains(string(answer), `"state": "failed"`) {
			k.t.Errorf("the CI step exited %d: %s%s", code, &out, answer)
		}
	}
}
