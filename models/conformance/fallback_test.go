package conformance

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/models"
)

func TestAFallbackRetractsWhatThePrimaryStreamed(t *testing.T) {
	primary := claude.serve(t, claude.begins(item{Kind: "text", Text: "I was about"}), claude.says(hello))
	model := models.Fallback(primary.adapter(), responses.serve(t, refuse(401, "")).adapter(), google.serve(t, google.says(hello)).adapter())
	c := newTalk(t)
	reply := c.step(model)
	assert.Equal(t, hello.Text, said(reply).Text())
	assert.Equal(t, hello.Text, c.streamed(message.KindText))
	require.Len(t, c.deltas, 5)
	assert.Equal(t, models.Delta{Reset: true}, c.deltas[2])
	assert.ErrorContains(t, reply.Skipped, "fallback 1: HTTP 401")

	c.say("Again.")
	assert.NoError(t, c.step(model).Skipped, "each step starts with the primary")
}

func TestWhenAllModelsFail(t *testing.T) {
	failing := func(failure models.Failure, wait time.Duration) models.Model {
		return models.Func(func(context.Context, models.Request) (models.Reply, error) {
			return models.Reply{}, &models.Error{Failure: failure, RetryAfter: wait, Err: errors.New(string(failure))}
		})
	}
	broken, full := failing(models.Permanent, 0), failing(models.Overflow, 0)
	soon, late := failing(models.Transient, time.Second), failing(models.Transient, time.Hour)
	for i, test := range []struct {
		model   models.Model
		failure models.Failure
		wait    time.Duration
	}{
		{models.Fallback(broken, broken), models.Permanent, 0},
		{models.Fallback(broken, late), models.Transient, time.Hour},
		{models.Fallback(late, soon, broken, full, late), models.Transient, time.Second},
		{models.Fallback(full, soon), models.Overflow, 0},
		{models.Fallback(broken, full, broken), models.Overflow, 0},
		{models.Fallback(broken, full, late), models.Transient, time.Hour},
	} {
		err := newTalk(t).fail(test.model)
		assert.Equal(t, test.failure, err.Failure, i)
		assert.Equal(t, test.wait, err.RetryAfter, i)
	}
}

func TestACancelledStepDoesNotFallBack(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	unused := models.Func(func(context.Context, models.Request) (models.Reply, error) { return models.Reply{}, nil })
	_, err := models.Fallback(chat.serve(t).adapter(), unused).Step(ctx, newTalk(t).Request)
	assert.ErrorIs(t, err, context.Canceled)
}

func TestASessionGoesOnThroughAnOutage(t *testing.T) {
	primary := responses.serve(t, responses.says(thought, findA), refuse(503, canary), refuse(503, canary))
	second := claude.serve(t, refuse(529, canary), claude.says(hello))
	s := session(t, models.Fallback(primary.adapter(), second.adapter())).Start().Run("Find order 1042.")
	require.Equal(t, onceward.Done, s.Status, s.Error)
	assert.Equal(t, hello.Text, s.Text)
	assert.Equal(t, []item{findA}, second.last().replies())
}
