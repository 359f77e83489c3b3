package anthropic

import (
	"errors"

	"github.com/anthropics/anthropic-sdk-go/v2"

	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/models"
)

// thought is the opaque state of a thinking block. It holds the block's text too,
// because the signature is void if anything edits that.
type thought struct {
	// Prefix is the digest of the request that the block answered.
	Prefix    string `json:"prefix"`
	Text      string `json:"text,omitempty"`
	Signature string `json:"signature,omitempty"`
	Redacted  string `json:"redacted,omitempty"`
}

// accumulator builds a reply from the events of a stream.
type accumulator struct {
	origin, prefix string
	stream         func(message.Kind, string)
	message        anthropic.Message
}

func (a *accumulator) add(event anthropic.MessageStreamEventUnion) error {
	switch event.Type {
	case "content_block_stop":
		// Here the SDK would replace arguments that are not JSON with {}, which a
		// tool might accept.
		return nil
	case "content_block_delta":
		a.stream(message.KindText, event.Delta.Text)
		a.stream(message.KindReasoning, event.Delta.Thinking)
	}
	return a.message.Accumulate(event)
}

func (a *accumulator) finish() (models.Reply, error) {
	usage := a.message.Usage
	reply := models.Reply{Reason: string(a.message.StopReason), Usage: models.Usage{
		Input:  usage.InputTokens + usage.CacheCreationInputTokens + usage.CacheReadInputTokens,
		Cached: usage.CacheReadInputTokens, Output: usage.OutputTokens,
	}}
	switch reply.Reason {
	case "end_turn", "stop_sequence", "tool_use":
		reply.Finish = models.Complete
	case "max_tokens":
		reply.Finish = models.Truncated
	case "model_context_window_exceeded":
		return models.Reply{}, &models.Error{Failure: models.Overflow, Err: errors.New("the model's context filled up during its reply")}
	}
	for _, block := range a.message.Content {
		switch block.Type {
		case "text":
			reply.Parts = append(reply.Parts, message.Text(block.Text))
		case "tool_use":
			call := &message.Call{ID: block.ID, Tool: block.Name, Arguments: block.Input}
			reply.Parts = append(reply.Parts, message.Part{Kind: message.KindCall, Call: call, Origin: a.origin})
		case "thinking", "redacted_thinking":
			part := message.Part{Kind: message.KindReasoning, Text: block.Thinking, Origin: a.origin}
			// A block that was cut off has no signature, and cannot be sent back.
			if block.Signature != "" || block.Data != "" {
				part.Opaque = jsonx.Must(thought{Prefix: a.prefix, Text: block.Thinking, Signature: block.Signature, Redacted: block.Data})
			}
			reply.Parts = append(reply.Parts, part)
		}
	}
	return reply, nil
}
