package released

import (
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
	"sigs.k8s.io/yaml"

	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/portforward"
)

// cluster is testdata/cluster.yaml: an API server, and one agent.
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
	routes.Handle("GET /api/v1/namespaces/shop/configmaps", serveJSON(corev1.ConfigMapList{Items: c.ConfigMaps}))
	routes.Handle("GET /api/v1/namespaces/shop/secrets", serveJSON(json.RawMessage(`{"metadata":{},"items":[]}`)))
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
	corev1.NodeList | corev1.ConfigMap | corev1.ConfigMapList | corev1.Pod | corev1.PodList | json.RawMessage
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

func (c cluster) forward(w http.ResponseWriter, r *http.Request) {
	routes := http.NewServeMux()
	for path, answer := range c.Agent {
		routes.Handle("GET "+path, serveJSON(answer))
	}
	portforward.Serve(w, r, func(_ string, w http.ResponseWriter, r *http.Request) error {
		routes.ServeHTTP(w, r)
		return nil
	})
}
