// Package workflows holds the session workflow: the agent loop.
//
// It does no I/O and holds no content, only references into the store. All that
// it knows is one wire.State, so it can continue as new at any wait. The
// sequence of commands that it issues must not change for a history that exists:
// see docs/architecture.md. onceward.Worker registers it; an application has no
// need to import this package.
package workflows

import (
	"errors"
	"fmt"
	"slices"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/onceward/onceward/internal/text"
	"github.com/onceward/onceward/internal/wire"
)

// Session is the workflow of one session, from its first message until it is closed.
func Session(ctx workflow.Context, state wire.State) error {
	s := &session{State: state}
	return s.run(s.start(ctx))
}

type session struct {
	wire.State

	// cancelTurn cancels the open turn's activities.
	cancelTurn workflow.CancelFunc
	// driving holds the unresolved writes that have a coroutine.
	driving map[string]bool
	// judging is set while the Judge activity runs, and retired once the run is
	// about to end and must start no more.
	judging, retired bool
	// mayRetire is what a run that wants to end is waiting for, or nil.
	mayRetire func() bool
	// ended is how the last turn ended.
	ended wire.Status
}

// start sets off what runs beside the agent loop. The context that it returns
// outlives a cancellation of the workflow, which closes the session in good order.
func (s *session) start(parent workflow.Context) workflow.Context {
	ctx, _ := workflow.NewDisconnectedContext(parent)
	s.driving = map[string]bool{}
	s.Unresolved = slices.DeleteFunc(s.Unresolved, func(c *wire.Call) bool { return c == nil })
	workflow.Go(ctx, func(ctx workflow.Context) {
		parent.Done().Receive(ctx, nil)
		s.beginClosing()
	})
	workflow.Go(ctx, s.listen)
	workflow.Go(ctx, s.judge)
	workflow.Go(ctx, s.publish)
	s.track(ctx, nil)
	return ctx
}

// run takes one turn after another.
func (s *session) run(ctx workflow.Context) error {
	for {
		s.await(ctx, func() bool { return s.Turn != nil || len(s.Queue) > 0 || s.Closing })
		switch {
		case full(ctx):
			return s.rollOver(ctx)
		case s.Turn != nil:
			s.takeTurn(ctx)
		case s.Closing:
			if s.close(ctx) {
				return nil
			}
		default:
			s.Turns++
			s.Turn, s.Queue = &wire.Turn{Request: s.Queue[0]}, s.Queue[1:]
			if s.Turn.Request.ID == "" {
				s.Turn.Request.ID = fmt.Sprintf("turn-%d", s.Turns)
			}
		}
	}
}

// takeTurn is the agent loop: ask the model, make its calls, and ask again. It
// returns when the turn has ended, or when the history is full.
func (s *session) takeTurn(ctx workflow.Context) {
	turn := s.Turn
	turnCtx, cancel := workflow.WithCancel(ctx)
	s.cancelTurn = cancel

	for s.Turn != nil {
		s.makeCalls(turnCtx, turn)
		if turn.Request.Cancelled {
			s.follow(ctx, s.endTurn(ctx, wire.Cancelled, ""))
			return
		}
		if full(ctx) {
			return
		}
		plan, err := s.plan(turnCtx)
		switch {
		case err == nil:
			s.follow(ctx, plan)
		case turn.Request.Cancelled:
		case isUnavailable(err):
			s.pause(turnCtx, outagePause)
		default:
			s.follow(ctx, s.endTurn(ctx, wire.Failed, describe(err)))
		}
	}
}

// follow takes a step's plan into the state.
func (s *session) follow(ctx workflow.Context, plan wire.Plan) {
	s.Head = plan.Head
	s.Turn.Steps++
	s.Turn.Calls = slices.DeleteFunc(plan.Calls, func(c *wire.Call) bool { return c == nil })
	if plan.End != "" {
		s.Turn, s.cancelTurn, s.ended = nil, nil, plan.End
	}
	s.Closing = s.Closing || plan.Closed || s.Turn == nil && s.Parent != ""
	s.track(ctx, plan.Unresolved)
}

// close reports whether the session is closed for good. While a write is
// unknown, it waits for that and returns false.
func (s *session) close(ctx workflow.Context) bool {
	s.Queue = nil
	plan := s.closeSession(ctx)
	if s.Parent != "" {
		// If this is lost, the parent finds out when it next looks.
		_ = workflow.SignalExternalWorkflow(ctx, s.Parent, "", wire.SignalRecheck, wire.TurnRef{}).Get(ctx, nil)
	}
	if plan.Closed {
		s.retire(ctx, 0)
		s.show(ctx)
		return true
	}
	s.track(ctx, plan.Unresolved)
	s.await(ctx, func() bool { return len(s.Unresolved) == 0 })
	return false
}

// rollOver continues as new, once nothing is in flight.
func (s *session) rollOver(ctx workflow.Context) error {
	s.retire(ctx, maxCarried)
	return workflow.NewContinueAsNewError(ctx, wire.Workflow, s.State)
}

// retire waits until no activity runs, every signal is read, and at most the
// given number of bytes of decisions is unjudged. The run must end without
// blocking again, or a signal could be lost.
func (s *session) retire(ctx workflow.Context, backlog int) {
	s.mayRetire = func() bool {
		return len(s.driving) == 0 && !s.judging && !signalled(ctx) && size(s.Decisions) <= backlog
	}
	_ = workflow.Await(ctx, s.mayRetire)
	s.retired = true
}

// full reports whether it is time to continue as new. Once true, it stays so.
func full(ctx workflow.Context) bool { return workflow.GetInfo(ctx).GetContinueAsNewSuggested() }

// await waits for a condition, a cancellation or a full history.
func (s *session) await(ctx workflow.Context, condition func() bool) {
	_ = workflow.Await(ctx, func() bool { return condition() || full(ctx) })
}

// describe gives the reason for an activity's failure without Temporal's wrapping.
func describe(err error) string {
	if failure, ok := errors.AsType[*temporal.ApplicationError](err); ok {
		return text.Cut(failure.Message(), 4<<10)
	}
	if timeout, ok := errors.AsType[*temporal.TimeoutError](err); ok {
		return fmt.Sprintf("its worker stopped answering (%s timeout)", timeout.TimeoutType())
	}
	return text.Cut(err.Error(), 4<<10)
}
