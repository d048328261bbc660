package kube

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
)

// TestAnOverloadedServerIsLeftAlone answers the second watch with 429.
func TestAnOverloadedServerIsLeftAlone(t *testing.T) {
	type call struct {
		verb, version string
		at            time.Time
	}
	calls, answers := make(chan call), make(chan func(http.ResponseWriter))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		verb := map[bool]string{true: "watch", false: "list"}[r.FormValue("watch") == "true"]
		calls <- call{verb, r.FormValue("resourceVersion"), time.Now()}
		select {
		case answer := <-answers:
			answer(w)
		case <-r.Context().Done():
		}
	}))
	defer server.Close()
	c, err := New(Config{REST: &rest.Config{Host: server.URL}, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	f := single(func(runtime.Object, bool) {})
	problems := make(chan string, 8)
	f.client, f.resource, f.state = c.core, "configmaps", func(problem string) {
		if problem != "" && !strings.Contains(problem, "has ended") {
			problems <- problem
		}
	}
	go c.follow(ctx, f)

	expect := func(verb, version string) time.Time {
		t.Helper()
		got := <-calls
		if got.verb != verb || got.version != version {
			t.Fatalf("got %+v, want a %s from version %s", got, verb, version)
		}
		return got.at
	}
	send := func(body string) { answers <- func(w http.ResponseWriter) { fmt.Fprint(w, body) } }
	expect("list", "0")
	send(`{"apiVersion": "v1", "kind": "ConfigMapList", "metadata": {"resourceVersion": "5"}}`)
	expect("watch", "5")
	send(`{"type": "ADDED", "object": {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"resourceVersion": "6"}}}`)
	refusedAt := expect("watch", "6")
	answers <- func(w http.ResponseWriter) {
		w.Header().Set("Retry-After", "2")
		w.WriteHeader(http.StatusTooManyRequests)
	}
	// The refusal reaches us, so no retry of client-go's can outlast the request's timeout.
	select {
	case problem := <-problems:
		if !strings.Contains(problem, "many requests") {
			t.Errorf("the problem is %q", problem)
		}
	case got := <-calls:
		t.Fatalf("got %+v before the refusal was reported", got)
	}
	if waited := expect("watch", "6").Sub(refusedAt); waited < 2*time.Second {
		t.Errorf("it asked again after %v", waited)
	}
}
