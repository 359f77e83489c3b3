package conformance

import (
	"encoding/json"
	"errors"

	"github.com/tidwall/gjson"

	"github.com/onceward/onceward/internal/provider"
	"github.com/onceward/onceward/models"
	"github.com/onceward/onceward/models/gemini"
)

var google = dialect{
	Service: provider.Gemini, recordings: "gemini", route: ":streamGenerateContent?alt=sse",
	model: func(name string, s settings) models.Model {
		return gemini.Model{Name: name, BaseURL: s.URL, APIKey: s.Key, MaxTokens: s.MaxTokens, Reasoning: s.Reasoning, IdleTimeout: s.Idle, Extra: s.Extra}
	},
	parse: parseGemini, events: geminiEvents,
	complete: "STOP", truncated: "MAX_TOKENS", refused: "SAFETY",
	overloaded: data(object{"error": object{"code": 503, "status": "UNAVAILABLE", "message": canary}}),
	invalid:    data(object{"error": object{"code": 400, "status": "INVALID_ARGUMENT", "message": canary}}),
	quota:      `{"error":{"code":429,"details":[{"violations":[{"quotaId":"GenerateRequestsPerDayPerProjectPerModel"}]},{"retryDelay":"20s"}]}}`,
	overflow:   `{"error":{"code":400,"message":"The input token count (1200000) exceeds the maximum number of tokens allowed (1048576)."}}`,
	maxTokens:  "generationConfig.maxOutputTokens", effort: "generationConfig.thinkingConfig.thinkingLevel",
	answer: "generationConfig.responseJsonSchema", toolSchema: "tools.0.functionDeclarations.0.parametersJsonSchema",
	signed: []item{{Kind: "text", Text: "On it."}, sign(refund), findA, findB, {Kind: "text", Signature: "c2Vjb25k"}},
}

// placeholder is what Gemini takes for the signature of another model's call.
const placeholder = "skip_thought_signature_validator"

func parseGemini(body gjson.Result) (s seen, err error) {
	s.Instructions = body.Get("systemInstruction.parts.0.text").Str
	for _, tool := range body.Get("tools.0.functionDeclarations.#.name").Array() {
		s.Tools = append(s.Tools, tool.Str)
	}
	media := func(part gjson.Result) item {
		return item{Kind: "media", Text: part.Get("inlineData.mimeType").Str + " " + part.Get("inlineData.data").Str}
	}
	calls := 0
	for _, content := range body.Get("contents").Array() {
		parts := content.Get("parts").Array()
		err = errors.Join(err, rule(len(parts) > 0, "a turn has parts"), rule(calls == 0 || calls == len(parts), "one turn answers all calls"))
		calls = 0
		for _, part := range parts {
			next := item{Kind: "text", Text: part.Get("text").Str, Signature: part.Get("thoughtSignature").Str}
			call, result := part.Get("functionCall"), part.Get("functionResponse")
			switch {
			case call.Exists():
				calls++
				next.Kind, next.ID, next.Tool, next.Text = "call", call.Get("id").Str, call.Get("name").Str, call.Get("args").Raw
			case result.Exists():
				err = errors.Join(err, rule(result.Get("name").Str != "", "a result names its tool"))
				next = item{Kind: "result", ID: result.Get("id").Str, Text: result.Get("response.*").Str}
			case part.Get("inlineData").Exists():
				next = media(part)
			case !part.Get("text").Exists():
				err = errors.Join(err, rule(false, "a part has data"))
			case content.Get("role").Str == "user":
				next.Kind = "user"
			case part.Get("thought").Bool():
				next.Kind = "reasoning"
			}
			s.add(next)
			for _, inner := range result.Get("parts").Array() {
				s.add(media(inner))
			}
		}
	}
	return s, err
}

func geminiEvents(finish string, items []item) (events []string) {
	chunk := func(candidate object, output int) {
		usage := object{"promptTokenCount": 100, "cachedContentTokenCount": 40, "candidatesTokenCount": output, "thoughtsTokenCount": 2}
		events = append(events, data(object{"candidates": []object{candidate}, "usageMetadata": usage}))
	}
	for _, i := range items {
		var parts []object
		if i.Kind == "call" {
			parts = []object{{"functionCall": object{"id": i.ID, "name": i.Tool, "args": json.RawMessage(i.Text)}}}
		} else {
			for _, half := range halves(i.Text) {
				parts = append(parts, object{"text": half, "thought": i.Kind == "reasoning"})
			}
		}
		if i.Signature != "" {
			parts[len(parts)-1]["thoughtSignature"] = i.Signature
		}
		for _, part := range parts {
			chunk(object{"content": object{"role": "model", "parts": []object{part}}}, 1)
		}
	}
	chunk(object{"finishReason": finish, "continuationToken": "bW9yZQ=="}, 5)
	return events
}
