package tools

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/internal/field"
	"github.com/onceward/onceward/internal/jsonx"
)

// Func is a tool made from a typed function. Its With methods change it and
// return it.
type Func[In, Out any] struct {
	spec Spec
	err  error
}

// New makes a tool whose schemas are inferred from In, a struct, and Out. A
// field is required unless its json tag says omitempty or omitzero, and its
// jsonschema tag is its description.
func New[In, Out any](name, description string, effect Effect, run func(context.Context, Call, In) (Result[Out], error)) *Func[In, Out] {
	input, inErr := SchemaFor[In]()
	output, outErr := SchemaFor[Out]()
	return &Func[In, Out]{
		err: errors.Join(field.In(inErr, "input"), field.In(outErr, "output")),
		spec: Spec{
			Name: name, Description: description, Effect: effect, Input: input, Output: output,
			Accept: func(arguments json.RawMessage) error { return json.Unmarshal(arguments, new(In)) },
			Run: withArguments(func(ctx context.Context, call Call, in In) (Result[json.RawMessage], error) {
				result, err := run(ctx, call, in)
				if err != nil || result.Question != nil {
					return Result[json.RawMessage]{Question: result.Question}, err
				}
				return Result[json.RawMessage]{Output: encode(result.Output), Parts: result.Parts, Metadata: result.Metadata}, nil
			}),
		},
	}
}

// Spec implements Tool.
func (f *Func[In, Out]) Spec() (Spec, error) { return f.spec, f.err }

// WithOptions replaces all options, the approval policy among them.
func (f *Func[In, Out]) WithOptions(options Options) *Func[In, Out] {
	f.spec.Options = options
	return f
}

// WithApproval sets the approval policy.
func (f *Func[In, Out]) WithApproval(policy approval.Policy) *Func[In, Out] {
	f.spec.Approval = policy
	return f
}

// WithPreview sets Spec.Preview.
func (f *Func[In, Out]) WithPreview(preview func(context.Context, Call, In) (string, error)) *Func[In, Out] {
	f.spec.Preview = withArguments(preview)
	return f
}

// WithReconciler sets Spec.Reconciler.
func (f *Func[In, Out]) WithReconciler(settle time.Duration, find func(context.Context, Call, In) (Finding[Out], error)) *Func[In, Out] {
	f.spec.Reconciler = &Reconciler{
		Settle: settle,
		Find: withArguments(func(ctx context.Context, call Call, in In) (Finding[json.RawMessage], error) {
			found, err := find(ctx, call, in)
			return Finding[json.RawMessage]{Verdict: found.Verdict, Output: encode(found.Output), Reason: found.Reason}, err
		}),
	}
	return f
}

// WithVerify sets Spec.Verify.
func (f *Func[In, Out]) WithVerify(verify func(context.Context, Call, In, Out) error) *Func[In, Out] {
	f.spec.Verify = func(ctx context.Context, call Call, output json.RawMessage) error {
		in, out, err := decodeBoth[In, Out](call, output)
		if err != nil {
			return err
		}
		return verify(ctx, call, in, out)
	}
	return f
}

// WithUndo sets Spec.Undo: the named tool, called with what arguments returns.
func (f *Func[In, Out]) WithUndo(tool string, arguments func(In, Out) any) *Func[In, Out] {
	f.spec.Undo = &Undo{Tool: tool, Arguments: func(call Call, output json.RawMessage) (json.RawMessage, error) {
		in, out, err := decodeBoth[In, Out](call, output)
		if err != nil {
			return nil, err
		}
		return jsonx.Marshal(arguments(in, out))
	}}
	return f
}

// SchemaFor infers the JSON Schema of T, as New does.
func SchemaFor[T any]() (json.RawMessage, error) {
	schema, err := jsonschema.For[T](&jsonschema.ForOptions{TypeSchemas: map[reflect.Type]*jsonschema.Schema{
		reflect.TypeFor[json.RawMessage](): {},
		reflect.TypeFor[json.Number]():     {Type: "number"},
		reflect.TypeFor[[]byte]():          {Types: []string{"null", "string"}, ContentEncoding: "base64"},
	}})
	if err != nil {
		return nil, err
	}
	return jsonx.Marshal(schema)
}

func withArguments[In, R any](fn func(context.Context, Call, In) (R, error)) func(context.Context, Call) (R, error) {
	return func(ctx context.Context, call Call) (R, error) {
		in, err := decode[In](call.Arguments)
		if err != nil {
			var none R
			return none, Refuse(err)
		}
		return fn(ctx, call, in)
	}
}

// decode keeps numbers exact even where T holds them in an any.
func decode[T any](raw json.RawMessage) (value T, err error) {
	err = jsonx.Unmarshal(raw, &value)
	return value, err
}

func decodeBoth[In, Out any](call Call, output json.RawMessage) (in In, out Out, err error) {
	if len(output) == 0 {
		return in, out, errors.New("the call's output is not on record")
	}
	in, inErr := decode[In](call.Arguments)
	out, outErr := decode[Out](output)
	return in, out, errors.Join(inErr, outErr)
}

// encode cannot fail, because by now the tool has had its effect. An output that
// JSON cannot hold is replaced by the reason.
func encode(output any) json.RawMessage {
	raw, err := jsonx.Marshal(output)
	if err != nil {
		return jsonx.Must(fmt.Sprintf("the output could not be encoded: %v", err))
	}
	return raw
}
