package tests

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/internal/modelserver"
	"github.com/onceward/onceward/internal/wire"
	"github.com/onceward/onceward/tools"
)

// One bad turn must not break the session. The rig fails any test in which the
// model is sent a call without its result.

func TestSessionWaitsForApprovalAndRefundsOnce(t *testing.T) {
	r := start(t, reply(findPart(1042)), refund(1042, 5000), echo, say("bye")).Start()
	s := r.Run("refund 1042")
	requireTurn(t, s, onceward.Waiting, done, pending)
	ask := r.Only(s, kindApproval)
	assert.JSONEq(t, `{"order":1042,"cents":5000}`, string(ask.Arguments))
	assert.Empty(t, refunded(r))

	s = r.Accept(approval.Approve(ask.ID))
	requireTurn(t, s, onceward.Done, done, done)
	assert.JSONEq(t, `{"id":"re_1","order":1042,"cents":5000}`, s.Text, "the model reads the real output")
	assert.Equal(t, s.Calls[1].Key, r.Shop.Refunds()[0].Key)
	assert.Equal(t, "bye", r.Run("thanks").Text)
	assert.Len(t, r.Model.Requests(), 4)
}

func TestCancelInMidReadLeavesAUsableSession(t *testing.T) {
	entered, cause := make(chan none, 1), make(chan error, 1)
	r := start(t, reply(part("slow", "{}")), echo).Start(simple("slow", tools.ReadOnly, func(ctx context.Context, _ tools.Call) (string, error) {
		entered <- none{}
		<-ctx.Done()
		cause <- context.Cause(ctx)
		return "", ctx.Err()
	}))
	r.Send("go")
	receive(r, entered)
	requireTurn(t, r.Follow(r.Client.Cancel(r.Ctx, r.Session)), onceward.Cancelled, notRun)
	assert.ErrorIs(t, receive(r, cause), tools.ErrCancelled)
	assert.Contains(t, r.Run("again").Text, "not_run")
}

func TestCancelWhileArgumentsStreamRecordsNeitherHalf(t *testing.T) {
	r := start(t, say("fresh"))
	streaming, stopped := make(chan none, 1), make(chan none, 1)
	r.Model.Intercept(func(n int, w http.ResponseWriter, req *http.Request) bool {
		if n == 1 {
			modelserver.Chunk(w, raw(`{"tool_calls":[{"index":0,"id":"a","function":{"name":"refund","arguments":"{\"order\":10"}}]}`), "")
			streaming <- none{}
			<-req.Context().Done()
			stopped <- none{}
		}
		return n == 1
	})
	r.Start().Send("go")
	receive(r, streaming)
	requireTurn(t, r.Follow(r.Client.Cancel(r.Ctx, r.Session)), onceward.Cancelled)
	receive(r, stopped)
	requireTurn(t, r.Run("again"), onceward.Done)
}

func TestAMessageQueuesAndIsNeverADecision(t *testing.T) {
	r := start(t, refund(1042, 5000), say("one"), say("two"), say("three")).Start()
	ask := r.Only(r.Run("refund"), kindApproval)
	r.Send("yes")
	s := r.Run("make it 20")
	assert.Equal(t, onceward.Waiting, s.Status)
	assert.Equal(t, 2, s.Queued)
	assert.Empty(t, refunded(r))

	s = r.Accept(approval.Deny(ask.ID, ""))
	assert.Equal(t, "three", s.Text)
	assert.Regexp(t, `(?s)Denied.*yes.*make it 20`, told(r))
	assert.Empty(t, refunded(r))
}

func TestCancelClosesAPendingApproval(t *testing.T) {
	r := start(t, refund(1042, 5000), echo).Start()
	ask := r.Only(r.Run("refund"), kindApproval)
	signed, err := r.Client.Sign(r.Ctx, approval.Approve(ask.ID))
	require.NoError(t, err)

	// With no worker, the cancel and the approval reach the workflow together.
	r.Stop()
	cursor, err := r.Client.Cancel(r.Ctx, r.Session)
	r.Signal(wire.SignalDecision, signed)
	s := r.Start().Follow(cursor, err)
	requireTurn(t, s, onceward.Cancelled, notRun)
	assert.Empty(t, s.Pending)
	requireRefused(t, r.Decide(signed), "already cancelled")
	assert.Contains(t, r.Run("well?").Text, "not_run")
	assert.Empty(t, refunded(r))
}

func TestCancelInABatchOfWritesTellsTheTruthOfEach(t *testing.T) {
	r := start(t, reply(refundPart(1001, 1), refundPart(1002, 2), refundPart(1003, 3)), say("ok"))
	second := newLatch(t)
	onPost(r, func(n int64, w http.ResponseWriter, commit func(http.ResponseWriter)) {
		if n == 2 {
			second.enter()
		}
		commit(w)
	})
	r.Start(gated(r, never)).Send("go")
	receive(r, second.entered)
	cursor, err := r.Client.Cancel(r.Ctx, r.Session)
	r.Until(func(*onceward.Session) bool {
		history := r.History()
		return history[len(history)-1].GetActivityTaskCancelRequestedEventAttributes() != nil
	})
	second.open()
	requireTurn(t, r.Follow(cursor, err), onceward.Cancelled, done, done, notRun)
	assert.Equal(t, []int64{1, 2}, refunded(r))
	assert.Equal(t, onceward.Done, r.Run("so?").Status)
}

func TestStepLimitKeepsTheWrites(t *testing.T) {
	r := start(t, refund(1001, 1), refund(1002, 2), say("finished"))
	r.Agent.MaxSteps = 2
	s := r.Start(gated(r, never)).Run("go")
	requireTurn(t, s, onceward.Failed, done, done)
	assert.Contains(t, s.Error, "limit of 2 steps")
	assert.Equal(t, "finished", r.Run("continue").Text)
	assert.Regexp(t, `(?s)re_1.*re_2.*continue`, told(r))
}

func TestAToolAsksTwoQuestionsAndKeepsItsKeyAndAnswers(t *testing.T) {
	var keys []string
	r := start(t, reply(part("ship", "{}")), echo)
	ship := tools.New("ship", "", tools.Irreversible, func(_ context.Context, call tools.Call, _ none) (tools.Result[string], error) {
		if keys = append(keys, call.Key); len(call.Answers) < 2 {
			return tools.Ask[string](tools.Question{Prompt: "Which?", Schema: raw(`{"type":"string"}`), Untouched: true}), nil
		}
		return tools.Respond(string(call.Answers[0]) + string(call.Answers[1])), nil
	})
	s := r.Start(ship).Accept(approval.Approve(r.Only(r.Run("go"), kindApproval).ID))
	first := r.Only(s, kindQuestion)
	requireRefused(t, r.Decide(approval.Restart(first.ID, raw(`7`))), "does not fit the question's schema")
	second := r.Only(r.Accept(approval.Restart(first.ID, raw(`"a"`))), kindQuestion)
	assert.NotEqual(t, first.ID, second.ID)

	r.Restart()
	s = r.Accept(approval.Restart(second.ID, raw(`"b"`)))
	requireTurn(t, s, onceward.Done, done)
	assert.Equal(t, `"\"a\"\"b\""`, s.Text)
	assert.Equal(t, []string{keys[0], keys[0], keys[0]}, keys)
}

func TestRespondSuppliesTheOutput(t *testing.T) {
	var runs atomic.Int64
	r := start(t, reply(part("count", "{}")), echo).Start(tools.New("count", "", tools.ReadOnly,
		func(context.Context, tools.Call, none) (tools.Result[int64], error) {
			runs.Add(1)
			return tools.Ask[int64](tools.Question{Prompt: "How many?"}), nil
		}))
	ask := r.Only(r.Run("go"), kindQuestion)
	requireRefused(t, r.Decide(approval.Respond(ask.ID, raw(`"many"`))), "does not fit the tool's schema")
	s := r.Accept(approval.Respond(ask.ID, raw(`9007199254740993`)))
	assert.Contains(t, s.Text, `"output":9007199254740993`)
	assert.EqualValues(t, 1, runs.Load())
}

func TestReadsRetryOnlyWhatMayPass(t *testing.T) {
	var missing, flaky, broken atomic.Int64
	r := start(t, reply(part("missing", "{}"), part("flaky", "{}"), part("broken", "{}")), say("ok")).Start(
		simple("missing", tools.ReadOnly, func(context.Context, tools.Call) (string, error) {
			missing.Add(1)
			return "", tools.Refuse(errors.New("no such page"))
		}),
		simple("flaky", tools.ReadOnly, func(context.Context, tools.Call) (string, error) {
			if flaky.Add(1) < 3 {
				return "", errors.New("reset by peer")
			}
			return "third time", nil
		}),
		simple("broken", tools.ReadOnly, func(context.Context, tools.Call) (string, error) {
			broken.Add(1)
			return "", errors.New("down")
		}).WithOptions(tools.Options{Limits: tools.Limits{MaxAttempts: 2}}))
	requireTurn(t, r.Run("go"), onceward.Done, failed, done, failed)
	assert.Equal(t, []int64{1, 3, 2}, []int64{missing.Load(), flaky.Load(), broken.Load()})
	assert.Regexp(t, `(?s)no such page.*third time.*down`, told(r))
}

func TestAClosedSessionKeepsItsRecordAndTakesNoMessage(t *testing.T) {
	r := start(t, refund(1042, 5000)).Start()
	r.Run("refund")
	r.Send("queued")
	s := r.Follow(r.Client.CloseSession(r.Ctx, r.Session))
	assert.True(t, s.Closed)
	requireTurn(t, s, onceward.Cancelled, notRun)
	assert.Equal(t, onceward.Cancelled, s.Turns[1].Status)
	require.NoError(t, r.Client.Temporal().GetWorkflow(r.Ctx, s.WorkflowID, "").Get(r.Ctx, nil))

	_, err := r.Client.Send(r.Ctx, onceward.Message{Session: r.Session, Text: "hello?"})
	assert.ErrorIs(t, err, onceward.ErrConflict)
	assert.ErrorContains(t, err, "closed")
}

func TestTenantsShareNothing(t *testing.T) {
	r := start(t, refund(1042, 5000)).Start()
	ask := r.Only(r.Run("refund"), kindApproval)
	other := onceward.WithTenant(r.Ctx, r.Agent.Name+"-other")

	_, err := r.Client.Session(other, r.Session)
	assert.ErrorIs(t, err, onceward.ErrNotFound)
	_, err = r.Client.Decide(other, approval.Approve(ask.ID))
	assert.ErrorIs(t, err, onceward.ErrNotFound)
	inbox, err := r.Client.Pending(other, onceward.Filter{})
	require.NoError(t, err)
	assert.Empty(t, inbox)

	// The same session ID is another session there, and this tenant's key is not trusted.
	s, err := r.Client.Run(other, onceward.Message{Agent: r.Agent.Name, Session: r.Session, Text: "refund"})
	require.NoError(t, err)
	receipt, err := r.Client.Decide(other, approval.Approve(r.Only(s, kindApproval).ID))
	require.NoError(t, err)
	requireRefused(t, receipt, "not trusted")
}
