// Package models is the one-step interface between the runtime and a language
// model. Each provider has a package below it.
package models

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/onceward/onceward/message"
)

// Model takes one step of a conversation.
type Model interface {
	// Step makes one request and never retries: the runtime does that. It
	// returns an error, not part of a reply, if the response is cut short. It
	// must not change the request's messages.
	Step(ctx context.Context, request Request) (Reply, error)
}

// Checker is a Model that can tell, without a request, that it is not ready to
// use. A worker does not start with one that reports a mistake.
type Checker interface {
	// Check names the missing key or the wrong field, if there is one.
	Check() error
}

// Func makes a function a Model.
type Func func(context.Context, Request) (Reply, error)

// Step implements Model.
func (f Func) Step(ctx context.Context, request Request) (Reply, error) { return f(ctx, request) }

// Middleware wraps each attempt at each of an agent's model calls, inside its activity.
type Middleware func(next Model) Model

// Request is the whole conversation so far. Every call in it has its result.
type Request struct {
	Instructions string
	Messages     []message.Message
	Tools        []Tool
	// Answer is the JSON Schema that a final answer must fit. Empty means free text.
	Answer json.RawMessage
	// CacheKey is the same for all requests of a session, and says nothing about it.
	CacheKey string
	// OnDelta, if it is set, takes the reply's text and reasoning as they stream.
	OnDelta func(Delta)
}

// Delta is a piece of a reply that is still streaming.
type Delta struct {
	// Kind is message.KindText or message.KindReasoning.
	Kind message.Kind
	Text string
	// Reset retracts all that the step has streamed so far. Such a Delta has no text.
	Reset bool
}

// Stream passes a piece of the reply to OnDelta, if there is one and it is not empty.
func (r Request) Stream(kind message.Kind, text string) {
	if r.OnDelta != nil && text != "" {
		r.OnDelta(Delta{Kind: kind, Text: text})
	}
}

// Tool is what a model is told about a tool.
type Tool struct {
	Name        string
	Description string
	Input       json.RawMessage
}

// Reply is one complete response.
type Reply struct {
	Parts  []message.Part
	Finish Finish
	// Reason is the provider's own word for Finish.
	Reason string
	Usage  Usage
	// Skipped is set if a fallback replied, and says how the models before it failed.
	Skipped error
}

// Finish is why a model stopped.
type Finish string

// The zero Finish is a reason that the adapter does not know, or a refusal. It
// is never taken for success.
const (
	// Complete: the model said all that it meant to, with or without calls.
	Complete Finish = "complete"
	// Truncated: the model ran out of output tokens. Its calls are not run.
	Truncated Finish = "truncated"
)

// Usage counts tokens. Input includes Cached.
type Usage struct {
	Input  int64 `json:"input_tokens"`
	Cached int64 `json:"cached_tokens"`
	Output int64 `json:"output_tokens"`
}

// Plus returns the sum of two counts.
func (u Usage) Plus(v Usage) Usage {
	return Usage{u.Input + v.Input, u.Cached + v.Cached, u.Output + v.Output}
}

// Failure says whether a failed step is worth repeating.
type Failure string

// An error that is not an *Error is Permanent.
const (
	// Transient: the same request may succeed later.
	Transient Failure = "transient"
	// Permanent: it will not, until someone fixes a key, a quota or a setting.
	Permanent Failure = "permanent"
	// Overflow: the conversation does not fit the model's context.
	Overflow Failure = "overflow"
)

// Error is a classified failure of a step.
type Error struct {
	Failure Failure
	// RetryAfter is the wait that the provider asked for, if it did.
	RetryAfter time.Duration
	Err        error
}

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// Classify returns err as an *Error.
func Classify(err error) *Error {
	if known, ok := errors.AsType[*Error](err); ok {
		return &Error{Failure: known.Failure, RetryAfter: known.RetryAfter, Err: err}
	}
	return &Error{Failure: Permanent, Err: err}
}
