package tests

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/activity"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/rig"
	"github.com/onceward/onceward/internal/wire"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/models"
	"github.com/onceward/onceward/store"
	"github.com/onceward/onceward/tools"
)

// drip streams pieces far enough apart for each to be an event.
func drip(request models.Request, kind message.Kind, pieces ...string) {
	for _, piece := range pieces {
		request.Stream(kind, piece)
		time.Sleep(50 * time.Millisecond)
	}
}

func events(r *rig.Rig, cursor onceward.Cursor) (all []onceward.Event) {
	_, err := r.Client.Follow(r.Ctx, cursor, func(e onceward.Event) { all = append(all, e) })
	require.NoError(r.T, err)
	return all
}

// render is what a client shows after the events.
func render(events []onceward.Event) (text string, retractions int) {
	for _, e := range events {
		switch e.Kind {
		case store.EventText:
			text += e.Text
		case store.EventRetract:
			text, retractions = "", retractions+1
		}
	}
	return text, retractions
}

func TestARetriedAttemptRetractsItsTextAndACursorResumesAnywhere(t *testing.T) {
	var tries atomic.Int64
	r := start(t)
	r.Agent.Model = models.Func(func(_ context.Context, request models.Request) (models.Reply, error) {
		if tries.Add(1) == 1 {
			drip(request, message.KindText, "I ", "have ", "sent ", "the ")
			return models.Reply{}, &models.Error{Failure: models.Transient, Err: errors.New("cut")}
		}
		drip(request, message.KindReasoning, "Hm.")
		drip(request, message.KindText, "Nothing ", "was ")
		return say("Nothing was sent.")(request)
	})
	cursor := r.Start().Send("go")
	all := events(r, cursor)
	text, retractions := render(all)
	assert.Equal(t, "Nothing was sent.", text)
	assert.Equal(t, 1, retractions)
	assert.NotEqual(t, all[1].Attempt, all[len(all)-2].Attempt)
	assert.Contains(t, fmt.Sprint(all), "reasoning")
	for i, e := range all {
		cursor.After = e.Seq - 1
		assert.Equal(t, all[i:], events(r, cursor))
	}
}

func TestAReplacedAttemptThatStillStreamsIsIgnored(t *testing.T) {
	var tries atomic.Int64
	first, second, zombieDone := make(chan none), make(chan none), make(chan none)
	r := start(t)
	r.Agent.Model = models.Func(func(_ context.Context, request models.Request) (models.Reply, error) {
		if tries.Add(1) == 1 {
			drip(request, message.KindText, "stale ")
			close(first)
			<-second
			drip(request, message.KindText, "and ", "staler")
			return say("stale and staler")(request)
		}
		drip(request, message.KindText, "fresh ")
		close(second)
		<-zombieDone
		return say("fresh text")(request)
	})
	var activities atomic.Int64
	around(r, wire.CallModel, func(ctx context.Context, run func() (any, error)) (any, error) {
		if activities.Add(1) > 1 {
			return run()
		}
		go func() {
			defer close(zombieDone)
			_, _ = run()
		}()
		// Temporal gives the try up, and nothing tells the try so.
		<-first
		assert.NoError(t, r.Client.Temporal().CompleteActivity(ctx, activity.GetInfo(ctx).TaskToken, nil, errors.New("lost")))
		<-zombieDone
		return nil, activity.ErrResultPending
	})
	text, _ := render(events(r, r.Start().Send("go")))
	assert.Equal(t, "fresh text", text)
	assert.Equal(t, "fresh text", r.Show().Text)
}

func TestStreamingAndProgressAddNothingToHistory(t *testing.T) {
	length := func(pieces ...string) (int, []onceward.Event) {
		r := rig.New(t)
		r.Agent.Model = models.Func(func(_ context.Context, request models.Request) (models.Reply, error) {
			if drip(request, message.KindText, pieces...); len(request.Messages) == 1 {
				return reply(part("work", "{}"))(request)
			}
			return say("ok")(request)
		})
		all := events(r, r.Start(simple("work", tools.ReadOnly, func(_ context.Context, call tools.Call) (string, error) {
			for _, piece := range pieces {
				call.Progress(piece)
				time.Sleep(50 * time.Millisecond)
			}
			return "", nil
		})).Send("go"))
		r.Stop()
		return len(r.Scheduled(wire.CallModel)) + len(r.Scheduled(wire.RunTool)) + countSignals(r), all
	}
	t.Parallel()
	quiet, _ := length()
	loud, all := length("a", "b", "c", "d", "e", "f")
	assert.Equal(t, quiet, loud)
	assert.Contains(t, fmt.Sprint(all), "progress")
}

// countSignals counts the events by which a stream could have entered history.
func countSignals(r *rig.Rig) (n int) {
	for _, event := range r.History() {
		if event.GetWorkflowExecutionSignaledEventAttributes() != nil || event.GetMarkerRecordedEventAttributes() != nil {
			n++
		}
	}
	return n
}
