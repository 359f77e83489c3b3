package store

import (
	"math"
	"time"

	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/internal/wire"
	"github.com/onceward/onceward/models"
)

// Session is a conversation with one agent.
type Session struct {
	ID    string `json:"id"`
	Agent string `json:"agent"`
	// Host is the agent whose workers run the session: Agent, except for a sub-agent.
	Host        string `json:"host"`
	Incarnation string `json:"incarnation"`
	// Parent is the session that delegated to this one, and ForkOf the one that it
	// was forked from.
	Parent string `json:"parent,omitempty"`
	ForkOf string `json:"fork_of,omitempty"`
	// Family owns the transcript, which a session shares with its forks.
	Family string `json:"family"`
	// Salt is the family's secret, and goes into each ID that is a hash of content. IDs are
	// not encrypted, and without it they would confirm a guess at a message or an amount.
	Salt string `json:"salt,omitempty"`
	// Source is where the client found the agent, such as an agent file.
	Source    string    `json:"source,omitempty"`
	CreatedAt time.Time `json:"created_at"`
	// Closing is set when the session stops taking messages, and Closed when
	// its last unknown outcome is resolved.
	Closing bool `json:"closing,omitempty"`
	Closed  bool `json:"closed,omitempty"`

	Head string `json:"head,omitempty"`
	// Workspace is the blob of the state and the artifacts as of Head.
	Workspace string `json:"workspace,omitempty"`
	Turns     int    `json:"turns,omitempty"`
	Spent     Spent  `json:"spent,omitzero"`
	// Sending holds when each message was accepted that is not yet among the turns.
	Sending map[string]time.Time `json:"sending,omitempty"`
	// Requesters lists everyone who has written to the session, with "" for the
	// sender of any message whose signature did not hold.
	Requesters []string `json:"requesters,omitempty"`

	// Restored is set while the model is yet to be told that the store lost a part of the session.
	Restored bool `json:"restored,omitempty"`
	// Notifies is set if the agent had a webhook at the latest step.
	Notifies bool `json:"notifies,omitempty"`

	// Step identifies the step that last moved Head, and Plan is its outcome if
	// it has one, so that a repeated activity repeats nothing.
	Step string     `json:"step,omitempty"`
	Plan *wire.Plan `json:"plan,omitempty"`
	// Fence is when Temporal started the last activity that moved Head. An
	// activity that started before it is stale.
	Fence time.Time `json:"fence,omitzero"`
	// Streamed is how many bytes of the step's reply clients have been sent.
	Streamed int `json:"streamed,omitempty"`
}

// Spent is what a turn or a session has used.
type Spent struct {
	Steps int `json:"steps"`
	models.Usage
	// Seconds leaves out the time spent waiting for people.
	Seconds float64 `json:"seconds"`
}

// Plus returns the sum of two amounts.
func (s Spent) Plus(t Spent) Spent {
	return Spent{s.Steps + t.Steps, s.Usage.Plus(t.Usage), s.Seconds + t.Seconds}
}

// Session returns the transaction's session, or nil.
func (tx *Tx) Session() *Session {
	return one[Session](tx, `SELECT doc FROM sessions WHERE tenant = $1 AND session = $2`, tx.session)
}

// PutSession saves the transaction's session.
func (tx *Tx) PutSession(s *Session) {
	tx.exec(`INSERT INTO sessions (tenant, session, agent, family, created_at, doc) VALUES ($1, $2, $3, $4, $5, $6)
		ON CONFLICT (tenant, session) DO UPDATE SET doc = excluded.doc`,
		tx.session, s.Agent, s.Family, s.CreatedAt.UnixMicro(), tx.encode(s))
}

// Page selects a part of a listing.
type Page struct {
	// After is the ID of the last item of the page before. Empty means the start.
	After string
	// Limit is the most items to return. Zero means all.
	Limit int
}

func (p Page) limit() int {
	if p.Limit <= 0 || p.Limit > math.MaxInt32 {
		return math.MaxInt32
	}
	return p.Limit
}

// Sessions lists the tenant's sessions, newest first. An empty agent means all.
func (tx *Tx) Sessions(agent string, page Page) []*Session {
	before := int64(math.MaxInt64)
	if page.After != "" {
		before = tx.number(`SELECT created_at FROM sessions WHERE tenant = $1 AND session = $2`, page.After)
	}
	return all[Session](tx, `SELECT doc FROM sessions
		WHERE tenant = $1 AND (created_at, session) < ($2, $3) AND ($4 = '' OR agent = $4)
		ORDER BY created_at DESC, session DESC LIMIT $5 + 0`, before, page.After, agent, page.limit())
}

// Turn is one request to a session and what came of it.
type Turn struct {
	ID string `json:"id"`
	// Position orders the session's turns. PutTurn sets it if it is zero.
	Position int64 `json:"position"`
	// Number is the workflow's count of the turn. It is zero while it is queued.
	Number int         `json:"number,omitempty"`
	Status wire.Status `json:"status"`

	// Content is the blob of the message, and Undo is set in its place for an undo.
	Content   string     `json:"content,omitempty"`
	Undo      *wire.Undo `json:"undo,omitempty"`
	Signature string     `json:"signature,omitempty"`
	Requester string     `json:"requester,omitempty"`
	// Via is the gateway that signed For the requester, if one did.
	Via string           `json:"via,omitempty"`
	For *approval.Person `json:"for,omitempty"`

	// Answer is the blob of the model's last message, once the turn has ended.
	Answer string `json:"answer,omitempty"`
	Error  string `json:"error,omitempty"`
	Retry  *Retry `json:"retry,omitempty"`
	// Snapshot is the transcript's head at the turn's end. A turn whose workflow was
	// lost has none.
	Snapshot string `json:"snapshot,omitempty"`
	// Structured is set if Answer fits the agent's answer schema, and Misses counts
	// the answers that did not.
	Structured bool `json:"structured,omitempty"`
	Misses     int  `json:"misses,omitempty"`

	// Restored is set if the turn was open in a backup that the store was restored from.
	Restored bool `json:"restored,omitempty"`

	Spent Spent `json:"spent,omitzero"`
	// Clock is the time up to which Spent counts. It stands still while any of the
	// turn's interrupts is open, which Waits counts.
	Clock time.Time `json:"clock,omitzero"`
	Waits int       `json:"waits,omitempty"`
	// Denials lists, for each tool, the steps in which people refused it.
	Denials map[string][]int `json:"denials,omitempty"`

	StartedAt time.Time `json:"started_at,omitzero"`
	EndedAt   time.Time `json:"ended_at,omitzero"`
}

// Open reports whether the turn is queued or running.
func (t *Turn) Open() bool { return t.Status == wire.Queued || t.Status == wire.Running }

// Retry says why a turn waits to call its model again.
type Retry struct {
	Cause string `json:"cause"`
	// Attempt counts the attempts that have failed.
	Attempt int       `json:"attempt"`
	NextAt  time.Time `json:"next_at"`
}

const turnsOf = `SELECT doc FROM turns WHERE tenant = $1 AND session = $2 `

// Turn returns a turn, or nil.
func (tx *Tx) Turn(id string) *Turn { return one[Turn](tx, turnsOf+`AND id = $3`, tx.session, id) }

// Turns lists all turns, oldest first.
func (tx *Tx) Turns() []*Turn { return all[Turn](tx, turnsOf+`ORDER BY position`, tx.session) }

// OpenTurns lists the queued and running turns, oldest first.
func (tx *Tx) OpenTurns() []*Turn {
	return all[Turn](tx, turnsOf+`AND open = 1 ORDER BY position`, tx.session)
}

// LastTurn returns the newest turn, or nil.
func (tx *Tx) LastTurn() *Turn {
	return one[Turn](tx, turnsOf+`ORDER BY position DESC LIMIT 1`, tx.session)
}

// PutTurn saves a turn.
func (tx *Tx) PutTurn(t *Turn) {
	if t.Position == 0 {
		t.Position = 1 + tx.number(`SELECT COALESCE(MAX(position), 0) FROM turns WHERE tenant = $1 AND session = $2`, tx.session)
	}
	tx.exec(`INSERT INTO turns (tenant, session, id, position, open, doc) VALUES ($1, $2, $3, $4, $5, $6)
		ON CONFLICT (tenant, session, id) DO UPDATE SET position = excluded.position, open = excluded.open, doc = excluded.doc`,
		tx.session, t.ID, t.Position, flag(t.Open()), tx.encode(t))
}
