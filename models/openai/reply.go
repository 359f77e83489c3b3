package openai

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/openai/openai-go/v3/responses"

	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/models"
)

const paragraph = "\n\n"

// state is a part's opaque state: what its item had beside the neutral fields.
type state struct {
	ID        string   `json:"id,omitempty"`
	Phase     string   `json:"phase,omitempty"`
	Encrypted string   `json:"encrypted,omitempty"`
	Summary   []string `json:"summary,omitempty"`
}

func reply(response responses.Response, items []responses.ResponseOutputItemUnion, origin string) models.Reply {
	usage := response.Usage
	out := models.Reply{
		Reason: cmp.Or(response.IncompleteDetails.Reason, string(response.Status)),
		Usage:  models.Usage{Input: usage.InputTokens, Cached: usage.InputTokensDetails.CachedTokens, Output: usage.OutputTokens},
	}
	// An item that was cut off may have had no "done" event.
	if len(response.Output) > len(items) {
		items = append(items, response.Output[len(items):]...)
	}
	for _, item := range items {
		part, kept := message.Part{Origin: origin}, state{ID: item.ID}
		switch item.Type {
		case "message":
			part.Kind, kept.Phase = message.KindText, string(item.Phase)
			for _, content := range item.Content {
				if part.Text += content.Text + content.Refusal; content.Type == "refusal" {
					out.Reason = "refusal"
				}
			}
		case "reasoning":
			for _, summary := range item.Summary {
				kept.Summary = append(kept.Summary, summary.Text)
			}
			part.Kind, part.Text, kept.Encrypted = message.KindReasoning, strings.Join(kept.Summary, paragraph), item.EncryptedContent
		case "function_call":
			call := item.AsFunctionCall()
			part.Kind, part.Call = message.KindCall, &message.Call{ID: call.CallID, Tool: call.Name, Arguments: json.RawMessage(call.Arguments)}
		default:
			continue
		}
		// Reasoning without its encrypted form refers to a response that was not stored.
		if part.Kind != message.KindReasoning || kept.Encrypted != "" {
			part.Opaque = jsonx.Must(kept)
		}
		out.Parts = append(out.Parts, part)
	}
	switch out.Reason {
	case "completed":
		out.Finish = models.Complete
	case "max_output_tokens":
		out.Finish = models.Truncated
	}
	return out
}
