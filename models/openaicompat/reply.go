package openaicompat

import (
	"encoding/json"
	"strings"

	"github.com/openai/openai-go/v3"

	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/internal/provider"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/models"
)

// Servers put reasoning in one of reasoningFields, and some want it back there.
// Gemini's compatible endpoint puts a call's signature in callExtra.
var reasoningFields = []string{"reasoning_content", "reasoning"}

const callExtra = "extra_content"

// accumulator builds a reply from the chunks of a stream.
type accumulator struct {
	origin          string
	stream          func(message.Kind, string)
	text, reasoning strings.Builder
	reasoningField  string
	calls           []message.Part
	// open maps a stream's index to the call that it is filling.
	open    map[int64]int
	refused bool
	reply   models.Reply
}

func (a *accumulator) add(chunk openai.ChatCompletionChunk) {
	if usage := chunk.Usage; usage.PromptTokens+usage.CompletionTokens > 0 {
		a.reply.Usage = models.Usage{Input: usage.PromptTokens, Cached: usage.PromptTokensDetails.CachedTokens, Output: usage.CompletionTokens}
	}
	if len(chunk.Choices) == 0 {
		return
	}
	choice := chunk.Choices[0]
	if choice.FinishReason != "" {
		a.reply.Reason = choice.FinishReason
	}
	for _, name := range reasoningFields {
		var text string
		if json.Unmarshal([]byte(choice.Delta.JSON.ExtraFields[name].Raw()), &text) == nil && text != "" {
			a.reasoningField = name
			a.reasoning.WriteString(text)
			a.stream(message.KindReasoning, text)
			break
		}
	}
	a.text.WriteString(choice.Delta.Content + choice.Delta.Refusal)
	a.stream(message.KindText, choice.Delta.Content+choice.Delta.Refusal)
	a.refused = a.refused || choice.Delta.Refusal != ""
	for _, delta := range choice.Delta.ToolCalls {
		a.addCall(delta)
	}
}

func (a *accumulator) addCall(delta openai.ChatCompletionChunkChoiceDeltaToolCall) {
	at, known := a.open[delta.Index]
	// Some servers give every call the index 0. A name then starts a new call,
	// unless it only repeats that of a call whose arguments are still coming.
	if known && delta.Function.Name != "" {
		call := a.calls[at].Call
		newID := delta.ID != "" && call.ID != "" && delta.ID != call.ID
		known = !newID && (delta.Function.Arguments == "" || !json.Valid(call.Arguments)) && (call.Tool == "" || call.Tool == delta.Function.Name)
	}
	if !known {
		if a.open == nil {
			a.open = map[int64]int{}
		}
		at = len(a.calls)
		a.open[delta.Index] = at
		a.calls = append(a.calls, message.Part{Kind: message.KindCall, Call: &message.Call{}, Origin: a.origin})
	}
	part := &a.calls[at]
	if delta.ID != "" {
		part.Call.ID = delta.ID
	}
	if delta.Function.Name != "" {
		part.Call.Tool = delta.Function.Name
	}
	part.Call.Arguments = append(part.Call.Arguments, delta.Function.Arguments...)
	if extra := []byte(delta.JSON.ExtraFields[callExtra].Raw()); json.Valid(extra) && string(extra) != "null" {
		part.Opaque = extra
	}
}

func (a *accumulator) finish() (models.Reply, error) {
	switch reason := a.reply.Reason; {
	case reason == "":
		return models.Reply{}, provider.ErrCut
	case a.refused:
		a.reply.Reason = "refusal"
	case reason == "stop" || reason == "tool_calls":
		a.reply.Finish = models.Complete
	case reason == "length":
		a.reply.Finish = models.Truncated
	}
	if a.reasoning.Len() > 0 {
		a.reply.Parts = append(a.reply.Parts, message.Part{
			Kind: message.KindReasoning, Text: a.reasoning.String(), Origin: a.origin, Opaque: jsonx.Must(a.reasoningField),
		})
	}
	if a.text.Len() > 0 {
		a.reply.Parts = append(a.reply.Parts, message.Text(a.text.String()))
	}
	a.reply.Parts = append(a.reply.Parts, a.calls...)
	return a.reply, nil
}
