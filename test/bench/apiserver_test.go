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
	"strconv"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountsight/mountsight/test/agenttest"
)

const nodeName = "bench"

// cluster is what the API server holds. Once served, only edit changes it.
type cluster struct {
	pods []corev1.Pod

	mu         sync.Mutex
	configMaps map[string]corev1.ConfigMap
	edits      int
	// events go to the one agent's watch of the namespace.
	events chan metav1.PartialObjectMetadata
}

func (c *cluster) version() string { return strconv.Itoa(1 + c.edits) }

// edit waits until an agent's watch has taken the event.
func (c *cluster) edit(name string, data map[string]string) {
	c.mu.Lock()
	c.edits++
	object := c.configMaps[name]
	object.Data, object.ResourceVersion = data, c.version()
	c.configMaps[name] = object
	c.mu.Unlock()
	c.events <- metav1.PartialObjectMetadata{
		TypeMeta: metav1.TypeMeta{APIVersion: "meta.k8s.io/v1", Kind: "PartialObjectMetadata"}, ObjectMeta: object.ObjectMeta,
	}
}

func (c *cluster) serveConfigMaps(w http.ResponseWriter, r *http.Request) {
	if name, byName := strings.CutPrefix(r.FormValue("fieldSelector"), "metadata.name="); byName {
		c.mu.Lock()
		object, version := c.configMaps[name], c.version()
		c.mu.Unlock()
		answer(w, r, "v1", "ConfigMap", version, []corev1.ConfigMap{object})
		return
	}
	w.Header().Set("Content-Type", "application/json")
	for http.NewResponseController(w).Flush() == nil {
		select {
		case <-r.Context().Done():
			return
		case meta := <-c.events:
			_ = json.NewEncoder(w).Encode(watchEvent[metav1.PartialObjectMetadata]{"MODIFIED", meta})
		}
	}
}

// serve answers lists and watches over HTTP/2, as a real API server would, and
// returns the agent's flags for it.
func (c *cluster) serve(b *testing.B) []string {
	b.Helper()
	c.events = make(chan metav1.PartialObjectMetadata)
	mux := http.NewServeMux()
	mux.HandleFunc("GET /api/v1/pods",
		func(w http.ResponseWriter, r *http.Request) { answer(w, r, "v1", "Pod", "1", c.pods) })
	mux.HandleFunc("GET /api/v1/namespaces/default/configmaps", c.serveConfigMaps)
	mux.HandleFunc("GET /apis/storage.k8s.io/v1/csinodes", func(w http.ResponseWriter, r *http.Request) {
		answer[metav1.PartialObjectMetadata](w, r, "storage.k8s.io/v1", "CSINode", "1", nil)
	})
	mux.HandleFunc("GET /api/v1/namespaces", func(w http.ResponseWriter, r *http.Request) {
		answer[corev1.Namespace](w, r, "v1", "Namespace", "1", nil)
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
func answer[T any](w http.ResponseWriter, r *http.Request, apiVersion, kind, version string, items []T) {
	w.Header().Set("Content-Type", "application/json")
	out := json.NewEncoder(w)
	if r.FormValue("watch") != "true" {
		_ = out.Encode(struct {
			metav1.TypeMeta
			Metadata metav1.ListMeta `json:"metadata"`
			Items    []T             `json:"items"`
		}{metav1.TypeMeta{APIVersion: apiVersion, Kind: kind + "List"}, metav1.ListMeta{ResourceVersion: version}, items})
		return
	}
	_ = http.NewResponseController(w).Flush()
	<-r.Context().Done()
}
