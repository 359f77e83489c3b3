package telemetry

import (
	"slices"

	"github.com/onceward/onceward/message"
)

// chatMessage and chatPart are messages in the form of the GenAI conventions.
type chatMessage struct {
	Role   string     `json:"role"`
	Parts  []chatPart `json:"parts"`
	Finish string     `json:"finish_reason,omitempty"`
}

type chatPart struct {
	Type      string `json:"type"`
	Content   string `json:"content,omitempty"`
	Name      string `json:"name,omitempty"`
	Arguments string `json:"arguments,omitempty"`
	Response  string `json:"response,omitempty"`
}

// chat leaves media and reasoning out.
func chat(messages []message.Message) []chatMessage {
	converted := make([]chatMessage, len(messages))
	for i, m := range messages {
		parts := []chatPart{}
		if result := m.Result(); result != nil {
			parts = append(parts, chatPart{Type: "tool_call_response", Response: result.Text()})
		} else if text := m.Text(); text != "" {
			parts = append(parts, chatPart{Type: "text", Content: text})
		}
		for _, call := range m.Calls() {
			parts = append(parts, chatPart{Type: "tool_call", Name: call.Tool, Arguments: string(call.Arguments)})
		}
		converted[i] = chatMessage{Role: string(m.Role), Parts: parts}
	}
	return converted
}

// sinceLastReply returns what is new to the model. Earlier spans hold the rest.
func sinceLastReply(messages []message.Message) []message.Message {
	for i, m := range slices.Backward(messages) {
		if m.Role == message.Assistant {
			return messages[i+1:]
		}
	}
	return messages
}
