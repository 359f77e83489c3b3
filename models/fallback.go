package models

import (
	"context"
	"errors"
	"fmt"

	"github.com/onceward/onceward/internal/field"
)

// Fallback returns a model that asks each of these in turn until one replies. Every
// step starts again with the primary. Any error passes the step on; a reply never
// does, not even a refusal.
//
// If all fail, the step is an Overflow if it was for the primary; else Transient if
// it was for any, with the shortest of their waits; else an Overflow if it was for any.
func Fallback(primary Model, others ...Model) Model {
	return append(chain{primary}, others...)
}

type chain []Model

func (c chain) Step(ctx context.Context, request Request) (Reply, error) {
	var streamed bool
	onDelta := request.OnDelta
	if onDelta != nil {
		request.OnDelta = func(delta Delta) {
			streamed = !delta.Reset
			onDelta(delta)
		}
	}
	var failures []*Error
	for _, model := range c {
		if streamed {
			request.OnDelta(Delta{Reset: true})
		}
		reply, err := model.Step(ctx, request)
		if err == nil {
			if len(failures) > 0 {
				reply.Skipped = errors.Join(combine(failures), reply.Skipped)
			}
			return reply, nil
		}
		if failures = append(failures, Classify(err)); ctx.Err() != nil {
			break
		}
	}
	return Reply{}, combine(failures)
}

// Identity is the primary's.
func (c chain) Identity() (provider, name string) {
	if primary, ok := c[0].(interface{ Identity() (string, string) }); ok {
		return primary.Identity()
	}
	return "custom", ""
}

func combine(failures []*Error) *Error {
	all := *failures[0]
	for i, next := range failures[1:] {
		all.Err = fmt.Errorf("%w; fallback %d: %w", all.Err, i+1, next.Err)
		sooner := next.Failure == Transient && (all.Failure != Transient || next.RetryAfter < all.RetryAfter)
		if failures[0].Failure != Overflow && (sooner || all.Failure == Permanent) {
			all.Failure, all.RetryAfter = next.Failure, next.RetryAfter
		}
	}
	return &all
}

// Check implements Checker, so that a fallback is known to be wrong before it is needed.
func (c chain) Check() error {
	for i, model := range c {
		var err error
		switch model := model.(type) {
		case nil:
			err = errors.New("is missing")
		case Checker:
			err = model.Check()
		}
		if i > 0 {
			err = field.In(err, "fallbacks", i-1)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
