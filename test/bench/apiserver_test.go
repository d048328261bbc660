//go:build linux && bench

package bench

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountsight/mountsight/test/agenttest"
)

const nodeName = "bench"

// cluster is what the API server holds. It does not change once served.
type cluster struct {
	pods       []corev1.Pod
	configMaps map[string]corev1.ConfigMap
}

// serve answers lists and watches over HTTP/2, as a real API server would, and
// returns the agent's flags for it.
func (c *cluster) serve(b *testing.B) []string {
	b.Helper()
	mux := http.NewServeMux()
	mux.HandleFunc("GET /api/v1/pods",
		func(w http.ResponseWriter, r *http.Request) { answer(w, r, "v1", "Pod", c.pods) })
	mux.HandleFunc("GET /api/v1/namespaces/default/configmaps", func(w http.ResponseWriter, r *http.Request) {
		var named []corev1.ConfigMap // none for a watch of the namespace, which has no event to send
		if object, ok := c.configMaps[strings.TrimPrefix(r.FormValue("fieldSelector"), "metadata.name=")]; ok {
			named = append(named, object)
		}
		answer(w, r, "v1", "ConfigMap", named)
	})
	mux.HandleFunc("GET /apis/storage.k8s.io/v1/csinodes", func(w http.ResponseWriter, r *http.Request) {
		answer[metav1.PartialObjectMetadata](w, r, "storage.k8s.io/v1", "CSINode", nil)
	})
	mux.HandleFunc("GET /api/v1/namespaces", func(w http.ResponseWriter, r *http.Request) {
		answer[corev1.Namespace](w, r, "v1", "Namespace", nil)
	})
	server := httptest.NewUnstartedServer(mux)
	server.EnableHTTP2 = true
	server.StartTLS()
	b.Cleanup(server.Close)

	dir := b.TempDir()
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	agenttest.Must(b, os.WriteFile(filepath.Join(dir, "ca.crt"), authority, 0o600))
	kubeconfig := filepath.Join(dir, "kubeconfig")
	agenttest.Must(b, os.WriteFile(kubeconfig, fmt.Appendf(nil, `{
		"apiVersion": "v1", "kind": "Config", "current-context": "bench",
		"contexts": [{"name": "bench", "context": {"cluster": "bench"}}],
		"clusters": [{"name": "bench", "cluster": {"server": %q, "certificate-authority": "ca.crt"}}]
	}`, server.URL), 0o600))
	return []string{"--kubeconfig=" + kubeconfig, "--node.name=" + nodeName}
}

type watchEvent[T any] struct {
	Type   string `json:"type"`
	Object T      `json:"object"`
}

// answer ignores write errors, which only mean that the agent has gone.
func answer[T any](w http.ResponseWriter, r *http.Request, apiVersion, kind string, items []T) {
	w.Header().Set("Content-Type", "application/json")
	out := json.NewEncoder(w)
	if r.FormValue("watch") != "true" {
		_ = out.Encode(struct {
			metav1.TypeMeta
			Metadata metav1.ListMeta `json:"metadata"`
			Items    []T             `json:"items"`
		}{metav1.TypeMeta{APIVersion: apiVersion, Kind: kind + "List"}, metav1.ListMeta{ResourceVersion: "1"}, items})
		return
	}
	if r.FormValue("sendInitialEvents") == "true" {
		for _, item := range items {
			_ = out.Encode(watchEvent[T]{"ADDED", item})
		}
		_ = out.Encode(watchEvent[metav1.PartialObjectMetadata]{
			"BOOKMARK",
			metav1.PartialObjectMetadata{
				TypeMeta: metav1.TypeMeta{APIVersion: apiVersion, Kind: kind},
				ObjectMeta: metav1.ObjectMeta{
					ResourceVersion: "1",
					Annotations:     map[string]string{metav1.InitialEventsAnnotationKey: "true"},
				},
			},
		})
	}
	_ = http.NewResponseController(w).Flush()
	<-r.Context().Done()
}
