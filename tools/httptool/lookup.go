package httptool

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/onceward/onceward/internal/catalog"
	"github.com/onceward/onceward/internal/expr"
	"github.com/onceward/onceward/internal/field"
	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/internal/template"
	"github.com/onceward/onceward/internal/text"
	"github.com/onceward/onceward/tools"
)

// Lookups holds the requests that read the state that a tool acts on. They must
// change nothing. Their CEL expressions see args, key and found, the body of a
// 200 answer.
type Lookups struct {
	Preview   *Preview
	Reconcile *Reconcile
	Verify    *Verify
}

// Preview fetches what approvers see. See tools.Spec.Preview.
type Preview struct {
	Request Request
	// Show is a template in which {$found} is the answer's body, as in
	// "paid {$found.paid}". Empty means the whole body.
	Show string
}

// Reconcile looks a write up: 200 means applied, with the body as the write's
// output, and 404 not applied. Any other answer cannot tell.
type Reconcile struct {
	Request Request
	// Settle is as in tools.Reconciler.
	Settle time.Duration
	// Applied and NotApplied are CEL, for an endpoint that answers 200 either way,
	// such as a search. With Applied set, a 200 that meets neither cannot tell,
	// and nor can a 404.
	Applied, NotApplied string
}

// Verify checks an idempotent write's success: the answer must be 200.
type Verify struct {
	// Request may also use {$output}, the write's own output.
	Request Request
	// Expect is CEL that must hold too. It also sees output.
	Expect string
}

// Attach adds the lookups to a tool of any source. Those that go to the origin of
// own, the tool's request if it has one, also send its headers.
func (l Lookups) Attach(spec *tools.Spec, own Request) (err error) {
	input, err := catalog.CompileSchema(spec.Input)
	if err != nil {
		return field.In(err, "input")
	}
	known := input.Properties()
	var previewErr, reconcileErr, verifyErr error
	if l.Preview != nil {
		spec.Preview, previewErr = l.Preview.compile(own, known)
	}
	if l.Reconcile != nil {
		spec.Reconciler, reconcileErr = l.Reconcile.compile(own, known)
	}
	if l.Verify != nil {
		spec.Verify, verifyErr = l.Verify.compile(own, known)
	}
	return cmp.Or(field.In(previewErr, "preview"), field.In(reconcileErr, "reconcile"), field.In(verifyErr, "verify"))
}

// fetch makes a lookup whose answer must be 200.
func fetch(ctx context.Context, r Request, scope *template.Scope) (*response, error) {
	got, err := exchange(ctx, lookupClient, r, scope, nil, "")
	if err != nil {
		return nil, err
	}
	if _, err := got.result(tools.ReadOnly, nil); err != nil || got.StatusCode != http.StatusOK {
		return got, cmp.Or(err, got.err())
	}
	return got, nil
}

func (p Preview) compile(own Request, known []string) (func(context.Context, tools.Call) (string, error), error) {
	request, show := p.Request.inherit(own), cmp.Or(p.Show, "{$found}")
	if _, variables := template.Names(show); len(variables) > 0 {
		return nil, field.Errorf("show", "is read by approvers, so it cannot hold ${%s}", variables[0])
	}
	return func(ctx context.Context, call tools.Call) (string, error) {
		scope := template.For(call)
		got, err := fetch(ctx, request, scope)
		if err != nil {
			return "", err
		}
		shown, err := scope.With("$found", got.output()).Expand(show, nil)
		if err != nil {
			return "", tools.Refuse(err)
		}
		return shown, nil
	}, cmp.Or(field.In(request.check(known), "http"), field.In(template.Check(show, slices.Concat(known, []string{"$found"})), "show"))
}

func (r Reconcile) compile(own Request, known []string) (*tools.Reconciler, error) {
	request := r.Request.inherit(own)
	applied, appliedErr := expr.CompileTest(cmp.Or(r.Applied, "true"), "args", "key", "found")
	notApplied, notAppliedErr := expr.CompileTest(cmp.Or(r.NotApplied, "false"), "args", "key", "found")
	if r.NotApplied != "" && r.Applied == "" {
		appliedErr = fmt.Errorf("is missing; with not_applied, say which answers mean applied")
	}
	find := func(ctx context.Context, call tools.Call) (none tools.Finding[json.RawMessage], err error) {
		got, err := fetch(ctx, request, template.For(call))
		if got != nil && got.StatusCode == http.StatusNotFound && r.Applied == "" {
			return tools.NotApplied[json.RawMessage](), nil
		}
		if err != nil {
			return none, err
		}
		vars := expr.Vars{"args": call.Arguments, "key": jsonx.Must(call.Key), "found": got.output()}
		switch is, err := applied.Test(vars); {
		case err != nil:
			return none, err
		case is:
			return tools.Applied(got.output()), nil
		}
		if is, err := notApplied.Test(vars); !is || err != nil {
			return none, err
		}
		return tools.NotApplied[json.RawMessage](), nil
	}
	return &tools.Reconciler{Settle: r.Settle, Find: find},
		cmp.Or(field.In(request.check(known), "http"), field.In(appliedErr, "applied"), field.In(notAppliedErr, "not_applied"))
}

func (v Verify) compile(own Request, known []string) (func(context.Context, tools.Call, json.RawMessage) error, error) {
	request := v.Request.inherit(own)
	expect, expectErr := expr.CompileTest(cmp.Or(v.Expect, "true"), "args", "key", "output", "found")
	return func(ctx context.Context, call tools.Call, output json.RawMessage) error {
		got, err := fetch(ctx, request, template.For(call).With("$output", output))
		if err != nil {
			return err
		}
		holds, err := expect.Test(expr.Vars{"args": call.Arguments, "key": jsonx.Must(call.Key), "output": output, "found": got.output()})
		if err == nil && !holds {
			return fmt.Errorf("%s does not hold of %s", v.Expect, text.Cut(string(got.output()), 1000))
		}
		return err
	}, cmp.Or(field.In(request.check(slices.Concat(known, []string{"$output"})), "http"), field.In(expectErr, "expect"))
}
