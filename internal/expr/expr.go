// Package expr evaluates CEL expressions over raw JSON.
package expr

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"strconv"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"

	"github.com/onceward/onceward/internal/jsonx"
)

const costLimit = 1_000_000

// Vars binds an expression's variables to JSON values.
type Vars map[string]json.RawMessage

// Expr is a compiled expression.
type Expr struct{ program cel.Program }

// Compile compiles source, which may use the named variables.
func Compile(source string, names ...string) (*Expr, error) {
	return compile(source, cel.DynType, names)
}

// CompileTest is Compile for an expression that must yield true or false.
func CompileTest(source string, names ...string) (*Expr, error) {
	return compile(source, cel.BoolType, names)
}

func compile(source string, want *cel.Type, names []string) (*Expr, error) {
	options := []cel.EnvOption{cel.CrossTypeNumericComparisons(true)}
	for _, name := range names {
		options = append(options, cel.Variable(name, cel.DynType))
	}
	env, err := cel.NewEnv(options...)
	if err != nil {
		return nil, err
	}
	ast, issues := env.Compile(source)
	if issues.Err() != nil {
		return nil, fmt.Errorf("%q is not valid CEL over %v: %s", source, names, issues.Errors()[0].Message)
	}
	if got := ast.OutputType(); got != cel.DynType && !want.IsAssignableType(got) {
		return nil, fmt.Errorf("%q yields %s, not %s", source, got, want)
	}
	program, err := env.Program(ast, cel.CostLimit(costLimit))
	return &Expr{program}, err
}

// Test evaluates an expression that yields true or false.
func (e *Expr) Test(vars Vars) (bool, error) {
	value, err := e.eval(vars)
	if err != nil {
		return false, err
	}
	truth, ok := value.(types.Bool)
	if !ok {
		return false, fmt.Errorf("the expression yields %s, not true or false", value.Type())
	}
	return bool(truth), nil
}

// JSON evaluates the expression to a JSON value.
func (e *Expr) JSON(vars Vars) (json.RawMessage, error) {
	value, err := e.eval(vars)
	if err != nil {
		return nil, err
	}
	return jsonx.Marshal(fromCEL(value))
}

func (e *Expr) eval(vars Vars) (ref.Val, error) {
	activation := make(map[string]any, len(vars))
	for name, raw := range vars {
		activation[name] = nil
		if len(raw) == 0 {
			continue
		}
		value, err := jsonx.Decode(raw)
		if err != nil {
			return nil, err
		}
		activation[name] = toCEL(value)
	}
	value, _, err := e.program.Eval(activation)
	return value, err
}

func toCEL(value any) any {
	switch value := value.(type) {
	case json.Number:
		return number(value.String())
	case map[string]any:
		for key, member := range value {
			value[key] = toCEL(member)
		}
	case []any:
		for i, item := range value {
			value[i] = toCEL(item)
		}
	}
	return value
}

// number converts text to the CEL number that is equal to it. Where there is
// none it gives an error value, so that a rule that reads the number fails
// instead of judging a rounded one.
func number(text string) ref.Val {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return types.Int(n)
	}
	if n, err := strconv.ParseUint(text, 10, 64); err == nil {
		return types.Uint(n)
	}
	if f, err := strconv.ParseFloat(text, 64); err == nil {
		written, ok := new(big.Rat).SetString(text)
		held, _ := new(big.Rat).SetString(strconv.FormatFloat(f, 'g', -1, 64))
		if ok && written.Cmp(held) == 0 {
			return types.Double(f)
		}
	}
	return types.WrapErr(errors.New("a number has more digits than an expression can hold"))
}

func fromCEL(value ref.Val) any {
	switch value := value.(type) {
	case types.Null:
		return nil
	case *types.Err:
		return unencodable{value}
	case traits.Mapper:
		object := map[string]any{}
		for keys := value.Iterator(); keys.HasNext() == types.True; {
			key := keys.Next()
			object[fmt.Sprint(key.Value())] = fromCEL(value.Get(key))
		}
		return object
	case traits.Lister:
		list := []any{}
		for items := value.Iterator(); items.HasNext() == types.True; {
			list = append(list, fromCEL(items.Next()))
		}
		return list
	}
	return value.Value()
}

// unencodable carries an error value out of a nested result.
type unencodable struct{ err error }

func (u unencodable) MarshalJSON() ([]byte, error) { return nil, u.err }
