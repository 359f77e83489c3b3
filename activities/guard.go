package activities

import (
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"
	"time"

	"go.temporal.io/sdk/temporal"

	"github.com/onceward/onceward/tools"
)

// grace is how long an application's function has to return once its context
// has ended, before the activity goes on without it.
const grace = 500 * time.Millisecond

// scope returns the context for an application's function. It ends at the
// deadline, when a person cancels, or when shutdown ends, each with its cause.
//
// Temporal also cancels an activity that it pauses, times out or cannot hear.
// With persist, that is ignored: to break off a write would only lose its answer.
func scope(activity, shutdown context.Context, deadline time.Time, persist bool) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(activity))
	ctx, release := context.WithDeadline(ctx, deadline)
	forgetShutdown := context.AfterFunc(shutdown, func() { cancel(tools.ErrShutdown) })
	forgetActivity := context.AfterFunc(activity, func() {
		if cause := context.Cause(activity); temporal.IsCanceledError(cause) {
			cancel(tools.ErrCancelled)
		} else if !persist {
			cancel(cause)
		}
	})
	return ctx, func() {
		forgetShutdown()
		forgetActivity()
		release()
		cancel(nil)
	}
}

// disturbed returns the error that an activity must end with if it, and not the
// function that it called, is why that function failed.
func (a *Activities) disturbed(ctx context.Context) error {
	if a.stopping.Err() != nil {
		return unavailable(tools.ErrShutdown)
	}
	return ctx.Err()
}

// panicError is a panic in an application's function.
type panicError struct{ value any }

func (e panicError) Error() string { return fmt.Sprintf("panic: %v", e.value) }

// protect turns a panic in fn into an error.
func protect[T any](log *slog.Logger, fn func() (T, error)) (value T, err error) {
	defer func() {
		if p := recover(); p != nil {
			err = panicError{p}
			log.Error("A tool or a model panicked.", "panic", p, "stack", string(debug.Stack()))
		}
	}()
	return fn()
}

// await runs fn, and stops waiting for it shortly after ctx ends. It then
// returns the context's cause, and false.
func await[T any](ctx context.Context, log *slog.Logger, fn func() (T, error)) (value T, returned bool, err error) {
	type result struct {
		value T
		err   error
	}
	done := make(chan result, 1)
	go func() {
		value, err := protect(log, fn)
		done <- result{value, err}
	}()
	select {
	case r := <-done:
		return r.value, true, r.err
	case <-ctx.Done():
	}
	select {
	case r := <-done:
		return r.value, true, r.err
	case <-time.After(grace):
		return value, false, context.Cause(ctx)
	}
}

// consult calls an application's function that changes nothing outside, and so
// may be abandoned.
func consult[T any](ctx context.Context, a *Activities, timeout time.Duration, fn func(context.Context) (T, error)) (T, error) {
	ctx, release := scope(ctx, a.stopping, time.Now().Add(timeout), false)
	defer release()
	value, _, err := await(ctx, a.Logger, func() (T, error) { return fn(ctx) })
	return value, explainTimeout(ctx, timeout, err)
}

func explainTimeout(ctx context.Context, timeout time.Duration, err error) error {
	if err != nil && ctx.Err() == context.DeadlineExceeded {
		return fmt.Errorf("no answer within %s: %w", timeout, err)
	}
	return err
}
