// Package operation makes a tool that hands its work to one of the application's
// own Temporal workflows.
//
// The workflow is started once, under the call's key, and belongs to the
// application: it outlives a cancelled turn and a closed session. It must be in
// the session's namespace, whose retention must be longer than a worker outage.
package operation

import (
	"context"
	"errors"
	"fmt"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/onceward/onceward/tools"
)

// RefusalType is the type of a temporal.ApplicationError with which a workflow
// says that it changed nothing, so that the call has failed. Any other failure
// leaves the outcome unknown, for a person.
const RefusalType = "Refused"

// Workflow names a workflow that takes the tool's arguments as its one input.
type Workflow struct {
	// Type is the workflow's function or its registered name.
	Type      any
	TaskQueue string
}

// Handle is what the model is told about an operation that it does not wait for.
type Handle struct {
	Operation string `json:"operation"`
}

// ID is the ID of the workflow that a call starts.
func ID(key string) string { return "operation-" + key }

// Start makes an irreversible tool that starts the workflow and returns its handle.
func Start[In any](name, description string, w Workflow) *tools.Func[In, Handle] {
	return tools.New(name, description, tools.Irreversible, func(ctx context.Context, call tools.Call, in In) (tools.Result[Handle], error) {
		_, err := w.start(ctx, call, in)
		return tools.Respond(Handle{ID(call.Key)}), err
	}).WithReconciler(0, func(ctx context.Context, call tools.Call, _ In) (tools.Finding[Handle], error) {
		status, err := describe(ctx, call)
		if err != nil || status == enums.WORKFLOW_EXECUTION_STATUS_UNSPECIFIED {
			return tools.NotApplied[Handle](), err
		}
		return tools.Applied(Handle{ID(call.Key)}), nil
	})
}

// Wait makes an irreversible tool that starts the workflow and waits for it, for as
// long as it takes. The model sees only what present makes of its result.
//
// Past the tool's timeout the call shows as unknown while the session looks in on
// the workflow, at most a minute apart, and no person is asked.
func Wait[In, Result, Out any](name, description string, w Workflow, present func(Result) Out) *tools.Func[In, Out] {
	return tools.New(name, description, tools.Irreversible, func(ctx context.Context, call tools.Call, in In) (none tools.Result[Out], err error) {
		run, err := w.start(ctx, call, in)
		if err != nil {
			return none, err
		}
		var result Result
		if err := run.Get(ctx, &result); err != nil {
			return none, failure(err)
		}
		return tools.Respond(present(result)), nil
	}).WithReconciler(0, func(ctx context.Context, call tools.Call, _ In) (none tools.Finding[Out], err error) {
		switch status, err := describe(ctx, call); {
		case err != nil || status == enums.WORKFLOW_EXECUTION_STATUS_UNSPECIFIED:
			return tools.NotApplied[Out](), err
		case status == enums.WORKFLOW_EXECUTION_STATUS_RUNNING:
			return tools.Finding[Out]{Verdict: tools.VerdictUnderway}, nil
		}
		var result Result
		if err := activity.GetClient(ctx).GetWorkflow(ctx, ID(call.Key), "").Get(ctx, &result); err != nil {
			if err = failure(err); tools.Classify(err).Certainty == tools.Refused {
				return tools.Finding[Out]{Verdict: tools.VerdictRefused, Reason: err.Error()}, nil
			}
			return none, err
		}
		return tools.Applied(present(result)), nil
	})
}

// start returns the call's one run, whether or not it was started before.
func (w Workflow) start(ctx context.Context, call tools.Call, input any) (client.WorkflowRun, error) {
	return activity.GetClient(ctx).ExecuteWorkflow(ctx, client.StartWorkflowOptions{
		ID: ID(call.Key), TaskQueue: w.TaskQueue,
		WorkflowIDReusePolicy:    enums.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE,
		WorkflowIDConflictPolicy: enums.WORKFLOW_ID_CONFLICT_POLICY_USE_EXISTING,
	}, w.Type, input)
}

// describe returns the unspecified status if there is no such workflow.
func describe(ctx context.Context, call tools.Call) (enums.WorkflowExecutionStatus, error) {
	described, err := activity.GetClient(ctx).DescribeWorkflowExecution(ctx, ID(call.Key), "")
	if _, absent := errors.AsType[*serviceerror.NotFound](err); absent {
		err = nil
	}
	return described.GetWorkflowExecutionInfo().GetStatus(), err
}

// failure passes on a refusal's message, and of any other failure only the fact:
// the application's errors are not for the model.
func failure(err error) error {
	if _, ended := errors.AsType[*temporal.WorkflowExecutionError](err); !ended {
		return fmt.Errorf("the operation has not been seen to end: %w", err)
	}
	if cause, ok := errors.AsType[*temporal.ApplicationError](err); ok && cause.Type() == RefusalType {
		return tools.Refuse(errors.New(cause.Message()))
	}
	return errors.New("the operation's workflow did not complete; its history in Temporal says why")
}
