package tests

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/internal/rig"
	"github.com/onceward/onceward/internal/wire"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/models/scripted"
	"github.com/onceward/onceward/tools"
)

func TestThreeGatedCallsEachGetTheirOwnDecision(t *testing.T) {
	r := start(t, reply(refundPart(1001, 100), refundPart(1002, 200), refundPart(1003, 300)), say("ok")).Start()
	s := r.Run("go")
	require.Len(t, s.Pending, 3)
	a, b, c := s.Calls[0].Interrupt, s.Calls[1].Interrupt, s.Calls[2].Interrupt

	assert.Len(t, r.Accept(approval.Approve(c)).Pending, 2)
	assert.Empty(t, refunded(r), "the last write waits for those before it")
	r.Restart()
	r.Accept(approval.Deny(a, "no"))
	requireTurn(t, r.Accept(approval.Edit(b, raw(`{"order":1002,"cents":50}`))), onceward.Done, notRun, done, done)
	assert.Equal(t, []int64{50, 300}, refunded(r))
}

func TestAWriteIsABarrierBetweenReads(t *testing.T) {
	r := start(t, reply(findPart(1042), refundPart(1042, 700), findPart(1042)), say("ok")).Start()
	s := r.Run("go")
	requireTurn(t, s, onceward.Waiting, done, pending, pending)
	r.Restart()
	s = r.Accept(approval.Approve(r.Only(s, kindApproval).ID))
	assert.Contains(t, string(s.Calls[0].Output), `"refunded_cents":0`)
	assert.Contains(t, string(s.Calls[2].Output), `"refunded_cents":700`)
	assert.Len(t, heard(r.Model.Requests()[1]), 4, "the message and three results")
}

func TestOneCallWaitsOnePanicsAndOneSucceeds(t *testing.T) {
	var runs atomic.Int64
	count := func(context.Context, tools.Call) (string, error) { return fmt.Sprint(runs.Add(1)), nil }
	r := start(t, reply(part("a", "{}"), part("b", "{}"), part("c", "{}")), say("ok")).Start(
		simple("a", tools.ReadOnly, count).WithApproval(approval.Policy{When: approval.Always()}),
		simple("b", tools.ReadOnly, func(context.Context, tools.Call) (string, error) { panic("boom") }),
		simple("c", tools.ReadOnly, count))
	s := r.Run("go")
	requireTurn(t, s, onceward.Waiting, pending, failed, done)
	assert.Contains(t, s.Calls[1].Note, "panic: boom")
	r.Restart()
	requireTurn(t, r.Accept(approval.Approve(s.Pending[0].ID)), onceward.Done, done, failed, done)
	assert.EqualValues(t, 2, runs.Load())
}

func TestReadsRunInParallelAndReportInCallOrder(t *testing.T) {
	const n = 6
	var calls []message.Part
	finished := make([]chan none, n+1)
	for i := range finished {
		finished[i] = make(chan none)
		calls = append(calls, part("nth", map[string]int{"N": i}))
	}
	close(finished[n])
	// Each call ends only after the next has, which it could not if they ran in turn.
	r := start(t, reply(calls[:n]...), say("ok")).Start(tools.New("nth", "", tools.ReadOnly,
		func(_ context.Context, _ tools.Call, in struct{ N int }) (tools.Result[int], error) {
			<-finished[in.N+1]
			close(finished[in.N])
			return tools.Respond(in.N), nil
		}))
	r.Run("go")
	assert.Equal(t, []string{"go", "0", "1", "2", "3", "4", "5"}, heard(r.Model.Requests()[1]))
}

func TestAReadThatHasProvedQuickRunsInline(t *testing.T) {
	var slow atomic.Bool
	quick, pinned := reply(part("quick", "{}")), reply(part("pinned", "{}"))
	r := start(t, quick, quick, pinned, pinned, say("one"), quick, echo).Start(
		simple("quick", tools.ReadOnly, func(ctx context.Context, _ tools.Call) (string, error) {
			if slow.Load() {
				select {
				case <-ctx.Done():
					return "", ctx.Err()
				case <-time.After(1500 * time.Millisecond):
				}
			}
			return "answer", nil
		}),
		simple("pinned", tools.ReadOnly, func(context.Context, tools.Call) (string, error) { return "", nil }).
			WithOptions(tools.Options{NeverInline: true}))
	r.Run("go")
	assert.Len(t, r.Scheduled(wire.RunTool), 3, "the second quick call is a local activity")

	slow.Store(true)
	assert.Equal(t, `"answer"`, r.Run("again").Text)
	assert.Len(t, r.Scheduled(wire.RunTool), 4, "a slow inline read goes on as a regular activity")
}

func TestCallIDsFromTheProviderMeanNothing(t *testing.T) {
	withID := func(id string, p message.Part) message.Part {
		p.Call.ID = id
		return p
	}
	r := start(t,
		reply(withID("call_0", refundPart(1001, 1))),
		reply(withID("call_0", refundPart(1001, 1))),
		reply(withID("x", findPart(1002)), withID("x", findPart(1003))),
		reply(refundPart(1004, 4), refundPart(1005, 5)),
		say("ok")).Start()
	first := r.Only(r.Run("go"), kindApproval)
	second := r.Only(r.Accept(approval.Approve(first.ID)), kindApproval)
	assert.NotEqual(t, first.Key, second.Key, "an equal call in another step is another call")

	s := r.Accept(approval.Approve(second.ID))
	r.Accept(approval.Approve(s.Calls[5].Interrupt))
	requireTurn(t, r.Accept(approval.Deny(s.Calls[4].Interrupt, "not this one")), onceward.Done, done, done, done, done, notRun, done)
	assert.Regexp(t, `(?s)1002.*1003.*not this one.*1005`, told(r))
	assert.Equal(t, []int64{1, 1, 5}, refunded(r))
}

func TestAScriptGivesTheSameStreamedOrNot(t *testing.T) {
	script := []scripted.Step{reply(message.Text("Looking."), findPart(1042), refundPart(1042, 9)), echo}
	streamed := start(t, script...)
	direct := rig.Shared(t, nil).Rig(t, nil)
	direct.Agent.Model = scripted.New(script...)
	a, b := streamed.Start(streamed.FindOrder(), gated(streamed, never)).Run("go"), direct.Start(direct.FindOrder(), gated(direct, never)).Run("go")
	requireTurn(t, a, onceward.Done, done, done)
	assert.Equal(t, a.Text, b.Text)
	for i := range a.Calls {
		assert.Equal(t, []any{a.Calls[i].Arguments, a.Calls[i].Output}, []any{b.Calls[i].Arguments, b.Calls[i].Output})
	}
}

func TestNumbersStayExact(t *testing.T) {
	const big = 9007199254740993
	r := start(t, refund(big, 5000), reply(part("typed", `{"id":9007199254740993,"extra":{"n":9007199254740993}}`)), echo)
	type in struct {
		ID    int64 `json:"id"`
		Extra any   `json:"extra"`
	}
	typed := tools.New("typed", "", tools.ReadOnly, func(_ context.Context, _ tools.Call, in in) (tools.Result[in], error) {
		return tools.Respond(in), nil
	})
	// As doubles, the rule's two numbers are equal.
	ask := r.Only(r.Start(typed, gated(r, approval.Policy{When: approval.Expr("args.order > 9007199254740992")})).Run("go"), kindApproval)
	assert.Contains(t, string(ask.Arguments), "9007199254740993")
	s := r.Accept(approval.Approve(ask.ID))
	assert.EqualValues(t, big, r.Shop.Refunds()[0].Order)
	assert.Equal(t, `{"id":9007199254740993,"extra":{"n":9007199254740993}}`, s.Text)
	assert.Equal(t, 3, strings.Count(told(r), "9007199254740993"))
}

func TestBadArgumentsNeverReachARuleOrATool(t *testing.T) {
	bad := []string{
		`{"order":1042,"cents":`, `null`, `[]`, `{}`, `"text"`, `{"order":1042,"cents":"5000"}`,
		`{"order":1042,"cents":1,"Cents":9999}`, `{"order":1042,"cents":1,"cents":9999}`, `{"order":1042,"cents":1,"centſ":9999}`,
		`{"order":1042,"cents":1,"\u0063ents":9999}`, `{"order":1042,"cents":1e999999999}`, `{"order":1042,"cents":1}{"cents":9999}`,
	}
	var calls []message.Part
	var want []message.Status
	for _, arguments := range bad {
		calls, want = append(calls, part("refund", arguments)), append(want, notRun)
	}
	var evaluated atomic.Int64
	r := start(t, reply(append(calls, part("no such tool!", "{}"))...), say("ok"))
	r.Start(gated(r, approval.Policy{When: approval.Func("never", func(any) bool { return evaluated.Add(1) < 0 })}))
	requireTurn(t, r.Run("go"), onceward.Done, append(want, notRun)...)
	assert.Zero(t, evaluated.Load())
	assert.Empty(t, refunded(r))
	assert.Equal(t, len(bad), strings.Count(told(r), "The arguments are not valid"))
}

func TestTheTranscriptNeverEntersHistory(t *testing.T) {
	big := reply(part("big", "{}"))
	r := start(t, big, big, big, big, say("ok")).Start(simple("big", tools.ReadOnly, func(context.Context, tools.Call) (string, error) {
		return strings.Repeat("x", 50_000), nil
	}))
	r.Run(strings.Repeat("y", 50_000))
	size := 0
	for _, event := range r.History() {
		size += event.Size()
	}
	assert.Less(t, size, 30_000)
	assert.Greater(t, len(told(r)), 250_000)
}
