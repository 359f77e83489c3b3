package onceward

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/onceward/onceward/internal/ledger"
	"github.com/onceward/onceward/internal/wire"
	"github.com/onceward/onceward/store"
)

// This file is the client's dealings with a session's workflow.

const (
	// workflowTaskTimeout is how soon a task that a dead worker held is retried.
	workflowTaskTimeout = 5 * time.Second
	// glance bounds a look at Temporal by a method that can answer without it.
	glance = 2 * time.Second
	// sweepMark names the time up to which ended runs have been looked at.
	sweepMark = "sweep"
)

func workflowID(s *store.Session) string { return ledger.Reference("", s).WorkflowID() }

func reference(ctx context.Context, s *store.Session) wire.Session {
	return ledger.Reference(store.Tenant(ctx), s)
}

func isNotFound(err error) bool {
	_, ok := errors.AsType[*serviceerror.NotFound](err)
	return ok
}

func (c *Client) unreachable(err error) error {
	if err == nil {
		return nil
	}
	server, _ := c.Addresses()
	return fmt.Errorf("temporal at %s: %w", server, err)
}

// signal delivers a signal. If the session has no running workflow, because it is
// new or was terminated, it starts one from what the store holds.
func (c *Client) signal(ctx context.Context, s *store.Session, name string, payload any) error {
	if s.Turns > 0 || s.Parent != "" {
		err := c.signalRunning(ctx, s, name, payload)
		if !isNotFound(err) {
			return c.unreachable(err)
		}
		// Closing is the way out for a session whose workflow is gone for good.
		if _, err := c.inspect(ctx, s.ID); err != nil && (name != wire.SignalClose || !errors.Is(err, ErrConflict)) {
			return err
		}
		if err := c.view(ctx, s.ID, func(_ *store.Tx, repaired *store.Session) { s = repaired }); err != nil {
			return err
		}
	}

	options := client.StartWorkflowOptions{
		ID: workflowID(s), TaskQueue: wire.TaskQueue(s.Host), WorkflowTaskTimeout: workflowTaskTimeout,
		StaticSummary: fmt.Sprintf("A session of the agent `%s`", s.Agent),
	}
	state := wire.State{Session: reference(ctx, s), Head: s.Head, Turns: s.Turns, Closing: s.Closing}
	if !c.noAttributes.Load() {
		options.TypedSearchAttributes = temporal.NewSearchAttributes(
			temporal.NewSearchAttributeKeyKeyword(wire.AttributeAgent).ValueSet(s.Agent),
			temporal.NewSearchAttributeKeyKeyword(wire.AttributeStatus).ValueSet(string(wire.Running)))
		_, err := c.temporal.SignalWithStartWorkflow(ctx, options.ID, name, payload, options, wire.Workflow, state)
		if _, invalid := errors.AsType[*serviceerror.InvalidArgument](err); !invalid {
			return c.unreachable(err)
		}
		options.TypedSearchAttributes = temporal.SearchAttributes{}
	}
	_, err := c.temporal.SignalWithStartWorkflow(ctx, options.ID, name, payload, options, wire.Workflow, state)
	if err == nil {
		c.noAttributes.Store(true)
	}
	return c.unreachable(err)
}

// signalRunning signals a session's workflow. A flood can fill a run with signals before
// a worker gets a turn. Temporal then refuses more, until the run has continued as new.
func (c *Client) signalRunning(ctx context.Context, s *store.Session, name string, payload any) error {
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := c.temporal.SignalWorkflow(ctx, workflowID(s), "", name, payload)
		if refusal, ok := errors.AsType[*serviceerror.InvalidArgument](err); !ok || !strings.Contains(refusal.Message, "limit for signal events") {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithMaxElapsedTime(time.Minute))
	return err
}

// deleteWorkflow has Temporal delete every run of a workflow, which it does shortly after.
func (c *Client) deleteWorkflow(ctx context.Context, id string) error {
	// Visibility may not show the current run yet.
	runs := []string{""}
	err := c.eachRun(ctx, fmt.Sprintf("WorkflowId = %q", id), func(run *common.WorkflowExecution) error {
		runs = append(runs, run.GetRunId())
		return nil
	})
	for _, run := range runs {
		if err == nil || isNotFound(err) {
			_, err = c.temporal.WorkflowService().DeleteWorkflowExecution(ctx, &workflowservice.DeleteWorkflowExecutionRequest{
				Namespace: c.options.Namespace, WorkflowExecution: &common.WorkflowExecution{WorkflowId: id, RunId: run},
			})
		}
	}
	if isNotFound(err) {
		return nil
	}
	return err
}

func (c *Client) eachRun(ctx context.Context, query string, visit func(*common.WorkflowExecution) error) error {
	request := &workflowservice.ListWorkflowExecutionsRequest{Query: query}
	for more := true; more; more = len(request.NextPageToken) > 0 {
		page, err := c.temporal.ListWorkflow(ctx, request)
		if err != nil {
			return err
		}
		request.NextPageToken = page.GetNextPageToken()
		for _, run := range page.GetExecutions() {
			if err := visit(run.GetExecution()); err != nil {
				return err
			}
		}
	}
	return nil
}

// activity is what a session's workflow has in hand.
type activity struct {
	busy bool
	// paused is why a worker could not take the work, if that is so.
	paused string
}

// inspect asks Temporal about the session's workflow. If that was terminated, it ends
// the turns that it left open.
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
	switch described.GetWorkflowExecutionInfo().GetStatus() {
	case enums.WORKFLOW_EXECUTION_STATUS_RUNNING, enums.WORKFLOW_EXECUTION_STATUS_PAUSED, enums.WORKFLOW_EXECUTION_STATUS_CONTINUED_AS_NEW:
		for _, pending := range described.GetPendingActivities() {
			if failure, ok := errors.AsType[*temporal.ApplicationError](c.options.FailureConverter.FailureToError(pending.GetLastFailure())); ok && failure.Type() == wire.Unavailable {
				found.paused = failure.Message()
			}
		}
		found.busy = described.GetPendingWorkflowTask() != nil || len(described.GetPendingActivities()) > 0
		return found, nil
	}
	if len(open) == 0 {
		return found, nil
	}
	return found, c.store.Update(ctx, session, func(tx *store.Tx) error {
		book, err := ledger.Open(tx, reference(ctx, s), nil, c.now())
		for _, turn := range open {
			if err == nil {
				book.Abort(turn.ID, "the session's workflow was terminated")
			}
		}
		return err
	})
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

// repair brings the store up to date with workflows that were terminated or
// reset: one session's, or if session is empty all. Without Temporal the store
// is still worth reading, so a failure is only logged.
func (c *Client) repair(ctx context.Context, session string) (found activity) {
	ctx, cancel := context.WithTimeout(ctx, glance)
	defer cancel()
	var err error
	if session == "" {
		err = c.sweep(ctx)
	} else {
		found, err = c.inspect(ctx, session)
	}
	if err != nil && !errors.Is(err, ErrNotFound) {
		c.logger.Warn("What the store shows could not be checked against Temporal.", "error", err)
	}
	return found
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
