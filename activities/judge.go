package activities

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/activity"

	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/internal/ledger"
	"github.com/onceward/onceward/internal/wire"
)

// judge rules on decisions in the order in which they came, against today's keys
// and policy, and then expires what was due. It returns the calls that may
// have changed.
func (a *Activities) judge(ctx context.Context, in wire.Docket) (wire.Updates, error) {
	arrivals, err := a.arrivals(ctx, in)
	if err != nil {
		return nil, err
	}
	updates := wire.Updates{}
	err = a.update(ctx, in.Session, func(b *ledger.Book) error {
		for _, d := range in.Decisions {
			b.Judge(d.Decision, cmp.Or(arrivals[d.ID()], d.Seen), in.Calls)
		}
		for _, turn := range in.Strays {
			if turn != "" {
				b.Abort(turn, "the session's workflow was reset")
			}
		}
		for _, key := range slices.Sorted(maps.Keys(in.Calls)) {
			c := b.Call(key)
			b.Expire(c, in.Through)
			b.Collect(c)
			// A deploy can move a deadline without a change to the call, and a restored
			// store can reach the same revision by another road.
			if c.Revision != in.Calls[key] || c.Interrupt != "" || c.Status.Settled() {
				updates[key] = b.Progress(c)
			}
		}
		return nil
	})
	return updates, err
}

// arrivals says when decisions reached history, for those that were seen only
// after their deadline. A workflow cannot know: after an outage, a timely signal
// and the later timer come to it together.
func (a *Activities) arrivals(ctx context.Context, in wire.Docket) (map[string]time.Time, error) {
	runs := map[string]bool{}
	err := a.view(ctx, in.Session, func(b *ledger.Book) {
		for _, d := range in.Decisions {
			if b.SeenLate(d) {
				runs[d.Run] = true
			}
		}
	})
	if err != nil {
		return nil, err
	}

	arrivals := map[string]time.Time{}
	workflowID := activity.GetInfo(ctx).WorkflowExecution.ID
	for run := range runs {
		history := a.Temporal.GetWorkflowHistory(ctx, workflowID, run, false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
		for history.HasNext() {
			event, err := history.Next()
			if _, gone := errors.AsType[*serviceerror.NotFound](err); gone {
				break
			}
			if err != nil {
				return nil, unavailable(err)
			}
			var d approval.Decision
			signal := event.GetWorkflowExecutionSignaledEventAttributes()
			if signal.GetSignalName() != wire.SignalDecision || a.Converter.FromPayloads(signal.GetInput(), &d) != nil {
				continue
			}
			if first, at := arrivals[d.ID()], event.GetEventTime().AsTime(); first.IsZero() || at.Before(first) {
				arrivals[d.ID()] = at
			}
		}
	}
	return arrivals, nil
}
