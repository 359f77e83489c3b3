package onceward

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/onceward/onceward/internal/ledger"
	"github.com/onceward/onceward/internal/wire"
	"github.com/onceward/onceward/store"
)

// This file is the client's dealings with a session's workflow.

// workflowTaskTimeout is how soon a task that a dead worker held is retried.
const workflowTaskTimeout = 5 * time.Second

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
	if err = fmt.Errorf("temporal at %s: %w", server, err); c.Embedded() {
		return blameHome(c.home, err)
	}
	return err
}

// signal delivers a signal. If the session has no running workflow, because it is
// new or was terminated, it starts one from what the store holds.
func (c *Client) signal(ctx context.Context, s *store.Session, name string, payload any) error {
	var parent string
	if s.Turns > 0 || s.Parent != "" {
		err := c.signalRunning(ctx, s, name, payload)
		if !isNotFound(err) {
			return c.unreachable(err)
		}
		// Closing is the way out for a session whose workflow is gone for good.
		if _, err := c.inspect(ctx, s.ID); err != nil && (name != wire.SignalClose || !errors.Is(err, ErrConflict)) {
			return err
		}
		err = c.view(ctx, s.ID, func(tx *store.Tx, repaired *store.Session) {
			s = repaired
			tx.In(s.Parent, func() {
				if p := tx.Session(); p != nil {
					parent = workflowID(p)
				}
			})
		})
		if err != nil {
			return err
		}
	}

	options := client.StartWorkflowOptions{
		ID: workflowID(s), TaskQueue: wire.TaskQueue(s.Host), WorkflowTaskTimeout: workflowTaskTimeout,
		StaticSummary: fmt.Sprintf("A session of the agent `%s`", s.Agent),
	}
	state := wire.State{Session: reference(ctx, s), Head: s.Head, Turns: s.Turns, Closing: s.Closing, Parent: parent}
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
