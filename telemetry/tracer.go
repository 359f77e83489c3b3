package telemetry

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/internal/text"
)

const maxContent = 16 << 10

// TraceID returns the ID of a turn's trace, which its sub-agents' work is in too. Every
// process derives the same, so no trace context has to be stored.
func TraceID(tenant, session, turn string) trace.TraceID {
	digest := turnDigest(tenant, session, turn)
	return trace.TraceID(digest[:16])
}

func turnDigest(tenant, session, turn string) [sha256.Size]byte {
	return sha256.Sum256(fmt.Appendf(nil, "onceward turn %q %q %q", tenant, session, turn))
}

type tracer struct {
	trace.Tracer
	content  bool
	shutdown func(context.Context) error
}

func newTracer(ctx context.Context, options Options) (_ *tracer, err error) {
	exporter := options.Exporter
	if exporter == nil {
		if exporter, err = exporterFromEnvironment(ctx); err != nil {
			return nil, err
		}
	}
	if exporter == nil {
		return &tracer{Tracer: noop.Tracer{}, shutdown: func(context.Context) error { return nil }}, nil
	}
	origin, err := resource.New(ctx, resource.WithAttributes(semconv.ServiceName("onceward")), resource.WithTelemetrySDK(), resource.WithFromEnv())
	if err != nil {
		return nil, errors.Join(err, exporter.Shutdown(ctx))
	}
	provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithResource(origin), sdktrace.WithIDGenerator(ids{}))
	return &tracer{
		Tracer:  provider.Tracer("github.com/onceward/onceward/telemetry", trace.WithSchemaURL(semconv.SchemaURL)),
		content: options.Content, shutdown: provider.Shutdown,
	}, nil
}

// exporterFromEnvironment returns nil if tracing is off. The exporters read the endpoint,
// headers, certificates and timeout themselves.
func exporterFromEnvironment(ctx context.Context) (sdktrace.SpanExporter, error) {
	setting := func(name string) string {
		return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
	}
	switch kind := os.Getenv("OTEL_TRACES_EXPORTER"); {
	case strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true"), kind == "none", kind == "" && setting("ENDPOINT") == "":
		return nil, nil
	case kind != "" && kind != "otlp":
		return nil, fmt.Errorf("OTEL_TRACES_EXPORTER is %q; use otlp or none", kind)
	}
	switch protocol := setting("PROTOCOL"); protocol {
	case "", "http/protobuf":
		return otlptracehttp.New(ctx)
	case "grpc":
		return otlptracegrpc.New(ctx)
	default:
		return nil, fmt.Errorf("OTEL_EXPORTER_OTLP_PROTOCOL is %q; use http/protobuf or grpc", protocol)
	}
}

// ids derives the IDs of a turn's span from the digest in its context. Others are random.
type ids struct{}

type digestKey struct{}

func (ids) NewIDs(ctx context.Context) (trace.TraceID, trace.SpanID) {
	digest, ok := ctx.Value(digestKey{}).([sha256.Size]byte)
	if !ok {
		rand.Read(digest[:])
	}
	return trace.TraceID(digest[:16]), trace.SpanID(digest[16:24])
}

func (g ids) NewSpanID(ctx context.Context, _ trace.TraceID) trace.SpanID {
	_, id := g.NewIDs(ctx)
	return id
}

// turn opens a turn's span. No process lives as long as a turn, so each that works on it
// opens the same span, as a parent, and only the one that sees the turn end ends it.
func (t *tracer) turn(ctx context.Context, l *lineage, turn string, options ...trace.SpanStartOption) trace.Span {
	if l.parent == nil {
		options = append(options, trace.WithNewRoot())
	} else {
		ctx = trace.ContextWithSpan(ctx, t.turn(ctx, l.parent, turn))
	}
	ctx = context.WithValue(ctx, digestKey{}, turnDigest(l.tenant, l.session, turn))
	_, span := t.Start(ctx, "invoke_agent "+l.agent, append(options, identify(semconv.GenAIOperationNameInvokeAgent, l, turn))...)
	return span
}

// within starts a span under a turn's.
func (t *tracer) within(ctx context.Context, l *lineage, turn string, operation attribute.KeyValue, subject string, kind trace.SpanKind) (context.Context, trace.Span) {
	name := strings.TrimSpace(operation.Value.AsString() + " " + subject)
	return t.Start(trace.ContextWithSpan(ctx, t.turn(ctx, l, turn)), name, identify(operation, l, turn), trace.WithSpanKind(kind))
}

func identify(operation attribute.KeyValue, l *lineage, turn string) trace.SpanStartOption {
	return trace.WithAttributes(operation, semconv.GenAIAgentName(l.agent), semconv.GenAIConversationID(l.session),
		attribute.String("onceward.tenant", l.tenant), attribute.String("onceward.turn", turn))
}

// fail marks a span as failed. The reason is content: a downstream may quote its request.
func (t *tracer) fail(span trace.Span, kind, reason string) {
	if !t.content {
		reason = ""
	}
	span.SetAttributes(semconv.ErrorTypeKey.String(kind))
	span.SetStatus(codes.Error, text.Cut(reason, maxContent))
}

// capture records a value as JSON, if content is to be recorded.
func (t *tracer) capture(span trace.Span, key attribute.Key, value func() any) {
	if t.content && span.IsRecording() {
		if encoded, err := jsonx.Marshal(value()); err == nil {
			span.SetAttributes(key.String(text.Cut(string(encoded), maxContent)))
		}
	}
}
