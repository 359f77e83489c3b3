// Package scripted is a model that follows a script, for tests and examples.
package scripted

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/models"
)

// Step is one reply of a script. It may look at the request, or fail.
type Step func(models.Request) (models.Reply, error)

// New returns a model whose nth reply in a session is its nth step. It keeps no
// state and counts the replies in the transcript, so it serves any number of
// sessions and survives a restart.
func New(steps ...Step) models.Model {
	return models.Func(func(_ context.Context, request models.Request) (models.Reply, error) {
		n := 0
		for _, m := range request.Messages {
			if m.Role == message.Assistant {
				n++
			}
		}
		if n >= len(steps) {
			return models.Reply{}, fmt.Errorf("the script has %d steps, and the session needs more", len(steps))
		}
		return steps[n](request)
	})
}

// Say answers with text, which ends the turn.
func Say(text string) Step { return Reply(message.Text(text)) }

// Call calls one tool. See [CallPart] for the arguments.
func Call(tool string, arguments any) Step { return Reply(CallPart(tool, arguments)) }

// Reply answers with these parts.
func Reply(parts ...message.Part) Step {
	return func(models.Request) (models.Reply, error) {
		return models.Reply{Parts: parts, Finish: models.Complete}, nil
	}
}

// Echo answers with the text of the latest tool result.
func Echo() Step {
	return func(request models.Request) (models.Reply, error) {
		for i := len(request.Messages) - 1; i >= 0; i-- {
			if result := request.Messages[i].Result(); result != nil {
				return Say(result.Text())(request)
			}
		}
		return Say("")(request)
	}
}

// CallPart is a call for Reply. A string is taken as the arguments' JSON, valid or
// not, and any other value is encoded.
func CallPart(tool string, arguments any) message.Part {
	call := &message.Call{Tool: tool}
	if raw, ok := arguments.(string); ok {
		call.Arguments = json.RawMessage(raw)
	} else {
		call.Arguments = jsonx.Must(arguments)
	}
	return message.Part{Kind: message.KindCall, Call: call}
}
