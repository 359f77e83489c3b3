package tools

import (
	"encoding/json"

	"github.com/onceward/onceward/message"
)

// MaxResult is the size of a response's output, and of its parts together. Past
// it a read fails, and a write is done with the excess dropped.
const MaxResult = 32 << 20

// Result is what a tool returns: a response or, if Question is set, an
// interrupt. A response has three channels that never merge.
type Result[Out any] struct {
	// Output is for application code and the model. It is checked against the
	// output schema.
	Output Out
	// Parts holds text and media for the model and the chat.
	Parts []message.Part
	// Metadata is for the audit record. No model sees it.
	Metadata map[string]any

	Question *Question
}

// Respond returns a response.
func Respond[Out any](output Out, parts ...message.Part) Result[Out] {
	return Result[Out]{Output: output, Parts: parts}
}

// WithMetadata returns the response with this metadata.
func (r Result[Out]) WithMetadata(metadata map[string]any) Result[Out] {
	r.Metadata = metadata
	return r
}

// Ask returns an interrupt. A person either responds with the tool's output, or
// restarts the tool, which runs again from its first line with the same
// Call.Key and with all answers so far in Call.Answers.
func Ask[Out any](question Question) Result[Out] { return Result[Out]{Question: &question} }

// Question is a tool's own interrupt.
type Question struct {
	Prompt string `json:"prompt"`
	// Schema is the JSON Schema of a restart's answer. Empty means any value.
	Schema json.RawMessage `json:"schema,omitempty"`
	// Untouched is a write's promise that this run of it changed nothing
	// outside. Without it, an irreversible write is reconciled before it
	// restarts, and any write that is not answered has an unknown outcome.
	Untouched bool `json:"untouched,omitempty"`
	// Memo is JSON that the tool gets back in Call.Memo when it restarts. No person
	// and no model sees it.
	Memo json.RawMessage `json:"-"`
}

// Verdict is a reconciler's answer.
type Verdict string

// The answers. The zero Verdict means "cannot tell".
const (
	VerdictApplied    Verdict = "applied"
	VerdictNotApplied Verdict = "not_applied"
	// VerdictUnderway: the downstream has the write and is still working on it.
	VerdictUnderway Verdict = "underway"
	// VerdictRefused: the downstream had the write and turned it down for good.
	VerdictRefused Verdict = "refused"
)

// Finding is what a reconciler found out about a write.
type Finding[Out any] struct {
	Verdict Verdict
	// Output is the write's result, if it was applied.
	Output Out
	// Reason is why the write was refused, if it was.
	Reason string
}

// Applied reports that the write took effect, with this result.
func Applied[Out any](output Out) Finding[Out] {
	return Finding[Out]{Verdict: VerdictApplied, Output: output}
}

// NotApplied reports that the downstream has no trace of the write.
func NotApplied[Out any]() Finding[Out] { return Finding[Out]{Verdict: VerdictNotApplied} }

// CannotTell reports that the truth is not to be had now. So does an error.
func CannotTell[Out any]() Finding[Out] { return Finding[Out]{} }
