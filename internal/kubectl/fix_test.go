package kubectl

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/fake"
)

func ownedBy(pod *corev1.Pod, apiVersion, kind, name string) {
	pod.OwnerReferences = []metav1.OwnerReference{
		{APIVersion: apiVersion, Kind: kind, Name: name, Controller: new(true)},
	}
}

func TestEveryCommandGivesTheRemedyThatWorks(t *testing.T) {
	const evict, rollout = "kubectl mountsight fix -n shop --yes pod/web-a", "kubectl -n shop rollout restart "
	type setup = func(*fake.Cluster, *corev1.Pod)
	statefulSet := func(apiVersion string, strategy appsv1.StatefulSetUpdateStrategyType) setup {
		return func(c *fake.Cluster, pod *corev1.Pod) {
			ownedBy(pod, apiVersion, "StatefulSet", "db")
			set := &appsv1.StatefulSet{
				Status: appsv1.StatefulSetStatus{
					ObservedGeneration: 1,
					Replicas:           1,
					UpdatedReplicas:    1,
					ReadyReplicas:      1,
				},
			}
			set.Spec.UpdateStrategy.Type, c.Others["/apis/apps/v1/namespaces/shop/statefulsets/db"] = strategy, set
		}
	}
	budget := func(replicas int32) func(*fake.Cluster, *corev1.Pod) {
		return func(c *fake.Cluster, _ *corev1.Pod) {
			status := appsv1.DeploymentStatus{
				Replicas:          replicas,
				UpdatedReplicas:   replicas,
				AvailableReplicas: replicas,
			}
			c.AddWeb(status).Spec.Replicas = &replicas
			c.Others["/apis/policy/v1/namespaces/shop/poddisruptionbudgets"] = &policyv1.PodDisruptionBudgetList{
				Items: []policyv1.PodDisruptionBudget{
					{Spec: policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{}}},
				},
			}
		}
	}
	for name, test := range map[string]struct {
		set  func(*fake.Cluster, *corev1.Pod)
		want string
	}{
		"a Deployment": {
			func(c *fake.Cluster, _ *corev1.Pod) { c.AddWeb(fake.RolledOut) }, rollout + "deployment/web",
		},
		"paused":         {func(c *fake.Cluster, _ *corev1.Pod) { c.AddWeb(fake.RolledOut).Spec.Paused = true }, evict},
		"a budget":       {budget(8), evict},
		"it only surges": {budget(1), rollout + "deployment/web"},
		"a StatefulSet":  {statefulSet("apps/v1", ""), rollout + "statefulset/db"},
		"OnDelete":       {statefulSet("apps/v1", appsv1.OnDeleteStatefulSetStrategyType), evict},
		"another group":  {statefulSet("apps.kruise.io/v1beta1", ""), evict},
		"an odd name": {
			func(_ *fake.Cluster, pod *corev1.Pod) { ownedBy(pod, "apps/v1", "DaemonSet", "web; echo oops #") },
			rollout + "'daemonset/web; echo oops #'",
		},
		"a bare pod": {func(_ *fake.Cluster, pod *corev1.Pod) { pod.OwnerReferences = nil }, "no controller"},
	} {
		t.Run(name, func(t *testing.T) {
			c := fake.NewCluster(t, Run)
			pod, _ := c.AddWebPod("web-a", "new", fake.Stale)
			test.set(c, pod)
			for _, command := range []string{"fix", "fix cm/app", "audit", "status cm/app"} {
				if out := strings.Join(strings.Fields(c.Run(command, 0)), " "); !strings.Contains(out, test.want) ||
					strings.Contains(out, "delete pod") || strings.Contains(out, "--force") {
					t.Errorf("%s lacks %q:\n%s", command, test.want, out)
				}
			}
		})
	}
}

// operatorPods has three stale replicas. Each eviction is refused once, and then brings a pod like replacement.
func operatorPods(t *testing.T, replacement api.Hop) (c *fake.Cluster, evicted *[]string) {
	c, evicted = fake.NewCluster(t, Run), new([]string)
	add := func(name string, read api.Hop) {
		pod, _ := c.AddWebPod(name, "", read)
		ownedBy(pod, "example.com/v1", "Cluster", "db")
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	}
	for _, name := range []string{"a", "b", "c"} {
		add(name, fake.Stale)
		// The agents are listed once, so the replacements' nodes must be there already.
		add(name+"2", replacement)
	}
	spare := map[string]*corev1.Pod{}
	c.Pods = slices.DeleteFunc(c.Pods, func(pod *corev1.Pod) bool {
		spare[pod.Name] = pod
		return pod.Namespace == "shop" && strings.HasSuffix(pod.Name, "2")
	})
	refused := false
	c.OnWrite = func(r *http.Request) int {
		if refused = !refused; refused {
			return http.StatusTooManyRequests
		}
		name := r.PathValue("pod")
		*evicted, c.Pods[slices.Index(c.Pods, spare[name])] = append(*evicted, name), spare[name+"2"]
		return http.StatusCreated
	}
	return c, evicted
}

func TestFixEvictsOneAtATimeAndOnlyOnce(t *testing.T) {
	t.Parallel()
	c, evicted := operatorPods(t, fake.OK)
	c.Run("fix -o json", 0, `"action": "restart"`, `"workload": "cluster/db"`)
	c.Run("fix --yes pod/b", 0, "disruption budget", "done: restart")
	c.Run("fix --yes pod/b", 0, "Nothing is left")
	c.Run("fix --yes -o json", 0, `"done": true`)
	c.Run("fix --yes -o json", 0, `"items": []`)
	if !slices.Equal(*evicted, []string{"b", "a", "c"}) {
		t.Errorf("evicted %q", *evicted)
	}
}

func TestFixStopsAtTheFirstFailure(t *testing.T) {
	t.Parallel()
	c, evicted := operatorPods(t, fake.Stale)
	if c.Run("fix --yes --timeout=1s", 1, "Stopped"); len(*evicted) != 1 {
		t.Errorf("evicted %q", *evicted)
	}
}

func TestWhatFixLeavesAlone(t *testing.T) {
	for name, test := range map[string]struct {
		set  func(*fake.Cluster, *corev1.Pod, *api.Delivery)
		code int
		says string
	}{
		"unknown": {
			func(_ *fake.Cluster, _ *corev1.Pod, d *api.Delivery) { d.Hops.Read.State = api.Unknown }, 3, "unknown:",
		},
		"accepted": {
			func(_ *fake.Cluster, _ *corev1.Pod, d *api.Delivery) { d.Hops.Read.Accepted = true }, 0, "Nothing is left",
		},
		"a bare pod": {
			func(_ *fake.Cluster, pod *corev1.Pod, _ *api.Delivery) { pod.OwnerReferences = nil }, 1, "manual:",
		},
		"a workflow": {func(_ *fake.Cluster, pod *corev1.Pod, _ *api.Delivery) {
			ownedBy(pod, "argoproj.io/v1alpha1", "Workflow", "w")
			pod.Spec.RestartPolicy = corev1.RestartPolicyNever
		}, 1, "manual:"},
		"a missing key": {func(_ *fake.Cluster, pod *corev1.Pod, _ *api.Delivery) {
			pod.Spec.Volumes[0].ConfigMap.Items = []corev1.KeyToPath{{Key: "gone"}}
		}, 1, "lacks the key gone"},
		"an empty certificate": {func(c *fake.Cluster, _ *corev1.Pod, _ *api.Delivery) {
			c.ConfigMap.Data = map[string]string{"tls.crt": "", "tls.key": ""}
		}, 1, "is empty"},
		"a rollout": {
			func(c *fake.Cluster, _ *corev1.Pod, _ *api.Delivery) { c.AddWeb(fake.RollingOut) }, 1, "rollout",
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := fake.NewCluster(t, Run)
			c.OnWrite = func(r *http.Request) int { t.Errorf("it wrote to %s", r.URL); return http.StatusOK }
			pod, d := c.AddWebPod("web-a", "new", fake.Stale)
			test.set(c, pod, d)
			c.Run("fix --yes --timeout=1ms", test.code, test.says)
			c.Run("fix cm/nothing", 2, "configmap/nothing")
		})
	}
}
