package workflows

import (
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/onceward/onceward/internal/wire"
	"github.com/onceward/onceward/message"
)

// firstLook is how soon a cancelled turn first looks whether its sub-agent has stopped.
const firstLook = 100 * time.Millisecond

// delegate sees a call through that the ledger has handed to a sub-agent. The child
// tells this workflow when it has ended, and its result is read from the store: a
// child's future would not survive continue-as-new.
//
// A cancel closes the child, and waits for that, so that the call's result can say
// what the child had done by then.
func (s *session) delegate(turnCtx workflow.Context, call *wire.Call) {
	ctx, _ := workflow.NewDisconnectedContext(turnCtx)
	if call.Child == nil {
		s.reconcile(ctx, call, "")
		return
	}
	id := call.Child.Session.WorkflowID()
	startChild(ctx, call)

	for stopped, look := false, firstLook; call.Next == wire.NextDelegate && call.Child != nil && !full(ctx); {
		cancelled := turnCtx.Err() != nil
		if cancelled && call.Status == message.Unknown {
			return
		}
		if !stopped && (cancelled || call.Child.Stop) {
			stopped = true
			_ = workflow.SignalExternalWorkflow(ctx, id, "", wire.SignalClose, nil).Get(ctx, nil) // It may have closed already.
			s.reconcile(ctx, call, "")
			continue
		}
		revision := call.Revision
		moved := func() bool { return call.Revision != revision || cancelled != (turnCtx.Err() != nil) || full(ctx) }
		wait := call.After
		if cancelled {
			// The judge hears nothing until a cancelled turn has ended, not even the child.
			wait = min(wait, look)
			look = wait * 3 / 2
		}
		if !sleep(ctx, wait, "Wait for the sub-agent "+call.Tool, moved) {
			s.reconcile(ctx, call, "")
		}
	}
}

// startChild does nothing if an earlier run has started the child.
func startChild(ctx workflow.Context, call *wire.Call) {
	child := call.Child
	options := workflow.ChildWorkflowOptions{
		WorkflowID: child.Session.WorkflowID(), StaticSummary: "A session of the sub-agent " + label(call),
		WorkflowIDReusePolicy: enums.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE, ParentClosePolicy: enums.PARENT_CLOSE_POLICY_ABANDON,
	}
	agent, status := temporal.NewSearchAttributeKeyKeyword(wire.AttributeAgent), temporal.NewSearchAttributeKeyKeyword(wire.AttributeStatus)
	if workflow.GetTypedSearchAttributes(ctx).ContainsKey(status) {
		options.TypedSearchAttributes = temporal.NewSearchAttributes(agent.ValueSet(child.Agent), status.ValueSet(string(wire.Running)))
	}
	state := wire.State{
		Session: child.Session, Parent: workflow.GetInfo(ctx).WorkflowExecution.ID, Turns: 1, Turn: &wire.Turn{Request: child.Request},
	}
	_ = workflow.ExecuteChildWorkflow(workflow.WithChildOptions(ctx, options), wire.Workflow, state).GetChildWorkflowExecution().Get(ctx, nil)
}
