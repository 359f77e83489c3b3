package activities

import (
	"context"
	"encoding/json"
	"time"

	"github.com/onceward/onceward/internal/ledger"
	"github.com/onceward/onceward/internal/wire"
	"github.com/onceward/onceward/store"
	"github.com/onceward/onceward/tools"
)

// reconcile finds out what became of a call: from the ledger if that knows, else
// from the tool's reconciler. It sends no write.
func (a *Activities) reconcile(ctx context.Context, in wire.Attempt) (wire.Progress, error) {
	var reconciler *tools.Reconciler
	var call tools.Call
	var record *store.Call
	progress, err := a.advance(ctx, in, func(b *ledger.Book, c *store.Call) {
		reconciler, call, record = b.Review(c, in.Failure), b.ToolCall(c), c
	})
	if err != nil || reconciler == nil {
		return progress, err
	}

	tool := a.Agent.Tool(record.Tool)
	lookup := ledger.Lookup{Attempts: len(record.Attempts), StartedAt: time.Now(), Settle: reconciler.Settle}
	found, err := consult(ctx, a, lookupTimeout(tool.Limits), func(ctx context.Context) (tools.Finding[json.RawMessage], error) {
		return reconciler.Find(ctx, call)
	})
	if err != nil {
		if disturbance := a.disturbed(ctx); disturbance != nil {
			return progress, disturbance
		}
		lookup.Reason = err.Error()
	} else {
		lookup.Verdict, lookup.Reason = found.Verdict, found.Reason
		lookup.Response = vet(tool, tools.Respond(found.Output), nil).Response
	}
	progress, err = a.advance(ctx, in, func(b *ledger.Book, c *store.Call) { b.Reconcile(c, lookup) })
	return withOutput(progress, lookup.Response), err
}

// lookupTimeout bounds a reconciler's lookup or a preview.
func lookupTimeout(limits tools.Limits) time.Duration {
	return min(limits.WithDefaults().Timeout, time.Minute)
}
