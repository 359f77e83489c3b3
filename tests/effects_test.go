package tests

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/tools"
	"github.com/onceward/onceward/tools/httptool"
)

func TestWhatAnIrreversibleWriteSawDecidesItsStatus(t *testing.T) {
	for status, want := range map[int]message.Status{400: failed, 404: failed, 429: failed, 307: unknown, 409: unknown, 500: unknown} {
		t.Run(fmt.Sprint(status), func(t *testing.T) {
			r := start(t, refund(1042, 5), say("ok"))
			posts := onPost(r, func(_ int64, w http.ResponseWriter, _ func(http.ResponseWriter)) {
				w.Header().Set("Location", "/refunds")
				w.WriteHeader(status)
			})
			assert.Equal(t, want, r.Start(gated(r, never)).Run("go").Calls[0].Status)
			assert.EqualValues(t, 1, posts.Load())
		})
	}
}

func TestALostAnswerWaitsForAPerson(t *testing.T) {
	// The read first leaves a warm connection, on which net/http would resend.
	r := start(t, reply(findPart(1042)), refund(1042, 5), echo)
	posts := loseFirstAnswer(r, true)
	s := r.Start(r.FindOrder(), gated(r, never)).Run("go")
	requireTurn(t, s, onceward.Waiting, done, unknown)
	ask := r.Only(s, kindUnknown)
	assert.Equal(t, r.Shop.Refunds()[0].Key, ask.Key)
	assert.Nil(t, ask.ExpiresAt)
	require.Len(t, ask.Attempts, 1)
	assert.Contains(t, ask.Attempts[0].Error, "EOF")
	assert.False(t, ask.Attempts[0].EndedAt.IsZero())

	_, err := r.Client.Decide(r.Ctx, approval.Approve(ask.ID))
	assert.ErrorIs(t, err, onceward.ErrInvalid)
	requireRefused(t, r.DecideAs(r.Person("outsider"), approval.Applied(ask.ID, nil)), "not an approver")
	s = r.Accept(approval.Applied(ask.ID, raw(`{"id":"re_1"}`)))
	requireTurn(t, s, onceward.Done, done, done)
	assert.Contains(t, s.Text, "re_1")
	assert.EqualValues(t, 1, posts.Load())
}

func TestNotAppliedSendsNothingAndANewCallNeedsItsOwnApproval(t *testing.T) {
	r := start(t, refund(1042, 5), refund(1042, 5), say("ok")).Start()
	posts := loseFirstAnswer(r, false)
	s := r.Accept(approval.Approve(r.Only(r.Run("go"), kindApproval).ID))
	s = r.Accept(approval.NotApplied(r.Only(s, kindUnknown).ID))
	requireTurn(t, s, onceward.Waiting, failed, pending)
	assert.EqualValues(t, 1, posts.Load())
	requireTurn(t, r.Accept(approval.Approve(r.Only(s, kindApproval).ID)), onceward.Done, failed, done)
	assert.Len(t, refunded(r), 1)
}

func TestARequestThatNeverLeftIsSentAgain(t *testing.T) {
	var tries atomic.Int64
	r := start(t, reply(part("send", "{}")), refund(1042, 5), say("ok"))
	closed := httptest.NewServer(nil)
	closed.Close()
	down := gated(r, never)
	down.Request.URL, down.MaxAttempts = closed.URL, 1
	r.Start(down, simple("send", tools.Irreversible, func(context.Context, tools.Call) (string, error) {
		if tries.Add(1) < 3 {
			return "", tools.NotSent(errors.New("no route"))
		}
		return "sent", nil
	}))
	s := r.Run("go")
	requireTurn(t, s, onceward.Done, done, failed)
	assert.Equal(t, 3, s.Calls[0].Attempts)
	assert.Contains(t, s.Calls[1].Note, "refused")
}

func TestAReconcilerWaitsOutALaggingLookup(t *testing.T) {
	r := start(t, refund(1042, 5), echo)
	var visibleAt atomic.Int64
	r.Shop.Intercept(func(w http.ResponseWriter, req *http.Request, shop http.Handler) {
		switch {
		case req.Method == http.MethodPost:
			visibleAt.Store(time.Now().Add(2 * time.Second).UnixNano())
			shop.ServeHTTP(httptest.NewRecorder(), req)
			hangUp()
		case time.Now().UnixNano() < visibleAt.Load():
			http.NotFound(w, req)
		default:
			shop.ServeHTTP(w, req)
		}
	})
	s := r.Start(reconciled(r, 10*time.Second)).Run("go")
	requireTurn(t, s, onceward.Done, done)
	assert.JSONEq(t, `{"id":"re_1","order":1042,"cents":5}`, s.Text, "the model gets the real result")
	assert.Equal(t, "reconciler", s.Calls[0].SettledBy)
	assert.Len(t, refunded(r), 1)
}

func TestNotAppliedPermitsOneMoreAttemptAfterTheSettleTime(t *testing.T) {
	r := start(t, refund(1042, 5), say("ok"))
	times := make(chan time.Time, 10)
	posts := onPost(r, func(int64, http.ResponseWriter, func(http.ResponseWriter)) {
		times <- time.Now()
		hangUp()
	})
	r.Only(r.Start(reconciled(r, time.Second)).Run("go"), kindUnknown)
	require.EqualValues(t, 2, posts.Load(), "one more, and then a person")
	first := <-times
	assert.GreaterOrEqual(t, (<-times).Sub(first), time.Second)
}

func TestOnlyASettleTimeAndACertainAnswerPermitAResend(t *testing.T) {
	t.Run("no settle time", func(t *testing.T) {
		r := start(t, refund(1042, 5))
		posts := loseFirstAnswer(r, false)
		assert.Contains(t, r.Only(r.Start(reconciled(r, 0)).Run("go"), kindUnknown).Note, "no trace")
		assert.EqualValues(t, 1, posts.Load())
	})
	t.Run("cannot tell", func(t *testing.T) {
		r := start(t, refund(1042, 5), echo)
		r.Shop.Intercept(func(w http.ResponseWriter, req *http.Request, shop http.Handler) {
			shop.ServeHTTP(httptest.NewRecorder(), req)
			w.WriteHeader(http.StatusServiceUnavailable)
		})
		assert.Contains(t, r.Only(r.Start(reconciled(r, 100*time.Millisecond)).Run("go"), kindUnknown).Note, "cannot tell")
		// The reconciler goes on looking, and settles it once it can.
		r.Shop.Intercept(nil)
		requireTurn(t, r.Until(settled), onceward.Done, done)
		assert.Len(t, refunded(r), 1)
	})
	t.Run("the approval has lapsed", func(t *testing.T) {
		r := start(t, refund(1042, 5), say("ok"))
		posts := loseFirstAnswer(r, false)
		tool := reconciled(r, 4*time.Second)
		tool.Approval = approval.Policy{ValidFor: 4 * time.Second}
		s := r.Accept(approval.Approve(r.Only(r.Start(tool).Run("go"), kindApproval).ID))
		again := r.Only(s, kindApproval)
		assert.Contains(t, again.Note, "valid_for")
		assert.EqualValues(t, 1, posts.Load())
		requireTurn(t, r.Accept(approval.Approve(again.ID)), onceward.Done, done)
	})
}

// stubborn is a write that ignores its timeout and commits when the latch opens.
func stubborn(l *latch, charges *atomic.Int64) *tools.Func[none, string] {
	return simple("charge", tools.Irreversible, func(context.Context, tools.Call) (string, error) {
		l.enter()
		return fmt.Sprint("charge ", charges.Add(1)), nil
	}).WithOptions(tools.Options{Approval: never, Limits: tools.Limits{Timeout: time.Second}})
}

func TestAToolThatOutlivesItsTimeoutIsNotRetriedAndSettlesItself(t *testing.T) {
	var charges atomic.Int64
	r := start(t, reply(part("charge", "{}")), echo)
	l := newLatch(t)
	r.Start(stubborn(l, &charges).WithReconciler(time.Millisecond, func(context.Context, tools.Call, none) (tools.Finding[string], error) {
		return tools.NotApplied[string](), nil
	}))
	assert.Contains(t, r.Only(r.Run("go"), kindUnknown).Note, "may be frozen")
	assert.Len(t, l.entered, 1, `"not applied" permits nothing while the attempt has no end`)

	l.open()
	s := r.Until(settled)
	requireTurn(t, s, onceward.Done, done)
	assert.Equal(t, `"charge 1"`, s.Text)
}

func TestALateResultCorrectsAPerson(t *testing.T) {
	var charges atomic.Int64
	r := start(t, reply(part("charge", "{}")), say("it failed"), say("noted"))
	l := newLatch(t)
	ask := r.Only(r.Start(stubborn(l, &charges)).Run("go"), kindUnknown)
	requireTurn(t, r.Accept(approval.NotApplied(ask.ID)), onceward.Done, failed)
	l.open()
	r.Until(func(s *onceward.Session) bool { return s.Calls[0].Status == done })
	r.Run("anything new?")
	assert.Contains(t, told(r), "it did take effect")
}

func TestAnIdempotentWriteKeepsItsKeyAndANewCallGetsAnother(t *testing.T) {
	var mu sync.Mutex
	var keys []string
	put := reply(part("put", "{}"))
	r := start(t, put, put, say("ok"))
	tried := make(chan none, 10)
	r.Start(simple("put", tools.Idempotent, func(_ context.Context, call tools.Call) (string, error) {
		mu.Lock()
		defer mu.Unlock()
		tried <- none{}
		if keys = append(keys, call.Key); len(keys) < 3 {
			return "", errors.New("timeout")
		}
		return "stored", nil
	})).Send("go")
	receive(r, tried)
	r.Restart()
	requireTurn(t, r.Wait(), onceward.Done, done, done)
	require.Len(t, keys, 4)
	assert.Equal(t, []string{keys[0], keys[0], keys[0]}, keys[:3])
	assert.NotEqual(t, keys[0], keys[3])
}

func TestARefusalAfterAnAmbiguousAttemptIsStillAmbiguous(t *testing.T) {
	r := start(t, refund(1042, 5))
	posts := onPost(r, func(n int64, w http.ResponseWriter, _ func(http.ResponseWriter)) {
		w.WriteHeader(map[bool]int{true: 503, false: 400}[n == 1])
	})
	tool := gated(r, never)
	tool.Effect, tool.MaxAttempts = tools.Idempotent, 2
	r.Only(r.Start(tool).Run("go"), kindUnknown)
	assert.EqualValues(t, 2, posts.Load())
}

func TestASuccessThatDoesNotVerifyIsTriedAgain(t *testing.T) {
	r := start(t, refund(1042, 5), echo)
	posts := onPost(r, func(n int64, w http.ResponseWriter, commit func(http.ResponseWriter)) {
		if n > 1 {
			commit(w)
		}
	})
	tool := gated(r, never)
	tool.Effect = tools.Idempotent
	tool.Verify = &httptool.Verify{Request: httptool.Request{URL: r.ShopURL + "/refunds/{$key}"}, Expect: "found.cents == args.cents"}
	requireTurn(t, r.Start(tool).Run("go"), onceward.Done, done)
	assert.EqualValues(t, 2, posts.Load())
}

func TestASuccessWithABadOutputIsStillDone(t *testing.T) {
	r := start(t, refund(1042, 5), echo)
	tool := gated(r, never)
	tool.Output = raw(`{"type":"object","required":["receipt"]}`)
	s := r.Start(tool).Run("go")
	requireTurn(t, s, onceward.Done, done)
	assert.Contains(t, s.Text, "does not fit the tool's schema")
}

func TestAWriteThatAskedAfterTouchingIsReconciledBeforeItRestarts(t *testing.T) {
	for name, c := range map[string]struct {
		finding tools.Finding[string]
		runs    int64
		status  message.Status
	}{
		"applied":     {tools.Applied("found"), 1, done},
		"not applied": {tools.NotApplied[string](), 2, done},
		"cannot tell": {tools.CannotTell[string](), 1, unknown},
	} {
		t.Run(name, func(t *testing.T) {
			var runs atomic.Int64
			r := start(t, reply(part("pay", "{}")), say("ok")).Start(tools.New("pay", "", tools.Irreversible,
				func(_ context.Context, call tools.Call, _ none) (tools.Result[string], error) {
					if runs.Add(1); len(call.Answers) == 0 {
						return tools.Ask[string](tools.Question{Prompt: "The bank wants a code."}), nil
					}
					return tools.Respond("paid"), nil
				}).WithApproval(never).WithReconciler(time.Millisecond, func(context.Context, tools.Call, none) (tools.Finding[string], error) {
				return c.finding, nil
			}))
			s := r.Accept(approval.Restart(r.Only(r.Run("go"), kindQuestion).ID, raw(`"1234"`)))
			assert.Equal(t, c.status, s.Calls[0].Status)
			assert.Equal(t, c.runs, runs.Load())
		})
	}
}

func TestAnUnknownWriteHoldsItsRepeatsInLaterTurns(t *testing.T) {
	r := start(t, refund(1042, 5), refund(1043, 6), reply(part("refund", `{"cents":7,"order":1042.0}`)), echo)
	loseFirstAnswer(r, true)
	tool := gated(r, never)
	tool.BusinessKey = []string{"order"}
	lost := r.Only(r.Start(tool).Run("go"), kindUnknown)

	s := r.Follow(r.Client.Cancel(r.Ctx, r.Session))
	requireTurn(t, s, onceward.Cancelled, unknown)
	assert.Equal(t, lost.ID, r.Only(s, kindUnknown).ID, "a cancel hides nothing")

	s = r.Run("try again")
	requireTurn(t, s, onceward.Waiting, unknown, done, pending)
	assert.Contains(t, told(r), "may or may not have taken effect")
	held := s.Pending[1]
	assert.Equal(t, lost.ID, held.Holds[0].Interrupt)
	requireRefused(t, r.Decide(approval.Approve(held.ID)), "resolve "+lost.ID+" first")

	requireTurn(t, r.Accept(approval.Applied(lost.ID, nil)), onceward.Waiting, done, done, pending)
	r.Accept(approval.Deny(held.ID, "it went through"))
	assert.Contains(t, told(r), "An update on your earlier call refund")
	assert.Equal(t, []int64{5, 6}, refunded(r))
}

func TestCloseWaitsForAnUnknownOutcome(t *testing.T) {
	r := start(t, refund(1042, 5))
	loseFirstAnswer(r, true)
	ask := r.Only(r.Start(gated(r, never)).Run("go"), kindUnknown)
	s := r.Follow(r.Client.CloseSession(r.Ctx, r.Session))
	assert.True(t, s.Closing)
	assert.False(t, s.Closed)
	r.Only(s, kindUnknown)

	r.Restart()
	assert.True(t, r.Accept(approval.Applied(ask.ID, nil)).Closed)
}
