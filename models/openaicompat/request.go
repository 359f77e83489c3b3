package openaicompat

import (
	"encoding/json"
	"strings"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/packages/param"
	"github.com/openai/openai-go/v3/shared"

	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/internal/provider"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/models"
)

type (
	chatMessage = openai.ChatCompletionMessageParamUnion
	contentPart = openai.ChatCompletionContentPartUnionParam
)

func (m Model) params(request models.Request, origin string) openai.ChatCompletionNewParams {
	params := openai.ChatCompletionNewParams{
		Model:           m.Name,
		ReasoningEffort: shared.ReasoningEffort(m.Reasoning),
		StreamOptions:   openai.ChatCompletionStreamOptionsParam{IncludeUsage: openai.Bool(true)},
	}
	// Only OpenAI's own server is known to take the API's newer fields.
	official := provider.OpenAI.Hosts(m.BaseURL)
	limit, accepts := &params.MaxTokens, provider.IsImage
	if official {
		limit = &params.MaxCompletionTokens
		accepts = func(media *message.Media) bool {
			return provider.IsImage(media) || media.Type == provider.PDF && media.URL == ""
		}
	}
	if m.MaxTokens > 0 {
		*limit = openai.Int(int64(m.MaxTokens))
	}
	if official && request.CacheKey != "" {
		params.PromptCacheKey = openai.String(request.CacheKey)
	}
	// Other servers force every token into the format, so that no tool can be called.
	if len(request.Answer) > 0 && (official || len(request.Tools) == 0) {
		params.ResponseFormat.OfJSONSchema = &shared.ResponseFormatJSONSchemaParam{
			JSONSchema: shared.ResponseFormatJSONSchemaJSONSchemaParam{Name: "answer", Schema: request.Answer},
		}
	}
	if instructions := provider.AskForAnswer(request); instructions != "" {
		params.Messages = append(params.Messages, openai.SystemMessage(instructions))
	}
	for _, round := range provider.Rounds(request.Messages, origin, accepts) {
		params.Messages = append(params.Messages, messages(round)...)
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

// messages has at most one user message, after all results: many chat templates
// refuse two in a row, and a tool message cannot hold an image.
func messages(round provider.Round) (out []chatMessage) {
	var user []message.Part
	for _, result := range round.Results {
		out = append(out, openai.ToolMessage(result.Text, result.ID))
		for _, media := range result.Media {
			user = append(user, result.Aside(media)...)
		}
	}
	if user = append(user, round.User...); len(user) > 0 {
		out = append(out, userMessage(user))
	}
	if round.Replied {
		out = append(out, assistantMessage(message.Message{Parts: round.Reply}))
	}
	return out
}

func userMessage(parts []message.Part) chatMessage {
	var content []contentPart
	var texts []string
	for _, part := range parts {
		switch {
		case part.Media == nil:
			content, texts = append(content, openai.TextContentPart(part.Text)), append(texts, part.Text)
		case part.Media.Type == provider.PDF:
			content = append(content, openai.FileContentPart(openai.ChatCompletionContentPartFileFileParam{
				Filename: openai.String(provider.PDFName(part.Media)), FileData: openai.String(provider.URL(part.Media)),
			}))
		default:
			content = append(content, openai.ImageContentPart(openai.ChatCompletionContentPartImageImageURLParam{URL: provider.URL(part.Media)}))
		}
	}
	if len(texts) == len(content) {
		return openai.UserMessage(strings.Join(texts, "\n\n"))
	}
	return openai.UserMessage(content)
}

func assistantMessage(reply message.Message) chatMessage {
	var out openai.ChatCompletionAssistantMessageParam
	if text := reply.Text(); text != "" || len(reply.Calls()) == 0 {
		out.Content.OfString = openai.String(text)
	}
	for _, part := range reply.Parts {
		var field string
		switch {
		case part.Call != nil:
			call := &openai.ChatCompletionMessageFunctionToolCallParam{
				ID:       part.Call.ID,
				Function: openai.ChatCompletionMessageFunctionToolCallFunctionParam{Name: part.Call.Tool, Arguments: string(part.Call.Arguments)},
			}
			if part.Opaque != nil {
				call.SetExtraFields(map[string]any{callExtra: part.Opaque})
			}
			out.ToolCalls = append(out.ToolCalls, openai.ChatCompletionMessageToolCallUnionParam{OfFunction: call})
		case part.Kind == message.KindReasoning && json.Unmarshal(part.Opaque, &field) == nil:
			out.SetExtraFields(map[string]any{field: part.Text})
		}
	}
	return chatMessage{OfAssistant: &out}
}
