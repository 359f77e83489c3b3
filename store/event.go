package store

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/onceward/onceward/tools"
)

// Event is one thing that happened in a session.
type Event struct {
	// Seq counts the session's events from one. Only an EventRestored follows a gap.
	Seq  int64     `json:"seq"`
	Time time.Time `json:"time"`
	Kind EventKind `json:"kind"`
	Turn string    `json:"turn,omitempty"`

	Key       string          `json:"key,omitempty"`
	Tool      string          `json:"tool,omitempty"`
	Effect    tools.Effect    `json:"effect,omitempty"`
	Arguments string          `json:"arguments,omitempty"`
	Interrupt string          `json:"interrupt,omitempty"`
	Status    string          `json:"status,omitempty"`
	Text      string          `json:"text,omitempty"`
	Data      json.RawMessage `json:"data,omitempty"`
	// Attempt tells apart the tries at one model call.
	Attempt string `json:"attempt,omitempty"`
	// By is the person, or the "reconciler", behind a Status.
	By string `json:"by,omitempty"`
}

// EventKind says which fields of an Event are set.
type EventKind string

// The kinds of event.
const (
	// EventTurn: a turn has the given Status. Text is its error, if any.
	EventTurn EventKind = "turn"
	// EventText and EventReasoning: Text is the next piece of the model's message.
	EventText      EventKind = "text"
	EventReasoning EventKind = "reasoning"
	// EventRetract: the pieces since the last EventMessage came from an attempt that
	// failed, and are to be taken back.
	EventRetract EventKind = "retract"
	// EventMessage: the pieces of text since the last EventMessage or EventRetract
	// are a whole message. Status is "answer" if it made no calls.
	EventMessage EventKind = "message"
	// EventProgress: a running tool reports Text.
	EventProgress EventKind = "progress"
	// EventState: a call changed the session's state by the JSON merge patch in Data.
	EventState EventKind = "state"
	// EventArtifact: a call saved a new version of the artifact named in Text.
	EventArtifact EventKind = "artifact"
	// EventCompaction: the model now gets a summary of the older messages.
	EventCompaction EventKind = "compaction"
	// EventRetry: a model call or a tool call failed and will be tried again.
	EventRetry EventKind = "retry"
	// EventCall: a call has the given Status. Arguments and Text, its result,
	// are excerpts.
	EventCall EventKind = "call"
	// EventInterrupt: an interrupt opened, with its kind in Text, or it has the
	// resolution in Status.
	EventInterrupt EventKind = "interrupt"
	// EventRestored: the store was restored from a backup, and lacks what came after that.
	EventRestored EventKind = "restored"
)

// LastEvent returns the Seq of the session's newest event, or zero.
func (tx *Tx) LastEvent() int64 {
	seq, known := tx.seq[tx.session]
	if !known {
		seq = tx.number(`SELECT COALESCE(MAX(seq), 0) FROM events WHERE tenant = $1 AND session = $2`, tx.session)
		tx.seq[tx.session] = seq
	}
	return seq
}

// Emit adds an event, with the next Seq unless it has a later one.
func (tx *Tx) Emit(e Event) {
	if !slices.Contains(tx.emitted, tx.topic()) {
		tx.emitted = append(tx.emitted, tx.topic())
	}
	e.Seq = max(e.Seq, tx.LastEvent()+1)
	tx.seq[tx.session] = e.Seq
	tx.exec(`INSERT INTO events (tenant, session, seq, doc) VALUES ($1, $2, $3, $4)`, tx.session, e.Seq, tx.encode(e))
}

// Events lists up to limit events that follow the given Seq.
func (tx *Tx) Events(after int64, limit int) []*Event {
	return all[Event](tx, `SELECT doc FROM events WHERE tenant = $1 AND session = $2 AND seq > $3 ORDER BY seq LIMIT $4 + 0`,
		tx.session, after, limit)
}
