package onceward

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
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

// MaxMessage is the size of one message's text and files together.
const MaxMessage = 32 << 20

const (
	maxID    = 128
	maxFiles = 100
)

// Message is what a person says to a session.
type Message struct {
	// Session names the session, which is created if it is new. Empty means a new
	// session with a random ID.
	Session string `json:"session,omitempty"`
	// Agent is required for a new session. Otherwise it must match, if it is set.
	Agent string `json:"agent,omitempty"`
	Text  string `json:"text"`
	// Files holds images and other files, as data or as URLs for the model to fetch.
	Files []message.Media `json:"files,omitempty"`
	// Interrupt cancels the turn that is open, if any, so that the message need not wait.
	Interrupt bool `json:"interrupt,omitempty"`
	// RequestID makes a repeated Send harmless: a session handles an ID once.
	// Empty means a random one.
	RequestID string `json:"request_id,omitempty"`
	// Source notes where the agent's definition is, for Session.Source.
	Source string `json:"-"`
}

// Send starts a turn, or queues it behind the open one. When Send returns, the
// message is durable, with no worker running too. It is never taken for a decision.
func (c *Client) Send(ctx context.Context, m Message) (Cursor, error) {
	content, err := m.content()
	if err != nil {
		return Cursor{}, errorf(ErrInvalid, "%w", err)
	}
	m.Session = cmp.Or(m.Session, newSessionID())
	return c.request(ctx, m, func(tx *store.Tx, s *store.Session, turn *store.Turn, r *wire.Request) error {
		turn.Content = tx.PutBlob(s, content)
		r.Content, r.Text, r.Supersede = turn.Content, text.Cut(m.Text, wire.MaxExcerpt), m.Interrupt
		return nil
	})
}

func (m Message) content() (message.Message, error) {
	content, size := message.Message{Role: message.User}, len(m.Text)
	if strings.TrimSpace(m.Text) != "" {
		content = message.New(message.User, m.Text)
	}
	for _, file := range m.Files {
		if err := file.Check(); err != nil {
			return content, err
		}
		size += len(file.Data) + len(file.URL)
		content.Parts = append(content.Parts, message.Part{Kind: message.KindMedia, Media: &file})
	}
	switch {
	case len(content.Parts) == 0:
		return content, errors.New("the message is empty")
	case size > MaxMessage || len(m.Files) > maxFiles:
		return content, fmt.Errorf("the message has %d bytes and %d files, and the limits are %d and %d", size, len(m.Files), MaxMessage, maxFiles)
	case !utf8.ValidString(m.Text):
		return content, errors.New("the message is not UTF-8 text")
	}
	return content, nil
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
	turn := &store.Turn{ID: cmp.Or(m.RequestID, randomID()[:16]), Status: wire.Queued, For: c.speaksFor}
	if err := cmp.Or(checkID("session ID", m.Session), checkID("request ID", turn.ID)); err != nil {
		return Cursor{}, err
	}
	cursor, request := Cursor{Session: m.Session, Turn: turn.ID}, wire.Request{ID: turn.ID, For: turn.For}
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
		default:
			return reserve(tx, s, turn.ID, c.now())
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
		s := tx.Session()
		if s == nil {
			return errNoSession(m.Session)
		}
		delete(s.Sending, turn.ID)
		switch tx.PutSession(s); {
		case tx.Turn(turn.ID) != nil:
		case s.Closing:
			return errClosed(s)
		default:
			tx.PutTurn(turn)
		}
		return nil
	})
}

// reserve holds a place in the session's queue while a message is on its way, so that
// racing senders cannot overfill it. The place of a sender that died comes free.
func reserve(tx *store.Tx, s *store.Session, id string, now time.Time) error {
	maps.DeleteFunc(s.Sending, func(_ string, at time.Time) bool { return now.Sub(at) > time.Minute })
	if len(tx.OpenTurns())+len(s.Sending) > wire.MaxQueue {
		return errorf(ErrBusy, "session %q has %d messages waiting; try again later", s.ID, wire.MaxQueue)
	}
	if s.Sending == nil {
		s.Sending = map[string]time.Time{}
	}
	s.Sending[id] = now
	tx.PutSession(s)
	return nil
}

// openSession returns the message's session, or makes it if it is new. The caller saves it.
func openSession(tx *store.Tx, m Message) (*store.Session, error) {
	s := tx.Session()
	switch {
	case s == nil && m.Agent == "":
		return nil, errNoSession(m.Session)
	case s == nil && !agentName.MatchString(m.Agent):
		return nil, errorf(ErrInvalid, "%q is not an agent name", m.Agent)
	case s == nil:
		incarnation := uuid.NewString()
		s = &store.Session{
			ID: m.Session, Agent: m.Agent, Host: m.Agent, Incarnation: incarnation, Family: incarnation, Salt: rand.Text(), CreatedAt: time.Now().UTC(),
		}
	case m.Agent != "" && m.Agent != s.Agent:
		return nil, errorf(ErrConflict, "session %q belongs to the agent %s, not to %s", s.ID, s.Agent, m.Agent)
	}
	s.Source = cmp.Or(m.Source, s.Source)
	return s, nil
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
	if s.Parent != "" {
		return errorf(ErrConflict, "session %q is a sub-agent's; write to %q", s.ID, s.Parent)
	}
	return errorf(ErrConflict, "session %q is closed; start a new one", s.ID)
}

func newSessionID() string { return "s-" + randomID()[:12] }
