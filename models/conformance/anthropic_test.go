package conformance

import (
	"errors"

	"github.com/tidwall/gjson"

	"github.com/onceward/onceward/internal/provider"
	"github.com/onceward/onceward/models"
	"github.com/onceward/onceward/models/anthropic"
)

var claude = dialect{
	Service: provider.Anthropic, recordings: "anthropic", route: "/v1/messages",
	model: func(name string, s settings) models.Model {
		return anthropic.Model{Name: name, BaseURL: s.URL, APIKey: s.Key, MaxTokens: s.MaxTokens, Reasoning: s.Reasoning, IdleTimeout: s.Idle, Extra: s.Extra}
	},
	parse: parseAnthropic, events: anthropicEvents,
	complete: "end_turn", truncated: "max_tokens", refused: "refusal",
	overloaded: event("error", object{"error": object{"type": "overloaded_error", "message": canary}}),
	invalid:    event("error", object{"error": object{"type": "invalid_request_error", "message": canary}}),
	quota:      `{"type":"error","error":{"type":"rate_limit_error","details":{"error_code":"enforced_spend_limit_reached"}}}`,
	overflow:   `{"type":"error","error":{"type":"invalid_request_error","message":"prompt is too long: 210000 tokens > 200000 maximum"}}`,
	maxTokens:  "max_tokens", effort: "output_config.effort", answer: "output_config.format.schema", cache: "cache_control", toolSchema: "tools.0.input_schema",
	signed: []item{
		thought, {Kind: "redacted", Signature: "cmVkYWN0ZWQ="}, {Kind: "text", Text: "On it."}, refund,
		{Kind: "reasoning", Signature: "c2Vjb25k"}, findA, findB,
	},
}

func parseAnthropic(body gjson.Result) (s seen, err error) {
	s.Instructions = body.Get("system.0.text").Str
	for _, tool := range body.Get("tools.#.name").Array() {
		s.Tools = append(s.Tools, tool.Str)
	}
	media := func(block gjson.Result) item {
		return item{Kind: "media", Text: block.Get("source.media_type").Str + " " + block.Get("source.data").Str}
	}
	for _, m := range body.Get("messages").Array() {
		err = errors.Join(err, rule(m.Get("content.#").Int() > 0, "a message has content"))
		for _, block := range m.Get("content").Array() {
			switch block.Get("type").Str {
			case "text":
				err = errors.Join(err, rule(!provider.Blank(block.Get("text").Str), "text is not blank"))
				s.add(item{Kind: map[string]string{"user": "user", "assistant": "text"}[m.Get("role").Str], Text: block.Get("text").Str})
			case "thinking":
				err = errors.Join(err, rule(block.Get("signature").Str != "" && block.Get("thinking").Exists(), "thinking is whole"))
				s.add(item{Kind: "reasoning", Text: block.Get("thinking").Str, Signature: block.Get("signature").Str})
			case "redacted_thinking":
				s.add(item{Kind: "redacted", Signature: block.Get("data").Str})
			case "tool_use":
				err = errors.Join(err, rule(toolName.MatchString(block.Get("id").Str), "an ID is plain"))
				s.add(item{Kind: "call", ID: block.Get("id").Str, Tool: block.Get("name").Str, Text: block.Get("input").Raw})
			case "tool_result":
				s.add(item{Kind: "result", ID: block.Get("tool_use_id").Str, Text: block.Get("content.0.text").Str})
				for _, inner := range block.Get("content").Array()[1:] {
					s.add(media(inner))
				}
			default:
				s.add(media(block))
			}
		}
	}
	return s, errors.Join(err, rule(body.Get("max_tokens").Int() > body.Get("thinking.budget_tokens").Int(), "max_tokens leaves room"))
}

func anthropicEvents(finish string, items []item) []string {
	usage := object{"input_tokens": 50, "cache_creation_input_tokens": 10, "cache_read_input_tokens": 40, "output_tokens": 1}
	events := []string{event("message_start", object{"message": object{"role": "assistant", "content": []any{}, "usage": usage}})}
	for n, i := range items {
		block := map[string]object{
			"text":      {"type": "text", "text": ""},
			"reasoning": {"type": "thinking", "thinking": ""},
			"redacted":  {"type": "redacted_thinking", "data": i.Signature},
			"call":      {"type": "tool_use", "id": i.ID, "name": i.Tool, "input": object{}},
		}[i.Kind]
		events = append(events, event("content_block_start", object{"index": n, "content_block": block}), event("ping", object{}))
		delta := func(kind, field, text string) {
			for _, half := range halves(text) {
				events = append(events, event("content_block_delta", object{"index": n, "delta": object{"type": kind, field: half}}))
			}
		}
		switch i.Kind {
		case "text":
			delta("text_delta", "text", i.Text)
		case "call":
			delta("input_json_delta", "partial_json", i.Text)
		case "reasoning":
			delta("thinking_delta", "thinking", i.Text)
			delta("signature_delta", "signature", i.Signature)
		}
		events = append(events, event("content_block_stop", object{"index": n}))
	}
	return append(events,
		event("message_delta", object{"delta": object{"stop_reason": finish}, "usage": object{"output_tokens": 7}}),
		event("message_stop", object{}))
}
