package client_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/pkg/client"
)

func serve(t *testing.T, handler http.HandlerFunc) *client.Client {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return client.New(server.URL+"/", nil)
}

func TestRequestsCarryTheFilter(t *testing.T) {
	agent := serve(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"node": %q, "items": [{"pod": "web", "fieldOfALaterRelease": 1}]}`, r.RequestURI)
	})
	findings, err := agent.Findings(t.Context(), client.Filter{})
	if err != nil || findings.Node != "/api/v1/findings" || findings.Items[0].Pod != "web" {
		t.Errorf("Findings = %+v, %v", findings, err)
	}
	volumes, err := agent.Volumes(t.Context(), client.Filter{Namespace: "a&b", Pod: "web", PodUID: "1"})
	if err != nil || volumes.Node != "/api/v1/volumes?namespace=a%26b&pod=web&podUID=1" {
		t.Errorf("Volumes = %+v, %v", volumes, err)
	}
}

func TestDeliveriesCarryEveryKey(t *testing.T) {
	agent := serve(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"node": %q}`, r.Method+" "+r.URL.RawQuery)
	})
	for method, digests := range map[string][]api.Digests{"GET": nil, "POST": {{Namespace: "shop"}}} {
		list, err := agent.QueryDeliveries(t.Context(), client.DeliveryQuery{
			Object: "secret/db", Keys: []string{"a", "b"}, Digests: api.DigestList{Items: digests},
		})
		if err != nil || list.Node != method+" key=a&key=b&object=secret%2Fdb" {
			t.Errorf("got %q, %v", list.Node, err)
		}
	}
}

func TestBadAnswersAreErrors(t *testing.T) {
	for want, handler := range map[string]http.HandlerFunc{
		`status 503: "starting"`: func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "starting", http.StatusServiceUnavailable)
		},
		"invalid character": func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>") },
		"unexpected EOF":    func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"items": [`) },
		"too large": func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, `{"node": "`+strings.Repeat("n", 64<<20)+`"}`)
		},
	} {
		if _, err := serve(t, handler).Findings(t.Context(), client.Filter{}); err == nil ||
			!strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
