package onceward

import (
	"context"
	"maps"
	"math"
	"slices"

	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/internal/ledger"
	"github.com/onceward/onceward/internal/wire"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/store"
)

// Session returns a session as it stands. It needs no worker.
func (c *Client) Session(ctx context.Context, id string) (*Session, error) {
	found := c.repair(ctx, id)
	s, err := c.session(ctx, Cursor{Session: id}, true)
	if err == nil {
		s.Paused = found.paused
	}
	return s, err
}

// At returns what Follow would if it did not wait: the session as of the cursor's turn.
func (c *Client) At(ctx context.Context, cursor Cursor) (*Session, error) {
	return c.session(ctx, cursor, false)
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
		switch {
		case filter.Session == "":
			pending = values(tx.Inbox(filter))
		case tx.Session() == nil:
			return errNoSession(filter.Session)
		default:
			pending = values(ledger.Inbox(tx, filter))
		}
		return nil
	})
	return pending, err
}

// Artifact returns a version of one of a session's artifacts, or with zero its latest.
func (c *Client) Artifact(ctx context.Context, session, name string, version int) (media *message.Media, err error) {
	err = c.view(ctx, session, func(tx *store.Tx, s *store.Session) {
		media = ledger.Workspace(tx, s, math.MaxInt).Media(tx, s, name, version)
	})
	if err == nil && media == nil {
		return nil, errorf(ErrNotFound, "session %q has no such artifact or version", session)
	}
	return media, err
}

// Transcript returns all of the session's messages, those that were summarized too.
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

// session reads what earlier turns said and returned only if whole is set.
func (c *Client) session(ctx context.Context, at Cursor, whole bool) (session *Session, err error) {
	err = c.view(ctx, at.Session, func(tx *store.Tx, s *store.Session) {
		session = &Session{
			Summary: c.summarize(tx, s, at.Turn), Pending: values(ledger.Inbox(tx, Filter{Session: s.ID})),
			Calls: []Call{}, Turns: []Turn{}, Cursor: Cursor{Session: s.ID, Turn: at.Turn, After: tx.LastEvent()},
		}
		workspace := ledger.Workspace(tx, s, math.MaxInt)
		session.State, session.Artifacts = workspace.State, []Artifact{}
		for _, name := range slices.Sorted(maps.Keys(workspace.Artifacts)) {
			session.Artifacts = append(session.Artifacts, workspace.Artifacts[name])
		}
		for _, call := range tx.Calls() {
			var result message.Result
			if whole || call.Turn == session.Turn {
				result = ledger.Result(tx, s, call)
			}
			session.Calls = append(session.Calls, Call{
				Key: call.Key, Turn: call.Turn, Tool: call.Tool, Effect: call.Effect, Status: call.Status,
				Arguments: call.Arguments, Proposed: call.Proposed, Output: result.Output, Parts: result.Parts, Note: call.Note,
				Attempts: len(call.Attempts), SettledBy: call.SettledBy, Interrupt: call.Interrupt,
				Child: call.Child, Undoes: call.Undoes, Abandoned: call.Abandoned, CreatedAt: call.CreatedAt,
			})
		}
		for _, turn := range tx.Turns() {
			if !whole && turn.ID != session.Turn {
				turn.Content, turn.Answer = "", ""
			}
			t := Turn{
				ID: turn.ID, Status: turn.Status, Requester: turn.Requester, Text: blobText(tx, s, turn.Answer), Error: turn.Error,
				Usage: turn.Spent, StartedAt: turn.StartedAt, EndedAt: turn.EndedAt,
			}
			if m := store.Blob[message.Message](tx, s, turn.Content); m != nil {
				t.Message = m.Text()
				for _, part := range m.Parts {
					if part.Media != nil {
						t.Files = append(t.Files, *part.Media)
					}
				}
			}
			session.Turns = append(session.Turns, t)
		}
	})
	return session, err
}

func (c *Client) summarize(tx *store.Tx, s *store.Session, turnID string) Summary {
	summary := Summary{
		ID: s.ID, Agent: s.Agent, Host: s.Host, Parent: s.Parent, ForkOf: s.ForkOf, Status: Done, Usage: s.Spent,
		Closing: s.Closing, Closed: s.Closed, Source: s.Source, CreatedAt: s.CreatedAt,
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
	if turn.Structured {
		summary.Answer = jsonx.OrText([]byte(summary.Text))
	}
	if current.Open() {
		summary.Usage = summary.Usage.Plus(current.Spent)
	}
	for _, other := range tx.OpenTurns() {
		if other.ID != current.ID {
			summary.Queued++
		}
	}
	// A queued turn runs or waits as the turn ahead of it does.
	if turn.Open() {
		summary.Status, summary.Retry = Running, current.Retry
		if ledger.Blocked(tx, current.ID) {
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
	if m := store.Blob[message.Message](tx, s, blob); m != nil {
		return m.Text()
	}
	return ""
}
