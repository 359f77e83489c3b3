package onceward

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/onceward/onceward/internal/ledger"
	"github.com/onceward/onceward/internal/wire"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/models"
	"github.com/onceward/onceward/store"
	"github.com/onceward/onceward/tools"
)

// Status is where a session's turn stands.
type Status = wire.Status

// The statuses.
const (
	// Running: the turn is queued or under way.
	Running = wire.Running
	// Waiting: the turn can go no further without a person.
	Waiting   = wire.Waiting
	Done      = wire.Done
	Failed    = wire.Failed
	Cancelled = wire.Cancelled
)

// Summary is a session as of one of its turns: the open one or else the last,
// unless a Cursor names another.
type Summary struct {
	ID     string `json:"session"`
	Agent  string `json:"agent"`
	Status Status `json:"status"`
	Turn   string `json:"turn"`
	// Text is the model's last message, once the turn has ended. It is the
	// model's claim. What really happened is in Session.Calls.
	Text  string `json:"text"`
	Error string `json:"error,omitempty"`
	// Retry is set while the turn waits to call its model again.
	Retry *store.Retry `json:"retry,omitempty"`
	// Queued counts the messages that wait for their turn.
	Queued int `json:"queued,omitempty"`
	// Closing is set once the session takes no more messages, and Closed once its
	// unknown outcomes are resolved too.
	Closing   bool      `json:"closing,omitempty"`
	Closed    bool      `json:"closed,omitempty"`
	Source    string    `json:"source,omitempty"`
	CreatedAt time.Time `json:"created_at"`

	WorkflowID      string `json:"workflow_id"`
	TemporalAddress string `json:"temporal_address"`
	UIURL           string `json:"ui_url"`
}

// Session is a Summary with all that the session has done and waits for.
type Session struct {
	Summary
	// Pending lists the open interrupts. An unknown outcome stays here after its
	// turn has ended.
	Pending []Interrupt  `json:"pending"`
	Calls   []Call       `json:"calls"`
	Turns   []Turn       `json:"turns"`
	Usage   models.Usage `json:"usage"`
	// Cursor is where to follow the turn from, to see all that comes after this.
	Cursor Cursor `json:"cursor"`
}

// Turn is one message and what came of it.
type Turn struct {
	ID     string `json:"id"`
	Status Status `json:"status"`
	// Message is empty for an undo.
	Message   string       `json:"message"`
	Requester string       `json:"requester,omitempty"`
	Text      string       `json:"text"`
	Error     string       `json:"error,omitempty"`
	Steps     int          `json:"steps"`
	Usage     models.Usage `json:"usage"`
	StartedAt time.Time    `json:"started_at,omitzero"`
	EndedAt   time.Time    `json:"ended_at,omitzero"`
}

// Call is one tool call, as the ledger has it.
type Call struct {
	Key    string         `json:"key"`
	Turn   string         `json:"turn"`
	Tool   string         `json:"tool"`
	Effect tools.Effect   `json:"effect,omitempty"`
	Status message.Status `json:"status"`
	// Arguments is what ran, or will. Proposed is set if an approver edited it.
	Arguments json.RawMessage `json:"arguments"`
	Proposed  json.RawMessage `json:"proposed,omitempty"`
	Output    json.RawMessage `json:"output,omitempty"`
	Parts     []message.Part  `json:"parts,omitempty"`
	Note      string          `json:"note,omitempty"`
	// Attempts counts the times that a write was started.
	Attempts int `json:"attempts,omitempty"`
	// SettledBy is "reconciler" or "person" if the tool's own answer was lost.
	SettledBy string `json:"settled_by,omitempty"`
	// Interrupt is what the call waits for, if anything.
	Interrupt string `json:"interrupt,omitempty"`
	// Undoes is the key of the write that this one compensates.
	Undoes string `json:"undoes,omitempty"`
	// Abandoned is set if a workflow reset took the call off the transcript.
	Abandoned bool      `json:"abandoned,omitempty"`
	CreatedAt time.Time `json:"created_at"`
}

// Interrupt is a request for a person's decision.
type Interrupt = store.Interrupt

// Filter selects interrupts, and Page a part of a listing.
type (
	Filter = store.Filter
	Page   = store.Page
)

// Session returns a session as it stands. It needs no worker.
func (c *Client) Session(ctx context.Context, id string) (*Session, error) {
	c.repair(ctx, id)
	return c.session(ctx, Cursor{Session: id})
}

// Summary is the short form of Session. It reads only the store, and costs the same
// however long the session is.
func (c *Client) Summary(ctx context.Context, id string) (summary *Summary, err error) {
	err = c.view(ctx, id, func(tx *store.Tx, s *store.Session) { summary = new(c.summarize(tx, s, "")) })
	return summary, err
}

// Sessions lists sessions, newest first. An empty agent means all.
func (c *Client) Sessions(ctx context.Context, agent string, page Page) ([]Summary, error) {
	c.repair(ctx, "")
	return store.Read(ctx, c.store, "", func(tx *store.Tx) []Summary {
		summaries := []Summary{}
		for _, s := range tx.Sessions(agent, page) {
			tx.In(s.ID, func() { summaries = append(summaries, c.summarize(tx, s, "")) })
		}
		return summaries
	})
}

// Pending lists what waits for a person, oldest first. It needs no worker.
func (c *Client) Pending(ctx context.Context, filter Filter) (pending []Interrupt, err error) {
	c.repair(ctx, filter.Session)
	err = c.store.View(ctx, filter.Session, func(tx *store.Tx) error {
		if filter.Session != "" && tx.Session() == nil {
			return errNoSession(filter.Session)
		}
		pending = values(tx.Inbox(filter))
		return nil
	})
	return pending, err
}

// Transcript returns the session's messages, as its model last saw them.
func (c *Client) Transcript(ctx context.Context, id string) (messages []message.Message, err error) {
	err = c.view(ctx, id, func(tx *store.Tx, s *store.Session) {
		for entry := range tx.Walk(s, s.Head) {
			messages = append(messages, entry.Message)
		}
	})
	slices.Reverse(messages)
	return messages, err
}

// view reads a session that must exist.
func (c *Client) view(ctx context.Context, id string, read func(*store.Tx, *store.Session)) error {
	return c.store.View(ctx, id, func(tx *store.Tx) error {
		s := tx.Session()
		if s == nil {
			return errNoSession(id)
		}
		read(tx, s)
		return nil
	})
}

func (c *Client) session(ctx context.Context, at Cursor) (session *Session, err error) {
	err = c.view(ctx, at.Session, func(tx *store.Tx, s *store.Session) {
		session = &Session{
			Summary: c.summarize(tx, s, at.Turn), Pending: values(tx.Inbox(Filter{Session: s.ID})),
			Calls: []Call{}, Turns: []Turn{}, Cursor: Cursor{Session: s.ID, Turn: at.Turn, After: tx.LastEvent()},
		}
		for _, call := range tx.Calls() {
			result := ledger.Result(tx, s, call)
			session.Calls = append(session.Calls, Call{
				Key: call.Key, Turn: call.Turn, Tool: call.Tool, Effect: call.Effect, Status: call.Status,
				Arguments: call.Arguments, Proposed: call.Proposed, Output: result.Output, Parts: result.Parts, Note: call.Note,
				Attempts: len(call.Attempts), SettledBy: call.SettledBy, Interrupt: call.Interrupt,
				Undoes: call.Undoes, Abandoned: call.Abandoned, CreatedAt: call.CreatedAt,
			})
		}
		for _, turn := range tx.Turns() {
			session.Usage = session.Usage.Plus(turn.Usage)
			session.Turns = append(session.Turns, Turn{
				ID: turn.ID, Status: turn.Status, Message: blobText(tx, s, turn.Content), Requester: turn.Requester,
				Text: blobText(tx, s, turn.Answer), Error: turn.Error, Steps: turn.Steps, Usage: turn.Usage,
				StartedAt: turn.StartedAt, EndedAt: turn.EndedAt,
			})
		}
	})
	return session, err
}

func (c *Client) summarize(tx *store.Tx, s *store.Session, turnID string) Summary {
	summary := Summary{
		ID: s.ID, Agent: s.Agent, Status: Done, Closing: s.Closing, Closed: s.Closed, Source: s.Source, CreatedAt: s.CreatedAt,
		WorkflowID: workflowID(s), UIURL: c.workflowURL(workflowID(s)),
	}
	summary.TemporalAddress, _ = c.Addresses()
	current := currentTurn(tx)
	turn := current
	if turnID != "" {
		turn = tx.Turn(turnID)
	}
	if turn == nil {
		return summary
	}
	summary.Turn, summary.Status, summary.Text, summary.Error = turn.ID, turn.Status, blobText(tx, s, turn.Answer), turn.Error
	for _, other := range tx.OpenTurns() {
		if other.ID != current.ID {
			summary.Queued++
		}
	}
	// A queued turn runs or waits as the turn ahead of it does.
	if turn.Open() {
		summary.Status, summary.Retry = Running, current.Retry
		if ledger.Blocked(tx.NotableCalls(), current.ID) {
			summary.Status = Waiting
		}
	}
	return summary
}

// currentTurn returns the running turn, else the next queued, else the last.
func currentTurn(tx *store.Tx) *store.Turn {
	open := tx.OpenTurns()
	if len(open) == 0 {
		return tx.LastTurn()
	}
	return open[max(0, slices.IndexFunc(open, func(t *store.Turn) bool { return t.Status == wire.Running }))]
}

func blobText(tx *store.Tx, s *store.Session, blob string) string {
	if blob != "" {
		if m := store.Blob[message.Message](tx, s, blob); m != nil {
			return m.Text()
		}
	}
	return ""
}
