//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/sim"
)

// resource is a kind of object, by its name in a path.
type resource string

const (
	pods        resource = "pods"
	configMaps  resource = "configmaps"
	deployments resource = "deployments"
	nodes       resource = "nodes"
)

var kinds = map[resource]metav1.TypeMeta{
	pods:         {APIVersion: "v1", Kind: "Pod"},
	configMaps:   {APIVersion: "v1", Kind: "ConfigMap"},
	deployments:  {APIVersion: "apps/v1", Kind: "Deployment"},
	nodes:        {APIVersion: "v1", Kind: "Node"},
	"namespaces": {APIVersion: "v1", Kind: "Namespace"},
	"events":     {APIVersion: "v1", Kind: "Event"},
	"csinodes":   {APIVersion: "storage.k8s.io/v1", Kind: "CSINode"},
}

type object interface {
	metav1.Object
	runtime.Object
}

// event is one change, as a watch sends it.
type event struct {
	Type     watch.EventType `json:"type"`
	Object   object          `json:"object"`
	resource resource
}

// apiServer answers gets, lists and watches from a log of changes. A resourceVersion is a length of that log.
type apiServer struct {
	*http.ServeMux
	kubeconfig string

	mu  sync.Mutex
	log []event
	// grown is closed and replaced at each change.
	grown chan struct{}
}

func startAPIServer(t agenttest.T) *apiServer {
	s := &apiServer{ServeMux: http.NewServeMux(), grown: make(chan struct{})}
	for _, group := range []string{"GET /api/v1", "GET /apis/{group}/v1"} {
		s.HandleFunc(group+"/{resource}", s.list)
		s.HandleFunc(group+"/namespaces/{namespace}/{resource}", s.list)
		s.HandleFunc(group+"/namespaces/{namespace}/{resource}/{name}", s.get)
	}
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	s.kubeconfig = filepath.Join(sim.TempDir(t), "kubeconfig")
	agenttest.Must(t, os.WriteFile(s.kubeconfig, fmt.Appendf(nil, `{
		"apiVersion": "v1", "kind": "Config", "current-context": "demo",
		"contexts": [{"name": "demo", "context": {"cluster": "demo", "namespace": %q}}],
		"clusters": [{"name": "demo", "cluster": {"server": %q}}]
	}`, namespace, server.URL), 0o600))
	return s
}

// record keeps a copy of the object.
func (s *apiServer) record(change watch.EventType, r resource, o object) {
	s.mu.Lock()
	defer s.mu.Unlock()
	o, kind := o.DeepCopyObject().(object), kinds[r]
	o.GetObjectKind().SetGroupVersionKind(kind.GroupVersionKind())
	o.SetResourceVersion(strconv.Itoa(len(s.log) + 1))
	s.log = append(s.log, event{change, o, r})
	close(s.grown)
	s.grown = make(chan struct{})
}

func (s *apiServer) history() ([]event, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log, s.grown
}

// concerns goes by a request's path and selectors. Every object counts as being on the one node.
func (e event) concerns(r *http.Request) bool {
	name, space := e.Object.GetName(), e.Object.GetNamespace()
	byLabel, errLabel := labels.Parse(r.FormValue("labelSelector"))
	byField, errField := fields.ParseSelector(r.FormValue("fieldSelector"))
	return errLabel == nil && errField == nil && e.resource == resource(r.PathValue("resource")) &&
		slices.Contains([]string{"", space}, r.PathValue("namespace")) &&
		slices.Contains([]string{"", name}, r.PathValue("name")) &&
		byLabel.Matches(labels.Set(e.Object.GetLabels())) &&
		byField.Matches(fields.Set{"metadata.name": name, "spec.nodeName": nodeName})
}

// current returns the objects that a request asks for.
func (s *apiServer) current(r *http.Request) (found []object, version int) {
	log, _ := s.history()
	for _, e := range log {
		if e.concerns(r) {
			found = slices.DeleteFunc(found, func(o object) bool { return o.GetUID() == e.Object.GetUID() })
			if e.Type != watch.Deleted {
				found = append(found, e.Object)
			}
		}
	}
	return found, len(log)
}

func (s *apiServer) get(w http.ResponseWriter, r *http.Request) {
	if found, _ := s.current(r); len(found) > 0 {
		reply(w, found[0])
	} else {
		http.NotFound(w, r)
	}
}

func (s *apiServer) list(w http.ResponseWriter, r *http.Request) {
	kind, known := kinds[resource(r.PathValue("resource"))]
	switch {
	case !known:
		http.NotFound(w, r)
	case r.FormValue("watch") == "true":
		s.watch(w, r)
	default:
		kind.Kind += "List"
		items, version := s.current(r)
		reply(w, struct {
			metav1.TypeMeta
			Metadata metav1.ListMeta `json:"metadata"`
			Items    []object        `json:"items"`
		}{kind, metav1.ListMeta{ResourceVersion: strconv.Itoa(version)}, items})
	}
}

func (s *apiServer) watch(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	sent, _ := strconv.Atoi(r.FormValue("resourceVersion")) // without one, it starts at the beginning
	for {
		log, grown := s.history()
		for ; sent < len(log); sent++ {
			if e := log[sent]; e.concerns(r) {
				reply(w, e.as(r.Header.Get("Accept")))
			}
		}
		_ = http.NewResponseController(w).Flush() // if the client has gone, its context ends
		select {
		case <-r.Context().Done():
			return
		case <-grown:
		}
	}
}

// as leaves only the metadata, for a client that asks for that.
func (e event) as(accept string) event {
	const partial = "PartialObjectMetadata"
	if strings.Contains(accept, partial) {
		e.Object = &metav1.PartialObjectMetadata{
			TypeMeta:   metav1.TypeMeta{APIVersion: "meta.k8s.io/v1", Kind: partial},
			ObjectMeta: *e.Object.(metav1.ObjectMetaAccessor).GetObjectMeta().(*metav1.ObjectMeta),
		}
	}
	return e
}

func reply[Body any](w http.ResponseWriter, body Body) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(body) // the client reports a broken answer
}
