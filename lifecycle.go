package onceward

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/onceward/onceward/internal/wire"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/store"
)

// Cancel cancels the session's open turn. A write that is running is allowed to
// report its outcome. The session stays usable, and queued messages stay queued.
func (c *Client) Cancel(ctx context.Context, session string) (Cursor, error) {
	s, cursor, err := c.openTurn(ctx, session)
	if err != nil {
		return cursor, err
	}
	if cursor.Turn == "" {
		return cursor, errorf(ErrConflict, "session %q has no open turn to cancel", session)
	}
	return cursor, c.signal(ctx, s, wire.SignalCancel, wire.TurnRef{Turn: cursor.Turn})
}

// CloseSession cancels the session's open and queued turns and takes no more. Its
// record is kept. It stays in the inbox until its unknown outcomes are resolved.
func (c *Client) CloseSession(ctx context.Context, session string) (Cursor, error) {
	s, cursor, err := c.openTurn(ctx, session)
	if cursor.Turn = ""; err != nil || s.Closed {
		return cursor, err
	}
	if err := c.signal(ctx, s, wire.SignalClose, nil); err != nil {
		return cursor, err
	}
	return cursor, c.store.Update(context.WithoutCancel(ctx), session, func(tx *store.Tx) error {
		if s := tx.Session(); s != nil {
			s.Closing = true
			tx.PutSession(s)
		}
		return nil
	})
}

// openTurn returns the session, and a cursor at its open turn if it has one.
func (c *Client) openTurn(ctx context.Context, session string) (s *store.Session, cursor Cursor, err error) {
	err = c.view(ctx, session, func(tx *store.Tx, found *store.Session) {
		s, cursor = found, Cursor{Session: session, After: tx.LastEvent()}
		if turn := currentTurn(tx); turn != nil && turn.Open() {
			cursor.Turn = turn.ID
		}
	})
	return s, cursor, err
}

// Fork says where to branch a session.
type Fork struct {
	Session string `json:"session"`
	// Turn is the turn at whose end the fork begins. Empty means the latest that has ended.
	Turn string `json:"turn,omitempty"`
	// As names the new session. Empty means a random ID.
	As string `json:"as,omitempty"`
}

// Fork makes a session that goes on from the end of another's turn, with its transcript,
// state and artifacts as of then. It copies nothing, and inherits no approval and no
// idempotency key. It is refused while a write that the fork could repeat is unknown.
func (c *Client) Fork(ctx context.Context, f Fork) (*Summary, error) {
	f.As = cmp.Or(f.As, newSessionID())
	if err := checkID("session ID", f.As); err != nil {
		return nil, err
	}
	err := c.store.Update(ctx, f.Session, func(tx *store.Tx) (err error) {
		s := tx.Session()
		if s == nil {
			return errNoSession(f.Session)
		}
		var from *store.Entry
		for _, turn := range slices.Backward(tx.Turns()) {
			if from == nil && turn.Snapshot != "" && (f.Turn == "" || turn.ID == f.Turn) {
				from = tx.Entry(s, turn.Snapshot)
			}
		}
		switch {
		case s.Parent != "":
			return errClosed(s)
		case from == nil:
			return errorf(ErrConflict, "session %q has no such turn that has ended, to fork from", s.ID)
		case hasUnknown(tx):
			return errorf(ErrConflict, "session %q has a write whose outcome is unknown, which a fork could repeat; resolve it first", s.ID)
		}
		tx.In(f.As, func() {
			if tx.Session() != nil {
				err = errorf(ErrConflict, "there is a session %q already", f.As)
				return
			}
			tx.PutSession(&store.Session{
				ID: f.As, Agent: s.Agent, Host: s.Host, Incarnation: uuid.NewString(), Family: s.Family, Salt: s.Salt, ForkOf: s.ID, Source: s.Source,
				CreatedAt: c.now().UTC(), Head: from.ID, Workspace: from.Workspace, Requesters: s.Requesters,
			})
		})
		return err
	})
	if err != nil {
		return nil, err
	}
	return c.Summary(ctx, f.As)
}

func hasUnknown(tx *store.Tx) bool {
	return slices.ContainsFunc(tx.NotableCalls(), func(c *store.Call) bool { return c.Status == message.Unknown })
}

// Delete removes a session and its sub-agents' from the store and from Temporal. What its
// forks share with it stays until they are deleted too. It needs no worker, and is
// refused while a turn is open or a write's outcome is unknown.
func (c *Client) Delete(ctx context.Context, session string) error {
	c.repair(ctx, session)
	if err := c.delete(ctx, session, time.Time{}); err != nil {
		return err
	}
	return c.store.Scrub(ctx)
}

func deletable(tx *store.Tx, s *store.Session) error {
	switch {
	case s.Parent != "":
		return errorf(ErrConflict, "session %q is a sub-agent's, and is deleted with %q", s.ID, s.Parent)
	case hasUnknown(tx):
		return errorf(ErrConflict, "session %q has a write whose outcome is unknown; resolve it first", s.ID)
	case len(tx.OpenTurns()) > 0:
		return errorf(ErrConflict, "session %q has an open turn; cancel it or close the session first", s.ID)
	}
	return nil
}

// delete spares a session that has been active since idleSince, unless that is zero.
func (c *Client) delete(ctx context.Context, session string, idleSince time.Time) error {
	var doomed []*store.Session
	err := c.store.Update(ctx, session, func(tx *store.Tx) error {
		s := tx.Session()
		if s == nil {
			return errNoSession(session)
		}
		if !idleSince.IsZero() && activeSince(tx, s, idleSince) {
			return errorf(ErrConflict, "session %q is in use", s.ID)
		}
		if err := deletable(tx, s); err != nil {
			return err
		}
		// From here on no turn can begin, so nothing is in flight when the records go.
		s.Closing, s.Closed, doomed = true, true, []*store.Session{s}
		tx.PutSession(s)
		for _, other := range tx.Family(s) {
			if slices.ContainsFunc(doomed, func(d *store.Session) bool { return d.ID == other.Parent }) {
				doomed = append(doomed, other)
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, s := range slices.Backward(doomed) {
		if err := c.deleteWorkflow(ctx, workflowID(s)); err != nil {
			return c.unreachable(err)
		}
		if err := c.store.Update(ctx, s.ID, func(tx *store.Tx) error {
			tx.DeleteSession(s)
			return nil
		}); err != nil {
			return err
		}
	}
	return nil
}
