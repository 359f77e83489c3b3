package tests

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
	"google.golang.org/protobuf/proto"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/internal/rig"
	"github.com/onceward/onceward/internal/wire"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/models"
	"github.com/onceward/onceward/models/scripted"
	"github.com/onceward/onceward/tools"
	"github.com/onceward/onceward/tools/httptool"
	"github.com/onceward/onceward/workflows"
)

func replay(t *testing.T, h *history.History) {
	t.Helper()
	replayer := worker.NewWorkflowReplayer()
	replayer.RegisterWorkflowWithOptions(workflows.Session, workflow.RegisterOptions{Name: wire.Workflow})
	// The SDK writes upserted search attributes into the first event, so it gets a copy.
	require.NoError(t, replayer.ReplayWorkflowHistory(log.NewStructuredLogger(rig.Logger()), proto.CloneOf(h)))
}

// rolling returns a rig on a server that asks for continue-as-new every few steps.
func rolling(t *testing.T, model models.Model) *rig.Rig {
	t.Parallel()
	return rig.Shared(t, map[string]any{"limit.historyCount.suggestContinueAsNew": 20, "history.workflowIdReuseMinimalInterval": time.Duration(0)}).Rig(t, model)
}

func TestAHistoryReplaysTheSameEveryTime(t *testing.T) {
	var reads, writes []message.Part
	for i := range int64(5) {
		reads, writes = append(reads, part("jitter", "{}")), append(writes, refundPart(1000+i, 1+i))
	}
	r := start(t, reply(reads...), reply(reads...), reply(writes...), say("ok"))
	r.Start(r.Refund(), simple("jitter", tools.ReadOnly, func(context.Context, tools.Call) (string, error) {
		time.Sleep(tools.Backoff(1) / 10)
		return "", nil
	}))
	s := r.Run("go")
	// A cold worker with other tools takes over from the warm one.
	r.Restart(r.FindOrder(), r.Refund())
	for _, i := range []int{3, 0, 4, 2, 1} {
		r.Accept(approval.Approve(s.Calls[10+i].Interrupt))
	}
	assert.Equal(t, []int64{1, 2, 3, 4, 5}, refunded(r))
	var events []*history.HistoryEvent
	r.Until(func(*onceward.Session) bool {
		events = r.History()
		return events[len(events)-1].GetUpsertWorkflowSearchAttributesEventAttributes() != nil
	})
	for range 100 {
		replay(t, &history.History{Events: events})
	}
}

func TestADeployWhileAnApprovalWaits(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*httptool.Tool)
		status message.Status
		note   string
	}{
		"the tool is gone":     {func(t *httptool.Tool) { t.Name = "other" }, notRun, "no longer has the tool"},
		"its schema changed":   {func(t *httptool.Tool) { t.Input = raw(`{"type":"object","required":["currency"]}`) }, notRun, "no longer fit"},
		"its class got weaker": {func(t *httptool.Tool) { t.Effect = tools.Idempotent }, unknown, "503"},
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t, refund(1042, 5), say("ok")).Start()
			posts := onPost(r, func(_ int64, w http.ResponseWriter, _ func(http.ResponseWriter)) { w.WriteHeader(503) })
			ask := r.Only(r.Run("go"), kindApproval)
			tool := r.Refund()
			c.change(&tool)
			r.Restart(tool)
			call := r.Accept(approval.Approve(ask.ID)).Calls[0]
			assert.Equal(t, c.status, call.Status)
			assert.Contains(t, call.Note, c.note)
			assert.LessOrEqual(t, posts.Load(), int64(1))
		})
	}
}

func TestAClassThatGetsStricterStopsTheRetries(t *testing.T) {
	r := start(t, refund(1042, 5))
	posts := onPost(r, func(_ int64, w http.ResponseWriter, _ func(http.ResponseWriter)) {
		w.Header().Set("Retry-After", "4")
		w.WriteHeader(503)
	})
	tool := gated(r, never)
	tool.Effect = tools.Idempotent
	r.Start(tool).Send("go")
	r.Until(func(s *onceward.Session) bool { return len(s.Calls) == 1 && s.Calls[0].Note != "" })
	r.Restart(gated(r, never))
	r.Only(r.Wait(), kindUnknown)
	assert.EqualValues(t, 1, posts.Load())
}

func TestAPolicyThatTightensIsCheckedBeforeTheCall(t *testing.T) {
	r := start(t, reply(refundPart(1001, 5000), refundPart(1002, 5)), say("ok"))
	s := r.Start(gated(r, approval.Policy{When: approval.Expr("args.cents > 100")})).Run("go")
	r.Restart(r.Refund())
	s = r.Accept(approval.Approve(r.Only(s, kindApproval).ID))
	requireTurn(t, s, onceward.Waiting, done, pending)
	assert.Equal(t, []int64{5000}, refunded(r))
}

func TestADenialHoldsAfterTheGateIsRemoved(t *testing.T) {
	r := start(t, refund(1042, 5), say("ok")).Start()
	ask := r.Only(r.Run("go"), kindApproval)
	r.Restart(gated(r, never))
	requireTurn(t, r.Accept(approval.Deny(ask.ID, "")), onceward.Done, notRun)
	assert.Empty(t, refunded(r))
}

func TestStoppingAWorkerInMidCall(t *testing.T) {
	for name, c := range map[string]struct {
		effect tools.Effect
		drain  time.Duration
		runs   int64
		status message.Status
	}{
		"a read runs again":                  {tools.ReadOnly, time.Minute, 2, done},
		"a write drains":                     {tools.Irreversible, time.Minute, 1, done},
		"an idempotent write is sent again":  {tools.Idempotent, time.Millisecond, 2, done},
		"an irreversible one is not, if cut": {tools.Irreversible, time.Millisecond, 1, unknown},
	} {
		t.Run(name, func(t *testing.T) {
			var runs atomic.Int64
			entered, cause := make(chan none, 10), make(chan error, 10)
			r := start(t, reply(part("work", "{}")), say("ok"))
			r.Options.Drain = c.drain
			r.Start(simple("work", c.effect, func(ctx context.Context, _ tools.Call) (string, error) {
				if entered <- (none{}); runs.Add(1) > 1 {
					return "again", nil
				}
				select {
				case <-ctx.Done():
					cause <- context.Cause(ctx)
					return "", ctx.Err()
				case <-time.After(3 * time.Second):
					cause <- nil
					return "drained", nil
				}
			})).Send("go")
			receive(r, entered)
			r.Restart()
			assert.Equal(t, c.status, r.Wait().Calls[0].Status)
			assert.Equal(t, c.runs, runs.Load())
			assert.Equal(t, name != "a write drains", errors.Is(<-cause, tools.ErrShutdown))
		})
	}
}

func TestAStepLimitHoldsAcrossRestartsAndRollovers(t *testing.T) {
	look := reply(findPart(1042))
	r := rolling(t, scripted.New(look, look, refund(1042, 5), look, look, look, look))
	r.Agent.MaxSteps = 5
	ask := r.Only(r.Start().Run("go"), kindApproval)
	r.Restart()
	requireTurn(t, r.Accept(approval.Approve(ask.ID)), onceward.Failed, done, done, done, done, done)
	assert.NotEmpty(t, r.History()[0].GetWorkflowExecutionStartedEventAttributes().GetContinuedExecutionRunId())
}

func TestARequestIDIsHandledOnceAcrossARollover(t *testing.T) {
	look := reply(findPart(1042))
	r := rolling(t, scripted.New(look, look, look, say("first"), say("second"))).Start()
	m := onceward.Message{Agent: r.Agent.Name, Session: r.Session, Text: "go", RequestID: "r1"}
	for range 2 {
		assert.Equal(t, "first", r.Follow(r.Client.Send(r.Ctx, m)).Text)
	}
	r.Signal(wire.SignalMessage, wire.Request{ID: "r1", Text: "go"})
	s := r.Run("next")
	assert.Equal(t, "second", s.Text)
	assert.Len(t, s.Turns, 2)

	m.Text = "something else"
	_, err := r.Client.Send(r.Ctx, m)
	assert.ErrorIs(t, err, onceward.ErrConflict)
}
