package activities

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"

	"github.com/onceward/onceward/internal/catalog"
	"github.com/onceward/onceward/internal/compact"
	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/internal/ledger"
	"github.com/onceward/onceward/internal/text"
	"github.com/onceward/onceward/internal/wire"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/models"
	"github.com/onceward/onceward/store"
	"github.com/onceward/onceward/tools"
)

const (
	modelError = "ModelError"
	// maxRetryAfter is the longest that a turn waits at a provider's request.
	maxRetryAfter = time.Hour
	// maxCompactions is how often one try shrinks a conversation that does not fit.
	maxCompactions = 4
	// superseded is why a call that is somehow still open at the next step is stopped.
	superseded = "The session moved on before it ran."
)

func stepOf(ctx context.Context, step wire.Step) ledger.Step {
	info := activity.GetInfo(ctx)
	return ledger.Step{Step: step, Run: info.WorkflowExecution.RunID, StartedAt: info.StartedTime}
}

// modelStep is one try at a step.
type modelStep struct {
	*Activities
	ledger.Step
	session *store.Session
	agent   *catalog.Agent
	timeout time.Duration
}

// callModel takes one step: it brings the transcript up to date, asks the model,
// and plans the calls of the reply.
func (a *Activities) callModel(ctx context.Context, in wire.Step) (plan *wire.Plan, err error) {
	m := &modelStep{Activities: a, Step: stepOf(ctx, in)}
	err = a.update(ctx, in.Session, func(b *ledger.Book) (err error) {
		var turn *store.Turn
		m.session, m.agent = b.Session, b.Agent
		if turn, plan, err = b.Begin(m.Step, superseded); turn != nil && plan == nil {
			var exhausted string
			if m.timeout, exhausted = b.Allowance(turn); exhausted != "" {
				plan = b.End(turn, wire.Failed, exhausted)
			}
		}
		return err
	})
	if err != nil || plan != nil {
		return plan, err
	}

	budget := compact.Limits(m.agent.ContextTokens).Window
	for compactions := 0; ; compactions++ {
		window, err := a.conversations.load(store.WithTenant(ctx, in.Session.Tenant), a.Store, m.session, m.agent)
		if err != nil {
			return nil, unavailable(err)
		}
		cause := errFull
		if window.Size <= budget {
			if plan, cause = m.ask(ctx, window); cause == nil {
				return plan, nil
			}
			budget = window.Size * 3 / 4
		}
		if compaction, possible := window.Plan(budget); possible && compactions < maxCompactions && models.Classify(cause).Failure == models.Overflow {
			if cause = m.compact(ctx, compaction); cause == nil {
				continue
			}
		}
		return nil, m.failed(ctx, cause)
	}
}

// modelFailure is an error of the model's, and not of the store's.
type modelFailure struct{ error }

func (f modelFailure) Unwrap() error { return f.error }

var errFull error = modelFailure{&models.Error{Failure: models.Overflow, Err: errors.New("it is over the agent's context_tokens")}}

// call makes one request to the model.
func (m *modelStep) call(ctx context.Context, request models.Request) (models.Reply, error) {
	reply, err := consult(ctx, m.Activities, m.timeout, func(ctx context.Context) (models.Reply, error) {
		reply, err := m.agent.Model.Step(ctx, request)
		if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
			err = &models.Error{Failure: models.Transient, Err: err}
		}
		return reply, err
	})
	if err != nil {
		return reply, modelFailure{err}
	}
	if reply.Skipped != nil {
		m.Logger.Warn("A fallback model answered, because the one before it failed.", "agent", m.agent.Name, "error", reply.Skipped)
	}
	return reply, nil
}

// resume applies a rule to the step's turn, unless a later try has taken the step over.
// What is paid for is kept even if Temporal has lost touch with this try.
func (m *modelStep) resume(ctx context.Context, rule func(*ledger.Book, *store.Turn)) error {
	return m.update(context.WithoutCancel(ctx), m.Session, func(b *ledger.Book) error {
		turn, plan, err := b.Resume(m.Step)
		if err == nil && plan != nil {
			return ledger.ErrStale
		}
		if err == nil {
			rule(b, turn)
		}
		return err
	})
}

// ask streams the model's reply to clients, and plans it.
func (m *modelStep) ask(ctx context.Context, window compact.Window) (plan *wire.Plan, err error) {
	var streamed strings.Builder
	stream := func(b *ledger.Book, deltas []models.Delta) { b.Stream(m.Step, coalesce(deltas)) }
	batches := newBatcher(func(deltas []models.Delta) {
		err := m.resume(ctx, func(b *ledger.Book, _ *store.Turn) {
			stream(b, deltas)
			b.Tx.PutSession(b.Session)
		})
		if err == nil {
			track(&streamed, deltas)
		}
	})
	request := models.Request{
		Instructions: m.agent.Instructions, Messages: window.Messages, Tools: m.agent.Offered, Answer: m.agent.Answer,
		CacheKey: jsonx.Hash([]byte(m.session.Family))[:32], OnDelta: batches.add,
	}
	if readMore := m.agent.Tool(catalog.ReadMore); window.Cut && readMore != nil {
		request.Tools = append(slices.Clip(request.Tools), models.Tool{Name: readMore.Name, Description: readMore.Description, Input: readMore.Input})
	}
	reply, err := m.call(ctx, request)
	rest := batches.close()
	if err != nil {
		return nil, err
	}
	track(&streamed, rest)
	proposal := ledger.Propose(m.agent, m.session, m.Step.Step, reply)
	err = m.insist(m.stopping, func() error {
		return m.resume(ctx, func(b *ledger.Book, turn *store.Turn) {
			stream(b, rest)
			plan = b.Plan(turn, m.Step, proposal, streamed.String())
		})
	})
	return plan, err
}

// compact replaces the older messages with a summary. If the model cannot write one,
// the runtime's own account of the writes and the request has to do.
func (m *modelStep) compact(ctx context.Context, plan compact.Plan) error {
	reply, err := m.call(ctx, plan.Request())
	if err != nil && models.Classify(err).Failure != models.Overflow {
		return err
	}
	prose := cmp.Or(message.Message{Parts: reply.Parts}.Text(), "(No summary could be made.)")
	return m.resume(ctx, func(b *ledger.Book, turn *store.Turn) {
		b.Compact(turn, plan.Summary(prose), reply.Usage)
		m.session = b.Session
	})
}

// failed decides whether the step is tried again. It counts the provider's
// failures in the store, so that worker restarts do not use up the attempts.
func (m *modelStep) failed(ctx context.Context, cause error) error {
	if !errors.As(cause, new(modelFailure)) {
		return cause
	}
	if err := m.disturbed(ctx); err != nil {
		return err
	}
	failure := models.Classify(cause)
	reason := text.Cut(failure.Error(), 2000)
	switch {
	case failure.Failure == models.Overflow:
		return fatal("the conversation does not fit the model's context, even when compacted; give the agent fewer tools, shorter instructions or a larger model: " + reason)
	case failure.Failure != models.Transient:
		return fatal("the model call failed: " + reason)
	case failure.RetryAfter > maxRetryAfter:
		return fatal(fmt.Sprintf("the provider asks for a wait of %s: %s", failure.RetryAfter.Round(time.Second), reason))
	}

	attempt, delay := 1, time.Duration(0)
	err := m.resume(ctx, func(b *ledger.Book, turn *store.Turn) {
		if turn.Retry != nil {
			attempt += turn.Retry.Attempt
		}
		if delay = max(tools.Backoff(attempt), failure.RetryAfter+tools.Backoff(1)/2); attempt < m.agent.ModelAttempts {
			b.Retry(turn, store.Retry{Cause: reason, Attempt: attempt, NextAt: m.Now().Add(delay).UTC()})
		}
	})
	switch {
	case err != nil:
		return err
	case attempt >= m.agent.ModelAttempts:
		return fatal(fmt.Sprintf("the model call failed %d times: %s", attempt, reason))
	}
	return retryAfter(delay, modelError, reason)
}

func fatal(reason string) error {
	return temporal.NewApplicationErrorWithOptions(reason, modelError, temporal.ApplicationErrorOptions{
		NonRetryable: true, Category: temporal.ApplicationErrorCategoryBenign,
	})
}
