package onceward

import (
	"context"
	"iter"

	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/message"
)

// API is what an application or an approver does with sessions, over any transport.
// A [*Client] does it directly, and package gateway/remote through a gateway. The
// methods mean what Client's do, and their errors have the same kinds.
type API interface {
	Send(ctx context.Context, m Message) (Cursor, error)
	Undo(ctx context.Context, u Undo) (Cursor, error)
	Cancel(ctx context.Context, session string) (Cursor, error)
	CloseSession(ctx context.Context, session string) (Cursor, error)
	Fork(ctx context.Context, f Fork) (*Summary, error)
	Delete(ctx context.Context, session string) error

	Session(ctx context.Context, id string) (*Session, error)
	Summary(ctx context.Context, id string) (*Summary, error)
	Sessions(ctx context.Context, agent string, page Page) ([]Summary, error)
	Artifact(ctx context.Context, session, name string, version int) (*message.Media, error)
	Follow(ctx context.Context, from Cursor, onEvent func(Event)) (*Session, error)
	Events(ctx context.Context, session string, after int64) iter.Seq2[Event, error]

	Pending(ctx context.Context, filter Filter) ([]Interrupt, error)
	Interrupt(ctx context.Context, id string) (*Interrupt, error)
	Decide(ctx context.Context, d approval.Decision) (*Receipt, error)
}

var _ API = (*Client)(nil)
