// Package telemetry gives an operator traces, metrics, logs, health checks and a codec
// endpoint. A program that does not import it links none of that.
//
// It watches activities and never the workflow, so it adds nothing to history, and can be
// turned on or off while sessions wait. By default it records no message, argument,
// result or error text. docs/operations.md lists the spans and the metrics.
package telemetry

import (
	"context"
	"log/slog"
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/models"
	"github.com/onceward/onceward/tools"
)

// Options adjusts a Telemetry.
type Options struct {
	// Exporter takes the spans. Nil means OTLP as the OTEL_* variables configure it, and
	// no tracing unless they name an endpoint or set OTEL_TRACES_EXPORTER to otlp.
	Exporter sdktrace.SpanExporter
	// Content puts messages, arguments, results and error text into spans, each cut to
	// 16 KiB. They are not encrypted there.
	Content bool
	// Registry takes the metrics. Nil means a new one, which has the Go runtime's too.
	Registry *prometheus.Registry
	// Logger is told why a check failed. Nil means slog.Default.
	Logger *slog.Logger
}

// Telemetry observes the workers of one client.
type Telemetry struct {
	client   *onceward.Client
	logger   *slog.Logger
	sessions *sessions
	tracer   *tracer
	metrics  *metrics
	// instrumented holds each *onceward.Agent that has the middleware.
	instrumented sync.Map
}

// New returns a Telemetry for the client. It sets none of OpenTelemetry's globals.
func New(ctx context.Context, client *onceward.Client, options Options) (_ *Telemetry, err error) {
	t := &Telemetry{client: client, logger: options.Logger, sessions: newSessions(client)}
	if t.logger == nil {
		t.logger = slog.Default()
	}
	if t.metrics, err = newMetrics(options.Registry, t); err != nil {
		return nil, err
	}
	if t.tracer, err = newTracer(ctx, options); err != nil {
		return nil, err
	}
	return t, nil
}

// Instrument adds middleware to the agent and its sub-agents, and returns the options with
// an interceptor added. Call it once the agent is complete, and start its worker with both.
func (t *Telemetry) Instrument(agent *onceward.Agent, options onceward.WorkerOptions) onceward.WorkerOptions {
	t.addMiddleware(agent)
	options.Interceptors = append(slices.Clip(options.Interceptors), &workerInterceptor{t: t})
	return options
}

func (t *Telemetry) addMiddleware(agent *onceward.Agent) {
	if _, done := t.instrumented.LoadOrStore(agent, true); done {
		return
	}
	// Innermost for the model and outermost for tools: so content is seen only after the
	// agent's own middleware has redacted it.
	agent.ModelMiddleware = slices.Concat(agent.ModelMiddleware, []models.Middleware{t.watchModel(agent)})
	agent.ToolMiddleware = slices.Concat([]tools.Middleware{t.watchTools(agent.Name)}, agent.ToolMiddleware)
	for _, tool := range agent.Tools {
		if sub, ok := tool.(onceward.SubAgent); ok && sub.Agent != nil {
			t.addMiddleware(sub.Agent)
		}
	}
}

// Shutdown exports the spans that are still buffered. Stop the workers first.
func (t *Telemetry) Shutdown(ctx context.Context) error { return t.tracer.shutdown(ctx) }
