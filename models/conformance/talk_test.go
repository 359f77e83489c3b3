package conformance

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/models"
)

const (
	thinking    = "Is 5 < 6 && \"safe\"? Yes.\n"
	orderSchema = `{"type":"object","properties":{"order":{"type":"integer","maximum":9007199254740993},"cents":{"$ref":"#/$defs/n"}},"$defs":{"n":{"type":"integer"}},"additionalProperties":false}`
)

var (
	// signature is long, and has every character of base64.
	signature = base64.StdEncoding.EncodeToString([]byte(strings.Repeat("\xfb\xff\xfesigned", 8000)))

	thought = item{Kind: "reasoning", Text: thinking, Signature: signature}
	hello   = item{Kind: "text", Text: "Hello there."}
	refund  = item{Kind: "call", ID: "r", Tool: "refund", Text: `{"order":1042,"cents":500}`}
	findA   = item{Kind: "call", ID: "a", Tool: "find_order", Text: `{"order":1042}`}
	findB   = item{Kind: "call", ID: "b", Tool: "find_order", Text: `{"order":1043}`}
)

func sign(i item) item {
	i.Signature = signature
	return i
}

// talk is a conversation that is kept as the runtime keeps one, with no runtime.
type talk struct {
	t *testing.T
	models.Request
	deltas []models.Delta
}

func newTalk(t *testing.T) *talk {
	c := &talk{t: t}
	c.Request = models.Request{
		Instructions: "Help.",
		Messages:     []message.Message{message.New(message.User, "Hi.")},
		Tools:        []models.Tool{{Name: "find_order", Description: "Finds one.", Input: json.RawMessage(orderSchema)}},
		OnDelta:      func(delta models.Delta) { c.deltas = append(c.deltas, delta) },
	}
	return c
}

// step stores the model's reply, and answers each call with its own arguments and
// with the parts.
func (c *talk) step(model models.Model, parts ...message.Part) models.Reply {
	c.t.Helper()
	before := jsonx.Must(c.Messages)
	reply, err := model.Step(c.t.Context(), c.Request)
	require.NoError(c.t, err)
	require.Equal(c.t, before, jsonx.Must(c.Messages), "the adapter changed the messages")

	stored, err := json.Marshal(message.Message{Role: message.Assistant, Parts: reply.Parts})
	require.NoError(c.t, err)
	var said message.Message
	require.NoError(c.t, json.Unmarshal(stored, &said))
	c.Messages = append(c.Messages, said)
	for _, call := range said.Calls() {
		call.Key = jsonx.Hash(fmt.Append(nil, len(c.Messages)))
		c.Messages = append(c.Messages, message.Result{Key: call.Key, Tool: call.Tool, Status: message.Done, Output: call.Arguments, Parts: parts}.Message())
	}
	return reply
}

func (c *talk) say(text string) { c.Messages = append(c.Messages, message.New(message.User, text)) }

// fail takes a step that must fail, with no part of a reply and no key in the error.
func (c *talk) fail(model models.Model) *models.Error {
	c.t.Helper()
	reply, err := model.Step(c.t.Context(), c.Request)
	require.Error(c.t, err)
	require.Zero(c.t, reply)
	require.NotContains(c.t, fmt.Sprintf("%v %+v", err, models.Classify(err).Err), canary)
	return models.Classify(err)
}

// streamed is what a reader would have on screen.
func (c *talk) streamed(kind message.Kind) (text string) {
	for _, delta := range c.deltas {
		if delta.Reset {
			text = ""
		} else if delta.Kind == kind {
			text += delta.Text
		}
	}
	return text
}

func said(reply models.Reply) message.Message { return message.Message{Parts: reply.Parts} }

func texts(items []item) (all []string) {
	for _, i := range items {
		all = append(all, i.Text)
	}
	return all
}
