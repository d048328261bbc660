package kubectl

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/portforward"
)

// testCluster is an API server with as many nodes as a test likes, which the
// lab cannot give. It speaks real SPDY, and returns two pods a page.
type testCluster struct {
	t          *testing.T
	plugin     plugin
	kubeconfig string

	sync.Mutex
	configMap corev1.ConfigMap
	// others are further objects, by their path.
	others map[string]runtime.Object
	// posted has the body of each POST to an agent, by node.
	posted map[string]string
	pods   []*corev1.Pod
	nodes  []string
	// answers are by node. An error there is the runtime's refusal to forward,
	// and errOldAgent makes an agent that has only findings and volumes.
	answers map[string]answer
	// byKeys has what every agent answers about some keys, such as "a b".
	byKeys map[string][]api.Delivery
	// forbidden paths answer 403.
	forbidden []string
	// asked lists the node of each port-forward.
	asked []string
	// beforeLook runs, under the lock, before each get of the ConfigMap.
	beforeLook func()
	// onForward runs, without the lock, before each port-forward.
	onForward func()
}

// plugin runs one command line, and returns its exit code.
type plugin func(ctx context.Context, args []string, stdout, stderr io.Writer) int

// newTestCluster has the ConfigMap shop/app, and no nodes yet.
func newTestCluster(t *testing.T, run plugin) *testCluster {
	c := &testCluster{t: t, plugin: run, answers: map[string]answer{}, beforeLook: func() {}, onForward: func() {}}
	c.others, c.posted = map[string]runtime.Object{}, map[string]string{}
	c.configMap.ObjectMeta = metav1.ObjectMeta{
		Name:            "app",
		UID:             types.UID(appVersion.UID),
		ResourceVersion: appVersion.ResourceVersion,
	}
	routes := http.NewServeMux()
	for pattern, handler := range map[string]http.HandlerFunc{
		"/api/v1/namespaces/shop/configmaps/app": func(w http.ResponseWriter, _ *http.Request) { c.beforeLook(); reply(w, c.configMap) },
		"/api/v1/namespaces/shop/configmaps":     c.listConfigMapNames,
		"/api/v1/namespaces/shop/pods/{pod}":     c.getPod,
		"/api/v1/namespaces/{namespace}/pods":    c.listPods,
		"/api/v1/pods":                           c.listPods,
		"/":                                      c.getOther,
		"/api/v1/nodes":                          c.listNodes,
	} {
		routes.HandleFunc("GET "+pattern, func(w http.ResponseWriter, r *http.Request) {
			c.Lock()
			defer c.Unlock()
			if slices.Contains(c.forbidden, r.URL.Path) {
				w.WriteHeader(http.StatusForbidden)
				return
			}
			handler(w, r)
		})
	}
	routes.HandleFunc("POST /api/v1/namespaces/agents/pods/{pod}/portforward", c.forward)
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)

	c.kubeconfig = filepath.Join(t.TempDir(), "kubeconfig")
	config := `{"apiVersion": "v1", "kind": "Config", "current-context": "test",
		"contexts": [{"name": "test", "context": {"cluster": "test", "namespace": "shop"}}],
		"clusters": [{"name": "test", "cluster": {"server": "` + server.URL + `"}}]}`
	if err := os.WriteFile(c.kubeconfig, []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	return c
}

const testAPIPort = 19754

// addNode adds a node with an agent.
func (c *testCluster) addNode(node string, a answer) {
	pod := appPod("agent-"+node, node)
	pod.Namespace, pod.Labels = "agents", map[string]string{"app.kubernetes.io/name": "mountsight"}
	pod.Spec.Containers[0].Ports = []corev1.ContainerPort{
		{Name: "metrics", ContainerPort: 1},
		{Name: "api", ContainerPort: testAPIPort},
	}
	c.pods, c.nodes, c.answers[node] = append(c.pods, pod), append(c.nodes, node), a
}

// addReplica adds an appPod on a node of its own, and returns that pod.
func (c *testCluster) addReplica(name, node string, disk, read api.Hop, findings ...api.Finding) *corev1.Pod {
	c.addNode(node, answer{findings: findings, deliveries: []api.Delivery{appDelivery(name, disk, read)}})
	c.pods = append(c.pods, appPod(name, node))
	return c.pods[len(c.pods)-1]
}

// run checks the plugin's exit code and that its output has each part.
func (c *testCluster) run(commandLine string, code int, parts ...string) (stdout string) {
	c.t.Helper()
	var out, errOut strings.Builder
	args := strings.Fields(commandLine)
	got := c.plugin(c.t.Context(), slices.Insert(args, 1, "--kubeconfig="+c.kubeconfig), &out, &errOut)
	all := out.String() + errOut.String()
	if got != code || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(all, part) }) {
		c.t.Errorf("%s: exit %d, want %d and %q:\n%s", commandLine, got, code, parts, all)
	}
	return out.String()
}

func reply[Body any](w http.ResponseWriter, body Body) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(body) // the client reports a broken answer
}

func (c *testCluster) pod(r *http.Request) *corev1.Pod {
	return c.pods[slices.IndexFunc(c.pods, func(pod *corev1.Pod) bool { return pod.Name == r.PathValue("pod") })]
}

func (c *testCluster) getPod(w http.ResponseWriter, r *http.Request) {
	if slices.ContainsFunc(c.pods, func(pod *corev1.Pod) bool { return pod.Name == r.PathValue("pod") }) {
		reply(w, c.pod(r))
	} else {
		http.NotFound(w, r)
	}
}

func (c *testCluster) listPods(w http.ResponseWriter, r *http.Request) {
	byLabel, err := labels.Parse(r.FormValue("labelSelector"))
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	byField := fields.ParseSelectorOrDie(r.FormValue("fieldSelector"))
	var list corev1.PodList
	for _, pod := range c.pods {
		if namespace := r.PathValue("namespace"); (namespace == "" || namespace == pod.Namespace) &&
			byLabel.Matches(labels.Set(pod.Labels)) && byField.Matches(fields.Set{"spec.nodeName": pod.Spec.NodeName}) {
			list.Items = append(list.Items, *pod)
		}
	}
	from, _ := strconv.Atoi(r.FormValue("continue"))
	list.Items = list.Items[from:]
	if len(list.Items) > 2 {
		list.Items, list.Continue = list.Items[:2], strconv.Itoa(from+2)
	}
	reply(w, list)
}

func (c *testCluster) getOther(w http.ResponseWriter, r *http.Request) {
	if object := c.others[r.URL.Path]; object != nil {
		reply(w, object)
	} else {
		http.NotFound(w, r)
	}
}

func (c *testCluster) listNodes(w http.ResponseWriter, _ *http.Request) {
	var list corev1.NodeList
	for _, name := range c.nodes {
		list.Items = append(list.Items, corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}})
	}
	reply(w, list)
}

func (c *testCluster) listConfigMapNames(w http.ResponseWriter, _ *http.Request) {
	reply(w, metav1.PartialObjectMetadataList{
		TypeMeta: metav1.TypeMeta{APIVersion: "meta.k8s.io/v1", Kind: "PartialObjectMetadataList"},
		Items: []metav1.PartialObjectMetadata{
			{ObjectMeta: c.configMap.ObjectMeta},
			{ObjectMeta: metav1.ObjectMeta{Name: "other"}},
		},
	})
}

func (c *testCluster) forward(w http.ResponseWriter, r *http.Request) {
	c.onForward()
	c.Lock()
	node := c.pod(r).Spec.NodeName
	a := c.answers[node]
	c.asked = append(c.asked, node)
	c.Unlock()
	portforward.Serve(w, r, func(port string, response http.ResponseWriter, request *http.Request) error {
		return c.serveAgent(port, response, request, node, a)
	})
}

func (c *testCluster) serveAgent(
	port string, response http.ResponseWriter, request *http.Request, node string, a answer,
) error {
	switch path := request.URL.Path; {
	case errors.Is(a.err, errOldAgent) && path != api.FindingsPath && path != api.VolumesPath:
		http.NotFound(response, request)
	case a.err != nil && !errors.Is(a.err, errOldAgent):
		return a.err
	case port != strconv.Itoa(testAPIPort):
		return fmt.Errorf("nothing listens on port %s", port)
	case request.Method == http.MethodPost:
		body, _ := io.ReadAll(request.Body) // the test finds a part missing
		c.Lock()
		c.posted[node] = string(body)
		c.Unlock()
		reply(response, api.DeliveryList{Items: a.deliveries})
	case path == api.CertificatesPath:
		reply(response, api.CertificateList{Items: a.certificates})
	case path == api.HistoryPath:
		reply(response, api.RecordList{Items: slices.DeleteFunc(slices.Clone(a.history), func(r api.Record) bool {
			return r.Pod != request.FormValue("pod") && r.Workload != request.FormValue("workload")
		})})
	case path == api.FindingsPath:
		reply(response, api.FindingList{Items: a.findings, Blind: a.blind})
	case path == api.DeliveriesPath:
		c.Lock()
		defer c.Unlock()
		if narrowed, found := c.byKeys[strings.Join(request.URL.Query()["key"], " ")]; found {
			a.deliveries = narrowed
		}
		reply(response, api.DeliveryList{Items: a.deliveries})
	default:
		reply(response, api.VolumeList{Items: a.volumes})
	}
	return nil
}
