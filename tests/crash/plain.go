//go:build unix

package main

import (
	"context"
	"fmt"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/onceward/onceward/internal/shop"
	"github.com/onceward/onceward/tools"
)

// The control: the same request, from a plain activity with default retries.

const plainQueue = "plain"

func plainWorkflow(ctx workflow.Context, order string) error {
	var approved bool
	if workflow.GetSignalChannel(ctx, "approval").Receive(ctx, &approved); !approved {
		return nil
	}
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{StartToCloseTimeout: tools.HeartbeatTimeout})
	return workflow.ExecuteActivity(ctx, "Refund", order).Get(ctx, nil)
}

func (r role) workPlain(ctx context.Context) error {
	c, err := r.connect(ctx)
	if err != nil {
		return err
	}
	tool, err := r.refundTool(false)
	if err != nil {
		return err
	}
	w := worker.New(c.Temporal(), plainQueue, worker.Options{StickyScheduleToStartTimeout: time.Second})
	w.RegisterWorkflow(plainWorkflow)
	w.RegisterActivityWithOptions(func(ctx context.Context, order string) error {
		r.reach(beforeClaim, order)
		defer r.reach(afterRecord, order)
		_, err := tool.Run(ctx, tools.Call{Key: order, Session: order, Arguments: fmt.Appendf(nil, `{"order":%s,"cents":%d}`, order, shop.Price)})
		return err
	}, activity.RegisterOptions{Name: "Refund"})
	if err := w.Start(); err != nil {
		return err
	}
	<-ctx.Done()
	w.Stop()
	return nil
}

func (h *harness) drivePlain(ctx context.Context, s *session) error {
	s.approved.Store(!s.deny)
	return persist(ctx, func() error {
		if !s.sent {
			options := client.StartWorkflowOptions{TaskQueue: plainQueue, WorkflowIDReusePolicy: enums.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE}
			_, err := h.client.Temporal().SignalWithStartWorkflow(ctx, s.order, "approval", !s.deny, options, plainWorkflow, s.order)
			if err != nil && !temporal.IsWorkflowExecutionAlreadyStartedError(err) {
				return err
			}
			s.sent = true
		}
		return h.client.Temporal().GetWorkflow(ctx, s.order, "").Get(ctx, nil)
	})
}
