package workflows

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/onceward/onceward/internal/wire"
	"github.com/onceward/onceward/tools"
)

const (
	// outagePause is the wait before work that a worker could not take up is
	// offered again.
	outagePause = time.Second
	// inlineTimeout leaves an inline read, which caps itself at a second, the time
	// to store its result.
	inlineTimeout = 3 * time.Second
)

// modelPolicy is the outer bound on a model step. Within it the activity applies
// the agent's own timeout and attempt limit, and sets each delay.
func modelPolicy(summary string) workflow.ActivityOptions {
	return workflow.ActivityOptions{
		Summary:             summary,
		StartToCloseTimeout: 2 * time.Hour,
		HeartbeatTimeout:    tools.HeartbeatTimeout,
		RetryPolicy:         &temporal.RetryPolicy{InitialInterval: 250 * time.Millisecond, MaximumInterval: 2 * time.Second, MaximumAttempts: 100},
	}
}

// ledgerPolicy is for activities that send no write and must get done.
func ledgerPolicy(summary string) workflow.ActivityOptions {
	return workflow.ActivityOptions{
		Summary:             summary,
		StartToCloseTimeout: time.Hour,
		HeartbeatTimeout:    tools.HeartbeatTimeout,
		RetryPolicy:         &temporal.RetryPolicy{InitialInterval: 250 * time.Millisecond, MaximumInterval: 5 * time.Second},
	}
}

// routed sends an activity to the workers of a tool's queue.
func routed(ctx workflow.Context, options workflow.ActivityOptions, queue string) workflow.ActivityOptions {
	options.TaskQueue = wire.ToolQueue(workflow.GetInfo(ctx).TaskQueueName, queue)
	return options
}

func execute[T any](ctx workflow.Context, options workflow.ActivityOptions, name string, input any) (result T, err error) {
	err = workflow.ExecuteActivity(workflow.WithActivityOptions(ctx, options), name, input).Get(ctx, &result)
	return result, err
}

// insist executes a ledger activity until it succeeds or ctx is cancelled. Its
// own policy never gives up, but an operator can fail it.
func insist[T any](ctx workflow.Context, options workflow.ActivityOptions, name string, input any) (result T, ok bool) {
	for ctx.Err() == nil {
		result, err := execute[T](ctx, options, name, input)
		if err == nil {
			return result, true
		}
		_ = workflow.Sleep(ctx, outagePause)
	}
	return result, false
}

func isUnavailable(err error) bool {
	failure, ok := errors.AsType[*temporal.ApplicationError](err)
	return ok && failure.Type() == wire.Unavailable
}

// sleep waits for d, and reports whether a condition or a cancel came first.
func sleep(ctx workflow.Context, d time.Duration, summary string, condition func() bool) (woken bool) {
	timerCtx, cancel := workflow.WithCancel(ctx)
	defer cancel()
	timer := workflow.NewTimerWithOptions(timerCtx, d, workflow.TimerOptions{Summary: summary})
	err := workflow.Await(ctx, func() bool { return timer.IsReady() || condition() })
	return err != nil || ctx.Err() != nil || condition()
}

func (s *session) pause(ctx workflow.Context, d time.Duration) {
	sleep(ctx, d, "Wait for a worker that can take the session", func() bool { return full(ctx) })
}

func (s *session) nextStep() wire.Step {
	step := wire.Step{Session: s.Session, Head: s.Head, Turn: s.Turns, Number: s.Turn.Steps + 1, Request: s.Turn.Request}
	if step.Number > 1 {
		step.Request = wire.Request{ID: step.Request.ID}
	}
	return step
}

// plan gets the turn's next calls: from the model, or from the ledger in an undo.
func (s *session) plan(ctx workflow.Context) (wire.Plan, error) {
	step := s.nextStep()
	if s.Turn.Request.Undo != nil {
		return execute[wire.Plan](ctx, ledgerPolicy("Find the next write to undo"), wire.PlanUndo, step)
	}
	return execute[wire.Plan](ctx, modelPolicy(fmt.Sprintf("Model: turn %d, step %d", step.Turn, step.Number)), wire.CallModel, step)
}

func (s *session) endTurn(ctx workflow.Context, status wire.Status, reason string) wire.Plan {
	ending := wire.Ending{Step: s.nextStep(), Status: status, Reason: reason}
	plan, _ := insist[wire.Plan](ctx, ledgerPolicy(fmt.Sprintf("End turn %d as %s", s.Turns, status)), wire.EndTurn, ending)
	if plan.End == "" {
		plan.End = status
	}
	return plan
}

func (s *session) closeSession(ctx workflow.Context) wire.Plan {
	plan, _ := insist[wire.Plan](ctx, ledgerPolicy("Close the session"), wire.CloseSession, wire.Closing{Session: s.Session})
	return plan
}

// ask opens an approval for each of the calls that needs one, a queue at a time.
func (s *session) ask(ctx workflow.Context, calls []*wire.Call) {
	for first := slices.IndexFunc(calls, needsAsking); first >= 0 && ctx.Err() == nil && !full(ctx); first = slices.IndexFunc(calls, needsAsking) {
		in, queue := wire.Calls{Session: s.Session}, calls[first].Queue
		for _, call := range calls {
			if needsAsking(call) && call.Queue == queue {
				in.Keys = append(in.Keys, call.Key)
			}
		}
		summary := "Ask for approval: " + label(calls[first])
		if len(in.Keys) > 1 {
			summary = fmt.Sprintf("Ask for approval: %d calls", len(in.Keys))
		}
		began := revisions(calls)
		updates, _ := insist[wire.Updates](ctx, routed(ctx, ledgerPolicy(summary), queue), wire.Ask, in)
		s.apply(calls, began, updates)
	}
}

func (s *session) apply(calls []*wire.Call, began map[string]int, updates wire.Updates) {
	for _, call := range calls {
		if progress, ok := updates[call.Key]; ok {
			s.take(call, began[call.Key], progress)
		}
	}
}

// runTool makes one try at a call: inline if the plan says so and it is the
// first, else as an activity under the policy of its class.
func (s *session) runTool(ctx workflow.Context, call *wire.Call) {
	began := call.Revision
	in := wire.Attempt{Session: s.Session, Key: call.Key, Tool: call.Tool, Arguments: call.Arguments}
	if call.Inline {
		call.Inline = false
		var progress wire.Progress
		inline := workflow.WithLocalActivityOptions(ctx, workflow.LocalActivityOptions{
			Summary: label(call), ScheduleToCloseTimeout: inlineTimeout, RetryPolicy: &temporal.RetryPolicy{MaximumAttempts: 1},
		})
		if workflow.ExecuteLocalActivity(inline, wire.RunTool, in).Get(ctx, &progress) == nil {
			s.take(call, began, progress)
		}
		return
	}

	options := routed(ctx, tools.Policy(call.Effect, call.Limits), call.Queue)
	options.Summary = label(call)
	progress, err := execute[wire.Progress](ctx, options, wire.RunTool, in)
	switch {
	case err == nil:
		s.take(call, began, progress)
	case isUnavailable(err):
		// This waits for a worker that can take the session, with the cause on show.
		s.reconcile(ctx, call, "")
	default:
		// The activity's failure says nothing about the effect. The ledger does.
		s.reconcile(ctx, call, describe(err))
	}
}

func (s *session) reconcile(ctx workflow.Context, call *wire.Call, failure string) {
	began := call.Revision
	in := wire.Attempt{Session: s.Session, Key: call.Key, Tool: call.Tool, Failure: failure}
	options := routed(ctx, ledgerPolicy("Find the outcome of "+label(call)), call.Queue)
	if progress, ok := insist[wire.Progress](ctx, options, wire.Reconcile, in); ok {
		s.take(call, began, progress)
	}
}
