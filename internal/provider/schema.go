package provider

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/models"
)

// ToolSchema returns a tool's input schema with a root that the hosted APIs take: a
// plain object. A root's alternatives move into its description; the runtime still
// validates against the original. All below the root keeps its order and its digits.
func ToolSchema(tool models.Tool) json.RawMessage {
	root := map[string]json.RawMessage{"properties": json.RawMessage("{}")}
	var description string
	// The runtime has checked the schema. One that is absent allows any object.
	_ = json.Unmarshal(tool.Input, &root)
	_ = json.Unmarshal(root["description"], &description)
	for _, keyword := range []string{"allOf", "anyOf", "oneOf", "not", "enum"} {
		if rule, ok := root[keyword]; ok {
			description += fmt.Sprintf("\nMust also fit {%q:%s}", keyword, rule)
			root["description"] = jsonx.Must(strings.TrimSpace(description))
			delete(root, keyword)
		}
	}
	delete(root, "$schema")
	root["type"] = jsonx.Must("object")
	return jsonx.Must(root)
}

// AskForAnswer returns a request's instructions with its answer's schema, if it has
// one, spelled out. It serves where an API cannot enforce the schema.
func AskForAnswer(request models.Request) string {
	if len(request.Answer) == 0 {
		return request.Instructions
	}
	return strings.TrimSpace(request.Instructions +
		"\n\nYour final answer must be one JSON value, with no other text and no code fence, that fits this JSON Schema:\n" + string(request.Answer))
}
