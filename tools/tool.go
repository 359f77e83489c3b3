// Package tools is the contract between an agent and the things that it can do.
//
// [New] makes a tool from a typed Go function. [Spec] is the raw layer beneath
// it, on which other sources of tools, such as package httptool, are built.
package tools

import (
	"context"
	"encoding/json"
	"errors"
	"regexp"
	"time"

	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/internal/field"
)

// Tool is anything that can describe itself as a Spec.
type Tool interface {
	Spec() (Spec, error)
}

// Call is one call of a tool.
type Call struct {
	// Key identifies the call. It is the same on every attempt, on any worker,
	// and after a restart or a workflow reset. Pass it downstream as the
	// idempotency key or as a reference that a reconciler can look up.
	Key string
	// Arguments is the validated JSON that the rule and the approvers saw.
	Arguments json.RawMessage
	// Answers holds the answer to each Question of this call, oldest first.
	Answers []json.RawMessage
	// Memo is what the latest Question left for the restart.
	Memo json.RawMessage

	Tenant  string
	Session string
	Turn    string
	// Requester is who signed the turn's message. It is empty if nobody did.
	Requester string

	// Workspace is the session's state and artifacts. It is nil outside Run.
	Workspace *Workspace
	// OnProgress takes what Progress reports. It may be nil.
	OnProgress func(text string)
}

// Progress tells the session's clients how the call is going. No model reads it.
func (c Call) Progress(text string) {
	if c.OnProgress != nil {
		c.OnProgress(text)
	}
}

// Handler makes one attempt at a call. See [Certainty] for what its error means.
type Handler = func(context.Context, Call) (Result[json.RawMessage], error)

// Middleware wraps each attempt at each of an agent's tools, inside its activity.
// It may refuse or delay the attempt and change its response. It cannot change
// the call. For a write it can call next once, and cannot change what is known
// about the effect.
type Middleware func(tool Spec, next Handler) Handler

// Spec is a tool in terms of raw JSON.
type Spec struct {
	// Name is what the model calls and what waiting sessions refer to.
	Name        string
	Description string
	Effect      Effect
	// Input is the JSON Schema of the arguments, an object. Empty means none.
	Input json.RawMessage
	// Output is the JSON Schema of the output. Empty means any value.
	Output json.RawMessage
	// Accept is an optional last check of arguments that fit Input. It runs
	// before any policy sees them, and must be quick and do no I/O.
	Accept func(arguments json.RawMessage) error
	Run    Handler

	Options

	// Preview describes, without changing anything, the live state that the
	// call acts on. Approvals are bound to it, and it is taken again just
	// before the call, so it should hold nothing that changes by itself.
	Preview func(context.Context, Call) (string, error)
	// Reconciler finds out what became of a write whose answer was lost.
	Reconciler *Reconciler
	// Verify checks an idempotent write's success against the downstream. An
	// error makes the attempt ambiguous.
	Verify func(ctx context.Context, call Call, output json.RawMessage) error
	// Undo says how to compensate a write that is done.
	Undo *Undo
}

// Options holds the settings that every source of tools shares.
type Options struct {
	Limits
	Approval approval.Policy
	// BusinessKey names the arguments that identify what a write acts on, such
	// as "order". While a write is unknown, only new calls with the same values
	// are held. Empty means that every new call to the tool is held.
	BusinessKey []string
	// NeverInline keeps a quick read from running as a local activity.
	NeverInline bool
	// Hidden keeps the tool from the model, so that only an undo can call it.
	Hidden bool
	// Queue routes the tool, its preview and its reconciler to the workers that serve
	// that queue, so that only those need its credentials. Empty means the agent's own.
	Queue string
}

// Reconciler looks a write up in its downstream.
type Reconciler struct {
	// Settle is the longest that the downstream can take, after an attempt has
	// ended, to apply it and show it to Find. Only then does "not applied"
	// permit one more attempt. Zero means that it never does.
	Settle time.Duration
	// Find must change nothing.
	Find func(context.Context, Call) (Finding[json.RawMessage], error)
}

// Undo compensates a write by calling another of the agent's writes.
type Undo struct {
	Tool string
	// Arguments builds that call from the original one and its output, which is
	// nil if a person resolved the write without one. It must do no I/O.
	Arguments func(call Call, output json.RawMessage) (json.RawMessage, error)
}

// Spec makes a Spec a Tool.
func (s Spec) Spec() (Spec, error) { return s, nil }

const (
	maxAttempts = 100
	maxTimeout  = 24 * time.Hour
)

// namePattern is what every provider accepts.
var namePattern = regexp.MustCompile(`^[a-zA-Z_][a-zA-Z0-9_-]{0,63}$`)

// Check reports the first mistake in the spec, other than in its schemas and
// its approval policy, which depend on the agent.
func (s Spec) Check() error {
	const classes = "read_only (changes nothing), idempotent (safe to send again under one key) or irreversible"
	switch {
	case !namePattern.MatchString(s.Name):
		return field.Errorf("name", "%q is not a tool name: use at most 64 letters, digits, _ and -, starting with a letter", s.Name)
	case s.Effect == "":
		return field.Errorf("effect", "is missing; say whether %s is %s", s.Name, classes)
	case s.Effect != ReadOnly && s.Effect != Idempotent && s.Effect != Irreversible:
		return field.Errorf("effect", "%q is not a class; use %s", s.Effect, classes)
	case s.Queue != "" && !namePattern.MatchString(s.Queue):
		return field.Errorf("queue", "%q is not a queue name: use at most 64 letters, digits, _ and -, starting with a letter", s.Queue)
	case s.Run == nil:
		return errors.New("the tool has no function to run")
	case s.Timeout < 0 || s.Timeout > maxTimeout:
		return field.Errorf("timeout", "must be positive and at most 24h; hand longer work to an operation")
	case s.MaxAttempts < 0 || s.MaxAttempts > maxAttempts:
		return field.Errorf("max_attempts", "must be between 1 and %d", maxAttempts)
	case s.Effect == Irreversible && s.MaxAttempts > 1:
		return field.Errorf("max_attempts", "an irreversible tool has one attempt; remove this, or declare the tool idempotent if its downstream honours the key")
	case s.Verify != nil && s.Effect != Idempotent:
		return field.Errorf("verify", "is for idempotent tools; an irreversible one takes a reconciler")
	case s.Reconciler != nil && (s.Reconciler.Find == nil || s.Reconciler.Settle < 0):
		return field.Errorf("reconcile", "needs a lookup, and a settle time that is not negative")
	case s.Undo != nil && s.Undo.Arguments == nil:
		return field.Errorf("undo", "needs arguments")
	}
	return s.checkWriteOnly()
}

func (s Spec) checkWriteOnly() error {
	const problem = "is for writes, and this tool is read_only; remove it or change the effect"
	switch {
	case s.Effect.Writes():
		return nil
	case s.Reconciler != nil:
		return field.Errorf("reconcile", problem)
	case s.Undo != nil:
		return field.Errorf("undo", problem)
	case len(s.BusinessKey) > 0:
		return field.Errorf("business_key", problem)
	}
	return nil
}
