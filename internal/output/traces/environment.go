package traces

import (
	"cmp"
	"context"
	"log/slog"
	"net/url"
	"os"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdk "go.opentelemetry.io/otel/sdk/trace"
)

// These variables are often set for a whole cluster. As the OpenTelemetry specification asks, a
// choice is read in any case of letters, and a value that cannot be used is logged and left out.

// exporterFromEnv reads the variables that the Go SDK leaves to its caller.
func exporterFromEnv(ctx context.Context, log *slog.Logger) (sdk.SpanExporter, error) {
	either := func(name string) string {
		return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
	}
	if strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") || !wantsOTLP(either("ENDPOINT") != "", log) {
		return nil, nil
	}
	encoding := otlptracehttp.EncodingProtobuf
	switch protocol := strings.ToLower(strings.TrimSpace(either("PROTOCOL"))); protocol {
	case "grpc":
		return otlptracegrpc.New(ctx)
	case "http/json":
		encoding = otlptracehttp.EncodingJSON
	case "", "http/protobuf":
	default:
		log.Warn("OTEL_EXPORTER_OTLP_PROTOCOL is not known, so traces go by http/protobuf", "value", protocol)
	}
	return otlptracehttp.New(ctx, otlptracehttp.WithEncoding(encoding))
}

func wantsOTLP(byDefault bool, log *slog.Logger) bool {
	for kind := range strings.SplitSeq(strings.ToLower(os.Getenv("OTEL_TRACES_EXPORTER")), ",") {
		switch kind = strings.TrimSpace(kind); kind {
		case "otlp":
			return true
		case "none":
			byDefault = false
		case "":
		default:
			log.Warn("OTEL_TRACES_EXPORTER names an exporter that the agent lacks: use otlp or none", "value", kind)
		}
	}
	return byDefault
}

// attributesFromEnv skips an empty member, as after a last comma. One that is malformed voids the whole list.
func attributesFromEnv(log *slog.Logger) (attributes []attribute.KeyValue) {
	for member := range strings.SplitSeq(os.Getenv("OTEL_RESOURCE_ATTRIBUTES"), ",") {
		if strings.TrimSpace(member) == "" {
			continue
		}
		key, encoded, paired := strings.Cut(member, "=")
		value, err := url.PathUnescape(strings.TrimSpace(encoded))
		if key = strings.TrimSpace(key); !paired || key == "" || err != nil {
			log.Warn("OTEL_RESOURCE_ATTRIBUTES is no list of key=value, and is left out")
			attributes = nil
			break
		}
		attributes = append(attributes, attribute.String(key, value))
	}
	if name := strings.TrimSpace(os.Getenv("OTEL_SERVICE_NAME")); name != "" {
		attributes = append(attributes, attribute.String("service.name", name))
	}
	return attributes
}
