package openai

import (
	"encoding/json"
	"regexp"

	"github.com/openai/openai-go/v3/packages/param"
	"github.com/openai/openai-go/v3/responses"
	"github.com/openai/openai-go/v3/shared"

	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/internal/provider"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/models"
)

// object is an item in the API's own form. The SDK's types hold schemas as maps,
// which reorders properties, and spell the same content once for each place it can be.
type object = map[string]any

// neverReasons matches the models that may refuse to be asked for their reasoning.
var neverReasons = regexp.MustCompile(`^(ft:)?(gpt-[34]|chatgpt-)|-chat`)

func (m Model) params(request models.Request, origin string) responses.ResponseNewParams {
	params := responses.ResponseNewParams{Model: m.Name, Store: param.NewOpt(false)}
	if !neverReasons.MatchString(m.Name) {
		params.Include = []responses.ResponseIncludable{responses.ResponseIncludableReasoningEncryptedContent}
	}
	if m.Reasoning != "" {
		params.Reasoning = shared.ReasoningParam{Effort: shared.ReasoningEffort(m.Reasoning), Summary: shared.ReasoningSummaryAuto}
	}
	if m.MaxTokens > 0 {
		params.MaxOutputTokens = param.NewOpt(int64(m.MaxTokens))
	}
	if request.Instructions != "" {
		params.Instructions = param.NewOpt(request.Instructions)
	}
	if request.CacheKey != "" {
		params.PromptCacheKey = param.NewOpt(request.CacheKey)
	}
	// Strict mode, which is the default, makes a model fill in every optional field.
	for _, tool := range request.Tools {
		params.Tools = append(params.Tools, param.Override[responses.ToolUnionParam](jsonx.Must(object{
			"type": "function", "name": tool.Name, "description": tool.Description, "parameters": provider.ToolSchema(tool), "strict": false,
		})))
	}
	if len(request.Answer) > 0 {
		params.Text = param.Override[responses.ResponseTextConfigParam](jsonx.Must(object{
			"format": object{"type": "json_schema", "name": "answer", "schema": request.Answer, "strict": false},
		}))
	}
	for _, round := range provider.Rounds(request.Messages, origin, provider.IsImageOrPDF) {
		for _, item := range append(told(round), said(round.Reply)...) {
			params.Input.OfInputItemList = append(params.Input.OfInputItemList, param.Override[responses.ResponseInputItemUnionParam](jsonx.Must(item)))
		}
	}
	return params
}

func told(round provider.Round) (items []object) {
	for _, result := range round.Results {
		var output any = result.Text
		if len(result.Media) > 0 {
			list := []object{content(result.Text, nil)}
			for _, media := range result.Media {
				list = append(list, content("", media))
			}
			output = list
		}
		items = append(items, object{"type": "function_call_output", "call_id": result.ID, "output": output})
	}
	var user []object
	for _, part := range round.User {
		user = append(user, content(part.Text, part.Media))
	}
	if len(user) > 0 {
		items = append(items, object{"type": "message", "role": "user", "content": user})
	}
	return items
}

func content(text string, media *message.Media) object {
	switch {
	case media == nil:
		return object{"type": "input_text", "text": text}
	case provider.IsImage(media):
		return object{"type": "input_image", "image_url": provider.URL(media), "detail": "auto"}
	case media.URL != "":
		return object{"type": "input_file", "file_url": media.URL}
	}
	return object{"type": "input_file", "filename": provider.PDFName(media), "file_data": provider.URL(media)}
}

// said returns a reply's items. The API pairs reasoning with what follows it by their
// IDs, and refuses either alone. So reasoning at the end is left out, and an item has
// its ID only after reasoning.
func said(reply []message.Part) (items []object) {
	for len(reply) > 0 && reply[len(reply)-1].Kind == message.KindReasoning {
		reply = reply[:len(reply)-1]
	}
	reasoned := false
	for _, part := range reply {
		var kept state
		_ = json.Unmarshal(part.Opaque, &kept) // Another origin's part has none.
		reasoned = reasoned || part.Kind == message.KindReasoning
		linked := reasoned && kept.ID != ""

		item := object{"type": "message", "role": "assistant", "content": part.Text}
		switch {
		case part.Call != nil:
			item = object{"type": "function_call", "call_id": part.Call.ID, "name": part.Call.Tool, "arguments": string(part.Call.Arguments)}
		case part.Kind == message.KindReasoning:
			summary := []object{}
			for _, text := range kept.Summary {
				summary = append(summary, object{"type": "summary_text", "text": text})
			}
			item = object{"type": "reasoning", "summary": summary, "encrypted_content": kept.Encrypted}
		case linked:
			item["status"], item["content"] = "completed", []object{{"type": "output_text", "text": part.Text, "annotations": []any{}}}
		}
		if linked {
			item["id"] = kept.ID
		}
		if kept.Phase != "" {
			item["phase"] = kept.Phase
		}
		items = append(items, item)
	}
	return items
}
