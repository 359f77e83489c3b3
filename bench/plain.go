package main

import (
	"context"
	"encoding/json"
	"time"

	"github.com/google/uuid"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/models"
)

// The plain pattern: every model call and every tool is a regular activity, and the
// conversation is the model activity's input.

const plainQueue = "plain"

func plainSession(ctx workflow.Context, text string) error {
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{StartToCloseTimeout: time.Minute})
	conversation := []message.Message{message.New(message.User, text)}
	for {
		var reply message.Message
		if err := workflow.ExecuteActivity(ctx, plainModel, conversation).Get(ctx, &reply); err != nil || len(reply.Calls()) == 0 {
			return err
		}
		conversation = append(conversation, reply)
		var results []workflow.Future
		for _, call := range reply.Calls() {
			results = append(results, workflow.ExecuteActivity(ctx, plainTool, call))
		}
		for _, future := range results {
			var result message.Result
			if err := future.Get(ctx, &result); err != nil {
				return err
			}
			conversation = append(conversation, result.Message())
		}
	}
}

func plainModel(ctx context.Context, conversation []message.Message) (message.Message, error) {
	reply, err := think(ctx, models.Request{Messages: conversation})
	return message.Message{Role: message.Assistant, Parts: reply.Parts}, err
}

func plainTool(_ context.Context, call message.Call) (message.Result, error) {
	var j job
	err := json.Unmarshal(call.Arguments, &j)
	return message.Result{Tool: call.Tool, Status: message.Done, Output: jsonx.Must(noise(j.Bytes))}, err
}

// roundTrips runs n empty activities, one after another.
func roundTrips(ctx workflow.Context, n int) (err error) {
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{StartToCloseTimeout: time.Minute})
	for ; n > 0 && err == nil; n-- {
		err = workflow.ExecuteActivity(ctx, nothing).Get(ctx, nil)
	}
	return err
}

func nothing(context.Context) error { return nil }

// plain is a worker of the plain pattern, with eager activities and Onceward's pollers.
type plain struct {
	worker.Worker
	ctx      context.Context
	temporal client.Client
}

func startPlain(ctx context.Context, temporal client.Client) (*plain, error) {
	w := worker.New(temporal, plainQueue, worker.Options{
		MaxConcurrentWorkflowTaskPollers: 32, MaxConcurrentActivityTaskPollers: 4, DeadlockDetectionTimeout: time.Minute,
	})
	w.RegisterWorkflow(plainSession)
	w.RegisterWorkflow(roundTrips)
	w.RegisterActivity(plainModel)
	w.RegisterActivity(plainTool)
	w.RegisterActivity(nothing)
	return &plain{w, ctx, temporal}, w.Start()
}

func (p *plain) execute(workflow, input any) (string, error) {
	run, err := p.temporal.ExecuteWorkflow(p.ctx, client.StartWorkflowOptions{ID: uuid.NewString(), TaskQueue: plainQueue}, workflow, input)
	if err != nil {
		return "", err
	}
	return run.GetID(), run.Get(p.ctx, nil)
}

func (p *plain) finish(j job) (string, error) { return p.execute(plainSession, j.message().Text) }
