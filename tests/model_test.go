package tests

import (
	"context"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/internal/modelserver"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/models"
	"github.com/onceward/onceward/models/openaicompat"
	"github.com/onceward/onceward/models/scripted"
	"github.com/onceward/onceward/tools"
)

func finishing(finish models.Finish, reason string, parts ...message.Part) scripted.Step {
	return func(models.Request) (models.Reply, error) {
		return models.Reply{Parts: parts, Finish: finish, Reason: reason}, nil
	}
}

func TestABrokenStreamIsDiscardedAndRetried(t *testing.T) {
	r := start(t, say("whole"))
	model := r.Agent.Model.(openaicompat.Model)
	model.IdleTimeout = 2 * time.Second
	r.Agent.Model = model
	r.Model.Intercept(func(n int, w http.ResponseWriter, req *http.Request) bool {
		switch n {
		case 1: // A clean end of the body, with no finish reason.
			modelserver.Chunk(w, raw(`{"content":"half"}`), "")
		case 2:
			modelserver.Chunk(w, raw(`{"tool_calls":[{"index":0,"id":"a","function":{"name":"refund","arguments":"{\"order\":1042,\"cents\":5}"}}]}`), "")
			hangUp()
		case 3:
			modelserver.Chunk(w, raw(`{"content":"and then silence"}`), "")
			<-req.Context().Done()
		case 4:
			modelserver.Fail(w, 529, "overloaded", "try later")
		}
		return n <= 4
	})
	s := r.Start(gated(r, never)).Run("go")
	requireTurn(t, s, onceward.Done)
	assert.Equal(t, "whole", s.Text)
	assert.Len(t, r.Model.Requests(), 5, "one layer retries")
}

func TestCallsOfATruncatedReplyDoNotRun(t *testing.T) {
	var runs atomic.Int64
	r := start(t, finishing(models.Truncated, "", part("purge", "{}")), echo).Start(
		simple("purge", tools.Irreversible, func(context.Context, tools.Call) (string, error) { runs.Add(1); return "", nil }))
	s := r.Run("go")
	requireTurn(t, s, onceward.Done, notRun)
	assert.Contains(t, s.Text, "cut off")
	assert.Zero(t, runs.Load())
}

func TestAReplyThatDidNotEndWellFailsItsTurn(t *testing.T) {
	r := start(t,
		finishing(models.Truncated, "", message.Text("The refund is")),
		finishing("", "MALFORMED_FUNCTION_CALL", refundPart(1042, 5)),
		finishing("", "something_new", message.Text("hm")),
		say("fine"))
	r.Start(gated(r, never))
	for _, want := range []string{"cut off", "MALFORMED_FUNCTION_CALL", "something_new"} {
		s := r.Run("go")
		assert.Equal(t, onceward.Failed, s.Status)
		assert.Contains(t, s.Error, want)
	}
	requireTurn(t, r.Run("go"), onceward.Done, notRun)
	assert.Empty(t, refunded(r))
}

func TestAnEmptyAnswerEndsTheTurn(t *testing.T) {
	r := start(t, reply(findPart(1042)), reply(), say("next")).Start()
	s := r.Run("go")
	requireTurn(t, s, onceward.Done, done)
	assert.Empty(t, s.Text)
	assert.Len(t, r.Model.Requests(), 2)
	assert.Equal(t, "next", r.Run("and?").Text)
}

func TestAPermanentFailureIsNotRetriedAndTheSessionGoesOn(t *testing.T) {
	r := start(t, say("fixed")).Start()
	for _, c := range []struct {
		status     int
		code, want string
	}{{401, "invalid_api_key", "HTTP 401"}, {429, "insufficient_quota", "insufficient_quota"}} {
		before := len(r.Model.Requests())
		r.Model.Intercept(func(_ int, w http.ResponseWriter, _ *http.Request) bool {
			modelserver.Fail(w, c.status, c.code, "no")
			return true
		})
		s := r.Run("go")
		assert.Equal(t, onceward.Failed, s.Status)
		assert.Contains(t, s.Error, c.want)
		assert.Len(t, r.Model.Requests(), before+1)
	}

	working := r.Agent.Model
	r.Agent.Model = models.Func(func(context.Context, models.Request) (models.Reply, error) { panic("a hook broke") })
	r.Restart()
	assert.Contains(t, r.Run("go").Error, "panic: a hook broke")
	r.Agent.Model = working
	r.Model.Intercept(nil)
	r.Restart()
	assert.Equal(t, "fixed", r.Run("go").Text)
}

func TestRetryAfterIsObeyedAcrossARestart(t *testing.T) {
	for name, header := range map[string]func() string{
		"seconds": func() string { return "3" },
		"date":    func() string { return time.Now().Add(4 * time.Second).UTC().Format(http.TimeFormat) },
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t, say("ok"))
			times := make(chan time.Time, 10)
			r.Model.Intercept(func(n int, w http.ResponseWriter, _ *http.Request) bool {
				if times <- time.Now(); n == 1 {
					w.Header().Set("Retry-After", header())
					modelserver.Fail(w, 429, "rate_limit", "slow down")
				}
				return n == 1
			})
			r.Start().Send("go")
			r.Until(func(s *onceward.Session) bool { return s.Retry != nil || s.Status == onceward.Done })
			r.Restart()
			assert.Equal(t, "ok", r.Wait().Text)
			first := <-times
			assert.GreaterOrEqual(t, (<-times).Sub(first), 3*time.Second)
		})
	}
}

func TestARateLimitedTurnSaysSoAndCanBeCancelled(t *testing.T) {
	r := start(t)
	r.Model.Intercept(func(_ int, w http.ResponseWriter, _ *http.Request) bool {
		w.Header().Set("Retry-After", "600")
		modelserver.Fail(w, 429, "rate_limit", "slow down")
		return true
	})
	r.Start().Send("go")
	retry := r.Until(func(s *onceward.Session) bool { return s.Retry != nil }).Retry
	assert.Contains(t, retry.Cause, "429")
	assert.Equal(t, 1, retry.Attempt)
	assert.WithinDuration(t, time.Now().Add(600*time.Second), retry.NextAt, time.Minute)
	requireTurn(t, r.Follow(r.Client.Cancel(r.Ctx, r.Session)), onceward.Cancelled)
}

func TestAWriteIsKeptWhenTheNextModelCallKeepsFailing(t *testing.T) {
	r := start(t, refund(1042, 5000), echo)
	r.Agent.ModelAttempts = 2
	ask := r.Only(r.Start().Run("go"), kindApproval)
	r.Model.Intercept(func(_ int, w http.ResponseWriter, _ *http.Request) bool {
		modelserver.Fail(w, 500, "server_error", "oops")
		return true
	})
	s := r.Accept(approval.Approve(ask.ID))
	requireTurn(t, s, onceward.Failed, done)
	require.Len(t, r.Model.Requests(), 3)

	r.Model.Intercept(nil)
	s = r.Run("try again")
	requireTurn(t, s, onceward.Done, done)
	assert.Contains(t, s.Text, "re_1")
	assert.Len(t, refunded(r), 1)
}

func TestSixRestartsInOneModelStep(t *testing.T) {
	r := start(t, say("at last"))
	r.Agent.ModelAttempts = 2
	entered := make(chan none, 10)
	r.Model.Intercept(func(n int, _ http.ResponseWriter, req *http.Request) bool {
		if n <= 6 {
			entered <- none{}
			<-req.Context().Done()
		}
		return n <= 6
	})
	r.Start().Send("go")
	for range 6 {
		receive(r, entered)
		r.Restart()
	}
	assert.Equal(t, "at last", r.Wait().Text)
}

func TestASlowFirstTokenOutlastsTheHeartbeatTimeout(t *testing.T) {
	r := start(t, say("worth the wait"))
	r.Model.Intercept(func(int, http.ResponseWriter, *http.Request) bool {
		time.Sleep(tools.HeartbeatTimeout + 2*time.Second)
		return false
	})
	assert.Equal(t, "worth the wait", r.Start().Run("go").Text)
	assert.Len(t, r.Model.Requests(), 1)
}
