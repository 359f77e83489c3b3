// Package agui translates between sessions and the AG-UI protocol. It does no I/O.
//
// Of what a client sends, only its last message and its answers to interrupts count. Its
// history, state and tools are ignored, so nothing in them can pass for an approval.
package agui

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/gateway/internal/rest"
	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/message"
)

// turnPrefix makes a turn's ID of a message's, so that a message sent twice is one turn.
const turnPrefix = "agui-"

// RunInput is the part of the protocol's RunAgentInput that is read.
type RunInput struct {
	_        struct{}      `additionalProperties:"true"`
	ThreadID string        `json:"threadId" minLength:"1" doc:"The session."`
	RunID    string        `json:"runId"`
	Messages []ChatMessage `json:"messages,omitempty" doc:"Only the last is read, and only if it is the user's."`
	Resume   []Resume      `json:"resume,omitempty" maxItems:"100"`
}

// ChatMessage is one message of a thread.
type ChatMessage struct {
	_    struct{} `additionalProperties:"true"`
	ID   string   `json:"id" minLength:"1"`
	Role string   `json:"role"`
	// Content is a string, or a list of parts.
	Content json.RawMessage `json:"content,omitempty"`
}

// Resume answers one interrupt.
type Resume struct {
	_           struct{}        `additionalProperties:"true"`
	InterruptID string          `json:"interruptId"`
	Status      string          `json:"status" enum:"resolved,cancelled"`
	Payload     json.RawMessage `json:"payload,omitempty"`
}

type part struct {
	Type   string  `json:"type"`
	Text   string  `json:"text,omitempty"`
	Source *source `json:"source,omitempty"`
}

type source struct {
	Type     string          `json:"type"`
	Value    json.RawMessage `json:"value"`
	MimeType string          `json:"mimeType"`
}

// Said returns the user's new message and the ID of its turn, which is empty if there is none.
func (in RunInput) Said() (said rest.Said, turn string, err error) {
	if len(in.Resume) > 0 || len(in.Messages) == 0 || in.Messages[len(in.Messages)-1].Role != "user" {
		return said, "", nil
	}
	last := in.Messages[len(in.Messages)-1]
	var parts []part
	if json.Unmarshal(last.Content, &said.Text) != nil && json.Unmarshal(last.Content, &parts) != nil {
		return said, "", errors.New("a message's content is a string, or a list of parts")
	}
	for _, p := range parts {
		var file message.Media
		switch {
		case p.Type == "text":
			said.Text += p.Text
			continue
		case p.Source != nil && p.Source.Type == "data":
			err = json.Unmarshal(p.Source.Value, &file.Data)
		case p.Source != nil && p.Source.Type == "url":
			err = json.Unmarshal(p.Source.Value, &file.URL)
		default:
			err = errors.New("it needs a source of the type data or url")
		}
		if err != nil {
			return said, "", fmt.Errorf("a part of the type %.32q: %w", p.Type, err)
		}
		file.Type = p.Source.MimeType
		said.Files = append(said.Files, file)
	}
	return said, turnPrefix + last.ID, nil
}

// Cancelled reports whether the client gave the interrupt up.
func (r Resume) Cancelled() bool { return r.Status == "cancelled" }

// Answer returns the decision that the entry stands for. It is nil if there is none: the
// client only wants to go on, or gives up an interrupt that cannot be declined.
func (r Resume) Answer(i *onceward.Interrupt) (*rest.Answer, error) {
	switch {
	case r.Cancelled() && i.Open() && i.Kind.Takes(approval.ActionDeny):
		return &rest.Answer{Action: approval.ActionDeny}, nil
	case r.Cancelled() || r.Payload == nil:
		return nil, nil
	case i.Kind == approval.KindQuestion:
		return &rest.Answer{Action: approval.ActionRestart, Payload: r.Payload}, nil
	}
	var payload struct {
		Approved, Applied  *bool
		EditedArgs, Output json.RawMessage
		Reason             string
	}
	// A misspelt editedArgs must not approve the arguments that it was meant to replace.
	if err := decodeKnown(r.Payload, &payload); err != nil {
		return nil, fmt.Errorf("the payload does not fit the interrupt's responseSchema: %w", err)
	}
	answer := &rest.Answer{Reason: payload.Reason}
	switch isApproval := i.Kind == approval.KindApproval; {
	case isApproval && payload.Approved != nil && *payload.Approved:
		answer.Action, answer.Payload = approval.ActionApprove, payload.EditedArgs
		// JSON in a string keeps the digits that JavaScript would round.
		if typed := ""; json.Unmarshal(payload.EditedArgs, &typed) == nil {
			answer.Payload = json.RawMessage(typed)
		}
	case isApproval && payload.Approved != nil:
		answer.Action = approval.ActionDeny
	case !isApproval && payload.Applied != nil && *payload.Applied:
		answer.Action, answer.Payload = approval.ActionApplied, payload.Output
	case !isApproval && payload.Applied != nil:
		answer.Action = approval.ActionNotApplied
	default:
		return nil, errors.New("the payload does not fit the interrupt's responseSchema: it says neither yes nor no")
	}
	return answer, nil
}

func decodeKnown(raw json.RawMessage, v any) error {
	strict, err := jsonx.Strict(raw)
	if err != nil {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(strict))
	decoder.DisallowUnknownFields()
	return decoder.Decode(v)
}

var (
	approvalSchema = json.RawMessage(`{"type":"object","required":["approved"],"additionalProperties":false,"properties":{` +
		`"approved":{"type":"boolean"},"editedArgs":{"type":["object","string"]},"reason":{"type":"string"}}}`)
	outcomeSchema = json.RawMessage(`{"type":"object","required":["applied"],"additionalProperties":false,"properties":{` +
		`"applied":{"type":"boolean"},"output":{},"reason":{"type":"string"}}}`)
)

// interrupt describes an interrupt to a client, with the arguments as text, to stay exact.
func interrupt(i onceward.Interrupt) Event {
	out := Event{"id": i.ID, "toolCallId": i.Key, "metadata": Event{
		"kind": i.Kind, "tool": i.Tool, "effect": i.Effect, "arguments": string(i.Arguments), "preview": i.Preview, "note": i.Note,
	}}
	switch i.Kind {
	case approval.KindApproval:
		out["reason"], out["message"], out["responseSchema"] = "tool_call", cmp.Or(i.Preview, "Approve "+i.Tool+"?"), approvalSchema
	case approval.KindQuestion:
		out["reason"], out["message"] = "input_required", i.Question.Prompt
		if bytes.HasPrefix(i.Question.Schema, []byte("{")) {
			out["responseSchema"] = i.Question.Schema
		}
	default:
		out["reason"], out["message"], out["responseSchema"] = "onceward:unknown_outcome", "Did "+i.Tool+" take effect? "+i.Note, outcomeSchema
	}
	if i.ExpiresAt != nil {
		out["expiresAt"] = i.ExpiresAt.Format(time.RFC3339)
	}
	return out
}
