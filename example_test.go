package onceward_test

import (
	"context"
	"fmt"
	"log"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/embedded"
	"github.com/onceward/onceward/models/openaicompat"
	"github.com/onceward/onceward/tools"
)

type Refund struct {
	Order int64 `json:"order"`
	Cents int64 `json:"cents"`
}

// payBack stands for the application's own call of its payment provider.
func payBack(context.Context, string, Refund) (reference string, err error) { return "re_1", nil }

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	ctx := context.Background()

	refund := tools.New("refund", "Refund an order.", tools.Irreversible,
		func(ctx context.Context, call tools.Call, in Refund) (tools.Result[string], error) {
			reference, err := payBack(ctx, call.Key, in)
			return tools.Respond(reference), err
		}).WithApproval(approval.Policy{When: approval.Expr("args.cents > 2000")})

	client, err := onceward.Connect(ctx, onceward.Config{Embed: embedded.Start})
	check(err)
	defer client.Close()
	worker, err := client.StartWorker(ctx, &onceward.Agent{
		Name:  "support",
		Model: openaicompat.Model{Name: "qwen3", BaseURL: "http://localhost:11434/v1"},
		Tools: []tools.Tool{refund},
	}, onceward.WorkerOptions{})
	check(err)
	defer worker.Stop()

	session, err := client.Run(ctx, onceward.Message{Agent: "support", Text: "Refund order 1042: 50.00."})
	check(err)
	for _, ask := range session.Pending { // Now, or days later from another process.
		_, err = client.Decide(ctx, approval.Approve(ask.ID))
		check(err)
	}
	session, err = client.Wait(ctx, session.ID)
	check(err)
	fmt.Println(session.Status, session.Text)
}
