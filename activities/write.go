package activities

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"go.temporal.io/sdk/activity"

	"github.com/onceward/onceward/internal/ledger"
	"github.com/onceward/onceward/internal/wire"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/store"
	"github.com/onceward/onceward/tools"
)

// write runs the attempt that runTool has claimed. The attempt outlives the
// activity if it must: whenever the tool returns, its outcome is recorded.
func (a *Activities) write(ctx context.Context, r run, started time.Time) (wire.Progress, error) {
	timeout := min(r.tool.WithDefaults().Timeout, r.record.Limits.WithDefaults().Timeout)
	number, workflowID := len(r.record.Attempts), activity.GetInfo(ctx).WorkflowExecution.ID
	toolCtx, release := scope(ctx, a.halted, started.Add(timeout), true)
	defer release()

	finish := a.equip(ctx, &r)
	a.writes.Add(1)
	progress, returned, err := await(toolCtx, a.Logger, func() (wire.Progress, error) {
		defer a.writes.Done()
		result, err := a.sendOnce(toolCtx, r)
		return a.record(context.WithoutCancel(ctx), r, workflowID, number, finish(result, explainTimeout(toolCtx, timeout, err)))
	})
	if !returned {
		progress, err = a.advance(context.WithoutCancel(ctx), r.Attempt, func(b *ledger.Book, c *store.Call) {
			if len(c.Attempts) == number {
				b.GiveUp(c)
			}
		})
	}
	if err == nil && progress.Next == wire.NextRun && r.record.Effect == tools.Idempotent {
		return progress, retryAfter(progress.After, toolError, progress.Result)
	}
	return progress, err
}

func send(ctx context.Context, r run) (result tools.Result[json.RawMessage], err error) {
	if deadline, _ := ctx.Deadline(); time.Now().After(deadline) || ctx.Err() != nil {
		return result, tools.NotSent(fmt.Errorf("the attempt was over before the tool could start"))
	}
	result, err = r.tool.Run(ctx, r.call)
	if err != nil || result.Question != nil || r.tool.Verify == nil {
		return result, err
	}
	if err := r.tool.Verify(ctx, r.call, result.Output); err != nil {
		// Whatever the check's own error claims, the write may have applied.
		return result, &tools.Error{Certainty: tools.Ambiguous, Err: fmt.Errorf("its success could not be verified: %w", err)}
	}
	return result, nil
}

// record writes an attempt's outcome down. This process alone knows it, so it
// keeps trying for as long as it lives.
func (a *Activities) record(ctx context.Context, r run, workflowID string, number int, outcome ledger.Outcome) (progress wire.Progress, err error) {
	var late bool
	err = a.insist(a.halted, func() (err error) {
		progress, err = a.advance(ctx, r.Attempt, func(b *ledger.Book, c *store.Call) {
			late = c.Status != message.Running
			b.Record(c, number, outcome)
		})
		return err
	})
	if err == nil && late {
		a.nudge(ctx, workflowID)
	}
	return withOutput(progress, outcome.Response), err
}

// nudge tells the workflow of a late result. If that fails, the workflow finds
// the result when it next reviews the unknown outcome.
func (a *Activities) nudge(ctx context.Context, workflowID string) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	if err := a.Temporal.SignalWorkflow(ctx, workflowID, "", wire.SignalRecheck, wire.TurnRef{}); err != nil {
		a.Logger.Debug("A session could not be told of a late result.", "workflow", workflowID, "error", err)
	}
}
