package activities

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"time"

	"go.temporal.io/sdk/activity"

	"github.com/onceward/onceward/internal/catalog"
	"github.com/onceward/onceward/internal/ledger"
	"github.com/onceward/onceward/internal/text"
	"github.com/onceward/onceward/internal/wire"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/store"
	"github.com/onceward/onceward/tools"
)

const (
	toolError = "ToolError"
	// A read that answers within quick runs inline next time, for at most inlineCap.
	quick     = 200 * time.Millisecond
	inlineCap = time.Second
)

// run is a call that is about to be attempted.
type run struct {
	wire.Attempt
	session    *store.Session
	middleware []tools.Middleware
	tool       *catalog.Tool
	call       tools.Call
	record     *store.Call
}

// runTool makes one attempt at a call, if the ledger allows one. Its input only
// names the call: the tool and the arguments come from the store.
func (a *Activities) runTool(ctx context.Context, in wire.Attempt) (wire.Progress, error) {
	r := run{Attempt: in}
	var free, needsPreview bool
	var progress wire.Progress
	err := a.view(ctx, in.Session, func(b *ledger.Book) {
		c := b.Call(in.Key)
		r.record, r.tool, r.call = c, b.Agent.Tool(c.Tool), b.ToolCall(c)
		r.session, r.middleware = b.Session, b.Agent.Middleware
		free, needsPreview, progress = b.Free(c), ledger.Runnable(c) && b.NeedsPreview(c), b.Progress(c)
	})
	switch {
	case err != nil:
		return progress, err
	case progress.Queue != a.Queue:
		// A deploy has moved the tool. While it is rolling out, workers may disagree on where to.
		progress.After = time.Second
		return progress, nil
	case free:
		return a.read(ctx, r)
	case activity.GetInfo(ctx).IsLocalActivity || progress.Next != wire.NextRun && r.record.Status != message.Running:
		return progress, nil
	}

	var preview ledger.Preview
	if needsPreview {
		preview = a.preview(ctx, r.tool, r.call)
	}
	if err := a.disturbed(ctx); err != nil || !a.beginWrite() {
		return progress, cmp.Or(err, unavailable(tools.ErrShutdown))
	}
	defer a.writes.Done()

	// The clock starts before the claim, so that a worker that freezes after its
	// claim and wakes past the timeout does not send.
	started := time.Now()
	var claimed bool
	progress, err = a.advance(ctx, in, func(b *ledger.Book, c *store.Call) {
		if c.Revision == r.record.Revision {
			claimed = b.Claim(c, preview, a.Worker)
			r.record = c
		}
	})
	switch {
	case err != nil || !claimed || r.record.Child != "":
		return progress, err
	case !r.record.Effect.Writes():
		return a.read(ctx, r)
	}
	return a.write(ctx, r, started)
}

// read runs a read. Inline, it has one short try; if that fails for a reason that
// may pass, the workflow goes on with a regular activity.
func (a *Activities) read(ctx context.Context, r run) (wire.Progress, error) {
	info, limits, started := activity.GetInfo(ctx), r.tool.WithDefaults(), time.Now()
	if info.IsLocalActivity {
		limits.Timeout = min(limits.Timeout, inlineCap)
	}
	finish := a.equip(ctx, &r)
	result, err := consult(ctx, a, limits.Timeout, func(ctx context.Context) (tools.Result[json.RawMessage], error) {
		return r.wrap(r.tool.Run)(ctx, r.call)
	})
	if _, panicked := errors.AsType[panicError](err); panicked {
		err = tools.Refuse(err)
	}
	outcome := finish(result, err)
	r.tool.Quick.Store(time.Since(started) < quick && (err == nil || outcome.Err.Certainty == tools.Refused))
	if disturbance := a.disturbed(ctx); err != nil && disturbance != nil {
		return wire.Progress{}, disturbance
	}

	last := !info.IsLocalActivity && int(info.Attempt) >= min(limits.MaxAttempts, r.record.Limits.WithDefaults().MaxAttempts)
	var taken bool
	progress, err := a.advance(ctx, r.Attempt, func(b *ledger.Book, c *store.Call) { taken = b.RecordRead(c, outcome, last) })
	if err == nil && !taken && !info.IsLocalActivity {
		delay := max(tools.Backoff(int(info.Attempt)), outcome.Err.RetryAfter)
		return progress, retryAfter(delay, toolError, text.Cut(outcome.Err.Error(), 2000))
	}
	if info.IsLocalActivity {
		progress.Input = text.Cut(string(r.call.Arguments), wire.MaxExcerpt)
	}
	return withOutput(progress, outcome.Response), err
}

// withOutput shows the start of a call's output in history.
func withOutput(p wire.Progress, r ledger.Response) wire.Progress {
	if p.Status == message.Done && p.Result == "" {
		p.Result = text.Cut(string(r.Output), wire.MaxExcerpt)
	}
	return p
}
