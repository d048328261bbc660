package traces

import (
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestTheEnvironmentNeverStopsTheAgent(t *testing.T) {
	const protobuf = "application/x-protobuf"
	for _, c := range []struct {
		protocol, attributes, sent string
		kept, warned               bool
	}{
		{"", "team=blue", protobuf, true, false},
		{"http/json", "team=blue,", "application/json", true, false},
		{"HTTP/JSON", " team = bl%75e , ", "application/json", true, false},
		{"pigeon", "team=blue", protobuf, true, true},
		{"", "team=blue,oops", protobuf, false, true},
	} {
		received := make(chan [2]string, 1)
		collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body) // the test finds a part missing
			received <- [2]string{r.Header.Get("Content-Type"), string(body)}
		}))
		t.Cleanup(collector.Close)
		t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.URL)
		t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", c.protocol)
		t.Setenv("OTEL_RESOURCE_ATTRIBUTES", c.attributes)
		var log strings.Builder
		traces, err := New(t.Context(), Config{Log: slog.New(slog.NewTextHandler(&log, nil)), Dropped: func(int) {}})
		if err != nil {
			t.Fatalf("%+v: %v", c, err)
		}
		warned := log.Len() > 0
		_, span := traces.tracer.Start(t.Context(), "test")
		span.End()
		if err := traces.provider.Shutdown(t.Context()); err != nil {
			t.Fatal(err)
		}
		if got := <-received; got[0] != c.sent || strings.Contains(got[1], "blue") != c.kept || warned != c.warned {
			t.Errorf("%+v: sent %q, and logged %q", c, got, &log)
		}
	}
}
