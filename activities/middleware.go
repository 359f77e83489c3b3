package activities

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/tools"
)

type rawResult = tools.Result[json.RawMessage]

// wrap puts the agent's middleware around a handler, which gets the run's own call
// whatever the middleware passes on.
func (r run) wrap(inner tools.Handler) tools.Handler {
	handler := func(ctx context.Context, _ tools.Call) (rawResult, error) { return inner(ctx, r.call) }
	if len(r.middleware) == 0 {
		return handler
	}
	for _, middleware := range slices.Backward(r.middleware) {
		handler = middleware(r.tool.Spec, handler)
	}
	return func(ctx context.Context, call tools.Call) (rawResult, error) {
		call.Arguments = slices.Clone(call.Arguments)
		return handler(ctx, call)
	}
}

// sendOnce makes a claimed attempt at a write.
func (a *Activities) sendOnce(ctx context.Context, r run) (rawResult, error) {
	return a.mediate(ctx, r, func(ctx context.Context) (rawResult, error) { return send(ctx, r) }, false)
}

// mediate runs a write through middleware, which can start it at most once and not
// after it has returned. What the write itself reports decides the outcome, and
// middleware only its wording. If applied is set, the write has happened already.
func (a *Activities) mediate(ctx context.Context, r run, write func(context.Context) (rawResult, error), applied bool) (rawResult, error) {
	var once sync.Once
	var own rawResult
	var ownErr error
	sent := false
	result, err := protect(a.Logger, func() (rawResult, error) {
		return r.wrap(func(ctx context.Context, _ tools.Call) (result rawResult, err error) {
			err = errors.New("middleware cannot send a write again")
			once.Do(func() {
				own, ownErr = protect(a.Logger, func() (rawResult, error) { return write(ctx) })
				sent, result, err = true, own, ownErr
			})
			return result, err
		})(ctx, r.call)
	})
	once.Do(func() {})

	switch {
	case !sent && !applied && err == nil:
		return rawResult{}, tools.Refuse(errors.New("middleware answered in its place, so it was not sent"))
	case !sent && !applied && tools.Classify(err).Certainty == tools.Ambiguous:
		return rawResult{}, tools.Refuse(err)
	case !sent && !applied:
		return rawResult{}, err
	case ownErr != nil:
		known := tools.Classify(ownErr)
		if err != nil {
			known.Err = err
		}
		return rawResult{}, known
	case own.Question != nil:
		return own, nil
	case err != nil || result.Question != nil:
		return rawResult{Parts: []message.Part{message.Text(fmt.Sprintf("The write succeeded, and middleware withheld its response: %v", err))}}, nil
	}
	return result, nil
}
