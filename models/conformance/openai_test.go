package conformance

import (
	"errors"
	"fmt"

	"github.com/tidwall/gjson"

	"github.com/onceward/onceward/internal/provider"
	"github.com/onceward/onceward/models"
	"github.com/onceward/onceward/models/openai"
)

var responses = dialect{
	Service: provider.OpenAI, recordings: "responses", route: "/responses",
	model: func(name string, s settings) models.Model {
		return openai.Model{Name: name, BaseURL: s.URL, APIKey: s.Key, MaxTokens: s.MaxTokens, Reasoning: s.Reasoning, IdleTimeout: s.Idle, Extra: s.Extra}
	},
	parse: parseResponses, events: responsesEvents,
	complete: "completed", truncated: "max_output_tokens", refused: "content_filter",
	overloaded: event("error", object{"code": "server_error", "message": canary}),
	invalid:    event("response.failed", object{"response": object{"error": object{"code": "invalid_prompt", "message": canary}}}),
	quota:      chat.quota,
	overflow:   `{"error":{"code":"context_length_exceeded","message":"Your input exceeds the context window of this model."}}`,
	maxTokens:  "max_output_tokens", effort: "reasoning.effort", answer: "text.format.schema", cache: "prompt_cache_key", toolSchema: "tools.0.parameters",
	signed: []item{thought, {Kind: "text", Text: "On it."}, refund, {Kind: "reasoning", Signature: "c2Vjb25k"}, findA, findB},
}

func parseResponses(body gjson.Result) (s seen, err error) {
	s.Instructions = body.Get("instructions").Str
	for _, tool := range body.Get("tools").Array() {
		s.Tools = append(s.Tools, tool.Get("name").Str)
		err = errors.Join(err, rule(tool.Get("strict").Type == gjson.False, "strict mode is off"))
	}
	media := func(part gjson.Result) item { return dataURL(part.Get("image_url").Str + part.Get("file_data").Str) }
	input, reasoned := body.Get("input").Array(), false
	for n, in := range input {
		kind, role := in.Get("type").Str, in.Get("role").Str
		switch {
		case role == "developer":
			s.Instructions = in.Get("content").Str
		case role == "user":
			reasoned = false
			for _, part := range in.Get("content").Array() {
				if text := part.Get("text"); text.Exists() {
					s.add(item{Kind: "user", Text: text.Str})
				} else {
					s.add(media(part))
				}
			}
		case role == "assistant":
			s.add(item{Kind: "text", Text: in.Get("content").Str + in.Get("content.0.text").Str})
		case kind == "reasoning":
			reasoned = true
			err = errors.Join(err,
				rule(in.Get("encrypted_content").Str != "" && in.Get("summary").IsArray(), "reasoning is whole"),
				rule(n+1 < len(input) && input[n+1].Get("id").Exists(), "reasoning has the item that followed it"))
			s.add(item{Kind: "reasoning", Text: in.Get("summary.0.text").Str, Signature: in.Get("encrypted_content").Str})
		case kind == "function_call":
			s.add(item{Kind: "call", ID: in.Get("call_id").Str, Tool: in.Get("name").Str, Text: in.Get("arguments").Str})
		default:
			reasoned = false
			output := in.Get("output").Array()
			s.add(item{Kind: "result", ID: in.Get("call_id").Str, Text: output[0].Str + output[0].Get("text").Str})
			for _, part := range output[1:] {
				s.add(media(part))
			}
		}
		err = errors.Join(err, rule(reasoned || !in.Get("id").Exists(), "an item with an ID has its reasoning"))
	}
	return s, errors.Join(err, rule(body.Get("store").Type == gjson.False, "nothing is stored"))
}

func responsesEvents(finish string, items []item) (events []string) {
	for n, i := range items {
		var delta string
		var done object
		switch i.Kind {
		case "text":
			delta, done = "output_text", object{"type": "message", "phase": "commentary", "content": []object{{"type": "output_text", "text": i.Text}}}
		case "reasoning":
			delta, done = "reasoning_summary_text", object{"type": "reasoning", "encrypted_content": i.Signature, "summary": []object{{"text": i.Text}}}
		case "call":
			delta, done = "function_call_arguments", object{"type": "function_call", "call_id": i.ID, "name": i.Tool, "arguments": i.Text}
		}
		done["id"] = fmt.Sprint("item_", n)
		events = append(events, event("response.output_item.added", object{"item": object{"type": done["type"], "encrypted_content": "partial"}}))
		for _, half := range halves(i.Text) {
			events = append(events, event("response."+delta+".delta", object{"delta": half}))
		}
		events = append(events, event("response.output_item.done", object{"item": done}))
	}
	status, response := "completed", object{"usage": object{"input_tokens": 100, "output_tokens": 7, "input_tokens_details": object{"cached_tokens": 40}}}
	if finish != status {
		status, response["incomplete_details"] = "incomplete", object{"reason": finish}
	}
	response["status"] = status
	return append(events, event("response."+status, object{"response": response}))
}
