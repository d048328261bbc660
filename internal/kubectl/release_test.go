package kubectl

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/mountsight/mountsight/internal/kubectl/agents"
	"github.com/mountsight/mountsight/internal/kubectl/gate"
	"github.com/mountsight/mountsight/internal/kubectl/status"
	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/fake"
)

func TestAWorkloadStandsForItsOwnPods(t *testing.T) {
	c := fake.NewCluster(t, Run)
	web := c.AddWeb(fake.RolledOut)
	c.AddWebPod("web-a", "new", fake.OK)
	c.AddReplica("another", "n1", fake.OK, fake.Missed)
	c.Run("wait deployment.apps/web --timeout=0", gate.ExitReached, "reached read in 1 pod")
	c.Run("wait deploy/web cm/app --timeout=0", gate.ExitNotReached, "another/main")

	spec := &web.Spec.Template.Spec
	extra := &corev1.SecretEnvSource{
		LocalObjectReference: corev1.LocalObjectReference{Name: "extra"},
		Optional:             new(true),
	}
	spec.Containers[0].EnvFrom = []corev1.EnvFromSource{{SecretRef: extra}}
	c.Run("wait deploy web --timeout=0", gate.ExitReached)
	extra.Optional = nil
	c.Run("wait deploy web --timeout=0", gate.ExitError, "get secret/extra in namespace shop")

	spec.Volumes, spec.Containers[0].EnvFrom = nil, nil
	c.Run("wait deploy/web --timeout=0", gate.ExitCannotTell, "no ConfigMap or Secret is used by deployment/web")
	c.Forbidden = []string{fake.WebPath}
	c.Run("wait deploy/web", gate.ExitError, "get deployment/web in namespace shop")
}

func TestPodsThatAreLeavingAreNotBlamed(t *testing.T) {
	c := fake.NewCluster(t, Run)
	web := c.AddWeb(fake.RollingOut)
	old, _ := c.AddWebPod("web-old", "old", fake.Stale)
	staying, _ := c.AddWebPod("web-new", "new", fake.OK)
	const waits = "timed out after 0s: 1 of 2 reached read; waiting for deployment/web, which is replacing its pods"
	if out := c.Run("wait cm/app --timeout=0", gate.ExitNotReached, waits); strings.Contains(out, fake.Stale.Reason) {
		t.Errorf("it blames the old pod:\n%s", out)
	}
	c.Forbidden = []string{fake.WebPath}
	c.Run("wait cm/app --timeout=0", gate.ExitNotReached, waits)
	c.Forbidden = nil

	old.Spec.Volumes = nil // as when each version of the ConfigMap has a name of its own
	c.Run("wait deploy/web --timeout=0", gate.ExitNotReached,
		"deployment/web is rolling out: 1 old replicas are pending termination")
	web.Status.Conditions = []appsv1.DeploymentCondition{
		{Type: appsv1.DeploymentProgressing, Reason: "ProgressDeadlineExceeded"},
	}
	c.Run("wait deploy/web --timeout=0", gate.ExitNotReached, "failed:", "progress deadline")
	web.Status = fake.RolledOut
	c.Run("wait deploy/web --timeout=0", gate.ExitNotReached, "pod web-old of deployment/web does not use")

	old.Spec.Volumes = fake.Pod("", "").Spec.Volumes
	// The rollout ends between the list of pods and the look at the Deployment.
	c.Run("wait cm/app --timeout=0", gate.ExitNotReached, waits)

	old.Labels, old.OwnerReferences = staying.Labels, staying.OwnerReferences
	c.Run("wait cm/app --timeout=0", gate.ExitNotReached, "failed:",
		"Run: kubectl -n shop rollout restart deployment/web")
}

func TestAnUnusedObjectIsSaidFirst(t *testing.T) {
	c := fake.NewCluster(t, Run)
	c.AddWebPod("web-a", "new", fake.OK)
	c.Others["/api/v1/namespaces/shop/secrets/spare"] = &corev1.Secret{}
	for flags, code := range map[string]int{"": gate.ExitCannotTell, "--allow-unused": gate.ExitReached} {
		if out := c.Run("wait cm/app secret/spare --timeout=0 "+flags, code); !strings.HasPrefix(
			out, "unused: no live pod uses secret/spare\n",
		) {
			t.Errorf("%q:\n%s", flags, out)
		}
	}
	c.Run("wait secret/spare --timeout=0 --allow-unused", gate.ExitCannotTell)

	var result gate.Result
	if err := json.Unmarshal(
		[]byte(c.Run("wait cm/app secret/spare --timeout=0 -o json", gate.ExitCannotTell)), &result,
	); err != nil {
		t.Fatal(err)
	}
	app, spare := result.Items[0], result.Items[1]
	if result.State != api.Unknown || app.State != api.OK || app.Namespace != "shop" || app.ResourceVersion != "7" ||
		len(app.Containers) != 1 || spare.State != api.Unused || spare.Containers == nil {
		t.Errorf("got %+v", result)
	}
}

func TestAnAcceptedFindingIsShown(t *testing.T) {
	c := fake.NewCluster(t, Run)
	accepted := fake.Stale
	accepted.Accepted = true
	c.AddWebPod("web-a", "new", accepted)
	c.Run("wait cm/app --timeout=0", gate.ExitReached, "accepted by mountsight.io/ignore: web-a/main",
		fake.Stale.Reason)
}

func TestTheFilesOfNoObjectAreNoAnswer(t *testing.T) {
	c := fake.NewCluster(t, Run)
	_, d := c.AddWebPod("web-a", "new", fake.OK)
	labels := *d
	labels.ObjectVersion = api.ObjectVersion{}
	c.Answers["node-web-a"] = agents.Answer{Deliveries: []api.Delivery{labels, *d}}
	c.Run("wait cm/app --timeout=0", gate.ExitReached)
}

func TestASecretOfAnInitContainer(t *testing.T) {
	c := fake.NewCluster(t, Run)
	pod, mounted := c.AddWebPod("web-a", "new", fake.OK)
	from := corev1.EnvFromSource{
		SecretRef: &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "db"}},
	}
	pod.Spec.InitContainers = []corev1.Container{{Name: "init", EnvFrom: []corev1.EnvFromSource{from}}}
	pod.Status.InitContainerStatuses = []corev1.ContainerStatus{
		{Name: "init", State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}}},
	}
	c.AddWeb(fake.RolledOut).Spec.Template.Spec = pod.Spec
	c.Others["/api/v1/namespaces/shop/secrets/db"] = &corev1.Secret{}
	says := func(state api.State) {
		taken := *mounted
		taken.Container, taken.Volume, taken.Env = "init", "", true
		taken.ObjectVersion, taken.Hops = api.ObjectVersion{Object: "secret/db"}, status.EveryHop(api.Unused, "")
		taken.Hops.Container.State = state
		c.Answers["node-web-a"] = agents.Answer{Deliveries: []api.Delivery{*mounted, taken}}
	}
	says(api.Unused)
	c.Run("wait deploy/web --timeout=0", gate.ExitReached, "unused in 1 of 1 container")
	says(api.Unknown)
	c.Run("wait deploy/web --timeout=0", gate.ExitCannotTell, "web-a/init")
	for _, flag := range []string{"--ignore-env", "--for=disk"} {
		c.Run("wait deploy/web --timeout=0 "+flag, gate.ExitReached, "left out: pods use secret/db only as environment")
	}
}

func TestBadManifestsAreNamedAndNeverQuoted(t *testing.T) {
	c := fake.NewCluster(t, Run)
	const configMap = "apiVersion: v1\nkind: ConfigMap\nmetadata: "
	file := filepath.Join(t.TempDir(), "bad.yaml")
	write := func(content string) {
		if err := os.WriteFile(file, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	for content, want := range map[string]string{
		configMap + "{name: app}\n---\nkind: Secret\nstringData:\n  a: b\n canary: [": "document 2: at its line 3",
		"apiVersion: v1\nkind: Secret\nstringData: {password: *canary}":               "document 1: it is not",
		"metadata: {name: tls}\nstringData: {password: canary}":                       `"tls" lacks a kind`,
		"apiVersion: v1\nkind: Secrett\nmetadata: {name: tls}\ndata: {a: canary}": `"tls" has the unknown kind ` +
			`"Secrett"`,
		"apiVersion: v1\nkind: Secret\ndata: {a: canary}": "the Secret has no name",
		"canary":        "document 1: it is not",
		"# only this\n": "has no ConfigMap",
	} {
		write(content)
		var out strings.Builder
		code := Run(t.Context(), []string{"wait", "-f", file, "--kubeconfig", c.Kubeconfig}, &out, &out)
		if got := out.String(); code != gate.ExitError || !strings.Contains(got, file) ||
			!strings.Contains(got, want) ||
			strings.Contains(got, "canary") {
			t.Errorf("%q: exit %d, want %q:\n%s", content, code, want, got)
		}
	}
	c.Run("wait -f /no/such/file.yaml", gate.ExitError, "/no/such/file.yaml")
	write(configMap + "{namespace: bank, name: a}")
	c.Run("wait -n shop -f "+file, gate.ExitError, "configmap/a in namespace bank, and -n says shop")
}
