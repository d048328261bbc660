package released

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"
	"sigs.k8s.io/yaml"

	"github.com/mountsight/mountsight/test/agenttest"
)

// cluster is testdata/cluster.yaml: an API server, and one agent of the released version.
type cluster struct {
	Nodes      corev1.NodeList
	ConfigMaps []corev1.ConfigMap
	Pods       []corev1.Pod
	// Agent holds the answers by route. They stay as released, whatever becomes of pkg/api.
	Agent map[string]json.RawMessage
}

// startCluster serves the cluster until the test ends, and returns the path of its kubeconfig.
func startCluster(t *testing.T) string {
	t.Helper()
	var c cluster
	agenttest.Must(t, yaml.Unmarshal(readSource(t, "test/released/testdata/cluster.yaml"), &c))
	routes := http.NewServeMux()
	routes.Handle("GET /api/v1/nodes", serveJSON(c.Nodes))
	for _, configMap := range c.ConfigMaps {
		routes.Handle("GET /api/v1/namespaces/shop/configmaps/"+configMap.Name, serveJSON(configMap))
	}
	for _, pod := range c.Pods {
		routes.Handle("GET /api/v1/namespaces/"+pod.Namespace+"/pods/"+pod.Name, serveJSON(pod))
	}
	routes.HandleFunc("GET /api/v1/pods", c.listPods)
	routes.HandleFunc("GET /api/v1/namespaces/{namespace}/pods", c.listPods)
	routes.HandleFunc("POST /api/v1/namespaces/mountsight/pods/agent/portforward", c.forward)
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)

	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	agenttest.Must(t, os.WriteFile(kubeconfig, fmt.Appendf(nil, `{"current-context": "test",
		"contexts": [{"name": "test", "context": {"cluster": "test", "namespace": "shop"}}],
		"clusters": [{"name": "test", "cluster": {"server": %q}}]}`, server.URL), 0o600))
	return kubeconfig
}

type body interface {
	corev1.NodeList | corev1.ConfigMap | corev1.Pod | corev1.PodList | json.RawMessage
}

func serveJSON[Body body](body Body) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(body) // The client reports a broken answer.
	}
}

func (c cluster) listPods(w http.ResponseWriter, r *http.Request) {
	byLabel, labelErr := labels.Parse(r.FormValue("labelSelector"))
	byField, fieldErr := fields.ParseSelector(r.FormValue("fieldSelector"))
	if labelErr != nil || fieldErr != nil {
		http.Error(w, "bad selector", http.StatusBadRequest)
		return
	}
	namespace := r.PathValue("namespace")
	selected := slices.DeleteFunc(slices.Clone(c.Pods), func(pod corev1.Pod) bool {
		return namespace != "" && namespace != pod.Namespace || !byLabel.Matches(labels.Set(pod.Labels)) ||
			!byField.Matches(fields.Set{"spec.nodeName": pod.Spec.NodeName})
	})
	serveJSON(corev1.PodList{Items: selected})(w, r)
}

// forward speaks the port-forward protocol: for each request an error stream, then a data stream.
func (c cluster) forward(w http.ResponseWriter, r *http.Request) {
	if _, err := httpstream.Handshake(r, w, []string{portforward.PortForwardProtocolV1Name}); err != nil {
		return // Handshake has answered.
	}
	accept := func(stream httpstream.Stream, replied <-chan struct{}) error {
		go func() {
			<-replied
			defer stream.Close()
			if stream.Headers().Get(corev1.StreamType) == corev1.StreamTypeData {
				c.answerAsAgent(stream)
			}
		}()
		return nil
	}
	connection := spdy.NewResponseUpgrader().UpgradeResponse(w, r, accept)
	if connection != nil {
		defer connection.Close()
		<-connection.CloseChan()
	}
}

func (c cluster) answerAsAgent(stream httpstream.Stream) {
	request, err := http.ReadRequest(bufio.NewReader(stream))
	if err != nil {
		return // The client reports the closed stream.
	}
	routes := http.NewServeMux()
	for path, answer := range c.Agent {
		routes.Handle("GET "+path, serveJSON(answer))
	}
	recorder := httptest.NewRecorder()
	routes.ServeHTTP(recorder, request)
	response := recorder.Result()
	defer response.Body.Close()
	_ = response.Write(stream) // The client reports a broken answer.
}
