package openaicompat

import (
	"encoding/json"
	"strings"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/packages/param"

	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/internal/provider"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/models"
)

type (
	chatMessage = openai.ChatCompletionMessageParamUnion
	contentPart = openai.ChatCompletionContentPartUnionParam
)

func (m Model) params(request models.Request) openai.ChatCompletionNewParams {
	params := openai.ChatCompletionNewParams{
		Model:         m.Name,
		Messages:      m.messages(request),
		StreamOptions: openai.ChatCompletionStreamOptionsParam{IncludeUsage: openai.Bool(true)},
	}
	if m.MaxTokens > 0 {
		params.MaxTokens = openai.Int(int64(m.MaxTokens))
	}
	for _, tool := range request.Tools {
		// The schema goes as it was written: a map would reorder its properties.
		params.Tools = append(params.Tools, param.Override[openai.ChatCompletionToolUnionParam](jsonx.Must(map[string]any{
			"type":     "function",
			"function": map[string]any{"name": tool.Name, "description": tool.Description, "parameters": tool.Input},
		})))
	}
	return params
}

func (m Model) messages(request models.Request) (out []chatMessage) {
	if request.Instructions != "" {
		out = append(out, openai.SystemMessage(request.Instructions))
	}
	// What follows the last assistant or tool message becomes one user message:
	// many chat templates refuse two in a row, a tool message cannot hold an image,
	// and nothing may come between the results of one step.
	var user []message.Part
	flush := func() {
		if len(user) > 0 {
			out, user = append(out, userMessage(user)), nil
		}
	}
	var ids provider.CallIDs
	for _, entry := range request.Messages {
		switch entry.Role {
		case message.Assistant:
			flush()
			out = append(out, m.assistantMessage(entry, &ids))
		case message.Tool:
			result := entry.Result()
			out = append(out, openai.ToolMessage(result.Text(), ids.Of(result)))
			for _, part := range result.Parts {
				if part.Media != nil {
					user = append(user, message.Text("[A part of the result of "+result.Tool+", not from the user]"), part)
				}
			}
		default:
			user = append(user, provider.UserParts(entry)...)
		}
	}
	flush()
	return out
}

func userMessage(parts []message.Part) chatMessage {
	var content []contentPart
	var texts []string
	for _, part := range parts {
		switch {
		case part.Media == nil:
		case provider.IsImage(part.Media):
			content = append(content, openai.ImageContentPart(openai.ChatCompletionContentPartImageImageURLParam{URL: provider.URL(part.Media)}))
			continue
		default:
			part.Text = provider.Placeholder(part.Media)
		}
		content, texts = append(content, openai.TextContentPart(part.Text)), append(texts, part.Text)
	}
	if len(texts) == len(content) {
		return openai.UserMessage(strings.Join(texts, "\n\n"))
	}
	return openai.UserMessage(content)
}

func (m Model) assistantMessage(entry message.Message, ids *provider.CallIDs) chatMessage {
	var out openai.ChatCompletionAssistantMessageParam
	if text := entry.Text(); text != "" || len(entry.Calls()) == 0 {
		out.Content.OfString = openai.String(text)
	}
	for _, part := range entry.Parts {
		own := part.Origin == m.origin() && part.Opaque != nil
		var field string
		switch {
		case part.Call != nil:
			call := &openai.ChatCompletionMessageFunctionToolCallParam{
				ID:       ids.Name(part, m.origin()),
				Function: openai.ChatCompletionMessageFunctionToolCallFunctionParam{Name: provider.ToolName(part.Call), Arguments: string(part.Call.Arguments)},
			}
			if own {
				call.SetExtraFields(map[string]any{callExtra: part.Opaque})
			}
			out.ToolCalls = append(out.ToolCalls, openai.ChatCompletionMessageToolCallUnionParam{OfFunction: call})
		case part.Kind == message.KindReasoning && own && json.Unmarshal(part.Opaque, &field) == nil:
			out.SetExtraFields(map[string]any{field: part.Text})
		}
	}
	return chatMessage{OfAssistant: &out}
}
