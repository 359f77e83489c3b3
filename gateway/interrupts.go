package gateway

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/gateway/internal/rest"
)

type (
	interruptsInput struct {
		Session string `query:"session" doc:"Only this session's, and its sub-agents'."`
		Agent   string `query:"agent"`
		Tool    string `query:"tool"`
		Kind    string `query:"kind" enum:"approval,question,unknown_outcome"`
		PageQuery
	}
	interruptInput struct {
		Interrupt string `path:"interrupt"`
	}
	decisionInput struct {
		Interrupt string `path:"interrupt"`
		Wait      int    `query:"wait_ms" minimum:"500" maximum:"60000" default:"10000" doc:"How long to wait for a worker's verdict."`
		Body      rest.Answer
	}
	verdictOutput struct {
		Status int
		Body   rest.Verdict
	}
)

func (g *Gateway) interruptRoutes() {
	handle(g, route{id: "listInterrupts", pattern: "GET /v1/interrupts", summary: "List what waits for a person, oldest first"}, g.listInterrupts)
	handle(g, route{id: "getInterrupt", pattern: "GET /v1/interrupts/{interrupt}", summary: "Read an interrupt, open or not"},
		func(ctx context.Context, _ *caller, in *interruptInput) (*body[*onceward.Interrupt], error) {
			return respond(g.client.Interrupt(ctx, in.Interrupt))
		})
	handle(g, route{
		id: "decide", pattern: "POST /v1/interrupts/{interrupt}/decision", summary: "Decide an interrupt", right: onceward.RightApprove,
		responses: map[string]*huma.Response{
			"202": describe[rest.Verdict](g, "application/json", "The decision is stored, and no worker has judged it yet."),
			"409": describe[rest.Problem](g, "application/problem+json", "The decision was refused. The receipt says why."),
		},
	}, func(ctx context.Context, who *caller, in *decisionInput) (*verdictOutput, error) {
		receipt, err := g.decide(ctx, who, in.Interrupt, in.Body, time.Duration(in.Wait)*time.Millisecond)
		if errors.Is(err, onceward.ErrNotJudged) {
			return &verdictOutput{http.StatusAccepted, rest.Verdict{Note: err.Error()}}, nil
		}
		return &verdictOutput{http.StatusOK, rest.Verdict{Receipt: receipt}}, err
	})
}

func (g *Gateway) listInterrupts(ctx context.Context, _ *caller, in *interruptsInput) (*body[rest.List[onceward.Interrupt]], error) {
	pending, err := g.client.Pending(ctx, onceward.Filter{Session: in.Session, Agent: in.Agent, Tool: in.Tool, Kind: approval.Kind(in.Kind), Page: in.probe()})
	return respond(pageOf(pending, in.Limit, interruptID), err)
}

func interruptID(i onceward.Interrupt) string { return i.ID }

// decide signs and sends the caller's decision. A refusal is a problem that holds the receipt.
func (g *Gateway) decide(ctx context.Context, who *caller, interrupt string, answer rest.Answer, wait time.Duration) (*onceward.Receipt, error) {
	if err := who.may(onceward.RightApprove); err != nil {
		return nil, err
	}
	client, err := g.actFor(ctx, who)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	receipt, err := client.Decide(ctx, approval.Decision{Interrupt: interrupt, Action: answer.Action, Payload: answer.Payload, Reason: answer.Reason})
	if err == nil && !receipt.Accepted {
		refusal := rest.NewProblem(http.StatusConflict, receipt.Reason)
		refusal.Receipt = receipt
		return nil, refusal
	}
	return receipt, err
}
