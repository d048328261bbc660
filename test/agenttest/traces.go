package agenttest

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"

	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"
)

// Collector receives spans over OTLP/HTTP on the loopback.
type Collector struct {
	// Env makes an agent export to it promptly.
	Env []string

	mu    sync.Mutex
	spans []*tracepb.Span
}

// StartCollector listens until the test ends.
func StartCollector(t T) *Collector {
	c := &Collector{}
	server := httptest.NewServer(http.HandlerFunc(c.receive))
	t.Cleanup(server.Close)
	c.Env = []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + server.URL, "OTEL_BSP_SCHEDULE_DELAY=100"}
	return c
}

func (c *Collector) receive(w http.ResponseWriter, r *http.Request) {
	var traces tracepb.TracesData // An export request has the same encoding.
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, mostOutput))
	if err == nil {
		err = proto.Unmarshal(body, &traces)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, resource := range traces.GetResourceSpans() {
		for _, scope := range resource.GetScopeSpans() {
			c.spans = append(c.spans, scope.GetSpans()...)
		}
	}
}

// WaitTrace waits until a trace has spans with all these names, and returns its
// spans in the order that they began.
func (c *Collector) WaitTrace(t T, traceID string, names ...string) []*tracepb.Span {
	t.Helper()
	var trace []*tracepb.Span
	Eventually(t, func() error {
		c.mu.Lock()
		defer c.mu.Unlock()
		trace = slices.DeleteFunc(slices.Clone(c.spans),
			func(s *tracepb.Span) bool { return fmt.Sprintf("%x", s.GetTraceId()) != traceID })
		for _, name := range names {
			if !slices.ContainsFunc(trace, func(s *tracepb.Span) bool { return s.GetName() == name }) {
				return fmt.Errorf("trace %q has no span %q among %v", traceID, name, trace)
			}
		}
		return nil
	})
	slices.SortStableFunc(trace,
		func(a, b *tracepb.Span) int { return cmp.Compare(a.GetStartTimeUnixNano(), b.GetStartTimeUnixNano()) })
	return trace
}
