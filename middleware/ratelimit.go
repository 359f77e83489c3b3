package middleware

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/onceward/onceward/models"
	"github.com/onceward/onceward/tools"
)

// RateLimit makes calls wait their turn. It counts within one worker process.
type RateLimit struct {
	limiter *rate.Limiter
	tools   []string
}

// NewRateLimit allows n calls in each period. As tool middleware it covers the named
// tools together, or with no names all of them.
func NewRateLimit(n int, period time.Duration, tools ...string) *RateLimit {
	return &RateLimit{rate.NewLimiter(rate.Limit(float64(n)/period.Seconds()), n), tools}
}

// Tool is a tools.Middleware. A call whose turn would come in the second half of its
// timeout is not sent, and is tried again when it can be.
func (l *RateLimit) Tool(tool tools.Spec, next tools.Handler) tools.Handler {
	if len(l.tools) > 0 && !slices.Contains(l.tools, tool.Name) {
		return next
	}
	return func(ctx context.Context, call tools.Call) (none tools.Result[json.RawMessage], err error) {
		if delay, err := l.wait(ctx); err != nil {
			return none, &tools.Error{Certainty: tools.Unsent, RetryAfter: delay, Err: err}
		}
		return next(ctx, call)
	}
}

// Model is a models.Middleware.
func (l *RateLimit) Model(next models.Model) models.Model {
	return models.Func(func(ctx context.Context, request models.Request) (models.Reply, error) {
		if delay, err := l.wait(ctx); err != nil {
			return models.Reply{}, &models.Error{Failure: models.Transient, RetryAfter: delay, Err: err}
		}
		return next.Step(ctx, request)
	})
}

// wait takes a turn, or says how far off that is. It leaves a call the time to finish:
// a write that is sent just before its deadline would end unknown.
func (l *RateLimit) wait(ctx context.Context) (time.Duration, error) {
	turn := l.limiter.Reserve()
	delay := turn.Delay()
	if deadline, ok := ctx.Deadline(); !turn.OK() || ok && delay > max(time.Until(deadline)/2, 0) {
		turn.Cancel()
		return min(delay, time.Hour), fmt.Errorf("the worker's rate limit is reached")
	}
	select {
	case <-time.After(delay):
		return 0, nil
	case <-ctx.Done():
		turn.Cancel()
		return 0, context.Cause(ctx)
	}
}
