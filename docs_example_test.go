package onceward_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/middleware"
	"github.com/onceward/onceward/models"
	"github.com/onceward/onceward/models/anthropic"
	"github.com/onceward/onceward/models/openai"
	"github.com/onceward/onceward/models/scripted"
	"github.com/onceward/onceward/oncewardtest"
	"github.com/onceward/onceward/store"
	"github.com/onceward/onceward/tools"
	"github.com/onceward/onceward/tools/mcptool"
	"github.com/onceward/onceward/tools/operation"
)

// The manual's Go samples. A test checks that each stands, word for word, in code that compiles.

type Receipt struct {
	ID string `json:"id"`
}

var errDeclined, errNoSuchRefund = errors.New("declined"), errors.New("no such refund")

// bank stands for the application's client of its payment provider.
var bank struct {
	Refund   func(ctx context.Context, key string, in Refund) (Receipt, error)
	Find     func(ctx context.Context, key string) (Receipt, error)
	Describe func(ctx context.Context, order int64) (string, error)
}

func Example_tool() {
	refund := tools.New("refund", "Refund an order.", tools.Irreversible,
		func(ctx context.Context, call tools.Call, in Refund) (tools.Result[Receipt], error) {
			receipt, err := bank.Refund(ctx, call.Key, in)
			if errors.Is(err, errDeclined) {
				err = tools.Refuse(err) // It is certain that no money moved.
			}
			return tools.Respond(receipt), err
		})

	refund.WithReconciler(30*time.Second, func(ctx context.Context, call tools.Call, _ Refund) (tools.Finding[Receipt], error) {
		receipt, err := bank.Find(ctx, call.Key)
		if errors.Is(err, errNoSuchRefund) {
			return tools.NotApplied[Receipt](), nil
		}
		return tools.Applied(receipt), err // With an error, it cannot tell.
	})

	refund.WithUndo("void_refund", func(_ Refund, receipt Receipt) any { return receipt })

	refund.WithApproval(approval.Policy{
		Approvers:        []string{"group:support"},
		ExcludeRequester: true,
		Tiers:            []approval.Tier{{When: approval.Expr("args.cents > 100000"), Approvers: []string{"group:finance"}, Quorum: 2}},
	}).WithPreview(func(ctx context.Context, _ tools.Call, in Refund) (string, error) {
		return bank.Describe(ctx, in.Order)
	})
}

func Example_question() {
	ship := func(_ context.Context, call tools.Call, _ struct{}) (tools.Result[string], error) {
		if len(call.Answers) == 0 {
			return tools.Ask[string](tools.Question{
				Prompt: "By air or by sea?", Schema: json.RawMessage(`{"enum": ["air", "sea"]}`), Untouched: true,
			}), nil
		}
		return tools.Respond("shipped by " + string(call.Answers[0])), nil
	}
	tools.New("ship", "Ship the order.", tools.Irreversible, ship)
}

func Example_operation() {
	agent := new(onceward.Agent)
	payout := operation.Wait[Refund]("payout", "Pay a seller.",
		operation.Workflow{Type: "PayoutWorkflow", TaskQueue: "payments"},
		func(result Receipt) string { return result.ID })
	agent.Tools = append(agent.Tools, payout)

	cards := middleware.Redaction{regexp.MustCompile(`\b\d{13,19}\b`)}
	agent.ModelMiddleware = append(agent.ModelMiddleware, cards.Model)
	agent.ToolMiddleware = append(agent.ToolMiddleware, cards.Tool, middleware.NewRateLimit(10, time.Second, "payout").Tool)
}

func Example_state() {
	const basket tools.State[[]string] = "basket"
	add := func(_ context.Context, call tools.Call, in struct{ Item string }) (tools.Result[string], error) {
		if err := basket.Update(call, func(items *[]string) { *items = append(*items, in.Item) }); err != nil {
			return tools.Result[string]{}, err
		}
		return tools.Respond("added"), call.Workspace.Save("last-item.txt", "text/plain", []byte(in.Item))
	}
	tools.New("add", "Add an item.", tools.Idempotent, add)
}

func Example_follow() {
	ctx, client := context.Background(), new(onceward.Client)
	cursor, err := client.Send(ctx, onceward.Message{Agent: "support", Session: "ticket-7", Text: "Where is my order?"})
	check(err)
	session, err := client.Follow(ctx, cursor, func(e onceward.Event) {
		if e.Kind == store.EventText {
			fmt.Print(e.Text)
		}
	})
	check(err)
	fmt.Println(session.Status)
}

func supportAgent() *onceward.Agent {
	return &onceward.Agent{Name: "support", Tools: []tools.Tool{tools.New("refund", "", tools.Irreversible,
		func(context.Context, tools.Call, Refund) (tools.Result[Receipt], error) {
			return tools.Respond(Receipt{"re_1"}), nil
		})}}
}

func TestARefundNobodyApprovesExpires(t *testing.T) {
	agent := supportAgent()
	agent.Model = scripted.New(scripted.Call("refund", Refund{Order: 1042, Cents: 5000}), scripted.Say("Sorry."))
	h := oncewardtest.New(t, agent)
	h.Send("Refund order 1042")
	if call := h.Skip(8 * 24 * time.Hour).Calls[0]; call.Status != message.NotRun {
		t.Fatalf("the refund is %s", call.Status)
	}
}

func Example_fallback() {
	agent := new(onceward.Agent)
	agent.Model = models.Fallback(
		anthropic.Model{Name: "claude-sonnet-4-5", ReasoningTokens: 4000},
		openai.Model{Name: "gpt-5", Reasoning: "low"},
	)
}

func Example_mcp() {
	serve := func(ctx context.Context, agent *onceward.Agent) error {
		files, err := mcptool.Connect(ctx, mcptool.Server{
			Name: "files", Command: "mcp-server-filesystem", Args: []string{"./notes"},
			Tools: map[string]mcptool.Settings{"read_text_file": {Effect: tools.ReadOnly}},
		})
		if err != nil {
			return err
		}
		defer files.Close()
		agent.Tools = append(agent.Tools, files.Tools()...)
		_, err = agent.Check()
		return err
	}
	check(serve(context.Background(), new(onceward.Agent)))
}
