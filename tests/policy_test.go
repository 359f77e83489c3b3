package tests

import (
	"context"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/audit"
	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/internal/rig"
	"github.com/onceward/onceward/internal/wire"
	"github.com/onceward/onceward/tools"
	"github.com/onceward/onceward/tools/httptool"
)

var finance = []string{"group:finance"}

// tiered needs one person from support, and above 10.00 two from finance.
var tiered = approval.Policy{
	Approvers: []string{"group:support"},
	Tiers:     []approval.Tier{{When: approval.Expr("args.cents > 1000"), Approvers: finance, Quorum: 2}},
}

func TestATierNeedsTwoDifferentPeopleFromItsGroup(t *testing.T) {
	r := start(t, refund(1042, 5000), say("ok"))
	ask := r.Only(r.Start(gated(r, tiered)).Run("go"), kindApproval)
	requireRefused(t, r.DecideAs(r.Person("sam", "support"), approval.Approve(ask.ID)), "ask group:finance")

	// A second key does not make a second person.
	for _, alice := range []*onceward.Client{r.Person("alice", "finance"), r.Person("Alice", "Finance")} {
		assert.Contains(t, r.DecideAs(alice, approval.Approve(ask.ID)).Reason, "still needs 1 of group:finance")
	}
	assert.Contains(t, r.Only(r.Wait(), kindApproval).Votes, "alice")
	r.Restart()
	assert.True(t, r.DecideAs(r.Person("bob", "finance"), approval.Approve(ask.ID)).Accepted)
	requireTurn(t, r.Wait(), onceward.Done, done)
}

func TestAnEditVoidsEarlierVotesAndPassesThePolicyAgain(t *testing.T) {
	t.Run("within a tier", func(t *testing.T) {
		r := start(t, refund(1042, 5000), say("ok"))
		alice, bob := r.Person("alice", "finance"), r.Person("bob", "finance")
		first := r.Only(r.Start(gated(r, tiered)).Run("go"), kindApproval)
		r.DecideAs(alice, approval.Approve(first.ID))
		r.DecideAs(bob, approval.Edit(first.ID, raw(`{"order":1042,"cents":4000}`)))

		second := r.Only(r.Wait(), kindApproval)
		assert.Equal(t, []string{"bob"}, second.Votes)
		requireRefused(t, r.DecideAs(alice, approval.Approve(first.ID)), "already edited by bob")
		r.DecideAs(alice, approval.Approve(second.ID))
		r.Wait()
		assert.Equal(t, []int64{4000}, refunded(r))
	})
	t.Run("into a tier", func(t *testing.T) {
		r := start(t, refund(1042, 500))
		first := r.Only(r.Start(gated(r, tiered)).Run("go"), kindApproval)
		r.DecideAs(r.Person("sam", "support"), approval.Edit(first.ID, raw(`{"order":1042,"cents":5000}`)))
		second := r.Only(r.Wait(), kindApproval)
		assert.Empty(t, second.Votes)
		assert.Equal(t, 2, second.Needs[0].Quorum)
	})
}

func TestARequesterCannotApproveByAnyRoute(t *testing.T) {
	var requester atomic.Value
	r := start(t, say("Sure?"), reply(part("pay", "{}")), say("ok"))
	alice, bob, carol := r.Person("alice", "finance"), r.Person("bob", "finance"), r.Person("carol", "finance")
	r.Start(simple("pay", tools.Irreversible, func(_ context.Context, call tools.Call) (string, error) {
		requester.Store(call.Requester)
		return "paid", nil
	}).WithApproval(approval.Policy{Approvers: finance, ExcludeRequester: true}))
	m := onceward.Message{Agent: r.Agent.Name, Session: r.Session, Text: "pay me"}
	r.Follow(alice.Send(r.Ctx, m))
	ask := r.Only(r.Follow(bob.Send(r.Ctx, m)), kindApproval)

	requireRefused(t, r.DecideAs(bob, approval.Approve(ask.ID)), "bob is a requester")
	requireRefused(t, signal(r, sign(r, alice, approval.Approve(ask.ID))), "alice is a requester")
	r.Restart()
	assert.Equal(t, "carol", r.DecideAs(carol, approval.Approve(ask.ID)).By)
	requireTurn(t, r.Wait(), onceward.Done, done)
	assert.Equal(t, "bob", requester.Load(), "the tool runs for the requester, not the approver")
}

func TestExcludingAnUnverifiedRequesterFailsClosed(t *testing.T) {
	r := start(t, say("hello"), refund(1042, 5), say("ok"))
	r.Start(gated(r, approval.Policy{Approvers: finance, ExcludeRequester: true})).Run("hi")
	r.Signal(wire.SignalMessage, map[string]string{"text": "refund me"})
	ask := r.Only(r.Until(func(s *onceward.Session) bool { return len(s.Pending) > 0 }), kindApproval)
	carol := r.Person("carol", "finance")
	requireRefused(t, r.DecideAs(carol, approval.Approve(ask.ID)), "anyone could be the requester")
	assert.True(t, r.DecideAs(carol, approval.Deny(ask.ID, "")).Accepted)
}

func TestARevokedKeyAndATighterPolicyReachWaitingSessions(t *testing.T) {
	r := start(t, reply(refundPart(1001, 1), refundPart(1002, 2)), say("ok"))
	alice, bob, carol := r.Person("alice", "finance"), r.Person("bob", "finance"), r.Person("carol", "finance")
	s := r.Start(gated(r, approval.Policy{Approvers: finance})).Run("go")
	first, second := s.Calls[0].Interrupt, s.Calls[1].Interrupt
	require.True(t, r.DecideAs(alice, approval.Approve(second)).Accepted)

	_, err := r.Client.RevokeKey(r.Ctx, "alice")
	require.NoError(t, err)
	requireRefused(t, r.DecideAs(alice, approval.Approve(first)), "revoked")
	r.Restart(gated(r, approval.Policy{Approvers: finance, Quorum: 2}))
	r.DecideAs(bob, approval.Approve(first))
	assert.Empty(t, refunded(r))
	r.DecideAs(carol, approval.Approve(first))

	again := r.Only(r.Wait(), kindApproval)
	assert.Contains(t, again.Note, "the key of alice is revoked")
	assert.Equal(t, []int64{1}, refunded(r), "an approval that was accepted is checked again before its call")
}

func previewed(r *rig.Rig) httptool.Tool {
	tool := r.Refund()
	tool.Preview = &httptool.Preview{Request: httptool.Request{URL: r.ShopURL + "/orders/{order}"}, Show: "order {order}: {$found.refunded_cents} refunded"}
	return tool
}

func TestAChangedPreviewAsksAgain(t *testing.T) {
	r := start(t, refund(1042, 5000), say("ok"))
	r.Start(previewed(r))
	var asks []onceward.Interrupt
	for _, r.Session = range []string{"a", "b"} {
		asks = append(asks, r.Only(r.Run("go"), kindApproval))
	}
	assert.Equal(t, "order 1042: 0 refunded", asks[1].Preview)
	r.Session = "a"
	r.Accept(approval.Approve(asks[0].ID))

	r.Session = "b"
	again := r.Only(r.Accept(approval.Approve(asks[1].ID)), kindApproval)
	assert.Equal(t, "order 1042: 5000 refunded", again.Preview)
	assert.Contains(t, again.Note, "the preview has changed")
	assert.Len(t, refunded(r), 1)
}

func TestAPreviewThatIsDownForAMomentLosesNoApproval(t *testing.T) {
	r := start(t, refund(1042, 5), refund(7, 5), echo)
	ask := r.Only(r.Start(previewed(r)).Run("go"), kindApproval)
	var requests atomic.Int64
	r.Shop.Intercept(func(w http.ResponseWriter, req *http.Request, shop http.Handler) {
		if requests.Add(1) <= 2 {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		shop.ServeHTTP(w, req)
	})
	s := r.Accept(approval.Approve(ask.ID))
	requireTurn(t, s, onceward.Done, done, notRun)
	assert.Contains(t, s.Text, "no such order", "nobody is asked about what cannot be shown")
}

func TestOnAnExternalTemporalAGatedToolNeedsAnApprover(t *testing.T) {
	r := start(t)
	address, _ := r.Client.Addresses()
	external, err := onceward.Connect(r.Ctx, onceward.Config{Home: t.TempDir(), Temporal: &client.Options{HostPort: address}})
	require.NoError(t, err)
	defer external.Close()
	assert.Nil(t, external.Signer(), "no key is trusted unasked")
	_, err = external.StartWorker(r.Ctx, r.Agent, onceward.WorkerOptions{})
	assert.ErrorIs(t, err, onceward.ErrInvalid)
	assert.ErrorContains(t, err, "refund needs approval and has no approver")
}

func TestOnlyATrustedGatewaySignsForOtherPeople(t *testing.T) {
	r := start(t, refund(1042, 5), say("ok"))
	gateway, mallory := r.Person(onceward.DefaultGateway), r.Person("mallory", "finance")
	alice, bob := approval.Person{Name: "alice", Groups: []string{"finance"}}, approval.Person{Name: "bob", Groups: []string{"finance"}}
	r.Start(gated(r, approval.Policy{Approvers: finance, ExcludeRequester: true}))
	ask := r.Follow(gateway.For(alice).Send(r.Ctx, onceward.Message{Agent: r.Agent.Name, Session: r.Session, Text: "go"})).Pending[0]

	requireRefused(t, r.DecideAs(mallory.For(bob), approval.Approve(ask.ID)), "does not trust mallory to sign for other people")
	requireRefused(t, r.DecideAs(gateway.For(alice), approval.Approve(ask.ID)), "alice is a requester")
	receipt := r.DecideAs(gateway.For(bob), approval.Approve(ask.ID))
	assert.Equal(t, []string{"bob", "gateway"}, []string{receipt.By, receipt.Via})
	requireTurn(t, r.Wait(), onceward.Done, done)

	export, err := r.Client.Export(r.Ctx, r.Session)
	require.NoError(t, err)
	keys, err := r.Client.Keys(r.Ctx)
	require.NoError(t, err)
	report, err := audit.Verify(jsonx.Must(export), keys)
	require.NoError(t, err)
	assert.Equal(t, []string{"gateway"}, report.Gateways)
}
