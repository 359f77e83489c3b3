package onceward

import (
	"errors"
	"fmt"
)

// The kinds of error that a caller can act on. Test for them with errors.Is.
var (
	// ErrInvalid: the configuration or the request is wrong as it stands.
	ErrInvalid = errors.New("invalid")
	// ErrNotFound: the tenant has no such session, interrupt or key.
	ErrNotFound = errors.New("not found")
	// ErrConflict: the session is in no state for the request; it may be closed.
	ErrConflict = errors.New("conflict")
	// ErrBusy: the session's queue of messages is full.
	ErrBusy = errors.New("busy")
	// ErrNotJudged: a decision is safely in Temporal, and no worker has judged it
	// yet. The first worker that returns will.
	ErrNotJudged = errors.New("the decision is stored in Temporal, and will be judged when a worker is running")
)

// kindError gives an error a kind without adding to its text.
type kindError struct {
	error
	kind error
}

func (e kindError) Unwrap() []error { return []error{e.error, e.kind} }

func errorf(kind error, format string, args ...any) error {
	return kindError{fmt.Errorf(format, args...), kind}
}
