// Package middleware holds ready-made middleware for model calls and tool calls.
package middleware

import (
	"context"
	"encoding/json"
	"errors"
	"regexp"

	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/models"
	"github.com/onceward/onceward/tools"
)

// Redaction replaces whatever one of its patterns matches with "[redacted]". In JSON it
// looks at each string and number on its own, so the JSON stays valid.
type Redaction []*regexp.Regexp

// Tool is a tools.Middleware that redacts a tool's output, text parts and error before
// they are stored, so that they reach no store, history or model.
func (r Redaction) Tool(_ tools.Spec, next tools.Handler) tools.Handler {
	return func(ctx context.Context, call tools.Call) (tools.Result[json.RawMessage], error) {
		result, err := next(ctx, call)
		if err != nil {
			known := tools.Classify(err)
			known.Err = errors.New(r.text(err.Error()))
			return result, known
		}
		result.Output, result.Parts = r.json(result.Output), r.parts(result.Parts)
		return result, nil
	}
}

// Model is a models.Middleware that redacts what users and tools said before a provider
// gets it. The store keeps the original. The model's own messages go back untouched,
// because providers sign them.
func (r Redaction) Model(next models.Model) models.Model {
	return models.Func(func(ctx context.Context, request models.Request) (models.Reply, error) {
		messages := make([]message.Message, len(request.Messages))
		for i, m := range request.Messages {
			if messages[i] = m; m.Role != message.Assistant {
				messages[i].Parts = r.parts(m.Parts)
			}
		}
		request.Messages = messages
		return next.Step(ctx, request)
	})
}

func (r Redaction) text(s string) string {
	for _, pattern := range r {
		s = pattern.ReplaceAllLiteralString(s, "[redacted]")
	}
	return s
}

func (r Redaction) parts(parts []message.Part) (out []message.Part) {
	for _, part := range parts {
		if part.Text = r.text(part.Text); part.Result != nil {
			result := *part.Result
			result.Output, result.Parts, result.Note = r.json(result.Output), r.parts(result.Parts), r.text(result.Note)
			part.Result = &result
		}
		out = append(out, part)
	}
	return out
}

var scalar = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|-?\d[\d.eE+-]*`)

func (r Redaction) json(raw json.RawMessage) json.RawMessage {
	if !json.Valid(raw) {
		return json.RawMessage(r.text(string(raw)))
	}
	return scalar.ReplaceAllFunc(raw, func(token []byte) []byte {
		value := string(token)
		_ = json.Unmarshal(token, &value) // A number stays as it is written.
		if redacted := r.text(value); redacted != value {
			return jsonx.Must(redacted)
		}
		return token
	})
}
