// Package httptool makes a tool of an HTTP endpoint.
//
// For a write, 2xx is done. 400, 401, 403, 404, 422 and 429 are refusals. Any
// other answer, and any failure after a connection was made, is ambiguous.
package httptool

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/onceward/onceward/internal/catalog"
	"github.com/onceward/onceward/internal/field"
	"github.com/onceward/onceward/internal/template"
	"github.com/onceward/onceward/tools"
)

// Tool is a tool that makes one HTTP request. A write carries its key in the
// Idempotency-Key header.
type Tool struct {
	Name        string
	Description string
	Effect      tools.Effect
	// Input and Output are JSON Schemas, as in tools.Spec.
	Input, Output json.RawMessage
	tools.Options

	Request Request
	// Refusals lists more statuses by which this endpoint says that it applied
	// nothing, such as 402.
	Refusals []int

	Lookups
	Undo *tools.Undo
}

// Spec implements tools.Tool.
func (t Tool) Spec() (tools.Spec, error) {
	spec := tools.Spec{
		Name: t.Name, Description: t.Description, Effect: t.Effect, Input: t.Input, Output: t.Output,
		Options: t.Options, Undo: t.Undo, Accept: t.accept, Run: t.run,
	}
	input, err := catalog.CompileSchema(t.Input)
	if err := cmp.Or(spec.Check(), field.In(err, "input"), field.In(t.check(input.Properties()), "http")); err != nil {
		return spec, err
	}
	return spec, t.Attach(&spec, t.Request)
}

func (t Tool) check(arguments []string) error {
	if t.Request.Method == "" {
		return field.Errorf("method", "is missing; use GET, POST, PUT, PATCH or DELETE")
	}
	for i, status := range t.Refusals {
		if status < 300 || status > 599 {
			return field.In(fmt.Errorf("%d is not a status of failure", status), "refusals", i)
		}
	}
	return t.Request.check(arguments)
}

// accept refuses arguments that cannot be sent, before anyone is asked about them.
func (t Tool) accept(arguments json.RawMessage) error {
	_, err := t.Request.build(context.Background(), template.Rehearsal(arguments), arguments)
	return err
}

func (t Tool) run(ctx context.Context, call tools.Call) (result tools.Result[json.RawMessage], err error) {
	client, key := readClient, ""
	if t.Effect.Writes() {
		var release func()
		ctx, release = WriteContext(ctx)
		defer release()
		client, key = writeClient, call.Key
	}
	got, err := exchange(ctx, client, t.Request, template.For(call), call.Arguments, key)
	if err != nil {
		return result, err
	}
	return got.result(t.Effect, t.Refusals)
}

// WriteContext returns a context that ends as parent does, except for a person's
// cancel: to break off a write that is under way would only lose its answer.
func WriteContext(parent context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(parent))
	deadline, ok := parent.Deadline()
	if !ok {
		deadline = time.Now().Add(tools.DefaultTimeout)
	}
	ctx, release := context.WithDeadline(ctx, deadline)
	forget := context.AfterFunc(parent, func() {
		if cause := context.Cause(parent); !errors.Is(cause, tools.ErrCancelled) {
			cancel(cause)
		}
	})
	return ctx, func() {
		forget()
		release()
		cancel(nil)
	}
}

// inherit gives a lookup the headers of the tool's own request, if both go to one
// origin. Without its credentials, a lookup might get a 404 that means nothing.
func (r Request) inherit(own Request) Request {
	if origin.FindString(r.URL) != origin.FindString(own.URL) {
		return r
	}
	headers := map[string]string{}
	for _, from := range []map[string]string{own.Headers, r.Headers} {
		for _, name := range slices.Sorted(maps.Keys(from)) {
			headers[http.CanonicalHeaderKey(name)] = from[name]
		}
	}
	r.Headers = headers
	return r
}
