// Package message defines the transcript: what a person, a model and a tool
// said to each other, in a form that belongs to no provider.
package message

import (
	"encoding/json"
	"fmt"
	"mime"
	"strings"
)

// Role says who a message is from.
type Role string

// The roles of a transcript.
const (
	User      Role = "user"
	Assistant Role = "assistant"
	Tool      Role = "tool"
	// Notice is the runtime speaking to the model, for example to say that a
	// write whose outcome was unknown has since been settled.
	Notice Role = "notice"
	// Summary stands, for the model, in place of the messages before it. A model
	// gets it as a Notice.
	Summary Role = "summary"
)

// Message is one entry of a transcript. A Tool message holds exactly one
// result. The results of an Assistant message's calls follow it, in call order.
type Message struct {
	Role  Role   `json:"role"`
	Parts []Part `json:"parts,omitempty"`
}

// Kind says which fields of a Part are set.
type Kind string

// The kinds of Part.
const (
	KindText      Kind = "text"
	KindReasoning Kind = "reasoning"
	KindMedia     Kind = "media"
	KindCall      Kind = "call"
	KindResult    Kind = "result"
)

// Part is one piece of a message.
type Part struct {
	Kind   Kind    `json:"kind"`
	Text   string  `json:"text,omitempty"`
	Media  *Media  `json:"media,omitempty"`
	Call   *Call   `json:"call,omitempty"`
	Result *Result `json:"result,omitempty"`

	// Opaque is provider state, such as a reasoning signature. An adapter
	// sends it back only if Origin names that adapter's own model.
	Opaque json.RawMessage `json:"opaque,omitempty"`
	Origin string          `json:"origin,omitempty"`
}

// Media is an image or a file, given as bytes or as a URL. The runtime never
// fetches the URL.
type Media struct {
	Type string `json:"type"`
	Name string `json:"name,omitempty"`
	Data []byte `json:"data,omitempty"`
	URL  string `json:"url,omitempty"`
}

// Check reports a malformed media type.
func (m Media) Check() error {
	if mediaType, _, err := mime.ParseMediaType(m.Type); err != nil || !strings.Contains(mediaType, "/") {
		return fmt.Errorf("%.64q is not a media type, such as image/png", m.Type)
	}
	return nil
}

// Call is a model's request to run a tool.
type Call struct {
	// Key is the runtime's identity for the call, and its idempotency key.
	Key string `json:"key,omitempty"`
	// ID is the provider's name for the call. It may be empty or repeated, so
	// nothing but that provider relies on it.
	ID   string `json:"id,omitempty"`
	Tool string `json:"tool"`
	// Arguments is whatever the model wrote when it leaves an adapter, and
	// always a JSON object once it is in a transcript.
	Arguments json.RawMessage `json:"arguments"`
}

// Text returns a text part.
func Text(text string) Part { return Part{Kind: KindText, Text: text} }

// File returns a media part that holds data of the given media type.
func File(mediaType string, data []byte) Part {
	return Part{Kind: KindMedia, Media: &Media{Type: mediaType, Data: data}}
}

// New returns a message that holds only text.
func New(role Role, text string) Message {
	return Message{Role: role, Parts: []Part{Text(text)}}
}

// Text joins the message's text parts.
func (m Message) Text() string {
	var text strings.Builder
	for _, part := range m.Parts {
		if part.Kind == KindText {
			text.WriteString(part.Text)
		}
	}
	return text.String()
}

// Calls returns the message's tool calls, in order.
func (m Message) Calls() []*Call {
	var calls []*Call
	for _, part := range m.Parts {
		if part.Call != nil {
			calls = append(calls, part.Call)
		}
	}
	return calls
}

// Result returns the result of a Tool message, and nil for any other.
func (m Message) Result() *Result {
	if m.Role != Tool || len(m.Parts) == 0 {
		return nil
	}
	return m.Parts[0].Result
}
