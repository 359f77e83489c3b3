package tests

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/rig"
	"github.com/onceward/onceward/internal/wire"
	"github.com/onceward/onceward/tools"
	"github.com/onceward/onceward/tools/operation"
)

type payout struct{ Reference, Internal string }

// application runs a workflow that ends as its "end" signal says, and counts its starts.
func application(r *rig.Rig) (operation.Workflow, *atomic.Int64) {
	starts := new(atomic.Int64)
	spec := operation.Workflow{Type: "Payout", TaskQueue: r.Agent.Name + "-application"}
	w := worker.New(r.Client.Temporal(), spec.TaskQueue, worker.Options{})
	w.RegisterWorkflowWithOptions(func(ctx workflow.Context, _ none) (payout, error) {
		if !workflow.IsReplaying(ctx) {
			starts.Add(1)
		}
		var failure string
		if workflow.GetSignalChannel(ctx, "end").Receive(ctx, &failure); failure != "" {
			return payout{}, temporal.NewApplicationError("the account is frozen", failure)
		}
		return payout{"po_1", "internal ledger row"}, nil
	}, workflow.RegisterOptions{Name: "Payout"})
	require.NoError(r.T, w.Start())
	r.T.Cleanup(w.Stop)
	return spec, starts
}

func waitingPayout(spec operation.Workflow, timeout time.Duration) tools.Tool {
	return operation.Wait[none]("payout", "", spec, func(p payout) string { return p.Reference }).
		WithOptions(tools.Options{Approval: never, Limits: tools.Limits{Timeout: timeout}})
}

func endOperation(r *rig.Rig, starts *atomic.Int64, failure string) {
	s := r.Until(func(*onceward.Session) bool { return starts.Load() > 0 })
	require.NoError(r.T, r.Client.Temporal().SignalWorkflow(context.Background(), operation.ID(r.Show().Calls[0].Key), "", "end", failure), s.Status)
}

func TestAnOperationIsWaitedForPastATimeoutAndARestart(t *testing.T) {
	r := start(t, reply(part("payout", "{}")), echo)
	spec, starts := application(r)
	r.Start(waitingPayout(spec, 2*time.Second)).Send("go")
	r.Until(func(s *onceward.Session) bool { return len(s.Calls) > 0 && len(r.Scheduled(wire.Reconcile)) > 3 })
	r.Restart()
	assert.Empty(t, r.Show().Pending, "nobody is asked while it is under way")
	endOperation(r, starts, "")
	s := r.Wait()
	requireTurn(t, s, onceward.Done, done)
	assert.Equal(t, `"po_1"`, s.Text)
	assert.NotContains(t, told(r), "internal")
	assert.EqualValues(t, 1, starts.Load())
}

func TestAnOperationOutlivesACancelledTurn(t *testing.T) {
	r := start(t, reply(part("payout", "{}")), say("noted"))
	spec, starts := application(r)
	r.Start(waitingPayout(spec, time.Minute)).Send("go")
	r.Until(func(*onceward.Session) bool { return starts.Load() > 0 })
	requireTurn(t, r.Follow(r.Client.Cancel(r.Ctx, r.Session)), onceward.Cancelled, unknown)
	endOperation(r, starts, "")
	r.Until(settled)
	requireTurn(t, r.Run("and?"), onceward.Done, done)
	assert.Contains(t, told(r), "po_1")
}

func TestAnOperationThatFails(t *testing.T) {
	for failure, want := range map[string]any{operation.RefusalType: failed, "Bug": unknown} {
		t.Run(failure, func(t *testing.T) {
			r := start(t, reply(part("payout", "{}")), say("ok"))
			spec, starts := application(r)
			r.Start(waitingPayout(spec, time.Minute)).Send("go")
			endOperation(r, starts, failure)
			assert.Equal(t, want, r.Wait().Calls[0].Status)
		})
	}
}

func TestAnOperationsHandleIsReturnedAtOnce(t *testing.T) {
	r := start(t, reply(part("payout", "{}")), echo)
	spec, starts := application(r)
	s := r.Start(operation.Start[none]("payout", "", spec).WithApproval(never)).Run("go")
	assert.JSONEq(t, `{"operation":"`+operation.ID(s.Calls[0].Key)+`"}`, s.Text)
	r.ResetBefore(r.Scheduled(wire.RunTool)[0], false)
	untilReplanned(r, 3)
	endOperation(r, starts, "")
	assert.EqualValues(t, 1, starts.Load())
}
