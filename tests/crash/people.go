//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/store"
)

var errNotYet = errors.New("the session has not ended")

// drive plays the people around one session: its customer, its approver, and the
// operator who looks into unknown outcomes.
func (h *harness) drive(ctx context.Context, s *session) error {
	var decided string
	return persist(ctx, func() error {
		state, err := h.client.Run(ctx, onceward.Message{Agent: s.agent, Session: s.order, RequestID: "1", Text: "Refund order " + s.order})
		if err != nil || state.Status != onceward.Waiting {
			return err
		}
		ask := state.Pending[0]
		d := approval.Approve(ask.ID)
		switch {
		case ask.Kind == approval.KindUnknownOutcome:
			if d = h.investigate(ask); d.Action == "" {
				return errNotYet
			}
		case decided != "":
			h.count(h.violations, "lost approvals")
		case s.deny:
			d = approval.Deny(ask.ID, "")
		default:
			s.approved.Store(true)
		}
		receipt, err := h.client.Decide(ctx, d)
		if err != nil {
			return err
		}
		if ask.Kind == approval.KindApproval {
			if decided = ask.ID; !receipt.Accepted {
				h.count(h.violations, "lost approvals")
			}
		}
		return errNotYet
	})
}

// investigate does what the interrupt tells a person to: it waits until no worker
// that could still send is alive, and then looks at the shop.
func (h *harness) investigate(ask onceward.Interrupt) (undecided approval.Decision) {
	for _, attempt := range ask.Attempts {
		if h.maySend(attempt) {
			return undecided
		}
	}
	time.Sleep(settle)
	if h.refunds(ask.Session) > 0 {
		return approval.Applied(ask.ID, nil)
	}
	return approval.NotApplied(ask.ID)
}

func (h *harness) maySend(attempt store.Attempt) bool {
	var pid int
	_, _ = fmt.Sscanf(attempt.Worker, "%d@", &pid) // Zero is no process.
	return attempt.EndedAt.IsZero() && h.signal(pid, 0)
}

// audit holds every session's record against the shop's count.
func (h *harness) audit(ctx context.Context) {
	// Stalled workers get to wake and do their worst.
	h.frozen.Wait()
	time.Sleep(time.Second)
	for _, s := range h.sessions {
		refunds := h.refunds(s.order)
		h.count(h.outcomes, "sessions")
		if refunds > 1 {
			h.count(h.violations, "orders refunded more than once")
		}
		if h.plain {
			continue
		}
		state, err := h.client.Session(ctx, s.order)
		if err != nil || state.Status != onceward.Done || len(state.Pending) > 0 {
			h.count(h.violations, "sessions that did not end well")
			continue
		}
		last := state.Calls[len(state.Calls)-1]
		if (last.Tool == "refund" && last.Status == message.Done) != (refunds > 0) {
			h.count(h.violations, "statuses that contradict the shop")
		}
		if last.Status == message.NotRun && !s.deny {
			h.count(h.violations, "lost approvals")
		}
		h.count(h.outcomes, describe(last))
	}
}

func describe(c onceward.Call) string {
	outcome := fmt.Sprintf("%s %s", c.Tool, c.Status)
	if c.SettledBy != "" {
		outcome += ", settled by the " + c.SettledBy
	}
	if c.Attempts > 1 {
		outcome += ", after a second attempt"
	}
	return outcome
}
