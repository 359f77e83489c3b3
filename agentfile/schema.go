package agentfile

import (
	"encoding/json"
	"reflect"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/onceward/onceward/tools"
)

// Schema returns the JSON Schema of an agent file, for editors. It describes the
// usual spellings; Load takes a few more, and checks much that a schema cannot.
func Schema() ([]byte, error) {
	type schema = jsonschema.Schema
	either := func(options ...*schema) *schema { return &schema{AnyOf: options} }
	text := func() *schema { return &schema{Type: "string"} }
	scalar := func() *schema { return &schema{Types: []string{"string", "number", "boolean"}} }
	span := func() *schema { return &schema{Type: "string", Pattern: `^([0-9.]+ ?(ns|us|ms|s|m|h|d) ?)+$`} }
	options := &jsonschema.ForOptions{TypeSchemas: map[reflect.Type]*schema{
		reflect.TypeFor[json.RawMessage]():   {},
		reflect.TypeFor[count]():             {Type: "integer", Minimum: new(1.0)},
		reflect.TypeFor[duration]():          span(),
		reflect.TypeFor[expiry]():            either(span(), &schema{Enum: []any{"never"}}),
		reflect.TypeFor[names]():             either(text(), &schema{Type: "array", Items: text(), MinItems: new(1)}),
		reflect.TypeFor[[]string]():          {Type: "array", Items: scalar()},
		reflect.TypeFor[map[string]string](): {Type: "object", AdditionalProperties: scalar()},
	}}
	policy, err := jsonschema.For[approvalFields](options)
	if err != nil {
		return nil, err
	}
	options.TypeSchemas[reflect.TypeFor[approvalEntry]()] = either(&schema{Types: []string{"string", "boolean"}}, policy)
	root, err := jsonschema.For[document](options)
	if err != nil {
		return nil, err
	}

	root.Schema, root.Title = "https://json-schema.org/draft/2020-12/schema", "Onceward agent file"
	root.Properties["mcpServers"] = &schema{Ref: "#/properties/" + serversField}
	tool := root.Properties["tools"].Items
	tool.Required = append(tool.Required, "effect")
	tool.OneOf = []*schema{{Required: []string{"http"}}, {Required: []string{"command"}}}
	serverTool := root.Properties[serversField].AdditionalProperties.Properties["tools"].AdditionalProperties
	for _, settings := range []*schema{tool, serverTool} {
		settings.Properties["effect"].Enum = []any{tools.ReadOnly, tools.Idempotent, tools.Irreversible}
		settings.Properties["inline"].Enum = []any{"auto", "never"}
	}
	raw, err := json.MarshalIndent(root, "", "  ")
	return append(raw, '\n'), err
}
