package tools

import (
	"errors"
	"time"
)

// The causes, by context.Cause, with which a tool's context is cancelled. A
// timeout has the cause context.DeadlineExceeded.
var (
	// ErrCancelled: a person cancelled the turn or closed the session.
	ErrCancelled = errors.New("the turn was cancelled")
	// ErrShutdown: the worker is stopping. A read sees it at once, and a write
	// only if it is still running when the time to drain is up.
	ErrShutdown = errors.New("the worker is shutting down")
)

// Certainty is what a tool's error says about its side effect.
type Certainty string

// An error is Ambiguous unless the tool wraps it to say more.
const (
	// Ambiguous: the effect may have happened. Reads and idempotent writes are
	// tried again; an irreversible write is unknown.
	Ambiguous Certainty = "ambiguous"
	// Refused: nothing was applied, and trying again would not help.
	Refused Certainty = "refused"
	// Throttled: nothing was applied. Reads and idempotent writes are tried
	// again; an irreversible write has failed.
	Throttled Certainty = "throttled"
	// Unsent: the request never left, so it is tried again in any class.
	Unsent Certainty = "unsent"
)

// Error is a tool's error with what is certain about it.
type Error struct {
	Certainty Certainty
	// RetryAfter is the least wait before another attempt. Zero means Backoff.
	RetryAfter time.Duration
	Err        error
}

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// Refuse marks err as a definite no: nothing was applied. The call fails at
// once and the model reads the error.
func Refuse(err error) error { return &Error{Certainty: Refused, Err: err} }

// NotSent marks err as having happened before the request left.
func NotSent(err error) error { return &Error{Certainty: Unsent, Err: err} }

// Classify returns what is certain about err.
func Classify(err error) *Error {
	if known, ok := errors.AsType[*Error](err); ok {
		return &Error{Certainty: known.Certainty, RetryAfter: known.RetryAfter, Err: err}
	}
	return &Error{Certainty: Ambiguous, Err: err}
}
