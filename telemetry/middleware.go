package telemetry

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/wire"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/models"
	"github.com/onceward/onceward/tools"
)

// Identified is a model that can name itself in spans.
type Identified interface {
	// Identity returns values for gen_ai.provider.name and gen_ai.request.model.
	Identity() (provider, name string)
}

const succeeded = "ok"

func (t *Telemetry) watchModel(agent *onceward.Agent) models.Middleware {
	provider, name := "custom", ""
	if model, ok := agent.Model.(Identified); ok {
		provider, name = model.Identity()
	}
	return func(next models.Model) models.Model {
		return models.Func(func(ctx context.Context, request models.Request) (models.Reply, error) {
			w, ok := workOf(ctx)
			if !ok {
				return next.Step(ctx, request)
			}
			ctx, span := t.tracer.within(ctx, w.lineage, w.turn, semconv.GenAIOperationNameChat, name, trace.SpanKindClient)
			defer span.End()
			if span.SetAttributes(semconv.GenAIProviderNameKey.String(provider)); name != "" {
				span.SetAttributes(semconv.GenAIRequestModel(name))
			}
			t.tracer.capture(span, semconv.GenAIInputMessagesKey, func() any { return chat(sinceLastReply(request.Messages)) })

			started, outcome := time.Now(), succeeded
			reply, err := next.Step(ctx, request)
			if err != nil {
				outcome = string(models.Classify(err).Failure)
				t.tracer.fail(span, outcome, err.Error())
			} else {
				t.recordReply(span, agent.Name, reply)
			}
			t.metrics.modelCalls.WithLabelValues(agent.Name, outcome).Observe(time.Since(started).Seconds())
			return reply, err
		})
	}
}

func (t *Telemetry) recordReply(span trace.Span, agent string, reply models.Reply) {
	usage, finish := reply.Usage, cmp.Or(reply.Reason, string(reply.Finish))
	for kind, n := range map[string]int64{"input": usage.Input, "cached": usage.Cached, "output": usage.Output} {
		t.metrics.tokens.WithLabelValues(agent, kind).Add(float64(max(n, 0)))
	}
	span.SetAttributes(
		semconv.GenAIUsageInputTokensKey.Int64(usage.Input), semconv.GenAIUsageCacheReadInputTokensKey.Int64(usage.Cached),
		semconv.GenAIUsageOutputTokensKey.Int64(usage.Output), semconv.GenAIResponseFinishReasons(finish),
		attribute.Bool("onceward.fallback", reply.Skipped != nil))
	t.tracer.capture(span, semconv.GenAIOutputMessagesKey, func() any {
		answer := chat([]message.Message{{Role: message.Assistant, Parts: reply.Parts}})
		answer[0].Finish = finish
		return answer
	})
}

func (t *Telemetry) watchTools(agent string) tools.Middleware {
	return func(tool tools.Spec, next tools.Handler) tools.Handler {
		return func(ctx context.Context, call tools.Call) (tools.Result[json.RawMessage], error) {
			// Middleware also sees a result that a reconciler found, which is no attempt.
			w, ok := workOf(ctx)
			if !ok || w.activity != wire.RunTool {
				return next(ctx, call)
			}
			ctx, span := t.tracer.within(ctx, w.lineage, call.Turn, semconv.GenAIOperationNameExecuteTool, tool.Name, trace.SpanKindInternal)
			defer span.End()
			span.SetAttributes(semconv.GenAIToolName(tool.Name), semconv.GenAIToolCallID(call.Key), attribute.String("onceward.effect", string(tool.Effect)))
			t.tracer.capture(span, semconv.GenAIToolCallArgumentsKey, func() any { return call.Arguments })

			started, outcome := time.Now(), succeeded
			result, err := next(ctx, call)
			switch {
			case err != nil:
				outcome = string(tools.Classify(err).Certainty)
				t.tracer.fail(span, outcome, err.Error())
			case result.Question != nil:
				outcome = "question"
			default:
				t.tracer.capture(span, semconv.GenAIToolCallResultKey, func() any { return result.Output })
			}
			span.SetAttributes(attribute.String("onceward.outcome", outcome))
			t.metrics.toolAttempts.WithLabelValues(agent, tool.Name, outcome).Observe(time.Since(started).Seconds())
			return result, err
		}
	}
}
