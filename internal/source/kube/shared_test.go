package kube

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/clock"
	"github.com/mountsight/mountsight/internal/fact/digest"
)

// script is an API server that answers as a test says, when it says. Its agent uses one object, "app".
type script struct {
	*testing.T
	calls chan call
	facts chan string
}

type call struct {
	words string
	// answer takes bodies, or the code of a failure, until it is closed.
	answer chan string
}

func newScript(t *testing.T, kind string) *script {
	s := &script{t, make(chan call), make(chan string, 64)}
	server := httptest.NewServer(http.HandlerFunc(s.serve))
	c, err := New(Config{
		REST: &rest.Config{Host: server.URL}, Log: slog.New(slog.DiscardHandler), Clock: clock.New(time.Now),
		Key: digest.NewKey(),
	})
	if err != nil {
		t.Fatal(err)
	}
	var running sync.WaitGroup
	ctx, stop := context.WithCancel(t.Context())
	t.Cleanup(func() { stop(); running.Wait(); server.Close() })
	newWatches(c, s.report, &running).use(ctx, map[fact.Ref]bool{{Kind: kind, Namespace: "ns", Name: "app"}: true})
	return s
}

func (s *script) serve(w http.ResponseWriter, r *http.Request) {
	verb := map[bool]string{true: "watch", false: "list"}[r.FormValue("watch") == "true"]
	what := strings.TrimPrefix(r.FormValue("fieldSelector"), "metadata.name=")
	if strings.Contains(r.Header.Get("Accept"), "as=PartialObjectMetadata") {
		what += "metadata"
	}
	c := call{fmt.Sprint(verb, " ", what, " @", r.FormValue("resourceVersion")), make(chan string, 1)}
	w.Header().Set("Content-Type", "application/json")
	for calls := s.calls; ; {
		select {
		case calls <- c:
			calls = nil
		case body := <-c.answer:
			if code, failed := map[string]int{"403": 403, "500": 500}[body]; failed {
				w.WriteHeader(code)
				return
			}
			if fmt.Fprint(w, body); verb == "list" {
				return
			}
			_ = http.NewResponseController(w).Flush()
		case <-r.Context().Done():
			return
		}
	}
}

func (s *script) report(f fact.Fact) {
	switch f := f.(type) {
	case *fact.Object:
		s.facts <- fmt.Sprintf("version %q live=%v outdated=%v", f.ResourceVersion, f.Live, f.Outdated)
	case fact.Outdated:
		s.facts <- "outdated"
	case fact.WatchState:
		s.facts <- map[bool]string{true: "up", false: "down"}[f.Problem == ""]
	}
}

// asked waits for these requests, in any order, and returns where to answer each.
func (s *script) asked(want ...string) []chan string {
	s.Helper()
	got := map[string]chan string{}
	for range want {
		c := <-s.calls
		got[c.words] = c.answer
	}
	var answers []chan string
	for _, words := range want {
		if got[words] == nil {
			s.Fatalf("got %v, want %q", got, want)
		}
		answers = append(answers, got[words])
	}
	return answers
}

func (s *script) reported(want ...string) {
	s.Helper()
	for _, words := range want {
		if got := <-s.facts; got != words {
			s.Fatalf("got %s, want %s", got, words)
		}
	}
}

func listOf(asOf, version int) string {
	return fmt.Sprintf(`{"apiVersion": "v1", "kind": "ConfigMapList", "metadata": {"resourceVersion": "%d"},
		"items": [{"metadata": {"name": "app", "uid": "uid", "resourceVersion": "%d"}}]}`, asOf, version)
}

func event(kind, name string, version int) string {
	return fmt.Sprintf(`{"type": %q, "object": {"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata",
		"metadata": {"name": %q, "resourceVersion": "%d"}}}`, kind, name, version)
}

// begin returns the watch, which is at version 5.
func (s *script) begin() chan string {
	s.asked("list app @0")[0] <- listOf(5, 3)
	calls := s.asked("watch metadata @5", "list app @5")
	calls[0] <- ""
	calls[1] <- listOf(5, 3)
	s.reported(`version "3" live=false outdated=false`, "up")
	return calls[0]
}

func TestAnEditIsOutstandingUntilItIsFetched(t *testing.T) {
	t.Parallel()
	s := newScript(t, fact.ConfigMap)
	watch := s.begin()
	watch <- event("MODIFIED", "other", 6)
	watch <- event("MODIFIED", "app", 7)
	s.reported("outdated")
	s.asked("list app @7")[0] <- "500"
	s.reported("down")
	s.asked("list app @7")[0] <- listOf(8, 7)
	s.reported(`version "7" live=true outdated=false`, "up")

	// The fetch finds a later edit, whose event is then no news.
	watch <- event("MODIFIED", "app", 9)
	s.asked("list app @9")[0] <- listOf(10, 10)
	s.reported("outdated", `version "10" live=false outdated=false`)
	watch <- event("MODIFIED", "app", 10)

	// A slow answer does not bring back what has been deleted.
	watch <- event("MODIFIED", "app", 11)
	slow := s.asked("list app @11")[0]
	watch <- event("DELETED", "app", 12)
	s.reported("outdated", `version "" live=false outdated=false`)
	watch <- event("ADDED", "app", 13)
	s.reported("outdated")
	slow <- listOf(11, 11)
	s.asked("list app @13")[0] <- listOf(13, 13)
	s.reported(`version "13" live=true outdated=false`)
}

func TestAfterAGapEveryObjectIsFetchedAgain(t *testing.T) {
	t.Parallel()
	s := newScript(t, fact.ConfigMap)
	s.begin() <- `{"type": "ERROR", "object": {"apiVersion": "v1", "kind": "Status", "code": 410, "reason": "Expired"}}`
	s.asked("list app @5")[0] <- listOf(20, 15)
	s.reported("outdated")
	s.asked("watch metadata @20", "list app @20")[1] <- listOf(20, 15)
	s.reported(`version "15" live=false outdated=false`)
}

func TestABusyNamespaceIsWatchedByName(t *testing.T) {
	t.Parallel()
	s := newScript(t, fact.ConfigMap)
	var events strings.Builder
	for i := range 2 * spareEvents {
		events.WriteString(event("MODIFIED", "leader", 6+i))
	}
	s.begin() <- events.String()
	s.reported("outdated")
	s.asked("list app @0")[0] <- listOf(300, 3)
	s.reported(`version "3" live=false outdated=false`)
	s.asked("watch app @300")
}

func TestARoleMayAllowOnlyNames(t *testing.T) {
	t.Parallel()
	s := newScript(t, fact.ConfigMap)
	s.asked("list app @0")[0] <- listOf(5, 3)
	s.asked("watch metadata @5", "list app @5")[0] <- "403"
	s.asked("list app @0")[0] <- listOf(5, 3)
	s.asked("watch app @5")[0] <- ""
	s.reported(`version "3" live=false outdated=false`, "up")
}

func TestSecretsAreWatchedOnlyByName(t *testing.T) {
	t.Parallel()
	s := newScript(t, fact.Secret)
	s.asked("list app @0")[0] <- strings.Replace(listOf(5, 3), "ConfigMap", "Secret", 1)
	s.asked("watch app @5")
}
