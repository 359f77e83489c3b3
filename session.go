package onceward

import (
	"encoding/json"
	"time"

	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/internal/wire"
	"github.com/onceward/onceward/message"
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
	ID    string `json:"session"`
	Agent string `json:"agent"`
	// Host is the agent whose workers run the session, and Parent the session that
	// delegated to it. They matter only for a sub-agent.
	Host   string `json:"host"`
	Parent string `json:"parent,omitempty"`
	ForkOf string `json:"fork_of,omitempty"`
	Status Status `json:"status"`
	Turn   string `json:"turn"`
	// Text is the model's last message, once the turn has ended. It is the
	// model's claim. What really happened is in Session.Calls.
	Text string `json:"text"`
	// Answer is Text as JSON, if it fits the agent's answer schema.
	Answer json.RawMessage `json:"answer,omitempty"`
	Error  string          `json:"error,omitempty"`
	// Usage is the whole session's.
	Usage Spent `json:"usage"`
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
	// Paused says why workers cannot take the turn on just now: their store is full,
	// unreachable or the wrong one. It goes on by itself once that is mended.
	Paused string `json:"paused,omitempty"`
	// Pending lists the open interrupts. An unknown outcome stays here after its
	// turn has ended.
	Pending []Interrupt `json:"pending"`
	Calls   []Call      `json:"calls"`
	Turns   []Turn      `json:"turns"`
	// State holds the values that tools have set, by name. See [StateOf].
	State json.RawMessage `json:"state"`
	// Artifacts describes the latest version of each, by name.
	Artifacts []Artifact `json:"artifacts"`
	// Cursor is where to follow the turn from, to see all that comes after this.
	Cursor Cursor `json:"cursor"`
}

// Spent is what a turn or a session has used.
type Spent = store.Spent

// Artifact describes one version of a named file.
type Artifact = store.Artifact

// StateOf returns a value from a session's state, or the zero T if there is none.
func StateOf[T any](s *Session, name tools.State[T]) (value T, err error) {
	var state map[string]json.RawMessage
	if err = json.Unmarshal(s.State, &state); err == nil && state[string(name)] != nil {
		err = jsonx.Unmarshal(state[string(name)], &value)
	}
	return value, err
}

// Turn is one message and what came of it.
type Turn struct {
	ID     string `json:"id"`
	Status Status `json:"status"`
	// Message is empty for an undo.
	Message   string `json:"message"`
	Requester string `json:"requester,omitempty"`
	Text      string `json:"text"`
	Error     string `json:"error,omitempty"`
	// Files lists what came with the message.
	Files     []message.Media `json:"files,omitempty"`
	Usage     Spent           `json:"usage"`
	StartedAt time.Time       `json:"started_at,omitzero"`
	EndedAt   time.Time       `json:"ended_at,omitzero"`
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
	// Child is the session of the sub-agent that took the call.
	Child string `json:"child,omitempty"`
	// Undoes is the key of the write that this one compensates.
	Undoes string `json:"undoes,omitempty"`
	// Abandoned is set if a workflow reset took the call off the transcript.
	Abandoned bool      `json:"abandoned,omitempty"`
	CreatedAt time.Time `json:"created_at"`
}

// Interrupt is a request for a person's decision.
type Interrupt = store.Interrupt

// Filter selects interrupts.
type Filter = store.Filter

// Page selects a part of a listing.
type Page = store.Page
