package conformance

import (
	"errors"

	"github.com/tidwall/gjson"

	"github.com/onceward/onceward/internal/provider"
	"github.com/onceward/onceward/models"
	"github.com/onceward/onceward/models/openaicompat"
)

var chat = dialect{
	Service: provider.Compatible, recordings: "chat", route: "/chat/completions",
	model: func(name string, s settings) models.Model {
		return openaicompat.Model{Name: name, BaseURL: s.URL, APIKey: s.Key, MaxTokens: s.MaxTokens, Reasoning: s.Reasoning, IdleTimeout: s.Idle, Extra: s.Extra}
	},
	parse: parseChat, events: chatEvents,
	complete: "stop", truncated: "length", refused: "content_filter",
	overloaded: data(object{"error": object{"type": "server_error", "message": canary}}),
	invalid:    data(object{"error": object{"type": "invalid_request_error", "message": canary}}),
	quota:      `{"error":{"type":"insufficient_quota","code":"insufficient_quota","message":"You exceeded your current quota."}}`,
	overflow:   `{"error":{"code":400,"type":"exceed_context_size_error","message":"the request exceeds the available context size"}}`,
	maxTokens:  "max_tokens", effort: "reasoning_effort", answer: "response_format.json_schema.schema", toolSchema: "tools.0.function.parameters",
	signed: []item{{Kind: "reasoning", Text: thinking}, {Kind: "text", Text: "On it."}, sign(refund), findA, findB},
}

func parseChat(body gjson.Result) (s seen, err error) {
	for _, tool := range body.Get("tools.#.function.name").Array() {
		s.Tools = append(s.Tools, tool.Str)
	}
	var before string
	for _, m := range body.Get("messages").Array() {
		role, content := m.Get("role").Str, m.Get("content")
		err = errors.Join(err, rule(role != "user" || before != "user", "roles alternate"))
		switch before = role; role {
		case "system":
			s.Instructions = content.Str
		case "tool":
			err = errors.Join(err, rule(content.Type == gjson.String, "a result is text"))
			s.add(item{Kind: "result", ID: m.Get("tool_call_id").Str, Text: content.Str})
		case "user":
			for _, part := range content.Array() {
				if url := part.Get("image_url.url"); url.Exists() {
					s.add(dataURL(url.Str))
				} else {
					s.add(item{Kind: "user", Text: part.Str + part.Get("text").Str})
				}
			}
		default:
			err = errors.Join(err, rule(content.Exists() || m.Get("tool_calls").Exists(), "a message has content"))
			if reasoning := m.Get("reasoning_content"); reasoning.Exists() {
				s.add(item{Kind: "reasoning", Text: reasoning.Str})
			}
			if content.Str != "" {
				s.add(item{Kind: "text", Text: content.Str})
			}
			for _, call := range m.Get("tool_calls").Array() {
				s.add(item{
					Kind: "call", ID: call.Get("id").Str, Tool: call.Get("function.name").Str, Text: call.Get("function.arguments").Str,
					Signature: call.Get("extra_content.google.thought_signature").Str,
				})
			}
		}
	}
	return s, errors.Join(err, rule(body.Get("stream_options.include_usage").Bool(), "usage is asked for"))
}

func chatEvents(finish string, items []item) (events []string) {
	delta := func(delta object) { events = append(events, data(object{"choices": []object{{"delta": delta}}})) }
	for n, i := range items {
		if i.Kind == "call" {
			call := object{"index": n, "id": i.ID, "function": object{"name": i.Tool}}
			if i.Signature != "" {
				call["extra_content"] = object{"google": object{"thought_signature": i.Signature}}
			}
			delta(object{"tool_calls": []object{call}})
		}
		for _, half := range halves(i.Text) {
			delta(map[string]object{
				"text":      {"content": half},
				"reasoning": {"reasoning_content": half},
				"call":      {"tool_calls": []object{{"index": n, "function": object{"arguments": half}}}},
			}[i.Kind])
		}
	}
	usage := object{"prompt_tokens": 100, "completion_tokens": 7, "prompt_tokens_details": object{"cached_tokens": 40}}
	return append(events, data(object{"choices": []object{{"delta": object{}, "finish_reason": finish}}})+
		data(object{"choices": []object{}, "usage": usage})+"data: [DONE]\n\n")
}
