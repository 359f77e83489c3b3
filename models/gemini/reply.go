package gemini

import (
	"encoding/json"
	"errors"
	"fmt"

	"google.golang.org/genai"

	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/internal/provider"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/models"
)

// accumulator builds a reply from the chunks of a stream. A part's opaque state is
// its thought signature, in base64.
type accumulator struct {
	origin string
	stream func(message.Kind, string)
	reply  models.Reply
}

func (a *accumulator) add(chunk *genai.GenerateContentResponse) {
	if usage := chunk.UsageMetadata; usage != nil {
		a.reply.Usage = models.Usage{
			Input: int64(usage.PromptTokenCount), Cached: int64(usage.CachedContentTokenCount),
			Output: int64(usage.CandidatesTokenCount) + int64(usage.ThoughtsTokenCount),
		}
	}
	if feedback := chunk.PromptFeedback; feedback != nil && feedback.BlockReason != "" {
		a.reply.Reason = "prompt blocked: " + string(feedback.BlockReason)
	}
	if len(chunk.Candidates) == 0 || chunk.Candidates[0] == nil {
		return
	}
	candidate := chunk.Candidates[0]
	if candidate.FinishReason != "" {
		a.reply.Reason = string(candidate.FinishReason)
	}
	if candidate.Content != nil {
		for _, piece := range candidate.Content.Parts {
			if piece != nil {
				a.addPart(piece)
			}
		}
	}
}

func (a *accumulator) addPart(piece *genai.Part) {
	next := message.Part{Kind: message.KindText, Text: piece.Text, Origin: a.origin}
	if call := piece.FunctionCall; call != nil {
		next.Kind, next.Call = message.KindCall, &message.Call{ID: call.ID, Tool: call.Name}
	} else if piece.Thought {
		next.Kind = message.KindReasoning
	}
	if len(piece.ThoughtSignature) > 0 {
		next.Opaque = jsonx.Must(piece.ThoughtSignature)
	}
	a.stream(next.Kind, next.Text)

	// A signature must go back on the part that it came on, so only unsigned text is joined.
	parts := a.reply.Parts
	switch last := len(parts) - 1; {
	case next.Call != nil || next.Opaque != nil:
	case next.Text == "":
		return
	case last >= 0 && parts[last].Kind == next.Kind && parts[last].Opaque == nil:
		parts[last].Text += next.Text
		return
	}
	a.reply.Parts = append(a.reply.Parts, next)
}

// finish gives the calls their exact arguments, as an eventFilter saw them.
func (a *accumulator) finish(exact []json.RawMessage) (models.Reply, error) {
	switch a.reply.Reason {
	case "":
		return models.Reply{}, provider.ErrCut
	case "MALFORMED_FUNCTION_CALL", "MALFORMED_RESPONSE", "UNEXPECTED_TOOL_CALL":
		return models.Reply{}, fmt.Errorf("the model's response was discarded as %s", a.reply.Reason)
	case "STOP":
		a.reply.Finish = models.Complete
	case "MAX_TOKENS", "CONTINUATION":
		a.reply.Finish = models.Truncated
	}
	calls := message.Message{Parts: a.reply.Parts}.Calls()
	if len(calls) != len(exact) {
		return models.Reply{}, errors.New("the arguments of the model's calls cannot be read")
	}
	for i, call := range calls {
		call.Arguments = exact[i]
	}
	return a.reply, nil
}
