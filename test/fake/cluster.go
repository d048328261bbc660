// Package fake stands in for an API server and its agents, in the plugin's tests.
package fake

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

	"github.com/mountsight/mountsight/internal/kubectl/agents"
	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/portforward"
)

// Cluster is an API server with as many nodes as a test likes, which the
// lab cannot give. It speaks real SPDY, and returns two pods a page.
type Cluster struct {
	t          *testing.T
	plugin     Plugin
	Kubeconfig string

	sync.Mutex
	ConfigMap corev1.ConfigMap
	// Others are further objects, by their path.
	Others map[string]runtime.Object
	// Posted has the body of each POST to an agent, by node.
	Posted map[string]string
	Pods   []*corev1.Pod
	Nodes  []string
	// Answers are by node. An error there is the runtime's refusal to forward,
	// and agents.ErrTooOld makes an agent that has only findings and volumes.
	Answers map[string]agents.Answer
	// ByKeys has what every agent answers about some keys, such as "a b".
	ByKeys map[string][]api.Delivery
	// Forbidden paths answer 403.
	Forbidden []string
	// Asked lists the node of each port-forward.
	Asked []string
	// Patched lists the pod and the body of each patch.
	Patched [][2]string
	// Outage is how many of the next requests get a 503.
	Outage int
	// BeforeGet runs, under the lock, before each get of the ConfigMap.
	BeforeGet func()
	// OnWrite answers, under the lock, each eviction and each patch of a workload with a status.
	OnWrite func(r *http.Request) int
	// OnForward runs, without the lock, before each port-forward.
	OnForward func()
}

// Plugin runs one command line, and returns its exit code.
type Plugin func(ctx context.Context, args []string, stdout, stderr io.Writer) int

// NewCluster has the ConfigMap shop/app, and no nodes yet.
func NewCluster(t *testing.T, run Plugin) *Cluster {
	c := &Cluster{t: t, plugin: run, Answers: map[string]agents.Answer{}, BeforeGet: func() {}, OnForward: func() {}}
	c.Others, c.Posted = map[string]runtime.Object{}, map[string]string{}
	c.ConfigMap.ObjectMeta = metav1.ObjectMeta{
		Name:            "app",
		UID:             types.UID(Version.UID),
		ResourceVersion: Version.ResourceVersion,
	}
	routes := http.NewServeMux()
	for pattern, handler := range map[string]http.HandlerFunc{
		"/api/v1/namespaces/shop/configmaps/app": func(w http.ResponseWriter, _ *http.Request) {
			c.BeforeGet()
			reply(w, c.ConfigMap)
		},
		"/api/v1/namespaces/shop/configmaps":  c.listConfigMaps,
		"/api/v1/namespaces/shop/pods/{pod}":  c.getPod,
		"/api/v1/namespaces/{namespace}/pods": c.listPods,
		"/api/v1/pods":                        c.listPods,
		"/":                                   c.getOther,
		"/api/v1/nodes":                       c.listNodes,
	} {
		routes.HandleFunc("GET "+pattern, func(w http.ResponseWriter, r *http.Request) {
			c.Lock()
			defer c.Unlock()
			if slices.Contains(c.Forbidden, r.URL.Path) {
				w.WriteHeader(http.StatusForbidden)
				return
			}
			if c.Outage > 0 {
				c.Outage--
				w.WriteHeader(http.StatusServiceUnavailable)
				return
			}
			handler(w, r)
		})
	}
	for _, pattern := range []string{"POST /api/v1/namespaces/shop/pods/{pod}/eviction", "PATCH /apis/apps/"} {
		routes.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			c.Lock()
			defer c.Unlock()
			w.WriteHeader(c.OnWrite(r))
		})
	}
	routes.HandleFunc("POST /api/v1/namespaces/agents/pods/{pod}/portforward", c.forward)
	routes.HandleFunc("PATCH /api/v1/namespaces/{namespace}/pods/{pod}", c.patchPod)
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)

	c.Kubeconfig = filepath.Join(t.TempDir(), "kubeconfig")
	config := `{"apiVersion": "v1", "kind": "Config", "current-context": "test",
		"contexts": [{"name": "test", "context": {"cluster": "test", "namespace": "shop"}}],
		"clusters": [{"name": "test", "cluster": {"server": "` + server.URL + `"}}]}`
	if err := os.WriteFile(c.Kubeconfig, []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	return c
}

const testAPIPort = 19754

// AddNode adds a node with an agent.
func (c *Cluster) AddNode(node string, a agents.Answer) {
	pod := Pod("agent-"+node, node)
	pod.Namespace, pod.Labels = "agents", map[string]string{"app.kubernetes.io/name": "mountsight"}
	pod.Spec.Containers[0].Ports = []corev1.ContainerPort{
		{Name: "metrics", ContainerPort: 1},
		{Name: "api", ContainerPort: testAPIPort},
	}
	c.Pods, c.Nodes, c.Answers[node] = append(c.Pods, pod), append(c.Nodes, node), a
}

// AddReplica adds a Pod on a node of its own, and returns that pod.
func (c *Cluster) AddReplica(name, node string, disk, read api.Hop, findings ...api.Finding) *corev1.Pod {
	c.AddNode(node, agents.Answer{Findings: findings, Deliveries: []api.Delivery{Delivery(name, disk, read)}})
	c.Pods = append(c.Pods, Pod(name, node))
	return c.Pods[len(c.Pods)-1]
}

// Run checks the plugin's exit code and that its output has each part.
func (c *Cluster) Run(commandLine string, code int, parts ...string) (stdout string) {
	c.t.Helper()
	var out, errOut strings.Builder
	args := strings.Fields(commandLine)
	got := c.plugin(c.t.Context(), slices.Insert(args, 1, "--kubeconfig="+c.Kubeconfig), &out, &errOut)
	all := out.String() + errOut.String()
	all += strings.Join(strings.Fields(all), " ") // a part may be folded over lines
	if got != code || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(all, part) }) {
		c.t.Errorf("%s: exit %d, want %d and %q:\n%s", commandLine, got, code, parts, out.String()+errOut.String())
	}
	return out.String()
}

func reply[Body any](w http.ResponseWriter, body Body) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(body) // the client reports a broken answer
}

func (c *Cluster) pod(r *http.Request) *corev1.Pod {
	return c.Pods[slices.IndexFunc(c.Pods, func(pod *corev1.Pod) bool { return pod.Name == r.PathValue("pod") })]
}

func (c *Cluster) getPod(w http.ResponseWriter, r *http.Request) {
	if slices.ContainsFunc(c.Pods, func(pod *corev1.Pod) bool { return pod.Name == r.PathValue("pod") }) {
		reply(w, c.pod(r))
	} else {
		http.NotFound(w, r)
	}
}

func (c *Cluster) patchPod(w http.ResponseWriter, r *http.Request) {
	c.Lock()
	defer c.Unlock()
	if slices.Contains(c.Forbidden, r.URL.Path) {
		w.WriteHeader(http.StatusForbidden)
		return
	}
	body, _ := io.ReadAll(r.Body) // the test finds a part missing
	c.Patched = append(c.Patched, [2]string{r.PathValue("pod"), string(body)})
	c.getPod(w, r)
}

func (c *Cluster) listPods(w http.ResponseWriter, r *http.Request) {
	byLabel, err := labels.Parse(r.FormValue("labelSelector"))
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	byField := fields.ParseSelectorOrDie(r.FormValue("fieldSelector"))
	var list corev1.PodList
	for _, pod := range c.Pods {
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

func (c *Cluster) getOther(w http.ResponseWriter, r *http.Request) {
	if object := c.Others[r.URL.Path]; object != nil {
		reply(w, object)
	} else if parts := collection.FindStringSubmatch(r.URL.Path); parts != nil {
		c.listOthers(w, r, parts[1], parts[2], parts[3])
	} else {
		http.NotFound(w, r)
	}
}

func (c *Cluster) listNodes(w http.ResponseWriter, _ *http.Request) {
	var list corev1.NodeList
	for _, name := range c.Nodes {
		list.Items = append(list.Items, corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}})
	}
	reply(w, list)
}

func (c *Cluster) listConfigMaps(w http.ResponseWriter, r *http.Request) {
	if !strings.Contains(r.Header.Get("Accept"), "PartialObjectMetadata") {
		c.getOther(w, r)
		return
	}
	reply(w, metav1.PartialObjectMetadataList{
		TypeMeta: metav1.TypeMeta{APIVersion: "meta.k8s.io/v1", Kind: "PartialObjectMetadataList"},
		Items: []metav1.PartialObjectMetadata{
			{ObjectMeta: c.ConfigMap.ObjectMeta},
			{ObjectMeta: metav1.ObjectMeta{Name: "other"}},
		},
	})
}

func (c *Cluster) forward(w http.ResponseWriter, r *http.Request) {
	c.OnForward()
	c.Lock()
	node := c.pod(r).Spec.NodeName
	a := c.Answers[node]
	c.Asked = append(c.Asked, node)
	c.Unlock()
	portforward.Serve(w, r, func(port string, response http.ResponseWriter, request *http.Request) error {
		return c.serveAgent(port, response, request, node, a)
	})
}

func (c *Cluster) serveAgent(
	port string, response http.ResponseWriter, request *http.Request, node string, a agents.Answer,
) error {
	switch path := request.URL.Path; {
	case errors.Is(a.Err, agents.ErrTooOld) && path != api.FindingsPath && path != api.VolumesPath:
		http.NotFound(response, request)
	case a.Err != nil && !errors.Is(a.Err, agents.ErrTooOld):
		return a.Err
	case port != strconv.Itoa(testAPIPort):
		return fmt.Errorf("nothing listens on port %s", port)
	case request.Method == http.MethodPost:
		body, _ := io.ReadAll(request.Body) // the test finds a part missing
		c.Lock()
		c.Posted[node] = string(body)
		c.Unlock()
		reply(response, api.DeliveryList{Items: a.Deliveries})
	case path == api.CertificatesPath:
		reply(response, api.CertificateList{Items: a.Certificates})
	case path == api.HistoryPath:
		reply(response, api.RecordList{Items: slices.DeleteFunc(slices.Clone(a.History), func(r api.Record) bool {
			return r.Pod != request.FormValue("pod") && r.Workload != request.FormValue("workload")
		})})
	case path == api.FindingsPath:
		reply(response, api.FindingList{Items: a.Findings, Blind: a.Blind})
	case path == api.DeliveriesPath:
		c.Lock()
		defer c.Unlock()
		if narrowed, found := c.ByKeys[strings.Join(request.URL.Query()["key"], " ")]; found {
			a.Deliveries = narrowed
		}
		reply(response, api.DeliveryList{Items: a.Deliveries})
	default:
		reply(response, api.VolumeList{Items: a.Volumes})
	}
	return nil
}
