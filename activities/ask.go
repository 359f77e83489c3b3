package activities

import (
	"context"
	"fmt"
	"strings"

	"go.temporal.io/sdk/activity"
	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/internal/catalog"
	"github.com/onceward/onceward/internal/ledger"
	"github.com/onceward/onceward/internal/text"
	"github.com/onceward/onceward/internal/wire"
	"github.com/onceward/onceward/tools"
)

const parallelPreviews = 8

// ask opens the approvals of several calls in one transaction, so that a client
// that sees one of them sees all.
func (a *Activities) ask(ctx context.Context, in wire.Calls) (wire.Updates, error) {
	previews := make([]ledger.Preview, len(in.Keys))
	var takes []func() error
	err := a.view(ctx, in.Session, func(b *ledger.Book) {
		for i, key := range in.Keys {
			c := b.Call(key)
			tool, call := b.Agent.Tool(c.Tool), b.ToolCall(c)
			if tool != nil && tool.Preview != nil && tool.Queue == a.Queue && b.Progress(c).Next == wire.NextAsk {
				takes = append(takes, func() error {
					previews[i] = a.preview(ctx, tool, call)
					if err := previews[i].Err; err != nil && tools.Classify(err).Certainty != tools.Refused {
						return err
					}
					return nil
				})
			}
		}
	})
	if err != nil {
		return nil, err
	}
	var group errgroup.Group
	group.SetLimit(parallelPreviews)
	for _, take := range takes {
		group.Go(take)
	}
	if err := group.Wait(); err != nil {
		if disturbance := a.disturbed(ctx); disturbance != nil {
			return nil, disturbance
		}
		if attempt := int(activity.GetInfo(ctx).Attempt); attempt < tools.DefaultAttempts {
			return nil, retryAfter(tools.Backoff(attempt), toolError, "a preview failed: "+text.Cut(err.Error(), 2000))
		}
	}

	updates := wire.Updates{}
	err = a.update(ctx, in.Session, func(b *ledger.Book) error {
		for i, key := range in.Keys {
			c := b.Call(key)
			if b.Progress(c).Queue == a.Queue {
				b.Ask(c, previews[i])
			}
			updates[key] = b.Progress(c)
		}
		return nil
	})
	return updates, err
}

func (a *Activities) preview(ctx context.Context, tool *catalog.Tool, call tools.Call) ledger.Preview {
	preview, err := consult(ctx, a, lookupTimeout(tool.Limits), func(ctx context.Context) (string, error) {
		return tool.Preview(ctx, call)
	})
	if err == nil && len(preview) > maxPreview {
		// To cut it would leave the approval unbound to the rest.
		err = tools.Refuse(fmt.Errorf("it is over %d bytes", maxPreview))
	}
	return ledger.Preview{Taken: true, Text: strings.ToValidUTF8(preview, "\uFFFD"), Err: err}
}
