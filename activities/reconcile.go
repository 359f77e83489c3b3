package activities

import (
	"context"
	"encoding/json"
	"time"

	"github.com/onceward/onceward/internal/catalog"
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
	var tool *catalog.Tool
	var middleware []tools.Middleware
	progress, err := a.advance(ctx, in, func(b *ledger.Book, c *store.Call) {
		reconciler, call, record, tool = b.Review(c, in.Failure), b.ToolCall(c), c, b.Agent.Tool(c.Tool)
		middleware = b.Agent.Middleware
	})
	if err != nil || reconciler == nil || tool.Queue != a.Queue {
		return progress, err
	}

	lookup := ledger.Lookup{Attempts: len(record.Attempts), StartedAt: a.Now(), Settle: reconciler.Settle}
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
		if found.Verdict == tools.VerdictApplied {
			// Middleware sees a recovered result as it would have seen the tool's own.
			r := run{tool: tool, call: call, middleware: middleware}
			result, _ := a.mediate(ctx, r, func(context.Context) (tools.Result[json.RawMessage], error) { return tools.Respond(found.Output), nil }, true)
			lookup.Response = vet(tool, result, nil).Response
		}
	}
	progress, err = a.advance(ctx, in, func(b *ledger.Book, c *store.Call) { b.Reconcile(c, lookup) })
	return withOutput(progress, lookup.Response), err
}

// lookupTimeout bounds a reconciler's lookup or a preview.
func lookupTimeout(limits tools.Limits) time.Duration {
	return min(limits.WithDefaults().Timeout, time.Minute)
}
