package rig

import (
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/history/v1"
	"go.temporal.io/api/workflowservice/v1"
)

// These methods act as an operator does, through Temporal alone.

// WorkflowID names the session's workflow.
func (r *Rig) WorkflowID() string {
	r.T.Helper()
	s, err := r.Client.Summary(r.Ctx, r.Session)
	require.NoError(r.T, err)
	return s.WorkflowID
}

// Signal sends the session a raw signal.
func (r *Rig) Signal(name string, payload any) {
	r.T.Helper()
	require.NoError(r.T, r.Client.Temporal().SignalWorkflow(r.Ctx, r.WorkflowID(), "", name, payload))
}

// History returns the events of the session's current run.
func (r *Rig) History() (events []*history.HistoryEvent) {
	r.T.Helper()
	iterator := r.Client.Temporal().GetWorkflowHistory(r.Ctx, r.WorkflowID(), "", false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
	for iterator.HasNext() {
		event, err := iterator.Next()
		require.NoError(r.T, err)
		events = append(events, event)
	}
	return events
}

// Scheduled returns the events that scheduled regular activities of one type.
func (r *Rig) Scheduled(activity string) (events []*history.HistoryEvent) {
	r.T.Helper()
	for _, event := range r.History() {
		if event.GetActivityTaskScheduledEventAttributes().GetActivityType().GetName() == activity {
			events = append(events, event)
		}
	}
	return events
}

// ResetBefore resets the workflow to just before an activity was scheduled.
// Later signals are applied again, as by default, unless dropSignals is set.
func (r *Rig) ResetBefore(scheduled *history.HistoryEvent, dropSignals bool) {
	r.T.Helper()
	request := &workflowservice.ResetWorkflowExecutionRequest{
		Namespace: r.Client.Namespace(), WorkflowExecution: &common.WorkflowExecution{WorkflowId: r.WorkflowID()},
		Reason: "test", RequestId: uuid.NewString(),
		WorkflowTaskFinishEventId: scheduled.GetActivityTaskScheduledEventAttributes().GetWorkflowTaskCompletedEventId(),
	}
	if dropSignals {
		request.ResetReapplyExcludeTypes = []enums.ResetReapplyExcludeType{enums.RESET_REAPPLY_EXCLUDE_TYPE_SIGNAL}
	}
	_, err := r.Client.Temporal().ResetWorkflowExecution(r.Ctx, request)
	require.NoError(r.T, err)
}

// Forget deletes the session's workflow, as the end of Temporal's retention would.
func (r *Rig) Forget() {
	r.T.Helper()
	id := r.WorkflowID()
	_, err := r.Client.Temporal().WorkflowService().DeleteWorkflowExecution(r.Ctx, &workflowservice.DeleteWorkflowExecutionRequest{
		Namespace: r.Client.Namespace(), WorkflowExecution: &common.WorkflowExecution{WorkflowId: id},
	})
	require.NoError(r.T, err)
	require.Eventually(r.T, func() bool {
		_, err := r.Client.Temporal().DescribeWorkflowExecution(r.Ctx, id, "")
		return err != nil
	}, Patience/2, 50*time.Millisecond)
}
