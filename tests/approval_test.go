package tests

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/internal/rig"
	"github.com/onceward/onceward/internal/wire"
	"github.com/onceward/onceward/models"
	"github.com/onceward/onceward/store"
)

func sign(r *rig.Rig, client *onceward.Client, d approval.Decision) approval.Decision {
	r.T.Helper()
	signed, err := client.Sign(r.Ctx, d)
	require.NoError(r.T, err)
	return signed
}

// signal sends a decision as a raw signal, past every check of the client's, and
// returns the receipt that the worker leaves.
func signal(r *rig.Rig, d approval.Decision) *onceward.Receipt {
	r.T.Helper()
	r.Signal(wire.SignalDecision, d)
	return receiptOf(r, d)
}

func receiptOf(r *rig.Rig, d approval.Decision) (receipt *onceward.Receipt) {
	r.T.Helper()
	r.Until(func(*onceward.Session) bool {
		receipt = rig.Read(r, func(tx *store.Tx) *onceward.Receipt { return tx.Receipt(d.ID()) })
		return receipt != nil
	})
	return receipt
}

func TestALateApprovalOfADeniedCallIsRefused(t *testing.T) {
	r := start(t, refund(1042, 5000), refund(1042, 2000), say("ok")).Start()
	a := r.Only(r.Run("go"), kindApproval)
	b := r.Only(r.Accept(approval.Deny(a.ID, "too much")), kindApproval)
	assert.Contains(t, told(r), "too much")

	requireRefused(t, signal(r, sign(r, r.Client, approval.Approve(a.ID))), "already denied by "+onceward.LocalUser())
	assert.Equal(t, b.ID, r.Only(r.Wait(), kindApproval).ID)
	requireTurn(t, r.Accept(approval.Deny(b.ID, "")), onceward.Done, notRun, notRun)
	assert.Contains(t, told(r), "gave no reason")
	requireRefused(t, r.Decide(approval.Approve(b.ID)), "already denied")
	assert.Empty(t, refunded(r))
}

func TestWhatWasApprovedRunsWhateverTheModelWouldSayNow(t *testing.T) {
	var asked atomic.Int64
	r := start(t, func(request models.Request) (models.Reply, error) {
		return refund(1042, map[bool]int64{true: 10, false: 1000}[asked.Add(1) == 1])(request)
	}, say("ok")).Start()
	ask := r.Only(r.Run("go"), kindApproval)
	r.Restart()
	r.Accept(approval.Approve(ask.ID))
	assert.Equal(t, []int64{10}, refunded(r))
	assert.EqualValues(t, 1, asked.Load())
}

func TestOfARacingApprovalAndDenialOneStands(t *testing.T) {
	r := start(t, refund(1042, 5), say("ok")).Start()
	ask := r.Only(r.Run("go"), kindApproval)
	var approved, denied *onceward.Receipt
	var racing sync.WaitGroup
	racing.Go(func() { approved = r.Decide(approval.Approve(ask.ID)) })
	racing.Go(func() { denied = r.Decide(approval.Deny(ask.ID, "")) })
	racing.Wait()
	if r.Wait(); approved.Accepted {
		requireRefused(t, denied, "already approved")
		assert.Len(t, refunded(r), 1)
	} else {
		requireRefused(t, approved, "already denied")
		assert.Empty(t, refunded(r))
	}
}

func TestTwentyDeliveriesOfAnApprovalRunTheCallOnce(t *testing.T) {
	r := start(t, refund(1042, 5), say("ok")).Start()
	ask := r.Only(r.Run("go"), kindApproval)
	signed := sign(r, r.Client, approval.Approve(ask.ID))
	var racing sync.WaitGroup
	for range 10 {
		racing.Go(func() { assert.True(t, r.Decide(signed).Accepted) })
		racing.Go(func() { assert.True(t, r.Decide(approval.Approve(ask.ID)).Accepted) })
	}
	racing.Wait()
	requireTurn(t, r.Wait(), onceward.Done, done)
	assert.Len(t, refunded(r), 1)
	assert.True(t, r.Decide(approval.Approve(ask.ID)).Repeat)
}

func TestADecisionCountsOnlyAsItWasSigned(t *testing.T) {
	r := start(t, reply(refundPart(1001, 5), refundPart(1002, 5000)), say("ok")).Start()
	s := r.Run("go")
	small, large := s.Calls[0].Interrupt, s.Calls[1].Interrupt
	for name, tamper := range map[string]func(*approval.Decision){
		"interrupt": func(d *approval.Decision) { d.Interrupt = large },
		"action":    func(d *approval.Decision) { d.Action = approval.ActionDeny },
		"payload":   func(d *approval.Decision) { d.Payload = raw(`{"order":1001,"cents":9999}`) },
		"time":      func(d *approval.Decision) { d.Time = d.Time.Add(time.Second) },
	} {
		d := sign(r, r.Client, approval.Approve(small))
		tamper(&d)
		assert.Contains(t, signal(r, d).Reason, "the signature is for something else", name)
	}
	requireRefused(t, signal(r, approval.Approve(small)), "not signed")
	stranger, err := approval.NewSigner(approval.Person{Name: onceward.LocalUser()})
	require.NoError(t, err)
	requireRefused(t, r.DecideAs(r.Client.As(stranger), approval.Approve(small)), "not trusted")
	requireRefused(t, r.DecideAs(r.Person("bob"), approval.Deny(small, "")), "bob is not an approver")
	assert.Len(t, r.Wait().Pending, 2)
}

func TestAnAgentMayOptInToUnsignedDecisions(t *testing.T) {
	r := start(t, refund(1042, 5), say("ok"))
	r.Agent.UnsignedDecisions = true
	ask := r.Only(r.Start().Run("go"), kindApproval)
	r.Signal(wire.SignalDecision, map[string]string{"interrupt": ask.ID, "action": "approve"})
	requireTurn(t, r.Wait(), onceward.Done, done)
}

func TestADecisionForNoInterruptIsNeverKeptForLater(t *testing.T) {
	r := start(t, refund(1042, 5), say("ok"))
	r.Agent.UnsignedDecisions = true
	// The approval is held back, so that its ID is known before it exists.
	asking := newLatch(t)
	around(r, wire.Ask, func(_ context.Context, run func() (any, error)) (any, error) {
		asking.enter()
		return run()
	})
	r.Start().Send("go")
	receive(r, asking.entered)
	id := jsonx.Digest([]any{rig.Read(r, (*store.Tx).Session).Incarnation, r.Show().Calls[0].Key, 1})[:16]

	_, err := r.Client.Decide(r.Ctx, approval.Approve(id))
	assert.ErrorIs(t, err, onceward.ErrNotFound)
	requireRefused(t, signal(r, approval.Approve(id)), "no such interrupt")
	asking.open()
	assert.Equal(t, id, r.Only(r.Wait(), kindApproval).ID)
	assert.Empty(t, refunded(r))
}

func TestAnApprovalTheInstantThatItIsSeenIsAccepted(t *testing.T) {
	r := start(t, refund(1042, 5), say("ok"))
	// The workflow hears of its own interrupt only after the decision is judged.
	judged := newLatch(t)
	around(r, wire.Ask, func(_ context.Context, run func() (any, error)) (any, error) {
		defer judged.enter()
		return run()
	})
	s, err := r.Client.Follow(r.Ctx, r.Start().Send("go"), func(e onceward.Event) {
		if e.Kind == store.EventInterrupt && e.Status == "" {
			assert.True(t, r.Decide(approval.Approve(e.Interrupt)).Accepted)
			judged.open()
		}
	})
	require.NoError(t, err)
	requireTurn(t, s, onceward.Done, done)
}

func TestARuleThatCannotBeEvaluatedAsks(t *testing.T) {
	for name, when := range map[string]approval.Condition{
		"a missing argument": approval.Expr("args.amount > 100"),
		"a panic":            approval.Func("big", func(any) bool { panic("oops") }),
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t, refund(1042, 5))
			ask := r.Only(r.Start(gated(r, approval.Policy{When: when})).Run("go"), kindApproval)
			assert.Contains(t, ask.Needs[0].Why, "could not be evaluated")
		})
	}
}

func TestAnEditIsValidatedAndTheModelIsToldWhatRan(t *testing.T) {
	r := start(t, refund(1042, 100), echo).Start()
	ask := r.Only(r.Run("go"), kindApproval)
	requireRefused(t, r.Decide(approval.Edit(ask.ID, raw(`{"tool":"other","order":1042}`))), "missing property 'cents'")
	_, err := r.Client.Decide(r.Ctx, approval.Edit(ask.ID, raw(`{"order":1042,"cents":1,"Cents":9}`)))
	assert.ErrorContains(t, err, "differ only in case")

	s := r.Accept(approval.Edit(ask.ID, raw(`{ "order": 1042, "cents": 50 }`)))
	assert.Equal(t, []int64{50}, refunded(r))
	assert.Contains(t, s.Text, `An approver edited the arguments. What ran was {\"order\":1042,\"cents\":50}`)
	assert.JSONEq(t, `{"order":1042,"cents":100}`, string(r.Model.Requests()[1].Messages[1].Calls()[0].Arguments), "the model's own call stays")
}

func TestAModelThatKeepsAskingIsCapped(t *testing.T) {
	again := refund(1042, 5)
	r := start(t, again, again, again, again, again, say("I did it!"))
	r.Agent.MaxDenials = 2
	s := r.Start().Run("go")
	for range 2 {
		s = r.Accept(approval.Deny(r.Only(s, kindApproval).ID, ""))
	}
	requireTurn(t, s, onceward.Failed, notRun, notRun, notRun, notRun)
	assert.Contains(t, s.Error, "kept calling refund")

	s = r.Accept(approval.Deny(r.Only(r.Run("a new turn may ask again"), kindApproval).ID, ""))
	assert.Equal(t, "I did it!", s.Text)
	assert.Equal(t, notRun, s.Calls[4].Status, "whatever the model claims")
}

func TestClocksAcrossAnOutageOfEveryWorker(t *testing.T) {
	const expires = 6 * time.Second
	outage := func(t *testing.T, validFor time.Duration) (*rig.Rig, onceward.Interrupt, approval.Decision) {
		r := start(t, refund(1042, 5), echo)
		ask := r.Only(r.Start(gated(r, approval.Policy{Expires: expires, ValidFor: validFor})).Run("go"), kindApproval)
		r.Stop()
		return r, ask, sign(r, r.Client, approval.Approve(ask.ID))
	}
	past := func(ask onceward.Interrupt) { time.Sleep(time.Until(*ask.ExpiresAt) + time.Second) }

	t.Run("on time, and judged after the deadline", func(t *testing.T) {
		r, ask, signed := outage(t, time.Hour)
		ctx, cancel := context.WithTimeout(r.Ctx, time.Second)
		defer cancel()
		_, err := r.Client.Decide(ctx, signed)
		require.ErrorIs(t, err, onceward.ErrNotJudged)
		past(ask)
		requireTurn(t, r.Start().Wait(), onceward.Done, done)
	})
	t.Run("signed on time, and sent late", func(t *testing.T) {
		r, ask, signed := outage(t, time.Hour)
		past(ask)
		r.Signal(wire.SignalDecision, signed)
		s := r.Start().Wait()
		requireTurn(t, s, onceward.Done, notRun)
		assert.Contains(t, s.Text, "expired")
		requireRefused(t, receiptOf(r, signed), "expired")
		closed, err := r.Client.Interrupt(r.Ctx, ask.ID)
		require.NoError(t, err)
		assert.Equal(t, store.Expired, closed.Resolution)
	})
	t.Run("on time, and judged after valid_for", func(t *testing.T) {
		r, ask, signed := outage(t, time.Second)
		r.Signal(wire.SignalDecision, signed)
		past(ask)
		requireTurn(t, r.Start().Wait(), onceward.Done, notRun)
		requireRefused(t, receiptOf(r, signed), "valid_for")
	})
}

func TestAnApprovalExpiresByItself(t *testing.T) {
	r := start(t, refund(1042, 5), echo)
	r.Start(gated(r, approval.Policy{Expires: time.Second})).Send("go")
	s := r.Until(settled)
	requireTurn(t, s, onceward.Done, notRun)
	assert.Contains(t, s.Text, "It was not denied")
}

func TestOneInboxListsEverythingWithNoWorker(t *testing.T) {
	r := start(t, refund(1042, 5), say("ok"))
	r.Start(gated(r, approval.Policy{Expires: approval.NoExpiry}))
	loseFirstAnswer(r, true)
	for _, r.Session = range []string{"a", "b", "c"} {
		assert.Nil(t, r.Only(r.Run("go"), kindApproval).ExpiresAt)
	}
	r.Accept(approval.Approve(r.Show().Pending[0].ID))
	r.Stop()

	list := func(filter onceward.Filter) (sessions []string, last string) {
		inbox, err := r.Client.Pending(r.Ctx, filter)
		require.NoError(t, err)
		for _, i := range inbox {
			sessions, last = append(sessions, i.Session), i.ID
		}
		return sessions, last
	}
	first, last := list(onceward.Filter{Page: onceward.Page{Limit: 2}})
	rest, _ := list(onceward.Filter{Page: onceward.Page{After: last}})
	lost, _ := list(onceward.Filter{Kind: kindUnknown, Agent: r.Agent.Name, Tool: "refund"})
	other, _ := list(onceward.Filter{Tool: "find_order"})
	assert.Equal(t, [][]string{{"a", "b"}, {"c"}, {"c"}, nil}, [][]string{first, rest, lost, other})
}
