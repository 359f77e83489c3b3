package anthropic

import (
	"encoding/json"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/packages/param"

	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/internal/provider"
	"github.com/onceward/onceward/message"
)

// object is a block in the API's own form. Messages are encoded here, once, so that
// the bytes that are digested are the bytes that are sent.
type object = map[string]any

// conversation builds a request's messages.
//
// Anthropic binds a thinking block to all that came before it, and refuses the request
// if any of that has changed, as it does with a deploy or a compaction. So a block is
// sent back only while the digest of what precedes it is the one that it was made under.
type conversation struct {
	messages []anthropic.MessageParam
	// prefix is the digest of the instructions, the tools and the messages so far.
	prefix string
	// thoughtless is set within a run of tool calls whose first step has no thinking.
	thoughtless bool
}

func (c *conversation) add(round provider.Round) {
	c.append("user", told(round))
	if len(round.Results) == 0 {
		c.thoughtless = false
	}
	var blocks []object
	var thinks, speaks bool
	for _, part := range round.Reply {
		var kept thought
		switch {
		case part.Call != nil:
			blocks, speaks = append(blocks, object{"type": "tool_use", "id": part.Call.ID, "name": part.Call.Tool, "input": part.Call.Arguments}), true
		case part.Kind == message.KindText:
			blocks, speaks = append(blocks, content(part.Text, nil)), true
		case json.Unmarshal(part.Opaque, &kept) != nil || kept.Prefix != c.prefix:
		case kept.Redacted != "":
			blocks, thinks = append(blocks, object{"type": "redacted_thinking", "data": kept.Redacted}), true
		default:
			blocks, thinks = append(blocks, object{"type": "thinking", "thinking": kept.Text, "signature": kept.Signature}), true
		}
	}
	// The API refuses a message that is empty or all thinking.
	if speaks {
		c.append("assistant", blocks)
		c.thoughtless = c.thoughtless || len(round.Results) == 0 && !thinks
	}
}

func (c *conversation) append(role string, blocks []object) {
	if len(blocks) > 0 {
		raw := jsonx.Must(object{"role": role, "content": blocks})
		c.messages = append(c.messages, param.Override[anthropic.MessageParam](raw))
		c.prefix = jsonx.Hash(append([]byte(c.prefix), raw...))
	}
}

// told puts all results first, as the API demands.
func told(round provider.Round) (blocks []object) {
	for _, result := range round.Results {
		inner := []object{content(result.Text, nil)}
		for _, media := range result.Media {
			inner = append(inner, content("", media))
		}
		blocks = append(blocks, object{"type": "tool_result", "tool_use_id": result.ID, "content": inner, "is_error": result.Failed()})
	}
	for _, part := range round.User {
		blocks = append(blocks, content(part.Text, part.Media))
	}
	return blocks
}

func content(text string, media *message.Media) object {
	if media == nil {
		return object{"type": "text", "text": text}
	}
	block := object{"type": "image", "source": object{"type": "base64", "media_type": media.Type, "data": media.Data}}
	if media.Type == provider.PDF {
		block["type"] = "document"
	}
	if media.URL != "" {
		block["source"] = object{"type": "url", "url": media.URL}
	}
	return block
}
