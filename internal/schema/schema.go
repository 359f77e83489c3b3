// Package schema validates raw JSON against a JSON Schema, with exact numbers.
package schema

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/onceward/onceward/internal/jsonx"
)

const (
	location    = "onceward:///schema"
	maxProblems = 8
)

// Schema is a compiled JSON Schema. A nil Schema accepts every value.
type Schema struct{ root *jsonschema.Schema }

// InvalidError is a mistake in a schema itself.
type InvalidError struct {
	// Path leads from the root of the schema to the mistake.
	Path   []string
	Reason string
}

func (e *InvalidError) Error() string { return e.Reason }

// Compile returns nil for an empty raw. It follows no reference out of raw.
func Compile(raw json.RawMessage) (*Schema, error) {
	if len(raw) == 0 {
		return nil, nil
	}
	doc, err := jsonx.Decode(raw)
	if err != nil {
		return nil, err
	}
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(jsonschema.SchemeURLLoader{})
	if err := compiler.AddResource(location, doc); err != nil {
		return nil, err
	}
	root, err := compiler.Compile(location)
	if meta, ok := errors.AsType[*jsonschema.SchemaValidationError](err); ok {
		if cause, ok := errors.AsType[*jsonschema.ValidationError](meta.Err); ok {
			first := leaves(cause)[0]
			return nil, &InvalidError{Path: first.InstanceLocation, Reason: "not a valid JSON Schema " + first.Error()}
		}
	}
	if err != nil {
		return nil, errors.New(strings.ReplaceAll(err.Error(), location, ""))
	}
	return &Schema{root}, nil
}

// Validate checks raw against the schema.
func (s *Schema) Validate(raw json.RawMessage) error {
	if s == nil {
		return nil
	}
	value, err := jsonx.Decode(raw)
	if err != nil {
		return err
	}
	return s.validate(value)
}

// Admit returns the one compact value that every reader of raw will see. It
// refuses raw if that is not strict JSON, breaks the schema, or spells one of
// the schema's properties in another case.
func (s *Schema) Admit(raw json.RawMessage) (json.RawMessage, error) {
	strict, err := jsonx.Strict(raw)
	if err != nil || s == nil {
		return strict, err
	}
	value, err := jsonx.Decode(strict)
	if err != nil {
		return nil, err
	}
	if err := checkSpelling(value, []*jsonschema.Schema{s.root}); err != nil {
		return nil, err
	}
	return strict, s.validate(value)
}

// Properties lists the properties that the schema declares at its top level.
func (s *Schema) Properties() []string {
	var names []string
	if s != nil {
		for _, schema := range expand([]*jsonschema.Schema{s.root}) {
			for name := range schema.Properties {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (s *Schema) validate(value any) error {
	err := s.root.Validate(value)
	invalid, ok := errors.AsType[*jsonschema.ValidationError](err)
	if !ok {
		return err
	}
	var problems []string
	for _, leaf := range leaves(invalid) {
		problems = append(problems, strings.TrimPrefix(leaf.Error(), "at '': "))
	}
	slices.Sort(problems)
	if more := len(problems) - maxProblems; more > 0 {
		problems = append(problems[:maxProblems], fmt.Sprintf("and %d more", more))
	}
	return errors.New(strings.Join(problems, "; "))
}

func leaves(err *jsonschema.ValidationError) []*jsonschema.ValidationError {
	if len(err.Causes) == 0 {
		return []*jsonschema.ValidationError{err}
	}
	var all []*jsonschema.ValidationError
	for _, cause := range err.Causes {
		all = append(all, leaves(cause)...)
	}
	return all
}
