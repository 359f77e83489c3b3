package onceward

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/temporal"

	"github.com/onceward/onceward/internal/ledger"
	"github.com/onceward/onceward/internal/wire"
	"github.com/onceward/onceward/store"
)

// This file brings the store up to date with what was done to a workflow, or to the store
// itself, behind the workers' backs.

const (
	// glance bounds a look at Temporal by a method that can answer without it.
	glance = 2 * time.Second
	// sweepMark names the time up to which ended runs have been looked at.
	sweepMark = "sweep"
)

// activity is what a session's workflow has in hand.
type activity struct {
	busy bool
	// paused is why a worker could not take the work, if that is so.
	paused string
}

// inspect asks Temporal about the session's workflow. If that has seen more than the
// store holds, it doubts the open writes. If it has ended, it ends the turns that it left open.
func (c *Client) inspect(ctx context.Context, session string) (found activity, err error) {
	// These are read first: a turn that begins later has a workflow that is alive.
	var s *store.Session
	var open []*store.Turn
	if err := c.view(ctx, session, func(tx *store.Tx, found *store.Session) { s, open = found, tx.OpenTurns() }); err != nil {
		return found, err
	}
	described, err := c.temporal.DescribeWorkflowExecution(ctx, workflowID(s), "")
	switch {
	case isNotFound(err) && len(open) > 0 && (s.Parent == "" || s.Turns > 0):
		// It may well be waiting on another server, so its approvals are left alone.
		server, _ := c.Addresses()
		return found, errorf(ErrConflict, "session %q has an open turn, but no workflow on the Temporal at %s; use the server that it began on, or close it", session, server)
	case isNotFound(err):
		return found, nil
	case err != nil:
		return found, c.unreachable(err)
	}
	run, alive := described.GetWorkflowExecutionInfo(), false
	switch run.GetStatus() {
	case enums.WORKFLOW_EXECUTION_STATUS_RUNNING, enums.WORKFLOW_EXECUTION_STATUS_PAUSED, enums.WORKFLOW_EXECUTION_STATUS_CONTINUED_AS_NEW:
		for _, pending := range described.GetPendingActivities() {
			if failure, ok := errors.AsType[*temporal.ApplicationError](c.options.FailureConverter.FailureToError(pending.GetLastFailure())); ok && failure.Type() == wire.Unavailable {
				found.paused = failure.Message()
			}
		}
		found.busy, alive = described.GetPendingWorkflowTask() != nil || len(described.GetPendingActivities()) > 0, true
	}
	if len(open) == 0 && (alive || s.Closed) || c.sandbox != nil {
		return found, nil
	}
	if alive {
		open = nil
	}
	return found, c.catchUp(ctx, s, run.GetExecution(), open)
}

// catchUp compares the store with what a run has seen of it, and ends the orphaned turns.
func (c *Client) catchUp(ctx context.Context, s *store.Session, run *common.WorkflowExecution, orphans []*store.Turn) error {
	seen, err := c.lastSeen(ctx, run)
	if err != nil {
		return c.unreachable(err)
	}
	behind, err := store.Read(ctx, c.store, s.ID, func(tx *store.Tx) bool { return ledger.Behind(tx, seen) })
	if err != nil || !behind && len(orphans) == 0 {
		return err
	}
	err = c.store.Update(ctx, s.ID, func(tx *store.Tx) error {
		book, err := ledger.Open(tx, reference(ctx, s), nil, c.now())
		if err != nil {
			return err
		}
		book.CatchUp(seen)
		for _, turn := range orphans {
			book.Abort(turn.ID, "the session's workflow was terminated")
		}
		return nil
	})
	if err != nil || !behind {
		return err
	}
	return c.recheck(ctx, s.ID)
}

// lastSeen reads from the end of a run's history how much of the store the run has seen.
// The input of the run and of each activity says so, and a later result may say more.
func (c *Client) lastSeen(ctx context.Context, run *common.WorkflowExecution) (seen int64, err error) {
	request := &workflowservice.GetWorkflowExecutionHistoryReverseRequest{Namespace: c.options.Namespace, Execution: run, MaximumPageSize: 10}
	for more := true; more; more = len(request.NextPageToken) > 0 {
		page, err := c.temporal.WorkflowService().GetWorkflowExecutionHistoryReverse(ctx, request)
		if err != nil {
			return 0, err
		}
		request.NextPageToken, request.MaximumPageSize = page.GetNextPageToken(), 0
		for _, event := range page.GetHistory().GetEvents() {
			input := cmp.Or(event.GetActivityTaskScheduledEventAttributes().GetInput(), event.GetWorkflowExecutionStartedEventAttributes().GetInput())
			var payload struct {
				Session wire.Session
				Seen    int64
			}
			// What does not decode is not the runtime's, and says nothing.
			_ = c.history.FromPayloads(cmp.Or(input, event.GetActivityTaskCompletedEventAttributes().GetResult()), &payload)
			if seen = max(seen, payload.Seen, payload.Session.Seen); input != nil {
				return seen, nil
			}
		}
	}
	return seen, nil
}

// recheck asks the workflow to compare itself with the store, which a reset may
// have left ahead of it.
func (c *Client) recheck(ctx context.Context, session string) error {
	var s *store.Session
	var open []*store.Turn
	if err := c.view(ctx, session, func(tx *store.Tx, found *store.Session) { s, open = found, tx.OpenTurns() }); err != nil {
		return err
	}
	for _, turn := range open {
		if err := c.signalRunning(ctx, s, wire.SignalRecheck, wire.TurnRef{Turn: turn.ID}); err != nil && !isNotFound(err) {
			return c.unreachable(err)
		}
	}
	return nil
}

// repair brings the store up to date with workflows that were terminated or reset: one
// session's and its sub-agents', or if session is empty all. Without Temporal the store
// is still worth reading, so a failure is only logged.
func (c *Client) repair(ctx context.Context, session string) (found activity) {
	ctx, cancel := context.WithTimeout(ctx, glance)
	defer cancel()
	var err error
	if session == "" {
		err = c.sweep(ctx)
	} else if found, err = c.inspect(ctx, session); err == nil {
		err = c.inspectChildren(ctx, session)
	}
	if err != nil && !errors.Is(err, ErrNotFound) {
		c.logger.Warn("What the store shows could not be checked against Temporal.", "error", err)
	}
	return found
}

func (c *Client) inspectChildren(ctx context.Context, session string) error {
	calls, err := store.Read(ctx, c.store, session, (*store.Tx).NotableCalls)
	for _, call := range calls {
		if call.Child != "" && !call.Status.Settled() {
			_, failure := c.inspect(ctx, call.Child)
			err = errors.Join(err, failure, c.inspectChildren(ctx, call.Child))
		}
	}
	return err
}

// sweep looks at the runs that have ended abnormally since the last sweep. A
// reset is among them, because it terminates the run that it replaces.
func (c *Client) sweep(ctx context.Context) error {
	since, err := store.Read(ctx, c.store, "", func(tx *store.Tx) time.Time { return tx.Mark(sweepMark) })
	if err != nil {
		return err
	}
	// Visibility lags, so the last minute is looked at again.
	mark := time.Now().Add(-time.Minute)
	// A query for one status uses an index, where one for several reads every session that
	// waits. The workflow itself never ends in the other three, so they can wait for the mark.
	statuses, moves := []string{"Terminated"}, mark.Sub(since) >= time.Minute
	if moves {
		statuses = append(statuses, "Failed", "TimedOut", "Canceled")
	}
	for _, status := range statuses {
		query := fmt.Sprintf("WorkflowType = %q AND ExecutionStatus = %q", wire.Workflow, status)
		if !since.IsZero() {
			query += fmt.Sprintf(" AND CloseTime > %q", since.UTC().Format(time.RFC3339))
		}
		if err := c.eachRun(ctx, query, func(run *common.WorkflowExecution) error { return c.repairRun(ctx, run.GetWorkflowId()) }); err != nil {
			return err
		}
	}
	if !moves {
		return nil
	}
	return c.store.Update(ctx, "", func(tx *store.Tx) error {
		tx.PutMark(sweepMark, mark)
		return nil
	})
}

// repairRun repairs the session of a workflow that has ended, if the store holds it.
func (c *Client) repairRun(ctx context.Context, id string) error {
	session, _ := url.PathUnescape(id[:max(strings.LastIndex(id, "@"), 0)])
	_, err := c.inspect(ctx, session)
	if err == nil {
		err = c.recheck(ctx, session)
	}
	if errors.Is(err, ErrNotFound) || errors.Is(err, ErrConflict) {
		return nil
	}
	return err
}
