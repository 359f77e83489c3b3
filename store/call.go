package store

import (
	"encoding/json"
	"time"

	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/tools"
)

// Call is one row of the ledger: a call that a model or an undo proposed, and
// everything that has happened to it.
type Call struct {
	Key string `json:"key"`
	// Position orders the session's calls. PutCall sets it if it is zero.
	Position int64 `json:"position"`
	Revision int   `json:"revision"`

	Turn  string `json:"turn"`
	Step  int    `json:"step"`
	Stage int    `json:"stage,omitempty"`
	// Entry is the transcript entry that proposed the call. An undo has none,
	// and names the call that it compensates in Undoes.
	Entry  string `json:"entry,omitempty"`
	Undoes string `json:"undoes,omitempty"`

	// Child is the session of the sub-agent that the call was handed to.
	Child string `json:"child,omitempty"`

	Tool   string       `json:"tool"`
	Effect tools.Effect `json:"effect,omitempty"`
	Limits tools.Limits `json:"limits,omitzero"`
	// Arguments is what runs. If an approver edited it, Proposed is what the
	// model wrote.
	Arguments json.RawMessage `json:"arguments"`
	Proposed  json.RawMessage `json:"proposed,omitempty"`

	Status message.Status `json:"status"`
	Note   string         `json:"note,omitempty"`
	// Result is the blob of the tool message, once the call is settled.
	Result string `json:"result,omitempty"`
	// Changes is the blob of what the call changed in the workspace.
	Changes   string          `json:"changes,omitempty"`
	Metadata  json.RawMessage `json:"metadata,omitempty"`
	CreatedAt time.Time       `json:"created_at"`
	SettledAt time.Time       `json:"settled_at,omitzero"`
	// SettledBy is the evidence for the status, where that is not the tool's own
	// answer: "reconciler" or "person".
	SettledBy string `json:"settled_by,omitempty"`

	// Interrupt is the open interrupt, if any. Asked counts all so far.
	Interrupt string `json:"interrupt,omitempty"`
	Asked     int    `json:"asked,omitempty"`
	// Gated is set once approval has been asked for, and no later policy unsets it.
	Gated bool `json:"gated,omitempty"`
	// Unapproved is set while the call needs approvals that it does not have.
	Unapproved bool   `json:"unapproved,omitempty"`
	Votes      []Vote `json:"votes,omitempty"`
	// Held lists the earlier writes that the approvers were warned of.
	Held    []string          `json:"held,omitempty"`
	Answers []json.RawMessage `json:"answers,omitempty"`
	Memo    json.RawMessage   `json:"memo,omitempty"`

	Attempts []Attempt `json:"attempts,omitempty"`
	// Resent is the number of the attempt that a reconciler permitted, if any.
	Resent int `json:"resent,omitempty"`
	// Lookups counts the reconciler's runs since the last attempt, and Lookup
	// describes the latest.
	Lookups int    `json:"lookups,omitempty"`
	Lookup  string `json:"lookup,omitempty"`
	// DueAt is when the next attempt or lookup is due.
	DueAt time.Time `json:"due_at,omitzero"`

	// Stopped is set when the call may never be sent again.
	Stopped bool `json:"stopped,omitempty"`
	// Abandoned is set while a workflow reset has taken Entry off the transcript.
	Abandoned bool `json:"abandoned,omitempty"`
	// Withdrawn is set if the reset is also why the call is stopped.
	Withdrawn bool `json:"withdrawn,omitempty"`
	// Untold is set while the transcript does not show the call's status, and
	// Notice is the entry that last corrected it.
	Untold bool   `json:"untold,omitempty"`
	Notice string `json:"notice,omitempty"`
}

// Vote is an accepted approval. It is checked again whenever it is counted.
type Vote struct {
	Decision   approval.Decision `json:"decision"`
	ReceivedAt time.Time         `json:"received_at"`
}

// Attempt is one claim on a write. It is on disk before the tool starts.
type Attempt struct {
	Worker    string    `json:"worker"`
	StartedAt time.Time `json:"started_at"`
	// EndedAt is zero if the tool has not been seen to return. It may still send.
	EndedAt time.Time `json:"ended_at,omitzero"`
	Outcome Outcome   `json:"outcome,omitempty"`
	Error   string    `json:"error,omitempty"`
	// Cleared is set when a reconciler has shown that nothing was applied.
	Cleared bool `json:"cleared,omitempty"`
	// Approvals lists the decisions that the attempt ran under.
	Approvals []string `json:"approvals,omitempty"`
}

// Outcome is how an attempt ended: one of these, or a tools.Certainty.
type Outcome string

// The outcomes that are not errors.
const (
	Applied Outcome = "applied"
	// AskedUntouched and AskedTouched: the tool raised a question, before or
	// after it touched the outside.
	AskedUntouched Outcome = "asked"
	AskedTouched   Outcome = "asked_after_touching"
)

// notable reports whether each step must take the call into account.
func (c *Call) notable() bool {
	return !c.Status.Settled() || c.Untold || c.Abandoned && c.Effect.Writes() && c.Status == message.Done
}

const callsOf = `SELECT doc FROM calls WHERE tenant = $1 AND session = $2 `

// Call returns a call, or nil.
func (tx *Tx) Call(key string) *Call { return one[Call](tx, callsOf+`AND id = $3`, tx.session, key) }

// Calls lists all calls, oldest first.
func (tx *Tx) Calls() []*Call { return all[Call](tx, callsOf+`ORDER BY position`, tx.session) }

// NotableCalls lists, oldest first, the calls that are unsettled or untold, and
// the writes that took effect on an abandoned branch. Its cost does not grow
// with the session.
func (tx *Tx) NotableCalls() []*Call {
	return all[Call](tx, callsOf+`AND notable = 1 ORDER BY position`, tx.session)
}

// PutCall saves a call as its next revision.
func (tx *Tx) PutCall(c *Call) {
	if c.Position == 0 {
		c.Position = 1 + tx.number(`SELECT COALESCE(MAX(position), 0) FROM calls WHERE tenant = $1 AND session = $2`, tx.session)
	}
	c.Revision++
	tx.exec(`INSERT INTO calls (tenant, session, id, position, notable, doc) VALUES ($1, $2, $3, $4, $5, $6)
		ON CONFLICT (tenant, session, id) DO UPDATE SET position = excluded.position, notable = excluded.notable, doc = excluded.doc`,
		tx.session, c.Key, c.Position, flag(c.notable()), tx.encode(c))
}
