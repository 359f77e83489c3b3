package onceward

import (
	"cmp"
	"context"
	"iter"
	"time"

	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/store"
)

const (
	// inboxInterval is how soon Inbox notices a change.
	inboxInterval = 500 * time.Millisecond
	// deletionCheck is how soon Events notices that another process has deleted its session.
	deletionCheck = time.Minute
)

// Events yields the session's events that follow the given Seq, in order and once, and
// waits for more. It ends with an error: the context's, or ErrNotFound once the session
// is deleted. It reads only the store, and hardly at all while the session is idle.
func (c *Client) Events(ctx context.Context, session string, after int64) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		changed, stop := c.store.Watch(ctx, session)
		defer stop()
		for seen, incarnation := after, ""; ; {
			var events []*Event
			var current string
			err := c.view(ctx, session, func(tx *store.Tx, s *store.Session) { current, events = s.Incarnation, tx.Events(seen, eventPage) })
			// A new session of the same name counts its events from one again.
			if incarnation = cmp.Or(incarnation, current); err == nil && current != incarnation {
				err = errNoSession(session)
			}
			if err != nil {
				yield(Event{}, err)
				return
			}
			for _, event := range events {
				if seen = event.Seq; !yield(*event, nil) {
					return
				}
			}
			if len(events) < eventPage {
				select {
				case <-ctx.Done():
				case <-changed:
				case <-time.After(deletionCheck):
				}
			}
		}
	}
}

// Inbox yields a page of all that waits in the tenant, oldest first: at once, and then
// whenever it has changed. It ends with an error, such as the context's.
func (c *Client) Inbox(ctx context.Context, page Page) iter.Seq2[[]Interrupt, error] {
	return func(yield func([]Interrupt, error) bool) {
		c.repair(ctx, "")
		for shown := ""; ; {
			pending, err := store.Read(ctx, c.store, "", func(tx *store.Tx) []Interrupt { return values(tx.Inbox(Filter{Page: page})) })
			if err != nil {
				yield(nil, err)
				return
			}
			if digest := jsonx.Digest(pending); digest != shown {
				if shown = digest; !yield(pending, nil) {
					return
				}
			}
			select {
			case <-ctx.Done():
			case <-time.After(inboxInterval):
			}
		}
	}
}
