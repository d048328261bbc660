package kubectl

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountsight/mountsight/pkg/api"
)

const webPath = "/apis/apps/v1/namespaces/shop/deployments/web"

// addWebPod adds a pod of deployment/web, on a node of its own, and returns its agent's answer about it.
func (c *testCluster) addWebPod(name, revision string, read api.Hop) (*corev1.Pod, *api.Delivery) {
	pod := appPod(name, "node-"+name)
	pod.Labels = map[string]string{appsv1.DefaultDeploymentUniqueLabelKey: revision}
	pod.OwnerReferences = []metav1.OwnerReference{{Kind: "ReplicaSet", Name: "web-" + revision, Controller: new(true)}}
	deliveries := []api.Delivery{appDelivery(name, hopOK, read)}
	c.addNode(pod.Spec.NodeName, answer{deliveries: deliveries})
	c.pods = append(c.pods, pod)
	return pod, &deliveries[0]
}

func (c *testCluster) addWeb(status appsv1.DeploymentStatus) *appsv1.Deployment {
	web := &appsv1.Deployment{Status: status}
	web.Spec.Template.Spec = appPod("", "").Spec
	c.others[webPath] = web
	return web
}

var (
	rolledOut  = appsv1.DeploymentStatus{Replicas: 1, UpdatedReplicas: 1}
	rollingOut = appsv1.DeploymentStatus{Replicas: 2, UpdatedReplicas: 1}
	hopStale   = api.Hop{State: api.Failed, Reason: "main (pid 7) has not opened the new app.yaml", Stuck: true}
)

func TestAWorkloadStandsForItsOwnPods(t *testing.T) {
	c := newTestCluster(t)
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
	c := newTestCluster(t)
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
	c := newTestCluster(t)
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
	c := newTestCluster(t)
	accepted := hopStale
	accepted.Accepted = true
	c.addWebPod("web-a", "new", accepted)
	c.run("wait cm/app --timeout=0", exitReached, "accepted by mountsight.io/ignore: web-a/main", hopStale.Reason)
}

func TestDigestsGoOnlyToTheInstalledAgent(t *testing.T) {
	const secretPath, setPath = "/api/v1/namespaces/shop/secrets/db", "/apis/apps/v1/namespaces/agents/daemonsets/mountsight"
	for name, test := range map[string]struct {
		spoil func(c *testCluster, agent *corev1.Pod, d *api.Delivery)
		says  string
	}{
		"installed":                  {func(*testCluster, *corev1.Pod, *api.Delivery) {}, ""},
		"a bare pod":                 {func(_ *testCluster, a *corev1.Pod, _ *api.Delivery) { a.OwnerReferences = nil }, "no DaemonSet's pod"},
		"without hostPID":            {func(_ *testCluster, a *corev1.Pod, _ *api.Delivery) { a.Spec.HostPID = false }, "no DaemonSet's pod"},
		"of another UID":             {func(_ *testCluster, a *corev1.Pod, _ *api.Delivery) { a.OwnerReferences[0].UID = "x" }, "not a pod of"},
		"get is denied":              {func(c *testCluster, _ *corev1.Pod, _ *api.Delivery) { c.forbidden = []string{setPath} }, "get daemonset/mountsight"},
		"turned off":                 {func(_ *testCluster, _ *corev1.Pod, d *api.Delivery) { d.WantsDigests = false }, "not compared"},
		"asks about a pod elsewhere": {func(_ *testCluster, _ *corev1.Pod, d *api.Delivery) { d.PodUID = "other" }, "does not see"},
	} {
		t.Run(name, func(t *testing.T) {
			c := newTestCluster(t)
			pod, d := c.addWebPod("web-a", "new", hopOK)
			pod.Spec.Volumes[0].VolumeSource = corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "db"}}
			d.ObjectVersion, d.WantsDigests = api.ObjectVersion{Object: "secret/db"}, true
			d.Hops.Disk = api.Hop{State: api.Unknown, Reason: "not compared"}
			agent, set := c.pods[0], &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Name: "mountsight", UID: "set"}}
			agent.Spec.HostPID, set.Spec.Template.Labels = true, agent.Labels
			agent.OwnerReferences = []metav1.OwnerReference{
				{Kind: "DaemonSet", Name: set.Name, UID: set.UID, Controller: new(true)},
			}
			c.others[setPath], c.others[secretPath] = set, &corev1.Secret{
				Data: map[string][]byte{"password": []byte("canary")},
			}
			test.spoil(c, agent, d)

			out := strings.Join(strings.Fields(c.run("wait secret/db --timeout=0", exitCannotTell)), " ")
			hash, body := sha256.Sum256([]byte("canary")), c.posted[pod.Spec.NodeName]
			sent := strings.Contains(body, base64.StdEncoding.EncodeToString(hash[:]))
			if sent != (test.says == "") || !strings.Contains(out, test.says) || strings.Contains(body+out, "canary") {
				t.Errorf("sent %q, and printed: %s", body, out)
			}
		})
	}
}

func TestAuditGroupsReplicasWorstFirst(t *testing.T) {
	c := newTestCluster(t)
	c.addWebPod("web-a", "new", hopOK)
	_, stale := c.addWebPod("web-b", "new", hopStale)
	stale.OnChange, stale.OnChangeReason = api.NeedsRestart, "main (pid 7) read it once"
	once, d := c.addWebPod("once", "new", hopOK)
	once.OwnerReferences, d.OnChange = nil, api.NeedsRestart
	silent, _ := c.addWebPod("silent", "new", hopOK)
	silent.OwnerReferences, c.answers["node-silent"] = nil, answer{err: errors.New("connection refused")}
	expectOutput(t, c.run("audit", 0), `
unknown on node node-silent: no answer from its agent
  agent agents/agent-node-silent: connection refused
  Run: kubectl get pods -A -o wide -l app.kubernetes.io/name=mountsight

Stale now: 1 of 3 workloads. Would miss the next change: 1 more. Cannot tell: 1.

WORKLOAD        CONTAINER  OBJECT         PODS  CURRENT  ON CHANGE
deployment/web  main       configmap/app  2     no       restart
pod/silent      main       configmap/app  1     unknown  unknown
pod/once        main       configmap/app  1     yes      restart

stale: configmap/app in deployment/web, container main, in 1 of 2 pods
  main (pid 7) has not opened the new app.yaml.
  Next change: main (pid 7) read it once.
  Run: kubectl -n shop rollout restart deployment/web

unknown: configmap/app in pod/silent, container main
  the node's agent did not answer.

restart: pod/once
  These are current, and take a change only when their pods are replaced.
  Fix: Put a checksum of the object in the pod template's annotations, or make the program reload.
`)
	c.run("audit -n empty -o json", 0, `"items": []`)
	c.run("audit -n empty", 0, "No running pod in namespace empty uses")
}

func TestNoCommandTakesSilenceForHealth(t *testing.T) {
	c := newTestCluster(t)
	c.addReplica("web-0", "n0", hopOK, hopOK)
	c.addWeb(rolledOut)
	c.addWebPod("web-a", "new", hopOK)
	for node := range c.answers {
		c.answers[node] = answer{err: errOldAgent}
	}
	const upgrade = "upgrade the agents"
	for _, command := range []string{
		"audit", "certs", "certs --stale", "status", "status -A", "status cm/app", "status pod/web-0",
		"status pod/gone", "status deploy/web",
	} {
		if out := c.run(command, 0, "unknown on node", upgrade); !strings.HasPrefix(out, "Nothing is known") {
			t.Errorf("%s:\n%s", command, out)
		}
		c.run(command+" -o json", 0, `"unknownNodes"`, upgrade)
	}
	c.run("wait cm/app --timeout=0", exitCannotTell, upgrade)
	c.run("wait deploy/web --timeout=0 -o json", exitCannotTell, "unknown at disk ("+upgrade)
	c.forbidden = []string{"/api/v1/namespaces/shop/pods"}
	c.run("certs", exitError, "list pods in namespace shop")
}

func TestTheFilesOfNoObjectAreNoAnswer(t *testing.T) {
	c := newTestCluster(t)
	_, d := c.addWebPod("web-a", "new", hopOK)
	labels := *d
	labels.ObjectVersion = api.ObjectVersion{}
	c.answers["node-web-a"] = answer{deliveries: []api.Delivery{labels, *d}}
	c.run("wait cm/app --timeout=0", exitReached)
}

func TestASecretOfAnInitContainer(t *testing.T) {
	c := newTestCluster(t)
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
