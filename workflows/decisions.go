package workflows

import (
	"fmt"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/onceward/onceward/internal/wire"
)

// Bounds on one Judge activity.
const (
	maxDocket      = 500
	maxDocketBytes = 512 << 10
)

// judge hands decisions to the Judge activity, in the order in which they came,
// and has it expire interrupts that are due. It is the only coroutine that does
// either, so a timely decision is never overtaken by the expiry.
func (s *session) judge(ctx workflow.Context) {
	for !s.retired {
		deadline := s.deadline()
		woken := func() bool { return s.retired || len(s.Decisions) > 0 || s.Recheck || !s.deadline().Equal(deadline) }
		if wait := deadline.Sub(workflow.Now(ctx)); deadline.IsZero() {
			_ = workflow.Await(ctx, woken)
		} else if wait > 0 && !woken() {
			sleep(ctx, wait, "Expire what waits for a decision", woken)
		}
		// A cancel that came with a decision goes first, and so refuses it.
		_ = workflow.Await(ctx, func() bool { return !signalled(ctx) && (s.Turn == nil || !s.Turn.Request.Cancelled || full(ctx)) })
		// So does the end of the run, or a flood of decisions could put it off for good.
		_ = workflow.Await(ctx, func() bool { return s.mayRetire == nil || !s.mayRetire() })

		deadline = s.deadline()
		if !s.retired && (len(s.Decisions) > 0 || s.Recheck || !deadline.IsZero() && !deadline.After(workflow.Now(ctx))) {
			s.hear(ctx)
		}
	}
}

func (s *session) hear(ctx workflow.Context) {
	s.judging = true
	defer func() { s.judging = false }()

	docket := wire.Docket{Session: s.Session, Calls: revisions(s.open()), Strays: s.Strays}
	s.Recheck, s.Strays = false, nil
	for bytes := 0; len(s.Decisions) > 0 && len(docket.Decisions) < maxDocket && bytes < maxDocketBytes; s.Decisions = s.Decisions[1:] {
		docket.Decisions = append(docket.Decisions, s.Decisions[0])
		bytes += size(s.Decisions[0])
	}
	if len(s.Decisions) == 0 {
		docket.Through = workflow.Now(ctx)
	}

	summary := "Check what waits"
	if n := len(docket.Decisions); n == 1 {
		summary = "Judge a decision"
	} else if n > 1 {
		summary = fmt.Sprintf("Judge %d decisions", n)
	}
	updates, _ := insist[wire.Updates](ctx, ledgerPolicy(summary), wire.Judge, docket)
	s.apply(s.open(), docket.Calls, updates)
}

// deadline is when the first open interrupt expires, or zero.
func (s *session) deadline() (first time.Time) {
	for _, call := range s.open() {
		if waits(call) && !call.Interrupt.ExpiresAt.IsZero() && (first.IsZero() || call.Interrupt.ExpiresAt.Before(first)) {
			first = call.Interrupt.ExpiresAt
		}
	}
	return first
}

func waits(call *wire.Call) bool { return call.Next == wire.NextWait && call.Interrupt != nil }
