package activities

import (
	"context"
	"fmt"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"

	"github.com/onceward/onceward/internal/ledger"
	"github.com/onceward/onceward/internal/text"
	"github.com/onceward/onceward/internal/wire"
	"github.com/onceward/onceward/models"
	"github.com/onceward/onceward/store"
	"github.com/onceward/onceward/tools"
)

const (
	modelError = "ModelError"
	// maxRetryAfter is the longest that a turn waits at a provider's request.
	maxRetryAfter = time.Hour
	// superseded is why a call that is somehow still open at the next step is stopped.
	superseded = "The session moved on before it ran."
)

func stepOf(ctx context.Context, step wire.Step) ledger.Step {
	info := activity.GetInfo(ctx)
	return ledger.Step{Step: step, Run: info.WorkflowExecution.RunID, StartedAt: info.StartedTime}
}

// callModel takes one step: it brings the transcript up to date, asks the model,
// and plans the calls of the reply.
func (a *Activities) callModel(ctx context.Context, in wire.Step) (plan *wire.Plan, err error) {
	step := stepOf(ctx, in)
	var session *store.Session
	err = a.update(ctx, in.Session, func(b *ledger.Book) (err error) {
		var turn *store.Turn
		session = b.Session
		turn, plan, err = b.Begin(step, superseded)
		if turn != nil && plan == nil && step.Number > a.Agent.MaxSteps {
			plan = b.End(turn, wire.Failed, fmt.Sprintf("the turn reached its limit of %d steps; send another message to go on", a.Agent.MaxSteps))
		}
		return err
	})
	if err != nil || plan != nil {
		return plan, err
	}

	request := models.Request{Instructions: a.Agent.Instructions, Tools: a.Agent.Offered}
	if request.Messages, err = a.conversations.load(store.WithTenant(ctx, in.Session.Tenant), a.Store, session); err != nil {
		return nil, unavailable(err)
	}
	reply, err := consult(ctx, a, a.Agent.ModelTimeout, func(ctx context.Context) (models.Reply, error) {
		return a.Agent.Model.Step(ctx, request)
	})
	if err != nil {
		return nil, a.modelFailed(ctx, step, err)
	}

	proposal := ledger.Propose(a.Agent, in, reply)
	// A reply that is paid for is kept, even if Temporal has lost touch by now.
	err = a.update(context.WithoutCancel(ctx), in.Session, func(b *ledger.Book) (err error) {
		var turn *store.Turn
		if turn, plan, err = b.Resume(step); err == nil && plan == nil {
			plan = b.Plan(turn, step, proposal)
		}
		return err
	})
	return plan, err
}

// modelFailed decides whether the step is tried again. It counts the provider's
// failures in the store, so that worker restarts do not use up the attempts.
func (a *Activities) modelFailed(ctx context.Context, step ledger.Step, cause error) error {
	if err := a.disturbed(ctx); err != nil {
		return err
	}
	failure := models.Classify(cause)
	reason := text.Cut(failure.Error(), 2000)
	switch {
	case failure.Failure == models.Overflow:
		return fatal("the conversation no longer fits the model's context; start a new session, or give the agent a model with more room: " + reason)
	case failure.Failure != models.Transient:
		return fatal("the model call failed: " + reason)
	case failure.RetryAfter > maxRetryAfter:
		return fatal(fmt.Sprintf("the provider asks for a wait of %s: %s", failure.RetryAfter.Round(time.Second), reason))
	}

	attempt, delay := 1, time.Duration(0)
	err := a.update(ctx, step.Session, func(b *ledger.Book) error {
		turn, plan, err := b.Resume(step)
		if err != nil || plan != nil {
			return err
		}
		if turn.Retry != nil {
			attempt += turn.Retry.Attempt
		}
		if delay = max(tools.Backoff(attempt), failure.RetryAfter+tools.Backoff(1)/2); attempt < a.Agent.ModelAttempts {
			b.Retry(turn, store.Retry{Cause: reason, Attempt: attempt, NextAt: time.Now().Add(delay).UTC()})
		}
		return nil
	})
	switch {
	case err != nil:
		return err
	case attempt >= a.Agent.ModelAttempts:
		return fatal(fmt.Sprintf("the model call failed %d times: %s", attempt, reason))
	}
	return retryAfter(delay, modelError, reason)
}

func fatal(reason string) error {
	return temporal.NewApplicationErrorWithOptions(reason, modelError, temporal.ApplicationErrorOptions{
		NonRetryable: true, Category: temporal.ApplicationErrorCategoryBenign,
	})
}
