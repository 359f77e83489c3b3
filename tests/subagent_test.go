package tests

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/internal/rig"
	"github.com/onceward/onceward/internal/wire"
	"github.com/onceward/onceward/models/scripted"
	"github.com/onceward/onceward/tools"
)

var delegate = reply(part("clerk", `{"task":"refund both"}`))

// clerk is a sub-agent that makes a small refund unasked, and then asks for a large one.
func clerk(r *rig.Rig, policy approval.Policy) onceward.SubAgent {
	policy.When = approval.Expr("args.cents > 100")
	return onceward.SubAgent{Agent: &onceward.Agent{
		Name: "clerk", Tools: []tools.Tool{gated(r, policy)},
		Model: scripted.New(refund(1001, 1), refund(1002, 5000), say("All went well.")),
	}}
}

func TestASubAgentWritesWaitsInTheSameInboxAndGoesOn(t *testing.T) {
	r := rolling(t, scripted.New(delegate, echo))
	s := r.Start(clerk(r, approval.Policy{})).Run("go")
	require.Equal(t, onceward.Waiting, s.Status)
	ask := r.Only(s, kindApproval)
	assert.Equal(t, s.Calls[0].Child, ask.Session)
	inbox, err := r.Client.Pending(r.Ctx, onceward.Filter{})
	require.NoError(t, err)
	assert.Equal(t, s.Pending, inbox)

	for range 30 {
		r.Signal(wire.SignalRecheck, nil)
	}
	r.Restart()
	s = r.Accept(approval.Approve(ask.ID))
	requireTurn(t, s, onceward.Done, done)
	assert.Regexp(t, `refund .*1001.* is done; refund .*1002.* is done.*All went well`, s.Text)
	assert.Equal(t, []int64{1, 5000}, refunded(r))

	require.NoError(t, r.Client.Delete(r.Ctx, r.Session))
	_, err = r.Client.Session(r.Ctx, ask.Session)
	assert.ErrorIs(t, err, onceward.ErrNotFound)
}

func TestAResetDoesNotStartASubAgentAgain(t *testing.T) {
	r := start(t, delegate, echo)
	r.Accept(approval.Approve(r.Start(clerk(r, approval.Policy{})).Run("go").Pending[0].ID))
	r.ResetBefore(r.Scheduled(wire.CallModel)[0], false)
	requireTurn(t, untilReplanned(r, 4), onceward.Done, done)
	assert.Len(t, refunded(r), 2)
}

func TestARequesterCannotApproveThroughASubAgent(t *testing.T) {
	r := start(t, delegate)
	ask := r.Start(clerk(r, approval.Policy{ExcludeRequester: true})).Run("go").Pending[0]
	requireRefused(t, r.Decide(approval.Approve(ask.ID)), "is a requester")
}

func TestCancellingTheParentClosesTheSubAgentAndSaysWhatItDid(t *testing.T) {
	r := start(t, delegate, echo)
	ask := r.Start(clerk(r, approval.Policy{})).Run("go").Pending[0]
	s := r.Follow(r.Client.Cancel(r.Ctx, r.Session))
	requireTurn(t, s, onceward.Cancelled, done)
	assert.Empty(t, s.Pending)
	requireRefused(t, r.Decide(approval.Approve(ask.ID)), "already cancelled")
	assert.Regexp(t, `cancelled.*1001.* is done.*1002.* is not_run`, r.Run("well?").Text)
}

func TestACancelDoesNotWaitOutTheTimerOfASubAgentThatIsSlowToStop(t *testing.T) {
	r := start(t, delegate, echo)
	entered := make(chan struct{}, 1)
	slow := tools.New("refund", "", tools.Irreversible, func(ctx context.Context, _ tools.Call, _ map[string]any) (tools.Result[string], error) {
		entered <- struct{}{}
		<-ctx.Done()
		return tools.Respond("made just in time"), nil
	}).WithApproval(approval.Policy{When: approval.Never()})
	r.Start(onceward.SubAgent{Agent: &onceward.Agent{Name: "clerk", Model: scripted.New(refund(1001, 1)), Tools: []tools.Tool{slow}}}).Send("go")
	receive(r, entered)
	requireTurn(t, r.Follow(r.Client.Cancel(r.Ctx, r.Session)), onceward.Cancelled, done)

	history := r.History()
	for _, event := range history {
		if fired := event.GetTimerFiredEventAttributes(); fired != nil {
			assert.Less(t, history[fired.GetStartedEventId()-1].GetTimerStartedEventAttributes().GetStartToFireTimeout().AsDuration(), time.Minute)
		}
	}
}

func TestASubAgentsUnknownWriteHoldsTheNextDelegation(t *testing.T) {
	r := start(t, delegate, delegate, say("ok"))
	loseFirstAnswer(r, true)
	lost := r.Only(r.Start(clerk(r, approval.Policy{})).Run("go"), kindUnknown)
	s := r.Follow(r.Client.Cancel(r.Ctx, r.Session))
	requireTurn(t, s, onceward.Cancelled, unknown)
	r.Only(s, kindUnknown)

	held := r.Run("try again").Calls[1].Interrupt
	requireRefused(t, r.Decide(approval.Approve(held)), "unknown outcome")
	r.Accept(approval.Applied(lost.ID, nil))
	r.Until(func(s *onceward.Session) bool { return s.Calls[0].Status == done })
	assert.Len(t, refunded(r), 1)
}
