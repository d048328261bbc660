package kubectl

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/mountsight/mountsight/pkg/api"
)

func TestAWorkloadStandsForItsOwnPods(t *testing.T) {
	c := newTestCluster(t, Run)
	web := c.addWeb(rolledOut)
	c.addWebPod("web-a", "new", hopOK)
	c.addReplica("another", "n1", hopOK, hopMissed)
	c.run("wait deployment.apps/web --timeout=0", exitReached, "reached read in 1 pod")
	c.run("wait deploy/web cm/app --timeout=0", exitNotReached, "another/main")

	spec := &web.Spec.Template.Spec
	extra := &corev1.SecretEnvSource{
		LocalObjectReference: corev1.LocalObjectReference{Name: "extra"},
		Optional:             new(true),
	}
	spec.Containers[0].EnvFrom = []corev1.EnvFromSource{{SecretRef: extra}}
	c.run("wait deploy web --timeout=0", exitReached)
	extra.Optional = nil
	c.run("wait deploy web --timeout=0", exitError, "get secret/extra in namespace shop")

	spec.Volumes, spec.Containers[0].EnvFrom = nil, nil
	c.run("wait deploy/web --timeout=0", exitCannotTell, "no ConfigMap or Secret is used by deployment/web")
	c.forbidden = []string{webPath}
	c.run("wait deploy/web", exitError, "get deployment/web in namespace shop")
}

func TestPodsThatAreLeavingAreNotBlamed(t *testing.T) {
	c := newTestCluster(t, Run)
	web := c.addWeb(rollingOut)
	old, _ := c.addWebPod("web-old", "old", hopStale)
	staying, _ := c.addWebPod("web-new", "new", hopOK)
	const waits = "timed out after 0s: 1 of 2 reached read; waiting for deployment/web, which is replacing its pods"
	if out := c.run("wait cm/app --timeout=0", exitNotReached, waits); strings.Contains(out, hopStale.Reason) {
		t.Errorf("it blames the old pod:\n%s", out)
	}
	c.forbidden = []string{webPath}
	c.run("wait cm/app --timeout=0", exitNotReached, waits)
	c.forbidden = nil

	old.Spec.Volumes = nil // as when each version of the ConfigMap has a name of its own
	c.run("wait deploy/web --timeout=0", exitNotReached, "deployment/web is rolling out: 1 of its old pods are left")
	web.Status.Conditions = []appsv1.DeploymentCondition{
		{Type: appsv1.DeploymentProgressing, Reason: "ProgressDeadlineExceeded"},
	}
	c.run("wait deploy/web --timeout=0", exitNotReached, "failed:", "progress deadline")
	web.Status = rolledOut
	c.run("wait deploy/web --timeout=0", exitReached)

	old.Spec.Volumes = appPod("", "").Spec.Volumes
	// The rollout ends between the list of pods and the look at the Deployment.
	c.run("wait cm/app --timeout=0", exitNotReached, waits)

	old.Labels, old.OwnerReferences = staying.Labels, staying.OwnerReferences
	c.run("wait cm/app --timeout=0", exitNotReached, "failed:", "Run: kubectl -n shop rollout restart deployment/web")
}

func TestAnUnusedObjectIsSaidFirst(t *testing.T) {
	c := newTestCluster(t, Run)
	c.addWebPod("web-a", "new", hopOK)
	c.others["/api/v1/namespaces/shop/secrets/spare"] = &corev1.Secret{}
	for flags, code := range map[string]int{"": exitCannotTell, "--allow-unused": exitReached} {
		if out := c.run(
			"wait cm/app secret/spare --timeout=0 "+flags, code,
		); !strings.HasPrefix(
			out, "unused: no live pod uses secret/spare\n",
		) {
			t.Errorf("%q:\n%s", flags, out)
		}
	}
	c.run("wait secret/spare --timeout=0 --allow-unused", exitCannotTell)

	var result waitResult
	if err := json.Unmarshal(
		[]byte(c.run("wait cm/app secret/spare --timeout=0 -o json", exitCannotTell)), &result,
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
	c := newTestCluster(t, Run)
	accepted := hopStale
	accepted.Accepted = true
	c.addWebPod("web-a", "new", accepted)
	c.run("wait cm/app --timeout=0", exitReached, "accepted by mountsight.io/ignore: web-a/main", hopStale.Reason)
}

func TestTheFilesOfNoObjectAreNoAnswer(t *testing.T) {
	c := newTestCluster(t, Run)
	_, d := c.addWebPod("web-a", "new", hopOK)
	labels := *d
	labels.ObjectVersion = api.ObjectVersion{}
	c.answers["node-web-a"] = answer{deliveries: []api.Delivery{labels, *d}}
	c.run("wait cm/app --timeout=0", exitReached)
}

func TestASecretOfAnInitContainer(t *testing.T) {
	c := newTestCluster(t, Run)
	pod, mounted := c.addWebPod("web-a", "new", hopOK)
	from := corev1.EnvFromSource{
		SecretRef: &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "db"}},
	}
	pod.Spec.InitContainers = []corev1.Container{{Name: "init", EnvFrom: []corev1.EnvFromSource{from}}}
	pod.Status.InitContainerStatuses = []corev1.ContainerStatus{
		{Name: "init", State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}}},
	}
	c.addWeb(rolledOut).Spec.Template.Spec = pod.Spec
	c.others["/api/v1/namespaces/shop/secrets/db"] = &corev1.Secret{}
	says := func(state api.State) {
		taken := *mounted
		taken.Container, taken.Volume, taken.Env = "init", "", true
		taken.ObjectVersion, taken.Hops = api.ObjectVersion{Object: "secret/db"}, everyHop(api.Unused, "")
		taken.Hops.Container.State = state
		c.answers["node-web-a"] = answer{deliveries: []api.Delivery{*mounted, taken}}
	}
	says(api.Unused)
	c.run("wait deploy/web --timeout=0", exitReached, "unused in 1 of 1 container")
	says(api.Unknown)
	c.run("wait deploy/web --timeout=0", exitCannotTell, "web-a/init")
	for _, flag := range []string{"--ignore-env", "--for=disk"} {
		c.run("wait deploy/web --timeout=0 "+flag, exitReached, "left out: pods use secret/db only as environment")
	}
}

func TestBadManifestsAreNamedAndNeverQuoted(t *testing.T) {
	c := newTestCluster(t, Run)
	const configMap = "apiVersion: v1\nkind: ConfigMap\nmetadata: "
	file := filepath.Join(t.TempDir(), "bad.yaml")
	write := func(content string) {
		if err := os.WriteFile(file, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	for content, want := range map[string]string{
		configMap + "{name: app}\n---\nkind: Secret\nstringData:\n  a: b\n canary: [": "document 2, at its line 3",
		"apiVersion: v1\nkind: Secret\nstringData: {password: *canary}":               "document 1 is not",
		"metadata: {name: tls}\nstringData: {password: canary}":                       `"tls" lacks a kind`,
		"apiVersion: v1\nkind: Secrett\nmetadata: {name: tls}\ndata: {a: canary}":     `"tls" has the unknown kind "Secrett"`,
		"apiVersion: v1\nkind: Secret\ndata: {a: canary}":                             "the Secret has no name",
		"canary":        "document 1 is not",
		"# only this\n": "has no ConfigMap",
	} {
		write(content)
		var out strings.Builder
		code := Run(t.Context(), []string{"wait", "-f", file, "--kubeconfig", c.kubeconfig}, &out, &out)
		if got := out.String(); code != exitError || !strings.Contains(got, file) || !strings.Contains(got, want) ||
			strings.Contains(got, "canary") {
			t.Errorf("%q: exit %d, want %q:\n%s", content, code, want, got)
		}
	}
	c.run("wait -f /no/such/file.yaml", exitError, "/no/such/file.yaml")
	write(configMap + "{namespace: bank, name: a}")
	c.run("wait -n shop -f "+file, exitError, "configmap/a in namespace bank, and -n says shop")
}
