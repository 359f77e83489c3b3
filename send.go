package onceward

import (
	"cmp"
	"context"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/internal/ledger"
	"github.com/onceward/onceward/internal/text"
	"github.com/onceward/onceward/internal/wire"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/store"
)

// MaxMessage is the size of one message.
const MaxMessage = 32 << 20

const maxID = 128

// Message is what a person says to a session.
type Message struct {
	// Session names the session, which is created if it is new. Empty means a new
	// session with a random ID.
	Session string `json:"session,omitempty"`
	// Agent is required for a new session. Otherwise it must match, if it is set.
	Agent string `json:"agent,omitempty"`
	Text  string `json:"text"`
	// RequestID makes a repeated Send harmless: a session handles an ID once.
	// Empty means a random one.
	RequestID string `json:"request_id,omitempty"`
	// Source notes where the agent's definition is, for Session.Source.
	Source string `json:"-"`
}

// Send starts a turn, or queues it behind the open one. When Send returns, the
// message is durable, with no worker running too. It is never taken for a decision.
func (c *Client) Send(ctx context.Context, m Message) (Cursor, error) {
	switch {
	case strings.TrimSpace(m.Text) == "":
		return Cursor{}, errorf(ErrInvalid, "the message is empty")
	case len(m.Text) > MaxMessage:
		return Cursor{}, errorf(ErrInvalid, "the message has %d bytes, and the limit is %d", len(m.Text), MaxMessage)
	case !utf8.ValidString(m.Text):
		return Cursor{}, errorf(ErrInvalid, "the message is not UTF-8 text")
	}
	m.Session = cmp.Or(m.Session, "s-"+randomID()[:12])
	return c.request(ctx, m, func(tx *store.Tx, s *store.Session, turn *store.Turn, r *wire.Request) error {
		turn.Content = tx.PutBlob(s, message.New(message.User, m.Text))
		r.Content, r.Text = turn.Content, text.Cut(m.Text, wire.MaxExcerpt)
		return nil
	})
}

// Run is Send, then Follow.
func (c *Client) Run(ctx context.Context, m Message) (*Session, error) {
	cursor, err := c.Send(ctx, m)
	if err != nil {
		return nil, err
	}
	return c.Follow(ctx, cursor, nil)
}

// Undo selects writes to compensate. With neither Call nor Turn, it selects the
// latest turn that has a write that took effect and is not itself an undo.
type Undo struct {
	Session string `json:"session"`
	// Call is the key of one write.
	Call string `json:"call,omitempty"`
	// Turn is the ID of a turn, all of whose writes are undone.
	Turn string `json:"turn,omitempty"`
}

// Undo starts a turn that compensates writes, latest first. Each undo is an
// ordinary write, with its own approval. The turn stops at the first that does
// not take effect, and does not start unless every selected write declares one.
func (c *Client) Undo(ctx context.Context, u Undo) (Cursor, error) {
	return c.request(ctx, Message{Session: u.Session}, func(tx *store.Tx, _ *store.Session, turn *store.Turn, r *wire.Request) error {
		undo := &wire.Undo{Call: u.Call, Turn: u.Turn}
		switch {
		case u.Call != "" && u.Turn != "":
			return errorf(ErrInvalid, "name a call or a turn to undo, not both")
		case u.Call != "" && tx.Call(u.Call) == nil:
			return errorf(ErrNotFound, "session %q has no call with the key %q", u.Session, u.Call)
		case u.Turn != "" && tx.Turn(u.Turn) == nil:
			return errorf(ErrNotFound, "session %q has no turn %q", u.Session, u.Turn)
		case u.Call == "" && u.Turn == "":
			for _, call := range tx.Calls() {
				if call.Effect.Writes() && call.Undoes == "" && (call.Status == message.Done || call.Status == message.Unknown) {
					undo.Turn = call.Turn
				}
			}
			if undo.Turn == "" {
				return errorf(ErrConflict, "session %q has no write to undo", u.Session)
			}
		}
		turn.Undo, r.Undo = undo, undo
		return nil
	})
}

// request signs and delivers the request that fill describes.
func (c *Client) request(ctx context.Context, m Message, fill func(*store.Tx, *store.Session, *store.Turn, *wire.Request) error) (Cursor, error) {
	turn := &store.Turn{ID: cmp.Or(m.RequestID, randomID()[:16]), Status: wire.Queued}
	if err := cmp.Or(checkID("session ID", m.Session), checkID("request ID", turn.ID)); err != nil {
		return Cursor{}, err
	}
	cursor, request := Cursor{Session: m.Session, Turn: turn.ID}, wire.Request{ID: turn.ID}
	var s *store.Session
	var earlier *store.Turn
	err := c.store.Update(ctx, m.Session, func(tx *store.Tx) (err error) {
		if s, err = openSession(tx, m); err != nil {
			return err
		}
		if err := fill(tx, s, turn, &request); err != nil {
			return err
		}
		cursor.After, earlier = tx.LastEvent(), tx.Turn(turn.ID)
		switch {
		case earlier != nil && earlier.Content != turn.Content:
			return errorf(ErrConflict, "the request ID %q was used for another message", turn.ID)
		case earlier != nil:
		case s.Closing:
			return errClosed(s)
		case len(tx.OpenTurns()) > wire.MaxQueue:
			return errorf(ErrBusy, "session %q has %d messages waiting; try again later", s.ID, wire.MaxQueue)
		}
		return nil
	})
	if err != nil || earlier != nil {
		return cursor, err
	}
	if c.signer != nil {
		if request.Signature, err = c.signer.Sign(approval.ForRequest, ledger.RequestClaims(store.Tenant(ctx), s, turn)); err != nil {
			return cursor, err
		}
	}
	if err := c.signal(ctx, s, wire.SignalMessage, request); err != nil {
		return cursor, err
	}

	// The turn is noted after its signal, so the store never shows one that no
	// workflow will take.
	return cursor, c.store.Update(context.WithoutCancel(ctx), m.Session, func(tx *store.Tx) error {
		switch s := tx.Session(); {
		case s == nil || tx.Turn(turn.ID) != nil:
		case s.Closing:
			return errClosed(s)
		default:
			tx.PutTurn(turn)
		}
		return nil
	})
}

// openSession returns the message's session, and creates it if it is new.
func openSession(tx *store.Tx, m Message) (*store.Session, error) {
	s := tx.Session()
	switch {
	case s == nil && m.Agent == "":
		return nil, errNoSession(m.Session)
	case s == nil && !agentName.MatchString(m.Agent):
		return nil, errorf(ErrInvalid, "%q is not an agent name", m.Agent)
	case s == nil:
		incarnation := uuid.NewString()
		s = &store.Session{ID: m.Session, Agent: m.Agent, Incarnation: incarnation, Family: incarnation, CreatedAt: time.Now().UTC()}
	case m.Agent != "" && m.Agent != s.Agent:
		return nil, errorf(ErrConflict, "session %q belongs to the agent %s, not to %s", s.ID, s.Agent, m.Agent)
	case m.Source == "" || m.Source == s.Source:
		return s, nil
	}
	s.Source = m.Source
	tx.PutSession(s)
	return s, nil
}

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

func checkID(what, id string) error {
	if id == "" || len(id) > maxID || !utf8.ValidString(id) || strings.ContainsFunc(id, text.Hidden) || id != strings.TrimSpace(id) || id[0] == '-' {
		return errorf(ErrInvalid, "%q is not a %s: use 1 to %d bytes of visible text, with no dash first and no space at an end", text.Cut(id, maxID), what, maxID)
	}
	return nil
}

func randomID() string { return jsonx.Hash([]byte(uuid.NewString())) }

func errNoSession(id string) error { return errorf(ErrNotFound, "there is no session %q", id) }

func errClosed(s *store.Session) error {
	return errorf(ErrConflict, "session %q is closed; start a new one", s.ID)
}
