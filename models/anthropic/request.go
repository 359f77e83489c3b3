package anthropic

import (
	"encoding/json"
	"maps"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/packages/param"

	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/internal/provider"
	"github.com/onceward/onceward/models"
)

// params returns the request, and the digest that its reply's thinking is bound to.
func (m Model) params(request models.Request, origin string) (_ anthropic.MessageNewParams, prefix string) {
	params := anthropic.MessageNewParams{Model: m.Name, MaxTokens: int64(m.maxTokens())}
	params.OutputConfig.Effort = anthropic.OutputConfigEffort(m.Reasoning)
	instructions := request.Instructions
	if schema := answerSchema(request.Answer); schema != nil {
		params.OutputConfig.Format.Schema = schema
	} else {
		instructions = provider.AskForAnswer(request)
	}
	if !provider.Blank(instructions) {
		params.System = []anthropic.TextBlockParam{{Text: instructions}}
	}
	for _, tool := range request.Tools {
		// The SDK's type for a schema has no room for $defs or additionalProperties.
		params.Tools = append(params.Tools, param.Override[anthropic.ToolUnionParam](jsonx.Must(object{
			"name": tool.Name, "description": tool.Description, "input_schema": provider.ToolSchema(tool),
		})))
	}

	talk := conversation{prefix: jsonx.Digest([]any{instructions, params.Tools, request.Answer, m.ReasoningTokens > 0})}
	for _, round := range provider.Rounds(request.Messages, origin, provider.IsImageOrPDF) {
		talk.add(round)
	}
	params.Messages = talk.messages

	switch {
	case m.ReasoningTokens > 0 && talk.thoughtless:
		// With a budget, a turn that did not begin with thinking must go on without.
	case m.ReasoningTokens > 0:
		params.Thinking.OfEnabled = &anthropic.ThinkingConfigEnabledParam{BudgetTokens: int64(m.ReasoningTokens)}
	case m.Reasoning != "":
		params.Thinking.OfAdaptive = &anthropic.ThinkingConfigAdaptiveParam{Display: "summarized"}
	}
	if request.CacheKey != "" {
		// One breakpoint follows the conversation. The other serves all the agent's sessions.
		params.CacheControl = anthropic.NewCacheControlEphemeralParam()
		for i := range params.System {
			params.System[i].CacheControl = params.CacheControl
		}
	}
	return params, talk.prefix
}

// answerSchema reduces a schema to the keywords that the API enforces, with the rest
// in descriptions. It returns nil if there is none, or if the SDK cannot reduce it.
func answerSchema(raw json.RawMessage) map[string]any {
	var schema map[string]any
	if json.Unmarshal(raw, &schema) != nil {
		return nil
	}
	delete(schema, "$schema")
	splitTypes(schema)
	reduced, _ := anthropic.BetaJSONSchemaOutputFormat(schema).Schema.(map[string]any)
	return reduced
}

// splitTypes rewrites each list of types, which the SDK cannot read, as an anyOf.
func splitTypes(node any) {
	switch node := node.(type) {
	case []any:
		for _, child := range node {
			splitTypes(child)
		}
	case object:
		for _, child := range node {
			splitTypes(child)
		}
		types, ok := node["type"].([]any)
		if !ok {
			return
		}
		var variants []any
		for _, name := range types {
			variant := object{}
			if name != "null" {
				variant = maps.Clone(node)
			}
			variant["type"] = name
			variants = append(variants, variant)
		}
		clear(node)
		node["anyOf"] = variants
	}
}
