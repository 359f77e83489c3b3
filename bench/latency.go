package main

import (
	"context"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/models"
	"github.com/onceward/onceward/models/scripted"
	"github.com/onceward/onceward/tools"
)

var gatedJob = job{Steps: 1, Nth: 1, Write: "gated"}

// decision times an approval, from the call of Decide to the start of its tool.
func (b *bench) decision() error {
	const n = 41
	started := make(chan time.Time, 1)
	return b.withWorkers(func() { started <- time.Now() }, func(p *plain) error {
		var ours, bare []float64
		for range n {
			s, err := b.client.Run(b.ctx, gatedJob.message())
			if err != nil {
				return err
			}
			time.Sleep(20 * time.Millisecond)
			sent := time.Now()
			if _, err := b.client.Decide(b.ctx, approval.Approve(s.Pending[0].ID)); err != nil {
				return err
			}
			ours = append(ours, millis((<-started).Sub(sent)))
			if _, err := b.client.Wait(b.ctx, s.ID); err != nil {
				return err
			}
			took, err := timed(func() error {
				_, err := p.execute(roundTrips, 20)
				return err
			})
			if err != nil {
				return err
			}
			bare = append(bare, millis(took)/20)
		}
		b.report("decision_to_tool_ms", median(ours))
		b.report("bare_round_trip_ms", median(bare))
		b.report("decision_round_trips", median(ours)/median(bare))
		return nil
	})
}

// cancel reports the longest that a model call or a tool took to learn of a cancel.
func (b *bench) cancel() error {
	entered, stopped := make(chan struct{}, 1), make(chan struct{}, 1)
	hang := func(ctx context.Context) error {
		entered <- struct{}{}
		<-ctx.Done()
		stopped <- struct{}{}
		return ctx.Err()
	}
	worker, err := b.client.StartWorker(b.ctx, &onceward.Agent{
		Name: agentName,
		Model: models.Func(func(ctx context.Context, request models.Request) (models.Reply, error) {
			if request.Messages[0].Text() == "stream" {
				return models.Reply{}, hang(ctx)
			}
			return scripted.Call("slow", "{}")(request)
		}),
		Tools: []tools.Tool{tools.New("slow", "", tools.ReadOnly, func(ctx context.Context, _ tools.Call, _ struct{}) (tools.Result[int], error) {
			return tools.Respond(0), hang(ctx)
		})},
	}, onceward.WorkerOptions{})
	if err != nil {
		return err
	}
	defer worker.Stop()
	for _, what := range []string{"stream", "tool"} {
		var longest time.Duration
		for i := range 5 {
			cursor, err := b.client.Send(b.ctx, onceward.Message{Agent: agentName, Text: what})
			if err != nil {
				return err
			}
			<-entered
			time.Sleep(time.Duration(i) * 270 * time.Millisecond)
			began := time.Now()
			if _, err := b.client.Cancel(b.ctx, cursor.Session); err != nil {
				return err
			}
			<-stopped
			longest = max(longest, time.Since(began))
		}
		b.report("cancel_"+what+"_longest_ms", millis(longest))
	}
	return nil
}
