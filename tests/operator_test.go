package tests

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	activitypb "go.temporal.io/api/activity/v1"
	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/interceptor"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/internal/rig"
	"github.com/onceward/onceward/internal/wire"
	"github.com/onceward/onceward/models"
	"github.com/onceward/onceward/models/scripted"
)

// What an operator can do through Temporal must not repeat a write either.

// aroundActivity wraps each of a worker's activities of one type.
type aroundActivity struct {
	interceptor.WorkerInterceptorBase
	name   string
	around func(ctx context.Context, run func() (any, error)) (any, error)
}

type aroundInbound struct {
	interceptor.ActivityInboundInterceptorBase
	*aroundActivity
}

func (a *aroundActivity) InterceptActivity(_ context.Context, next interceptor.ActivityInboundInterceptor) interceptor.ActivityInboundInterceptor {
	return &aroundInbound{interceptor.ActivityInboundInterceptorBase{Next: next}, a}
}

func (a *aroundInbound) ExecuteActivity(ctx context.Context, in *interceptor.ExecuteActivityInput) (any, error) {
	run := func() (any, error) { return a.Next.ExecuteActivity(ctx, in) }
	if activity.GetInfo(ctx).ActivityType.Name != a.name {
		return run()
	}
	return a.around(ctx, run)
}

func around(r *rig.Rig, name string, fn func(ctx context.Context, run func() (any, error)) (any, error)) {
	r.Options.Interceptors = append(r.Options.Interceptors, &aroundActivity{name: name, around: fn})
}

func TestTemporalRunsAWriteAgainAndTheLedgerStopsIt(t *testing.T) {
	operations := map[string]func(r *rig.Rig, execution *common.WorkflowExecution) error{
		"pause and unpause": func(r *rig.Rig, execution *common.WorkflowExecution) error {
			_, err := r.Client.Temporal().WorkflowService().PauseActivity(r.Ctx, &workflowservice.PauseActivityRequest{
				Namespace: "default", Execution: execution, Activity: &workflowservice.PauseActivityRequest_Type{Type: wire.RunTool},
			})
			return err
		},
		"a raised attempt limit": func(r *rig.Rig, execution *common.WorkflowExecution) error {
			_, err := r.Client.Temporal().WorkflowService().UpdateActivityOptions(r.Ctx, &workflowservice.UpdateActivityOptionsRequest{
				Namespace: "default", Execution: execution, Activity: &workflowservice.UpdateActivityOptionsRequest_Type{Type: wire.RunTool},
				ActivityOptions: &activitypb.ActivityOptions{RetryPolicy: &common.RetryPolicy{MaximumAttempts: 5}},
				UpdateMask:      &fieldmaskpb.FieldMask{Paths: []string{"retry_policy.maximum_attempts"}},
			})
			return err
		},
	}
	for name, operate := range operations {
		t.Run(name, func(t *testing.T) {
			r := start(t, refund(1042, 5), echo)
			// The first try fails as far as Temporal knows, while its request is in flight.
			inFlight, failFirst, rerun := newLatch(t), newLatch(t), make(chan none, 10)
			onPost(r, func(_ int64, w http.ResponseWriter, commit func(http.ResponseWriter)) {
				inFlight.enter()
				commit(w)
			})
			var tries atomic.Int64
			around(r, wire.RunTool, func(_ context.Context, run func() (any, error)) (any, error) {
				if tries.Add(1) > 1 {
					defer func() { rerun <- none{} }()
					return run()
				}
				go run() //nolint:errcheck // Temporal is not to hear of it.
				failFirst.enter()
				return nil, assert.AnError
			})
			r.Start(gated(r, never)).Send("go")
			receive(r, inFlight.entered)

			execution := &common.WorkflowExecution{WorkflowId: r.WorkflowID()}
			require.NoError(t, operate(r, execution))
			failFirst.open()
			for len(rerun) == 0 && len(inFlight.entered) == 0 && r.Ctx.Err() == nil {
				time.Sleep(200 * time.Millisecond)
				_, _ = r.Client.Temporal().WorkflowService().UnpauseActivity(r.Ctx, &workflowservice.UnpauseActivityRequest{
					Namespace: "default", Execution: execution, Activity: &workflowservice.UnpauseActivityRequest_Type{Type: wire.RunTool},
				})
			}
			inFlight.open()
			requireTurn(t, r.Until(settled), onceward.Done, done)
			assert.Len(t, r.Scheduled(wire.RunTool), 1, "it was Temporal that ran it again")
			assert.EqualValues(t, 2, tries.Load())
			assert.Len(t, refunded(r), 1)
		})
	}
}

// untilReplanned waits until the model has been asked n times and the session rests.
func untilReplanned(r *rig.Rig, n int) *onceward.Session {
	r.Until(func(*onceward.Session) bool { return len(r.Model.Requests()) >= n })
	return r.Wait()
}

func TestAResetReturnsTheRecordedOutcome(t *testing.T) {
	for name, activity := range map[string]string{"before the write": wire.RunTool, "before the approval": wire.Ask, "before the model call": wire.CallModel} {
		t.Run(name, func(t *testing.T) {
			r := start(t, refund(1042, 5), echo).Start()
			r.Accept(approval.Approve(r.Only(r.Run("go"), kindApproval).ID))
			r.ResetBefore(r.Scheduled(activity)[0], false)
			s := untilReplanned(r, 3)
			requireTurn(t, s, onceward.Done, done)
			assert.Contains(t, s.Text, "re_1")
			assert.Len(t, refunded(r), 1)
		})
	}
}

func TestAfterAResetARewordedWriteIsHeld(t *testing.T) {
	var asked atomic.Int64
	r := start(t, func(request models.Request) (models.Reply, error) { return refund(1042, 4+asked.Add(1))(request) }, say("ok"))
	r.Start(gated(r, never)).Run("go")
	r.ResetBefore(r.Scheduled(wire.CallModel)[0], false)

	s := untilReplanned(r, 3)
	assert.Contains(t, told(r), `no longer shows your earlier call refund with {"order":1042,"cents":5}`)
	assert.True(t, s.Calls[0].Abandoned)
	held := r.Only(s, kindApproval)
	assert.Equal(t, done, held.Holds[0].Status)
	assert.Equal(t, []int64{5}, refunded(r))
	r.Accept(approval.Approve(held.ID))
	assert.Equal(t, []int64{5, 6}, refunded(r))
}

func TestAResetInMidWriteLeavesItUnknownUntilItsResultComes(t *testing.T) {
	var asked atomic.Int64
	r := start(t, func(request models.Request) (models.Reply, error) {
		return []scripted.Step{refund(1042, 5), say("never mind")}[min(asked.Add(1)-1, 1)](request)
	})
	inFlight := newLatch(t)
	onPost(r, func(_ int64, w http.ResponseWriter, commit func(http.ResponseWriter)) {
		inFlight.enter()
		commit(w)
	})
	r.Start(gated(r, never)).Send("go")
	receive(r, inFlight.entered)
	r.ResetBefore(r.Scheduled(wire.CallModel)[0], false)
	r.Only(untilReplanned(r, 2), kindUnknown)
	inFlight.open()
	requireTurn(t, r.Until(settled), onceward.Done, done)
}

func TestTheInboxIsRepairedAfterAReset(t *testing.T) {
	r := start(t, say("hello"), refund(1042, 5), say("ok")).Start()
	r.Run("hi")
	stale := r.Only(r.Run("refund"), kindApproval)
	// The new run never gets the second message, and so asks for nothing.
	r.ResetBefore(r.Scheduled(wire.CallModel)[0], true)
	r.Until(func(s *onceward.Session) bool { return len(s.Pending) == 0 })
	requireRefused(t, r.Decide(approval.Approve(stale.ID)), "already cancelled")
	assert.Empty(t, refunded(r))
}

func TestTheInboxIsRepairedAfterATerminationAndTheSessionCanGoOn(t *testing.T) {
	r := start(t, reply(refundPart(1001, 1), refundPart(1002, 2)), echo).Start()
	loseFirstAnswer(r, true)
	s := r.Run("go")
	require.Len(t, r.Accept(approval.Approve(s.Calls[0].Interrupt)).Pending, 2)
	require.NoError(t, r.Client.Temporal().TerminateWorkflow(r.Ctx, s.WorkflowID, "", "test"))

	var inbox []onceward.Interrupt
	require.Eventually(t, func() bool {
		inbox, _ = r.Client.Pending(r.Ctx, onceward.Filter{})
		return len(inbox) == 1
	}, time.Minute, 50*time.Millisecond)
	assert.Equal(t, kindUnknown, inbox[0].Kind, "the approval is gone, and the unknown outcome is not")
	requireTurn(t, r.Accept(approval.Applied(inbox[0].ID, nil)), onceward.Failed, done, notRun)
	assert.Contains(t, r.Run("what happened?").Text, "terminated")
}

func TestCancellingTheWorkflowClosesTheSession(t *testing.T) {
	r := start(t, refund(1042, 5)).Start()
	require.NoError(t, r.Client.Temporal().CancelWorkflow(r.Ctx, r.Run("go").WorkflowID, ""))
	requireTurn(t, r.Until(func(s *onceward.Session) bool { return s.Closed }), onceward.Cancelled, notRun)
}

func TestAWorkerWithTheWrongStoreRefusesTheSession(t *testing.T) {
	r := start(t, refund(1042, 5), echo)
	inFlight := newLatch(t)
	onPost(r, func(_ int64, _ http.ResponseWriter, commit func(http.ResponseWriter)) {
		commit(httptest.NewRecorder())
		inFlight.enter()
	})
	r.Options.Drain = time.Millisecond
	r.Start(reconciled(r, time.Millisecond)).Send("go")
	receive(r, inFlight.entered)
	r.Stop()
	r.ResetBefore(r.Scheduled(wire.RunTool)[0], false)

	address, _ := r.Client.Addresses()
	stranger, err := onceward.Connect(r.Ctx, onceward.Config{Home: t.TempDir(), Temporal: &client.Options{HostPort: address}, Logger: rig.Logger()})
	require.NoError(t, err)
	defer stranger.Close()
	wrong, err := stranger.StartWorker(r.Ctx, r.Agent, onceward.WorkerOptions{})
	require.NoError(t, err)
	r.Until(func(*onceward.Session) bool { return len(r.Scheduled(wire.Reconcile)) > 0 })
	wrong.Stop()
	var failures []string
	for _, event := range r.History() {
		failures = append(failures, event.GetActivityTaskFailedEventAttributes().GetFailure().GetMessage())
	}
	assert.Contains(t, strings.Join(failures, ""), "store does not hold the session")

	requireTurn(t, r.Start().Wait(), onceward.Done, done)
	assert.Len(t, refunded(r), 1)
}
