//go:build linux && bench

package bench

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/portforward"
)

// largeCluster stands in for an API server and its agents. Every pod mounts the ConfigMap
// "shared" and one of its workload's, and each workload has 20 replicas.
type largeCluster struct {
	nodes int
	// behind makes every agent say that the change has not been read yet.
	behind atomic.Bool
}

const replicas = 20

func (c *largeCluster) pod(i int) corev1.Pod {
	workload := fmt.Sprint("web-", i/replicas)
	pod := corev1.Pod{
		ObjectMeta: objectMeta(fmt.Sprint(workload, "-", i), fmt.Sprintf("00000000-0000-4000-8000-%012d", i)),
	}
	pod.OwnerReferences = []metav1.OwnerReference{{Kind: "StatefulSet", Name: workload, Controller: new(true)}}
	pod.Spec.NodeName, pod.Status.Phase = fmt.Sprint("node-", i%c.nodes), corev1.PodRunning
	app := corev1.Container{Name: "app", Image: "registry.example/shop/web:1.2.3"}
	for _, name := range []string{"shared", workload} {
		source := &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}}
		pod.Spec.Volumes = append(pod.Spec.Volumes,
			corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{ConfigMap: source}})
		app.VolumeMounts = append(app.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: "/etc/" + name})
	}
	pod.Spec.Containers = []corev1.Container{app}
	return pod
}

func agentPod(node int) corev1.Pod {
	pod := corev1.Pod{ObjectMeta: objectMeta(strconv.Itoa(node), "agent")}
	pod.Spec.NodeName, pod.Status.Phase = fmt.Sprint("node-", node), corev1.PodRunning
	return pod
}

func (c *largeCluster) listPods(w http.ResponseWriter, r *http.Request) {
	count, podAt := c.nodes*fullNodePods, c.pod
	if r.FormValue("labelSelector") != "" {
		count, podAt = c.nodes, agentPod
	}
	from, _ := strconv.Atoi(r.FormValue("continue"))
	limit, _ := strconv.Atoi(r.FormValue("limit"))
	list := corev1.PodList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PodList"}}
	for i := from; i < min(from+limit, count); i++ {
		list.Items = append(list.Items, podAt(i))
	}
	if from+limit < count {
		list.Continue = strconv.Itoa(from + limit)
	}
	w.Header().Set("Content-Type", "application/vnd.kubernetes.protobuf")
	_ = protobuf.NewSerializer(scheme.Scheme, scheme.Scheme).Encode(&list, w) // the plugin reports a broken answer
}

func (c *largeCluster) deliveries(node int, object string) (list api.DeliveryList) {
	ok := api.Hop{State: api.OK}
	read := map[bool]api.Hop{false: ok, true: {State: api.Pending}}[c.behind.Load()]
	for i := node; i < c.nodes*fullNodePods; i += c.nodes {
		pod := c.pod(i)
		for _, v := range pod.Spec.Volumes {
			if name := "configmap/" + v.Name; cmp.Or(object, name) == name {
				list.Items = append(list.Items, api.Delivery{
					Namespace:      pod.Namespace,
					Pod:            pod.Name,
					PodUID:         string(pod.UID),
					Container:      "app",
					Volume:         v.Name,
					ObjectVersion:  api.ObjectVersion{Object: name, UID: "uid", ResourceVersion: "1"},
					Hops:           api.Hops{Disk: ok, Container: ok, Read: read},
					OnChange:       api.Reloads,
					OnChangeReason: "app (pid 1234) read the last change",
					Readers: []api.Reader{
						{Key: "app.yaml", Process: api.Process{PID: 1234, Name: "app"}, Current: true},
					},
				})
			}
		}
	}
	return list
}

// plugin returns the real plugin's command, pointed at the cluster.
func (c *largeCluster) plugin(b *testing.B, args string) *exec.Cmd {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /api/v1/pods", c.listPods)
	mux.HandleFunc("GET /api/v1/namespaces/default/pods", c.listPods)
	mux.HandleFunc("GET /api/v1/namespaces/default/configmaps/shared", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(corev1.ConfigMap{ObjectMeta: objectMeta("shared", "uid")})
	})
	mux.HandleFunc(
		"POST /api/v1/namespaces/default/pods/{node}/portforward",
		func(w http.ResponseWriter, r *http.Request) {
			node, _ := strconv.Atoi(r.PathValue("node"))
			portforward.Serve(w, r, func(_ string, w http.ResponseWriter, r *http.Request) error {
				if r.URL.Path == api.FindingsPath {
					return json.NewEncoder(w).Encode(api.FindingList{})
				}
				return json.NewEncoder(w).Encode(c.deliveries(node, r.FormValue("object")))
			})
		},
	)
	server := httptest.NewServer(mux)
	b.Cleanup(server.Close)
	cmd := exec.Command(
		agenttest.Build(b, "cmd/kubectl-mountsight"),
		append(strings.Fields(args), "--server="+server.URL)...)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+filepath.Join(b.TempDir(), "none"))
	return cmd
}

func BenchmarkPlugin(b *testing.B) {
	for args, want := range map[string]string{
		"audit -A": "Stale now: 0 of 5500 workloads", "wait configmap/shared": "reached read in 110000 pods",
	} {
		cmd, start := (&largeCluster{nodes: 1000}).plugin(b, args), time.Now()
		out, peak, err := runForPeak(b, cmd)
		if err != nil || !strings.Contains(out, want) {
			b.Fatalf("%s: %v: %.1000s", args, err, out)
		}
		took := time.Since(start)
		report(args+", 1,000 nodes of 110 pods", fmt.Sprintf("%.0f s, %.0f MiB", took.Seconds(), peak), "30 s, 300 MiB",
			took <= 30*time.Second && peak <= 300)
	}
}

func BenchmarkEndOfWait(b *testing.B) {
	var worst time.Duration
	for _, after := range []time.Duration{1100, 2250, 6400, 12550} {
		c := &largeCluster{nodes: 3}
		c.behind.Store(true)
		cmd := c.plugin(b, "wait configmap/shared")
		agenttest.Must(b, cmd.Start())
		time.Sleep(after * time.Millisecond) // Out of step with its looks.
		c.behind.Store(false)
		read := time.Now()
		agenttest.Must(b, cmd.Wait())
		worst = max(worst, time.Since(read))
	}
	report("From the agents' ok to the end of wait", fmt.Sprintf("%.2f s at worst", worst.Seconds()), "within 1 s",
		worst <= time.Second)
}
