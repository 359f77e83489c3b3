package modelserver

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"

	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/models"
)

type chatRequest struct {
	Messages []chatMessage
	Tools    []struct {
		Function struct {
			Name, Description string
			Parameters        json.RawMessage
		}
	}
}

type chatMessage struct {
	Role       string
	Content    json.RawMessage
	ToolCallID string `json:"tool_call_id"`
	ToolCalls  []struct {
		ID       string
		Function struct{ Name, Arguments string }
	} `json:"tool_calls"`
}

func (m chatMessage) text() string {
	var text string
	if json.Unmarshal(m.Content, &text) != nil {
		return string(m.Content)
	}
	return text
}

var toolName = regexp.MustCompile(`^[\w-]{1,64}$`)

// parse reads a request and holds it to the rules of a transcript. A result comes
// back as one text part, which is all that a model sees of it.
func parse(body []byte) (request models.Request, err error) {
	var chat chatRequest
	if err := json.Unmarshal(body, &chat); err != nil {
		return request, err
	}
	for _, tool := range chat.Tools {
		request.Tools = append(request.Tools, models.Tool{Name: tool.Function.Name, Description: tool.Function.Description, Input: tool.Function.Parameters})
	}

	var unanswered []*message.Call
	seen := map[string]bool{}
	for i, m := range chat.Messages {
		if (m.Role == "tool") != (len(unanswered) > 0) || m.Role == "tool" && m.ToolCallID != unanswered[0].ID {
			return request, fmt.Errorf("message %d: each call must be followed by its one result, in order", i)
		}
		entry := message.New(message.Role(m.Role), m.text())
		switch m.Role {
		case "system":
			request.Instructions = m.text()
			continue
		case "tool":
			entry = message.Result{Tool: unanswered[0].Tool, Status: message.Done, Parts: entry.Parts}.Message()
			unanswered = unanswered[1:]
		case "user":
			if i > 0 && chat.Messages[i-1].Role == "user" {
				return request, fmt.Errorf("message %d: roles must alternate", i)
			}
		}
		if m.Content == nil && len(m.ToolCalls) == 0 {
			return request, fmt.Errorf("message %d has no content", i)
		}
		for _, c := range m.ToolCalls {
			var object map[string]json.RawMessage
			if c.ID == "" || seen[c.ID] || !toolName.MatchString(c.Function.Name) || json.Unmarshal([]byte(c.Function.Arguments), &object) != nil || object == nil {
				return request, fmt.Errorf("message %d: a call needs an ID of its own, a valid name, and an object as its arguments", i)
			}
			call := &message.Call{ID: c.ID, Tool: c.Function.Name, Arguments: json.RawMessage(c.Function.Arguments)}
			seen[c.ID], unanswered = true, append(unanswered, call)
			entry.Parts = append(entry.Parts, message.Part{Kind: message.KindCall, Call: call})
		}
		request.Messages = append(request.Messages, entry)
	}
	if n := len(request.Messages); n == 0 || len(unanswered) > 0 || request.Messages[n-1].Role == message.Assistant {
		return request, errors.New("the transcript must end with a user's message or with the last result")
	}
	return request, nil
}
