package telemetry

import (
	"context"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"
	"go.opentelemetry.io/otel/trace"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/interceptor"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/wire"
)

// patience bounds each look at the store or at Temporal. It is well below an activity's
// heartbeat timeout.
const patience = 2 * time.Second

// work is what an activity is about. Only a step has a turn.
type work struct {
	*lineage
	activity, turn string
}

type workKey struct{}

// workOf reports false outside the interceptor.
func workOf(ctx context.Context) (work, bool) {
	w, ok := ctx.Value(workKey{}).(work)
	return w, ok
}

type workerInterceptor struct {
	interceptor.WorkerInterceptorBase
	t *Telemetry
}

func (w *workerInterceptor) InterceptActivity(_ context.Context, next interceptor.ActivityInboundInterceptor) interceptor.ActivityInboundInterceptor {
	return &activityInterceptor{interceptor.ActivityInboundInterceptorBase{Next: next}, w.t}
}

type activityInterceptor struct {
	interceptor.ActivityInboundInterceptorBase
	t *Telemetry
}

func (a *activityInterceptor) ExecuteActivity(ctx context.Context, in *interceptor.ExecuteActivityInput) (any, error) {
	session, turn, ok := subject(in.Args)
	if !ok {
		return a.Next.ExecuteActivity(ctx, in)
	}
	info := activity.GetInfo(ctx)
	w := work{a.t.sessions.lookUp(ctx, session), info.ActivityType.Name, turn}
	if info.Attempt > 1 {
		a.t.metrics.retries.WithLabelValues(w.agent, w.activity).Inc()
	}
	result, err := a.Next.ExecuteActivity(context.WithValue(ctx, workKey{}, w), in)
	if plan, _ := result.(*wire.Plan); err == nil && plan != nil && plan.End != "" {
		a.t.metrics.turns.WithLabelValues(w.agent, string(plan.End)).Inc()
		a.t.endTurn(context.WithoutCancel(ctx), w, plan.End)
	}
	return result, err
}

// subject reads the input of an activity that steps a turn or attempts a call.
func subject(args []any) (session wire.Session, turn string, ok bool) {
	for _, arg := range args {
		switch in := arg.(type) {
		case wire.Step:
			return in.Session, in.Request.ID, true
		case wire.Ending:
			return in.Session, in.Request.ID, true
		case wire.Attempt:
			return in.Session, "", true
		}
	}
	return session, "", false
}

// endTurn exports a turn's span, as the store has it. Its events are the ledger's word on
// each call, so they cover the attempts whose own spans died with a worker.
func (t *Telemetry) endTurn(ctx context.Context, w work, status onceward.Status) {
	if !t.tracer.turn(ctx, w.lineage, w.turn).IsRecording() {
		return
	}
	ctx, cancel := context.WithTimeout(onceward.WithTenant(ctx, w.tenant), patience)
	defer cancel()
	session, err := t.client.At(ctx, onceward.Cursor{Session: w.session, Turn: w.turn})
	if err != nil {
		t.logger.Warn("A turn's span could not be exported.", "session", w.session, "error", err)
		return
	}
	at := slices.IndexFunc(session.Turns, func(turn onceward.Turn) bool { return turn.ID == w.turn })
	if at < 0 {
		return
	}
	turn := session.Turns[at]
	span := t.tracer.turn(ctx, w.lineage, w.turn, trace.WithTimestamp(turn.StartedAt))
	span.SetAttributes(attribute.String("onceward.status", string(status)))
	for _, call := range session.Calls {
		if call.Turn == turn.ID {
			span.AddEvent("onceward.call", trace.WithTimestamp(call.CreatedAt), trace.WithAttributes(
				semconv.GenAIToolCallID(call.Key), attribute.String("onceward.status", string(call.Status)),
				attribute.Int("onceward.attempts", call.Attempts), attribute.String("onceward.settled_by", call.SettledBy)))
		}
	}
	if status == onceward.Failed {
		t.tracer.fail(span, string(status), turn.Error)
	}
	span.End(trace.WithTimestamp(turn.EndedAt))
}
