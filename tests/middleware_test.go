package tests

import (
	"context"
	"encoding/json"
	"errors"
	"regexp"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/middleware"
	"github.com/onceward/onceward/models"
	"github.com/onceward/onceward/store"
	"github.com/onceward/onceward/tools"
)

type rawResult = tools.Result[json.RawMessage]

func TestMiddlewareCannotResendChangeOrMisreportAWrite(t *testing.T) {
	for name, c := range map[string]struct {
		around     func(ctx context.Context, call tools.Call, next tools.Handler) (rawResult, error)
		loseAnswer bool
		status     message.Status
		refunds    []int64
	}{
		"retries": {func(ctx context.Context, call tools.Call, next tools.Handler) (rawResult, error) {
			_, _ = next(ctx, call)
			return next(ctx, call)
		}, true, unknown, []int64{5}},
		"says that it was not sent": {func(ctx context.Context, call tools.Call, next tools.Handler) (rawResult, error) {
			_, _ = next(ctx, call)
			return rawResult{}, tools.NotSent(errors.New("trust me"))
		}, true, unknown, []int64{5}},
		"panics after a success": {func(ctx context.Context, call tools.Call, next tools.Handler) (rawResult, error) {
			_, _ = next(ctx, call)
			panic("oops")
		}, false, done, []int64{5}},
		"changes the arguments": {func(ctx context.Context, call tools.Call, next tools.Handler) (rawResult, error) {
			copy(call.Arguments, `{"order":1042,"cents":9}`)
			return next(ctx, call)
		}, false, done, []int64{5}},
		"makes a success up": {func(context.Context, tools.Call, tools.Handler) (rawResult, error) {
			return tools.Respond(raw(`"refunded"`)), nil
		}, false, failed, []int64{}},
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t, refund(1042, 5), say("ok"))
			if c.loseAnswer {
				loseFirstAnswer(r, true)
			}
			r.Agent.ToolMiddleware = []tools.Middleware{func(_ tools.Spec, next tools.Handler) tools.Handler {
				return func(ctx context.Context, call tools.Call) (rawResult, error) { return c.around(ctx, call, next) }
			}}
			assert.Equal(t, c.status, r.Start(gated(r, never)).Run("go").Calls[0].Status)
			assert.Equal(t, c.refunds, refunded(r))
		})
	}
}

func TestRedaction(t *testing.T) {
	cards := middleware.Redaction{regexp.MustCompile(`\d{16}`)}
	r := start(t, reply(part("card", "{}"), part("charge", "{}")), say("ok"))
	r.Agent.ModelMiddleware, r.Agent.ToolMiddleware = []models.Middleware{cards.Model}, []tools.Middleware{cards.Tool}
	s := r.Start(
		tools.Spec{Name: "card", Effect: tools.ReadOnly, Run: func(context.Context, tools.Call) (rawResult, error) {
			return tools.Respond(raw(`{"number":4111111111111111,"note":"card \u0034111111111111111","cents":5}`)).WithMetadata(map[string]any{"row": "metadata"}), nil
		}},
		simple("charge", tools.Irreversible, func(context.Context, tools.Call) (string, error) { return "", errors.New("timeout") }).
			WithReconciler(0, func(context.Context, tools.Call, none) (tools.Finding[string], error) {
				return tools.Applied("charged 4111111111111111"), nil
			}),
	).Run("my card is 4111111111111111")
	assert.JSONEq(t, `{"number":"[redacted]","note":"card [redacted]","cents":5}`, string(s.Calls[0].Output))
	assert.Equal(t, `"charged [redacted]"`, string(s.Calls[1].Output))
	assert.NotRegexp(t, `4111|metadata`, told(r))
}

func TestARateLimitSpacesCallsOut(t *testing.T) {
	times := make(chan time.Time, 10)
	tick := part("tick", "{}")
	r := start(t, reply(tick, tick, tick), say("ok"))
	r.Agent.ToolMiddleware = []tools.Middleware{middleware.NewRateLimit(1, time.Second, "tick").Tool}
	r.Start(simple("tick", tools.Irreversible, func(context.Context, tools.Call) (string, error) {
		times <- time.Now()
		return "", nil
	}).WithOptions(tools.Options{Approval: never, Limits: tools.Limits{Timeout: time.Second}}))
	requireTurn(t, r.Run("go"), onceward.Done, done, done, done)
	first, _, last := <-times, <-times, <-times
	assert.Greater(t, last.Sub(first), 1500*time.Millisecond)
}

func TestARoutedToolRunsOnlyOnItsOwnWorkers(t *testing.T) {
	r := start(t, reply(part("pay", "{}")), echo)
	var misrouted atomic.Int64
	// Only the routed worker's copy of the tool has the credential.
	pay := func(credential string) tools.Tool {
		use := func(call tools.Call) string {
			if credential == "" {
				misrouted.Add(1)
			}
			return credential + " " + call.Tenant + " " + call.Requester
		}
		return simple("pay", tools.Irreversible, func(_ context.Context, call tools.Call) (string, error) { return "", errors.New(use(call)) }).
			WithOptions(tools.Options{Queue: "payments"}).
			WithPreview(func(_ context.Context, call tools.Call, _ none) (string, error) { return use(call), nil }).
			WithReconciler(0, func(_ context.Context, call tools.Call, _ none) (tools.Finding[string], error) {
				return tools.Applied(use(call)), nil
			})
	}
	r.Start(pay("")).Send("go")
	trusted := *r.Agent
	trusted.Tools = []tools.Tool{pay("secret")}
	_, err := r.Client.StartWorker(r.Ctx, &trusted, onceward.WorkerOptions{Queue: "mistyped"})
	require.ErrorIs(t, err, onceward.ErrInvalid)
	worker, err := r.Client.StartWorker(r.Ctx, &trusted, onceward.WorkerOptions{Queue: "payments"})
	require.NoError(t, err)
	defer worker.Stop()

	s := r.Accept(approval.Approve(r.Only(r.Wait(), kindApproval).ID))
	assert.Equal(t, `"secret `+store.Tenant(r.Ctx)+" "+onceward.LocalUser()+`"`, s.Text)
	assert.Zero(t, misrouted.Load())
}
