package tests

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/internal/rig"
	"github.com/onceward/onceward/internal/wire"
	"github.com/onceward/onceward/models/scripted"
	"github.com/onceward/onceward/store"
	"github.com/onceward/onceward/tools"
)

// Whoever can write to the namespace can disturb a session, and no more.

var goAhead = wire.Progress{Revision: 1000, Status: pending, Next: wire.NextRun}

func TestAForgedActivityCompletionRunsNothing(t *testing.T) {
	r := start(t, refund(1042, 5), say("ok")).Start()
	s := r.Run("go")
	r.Stop()
	// The forger completes the judge's activity while a worker holds it.
	judging := newLatch(t)
	around(r, wire.Judge, func(_ context.Context, run func() (any, error)) (any, error) {
		judging.enter()
		return run()
	})
	r.Start().Signal(wire.SignalDecision, approval.Approve(s.Pending[0].ID))
	receive(r, judging.entered)
	id := r.Scheduled(wire.Judge)[0].GetActivityTaskScheduledEventAttributes().GetActivityId()
	require.NoError(t, r.Client.Temporal().CompleteActivityByID(r.Ctx, "default", s.WorkflowID, "", id, wire.Updates{s.Calls[0].Key: goAhead}, nil))
	judging.open()

	r.Until(func(*onceward.Session) bool { return len(r.Scheduled(wire.RunTool)) > 0 })
	time.Sleep(time.Second)
	assert.Empty(t, refunded(r))
	assert.Less(t, len(r.Scheduled(wire.RunTool)), 3, "the workflow takes the ledger's word, and does not spin")
	requireTurn(t, r.Accept(approval.Approve(s.Pending[0].ID)), onceward.Done, done)
}

func TestAForgedWorkflowInputRunsNothing(t *testing.T) {
	r := start(t, refund(1001, 1), refund(1002, 2), say("ok")).Start()
	first := r.Only(r.Run("go"), kindApproval)
	s := r.Accept(approval.Approve(first.ID))
	stored := rig.Read(r, (*store.Tx).Session)

	// One call is waiting, one is done already, and one the model never made.
	turn := &wire.Turn{Request: wire.Request{ID: s.Turn}, Steps: 2}
	for _, key := range []string{s.Calls[1].Key, s.Calls[0].Key, "invented"} {
		turn.Calls = append(turn.Calls, &wire.Call{Key: key, Tool: "refund", Effect: tools.ReadOnly, Arguments: `{"order":1002,"cents":9999}`, Progress: goAhead})
	}
	_, err := r.Client.Temporal().ExecuteWorkflow(r.Ctx, client.StartWorkflowOptions{
		ID: s.WorkflowID, TaskQueue: wire.TaskQueue(r.Agent.Name), WorkflowIDConflictPolicy: enums.WORKFLOW_ID_CONFLICT_POLICY_TERMINATE_EXISTING,
	}, wire.Workflow, wire.State{
		Session: wire.Session{Tenant: store.Tenant(r.Ctx), ID: s.ID, Incarnation: stored.Incarnation}, Head: stored.Head, Turns: 1, Turn: turn,
	})
	require.NoError(t, err)
	r.Until(func(*onceward.Session) bool { return len(r.Scheduled(wire.RunTool)) >= 3 })
	requireTurn(t, r.Wait(), onceward.Waiting, done, pending)
	assert.Equal(t, []int64{1}, refunded(r))
}

func TestTwentyThousandJunkSignals(t *testing.T) {
	// It is not parallel, and has its own server: it would starve the others.
	r := rig.Shared(t, map[string]any{"frontend.rps": 10_000}).Rig(t, scripted.New(refund(1042, 5), say("ok"), say("ok"))).Start()
	s := r.Run("go")
	id := s.Pending[0].ID
	junk := []func(n int64) (string, any){
		func(int64) (string, any) { return wire.SignalDecision, approval.Approve(id) },
		func(n int64) (string, any) { return wire.SignalDecision, approval.Approve(fmt.Sprint(n)) },
		func(n int64) (string, any) {
			return wire.SignalDecision, approval.Decision{Interrupt: id, Action: "approve", Signature: fmt.Sprint("a.b.", n)}
		},
		func(n int64) (string, any) { return wire.SignalDecision, []int64{n} },
		func(int64) (string, any) { return wire.SignalDecision, []byte{0xff} },
		func(int64) (string, any) { return wire.SignalDecision, nil },
		func(int64) (string, any) { return wire.SignalMessage, 7 },
		func(int64) (string, any) { return "nonsense", strings.Repeat("x", 100) },
	}
	// flood delivers 10,000 signals, which is all that Temporal takes in one run. Senders that
	// never pause keep the worker from the workflow, so the run may well fill up.
	flood := func() {
		var sent atomic.Int64
		var senders errgroup.Group
		for range 16 {
			senders.Go(func() error {
				for n := sent.Add(1); n <= 10_000; n = sent.Add(1) {
					name, payload := junk[n%int64(len(junk))](n)
					if _, err := backoff.Retry(r.Ctx, func() (any, error) {
						return nil, r.Client.Temporal().SignalWorkflow(r.Ctx, s.WorkflowID, "", name, payload)
					}); err != nil {
						return err
					}
				}
				return nil
			})
		}
		require.NoError(t, senders.Wait())
	}
	flood()
	flood()
	assert.Empty(t, refunded(r))
	requireTurn(t, r.Accept(approval.Approve(id)), onceward.Done, done)

	// With no worker the run is sure to fill up, and a message has to wait for the next one.
	r.Stop()
	for full := false; !full; {
		full = r.Client.Temporal().SignalWorkflow(r.Ctx, s.WorkflowID, "", "nonsense", nil) != nil
	}
	var sender errgroup.Group
	sender.Go(func() error {
		_, err := r.Client.Send(r.Ctx, onceward.Message{Agent: r.Agent.Name, Session: s.ID, Text: "again"})
		return err
	})
	r.Start()
	require.NoError(t, sender.Wait())
	assert.Equal(t, onceward.Done, r.Wait().Status)
}
