// Command refund is an agent in Go, with typed tools. It looks an order up, waits
// for approval, asks where the money should go, and refunds once.
//
//	go run ./examples/refund
//
// It uses the embedded Temporal, or the one that TEMPORAL_ADDRESS names. So that it
// runs anywhere, its model is scripted and it plays the approver itself.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"sync"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/embedded"
	"github.com/onceward/onceward/models/scripted"
	"github.com/onceward/onceward/tools"
)

type lookup struct {
	Order int64 `json:"order" jsonschema:"The order's number."`
}

type order struct {
	Order int64 `json:"order"`
	Paid  int64 `json:"paid_cents"`
}

type refund struct {
	Order int64 `json:"order"`
	Cents int64 `json:"cents"`
}

type receipt struct {
	Cents int64  `json:"cents"`
	To    string `json:"to"`
}

// bank stands in for a payment provider. It files each payment under a reference.
type bank struct {
	mu       sync.Mutex
	payments map[string]receipt
}

func findOrder(_ context.Context, _ tools.Call, in lookup) (tools.Result[order], error) {
	if in.Order != 1042 {
		return tools.Result[order]{}, tools.Refuse(errors.New("no such order"))
	}
	return tools.Respond(order{Order: in.Order, Paid: 5000}), nil
}

func (b *bank) refund(_ context.Context, call tools.Call, in refund) (tools.Result[receipt], error) {
	if len(call.Answers) == 0 {
		return tools.Ask[receipt](tools.Question{
			Prompt:    "The card has expired. Where should the money go?",
			Schema:    json.RawMessage(`{"enum": ["voucher", "transfer"]}`),
			Untouched: true,
		}), nil
	}
	paid := receipt{Cents: in.Cents}
	if err := json.Unmarshal(call.Answers[0], &paid.To); err != nil {
		return tools.Result[receipt]{}, tools.Refuse(err)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.payments[call.Key] = paid
	return tools.Respond(paid).WithMetadata(map[string]any{"bank_reference": call.Key}), nil
}

func (b *bank) find(_ context.Context, call tools.Call, _ refund) (tools.Finding[receipt], error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if paid, ok := b.payments[call.Key]; ok {
		return tools.Applied(paid), nil
	}
	return tools.NotApplied[receipt](), nil
}

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	// The example keeps its session and its key out of your own store.
	if err := os.Unsetenv("ONCEWARD_STORE"); err != nil {
		return err
	}
	home, err := os.MkdirTemp("", "onceward-example-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(home)
	client, err := onceward.Connect(ctx, onceward.Config{Home: home, Embed: embedded.Start})
	if err != nil {
		return err
	}
	defer client.Close()
	lead, err := client.NewKey(ctx, approval.Person{Name: "team-lead"})
	if err != nil {
		return err
	}

	payments := &bank{payments: map[string]receipt{}}
	agent := &onceward.Agent{
		Name:      "refund-example",
		Approvers: []string{"team-lead"},
		// For a real model: openaicompat.Model{Name: "qwen3", BaseURL: "http://localhost:11434/v1"}.
		Model: scripted.New(scripted.Call("find_order", lookup{1042}), scripted.Call("refund", refund{1042, 5000}), scripted.Echo()),
		Tools: []tools.Tool{
			tools.New("find_order", "Look an order up.", tools.ReadOnly, findOrder),
			tools.New("refund", "Refund an order.", tools.Irreversible, payments.refund).
				WithApproval(approval.Policy{When: approval.Expr("args.cents > 2000")}).
				WithReconciler(10*time.Second, payments.find),
		},
	}
	worker, err := client.StartWorker(ctx, agent, onceward.WorkerOptions{})
	if err != nil {
		return err
	}
	defer worker.Stop()

	session, err := client.Run(ctx, onceward.Message{Agent: agent.Name, Text: "Refund order 1042."})
	for err == nil && session.Status == onceward.Waiting {
		if err = decide(ctx, client.As(lead), session.Pending[0]); err == nil {
			session, err = client.Wait(ctx, session.ID)
		}
	}
	if err != nil {
		return err
	}
	fmt.Printf("%s: %s\npayments: %d\n", session.Status, session.Text, len(payments.payments))
	return nil
}

func decide(ctx context.Context, client *onceward.Client, ask onceward.Interrupt) error {
	decision := approval.Approve(ask.ID)
	if ask.Kind == approval.KindQuestion {
		decision = approval.Restart(ask.ID, json.RawMessage(`"voucher"`))
	}
	fmt.Printf("%s of %s %s: %s\n", ask.Kind, ask.Tool, ask.Arguments, decision.Action)
	verdict, err := client.Decide(ctx, decision)
	if err == nil && !verdict.Accepted {
		return errors.New(verdict.Reason)
	}
	return err
}
