// Package openai is the adapter for OpenAI's Responses API. It stores nothing at
// OpenAI: reasoning comes back encrypted, and is kept in the transcript.
package openai

import (
	"cmp"
	"context"
	"encoding/json"
	"os"
	"time"

	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"

	"github.com/onceward/onceward/internal/provider"
	"github.com/onceward/onceward/internal/provider/openaisdk"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/models"
)

// Model is one of OpenAI's models. It reads the environment at each step, and
// honours OPENAI_ORG_ID and OPENAI_PROJECT_ID.
type Model struct {
	// Name is OpenAI's name for the model, such as gpt-5.
	Name string
	// BaseURL ends in /v1. Empty means OPENAI_BASE_URL, or else OpenAI's own.
	BaseURL string
	// APIKey is the secret key. Empty means OPENAI_API_KEY.
	APIKey string
	// MaxTokens bounds one reply, with its reasoning. Zero means the model's limit.
	MaxTokens int
	// Reasoning is the effort to ask for, such as "high", and turns on its summary.
	// Empty means the model's default.
	Reasoning string
	// IdleTimeout is how long OpenAI may be silent. Zero means five minutes.
	IdleTimeout time.Duration
	// Extra is merged into the request's body, as for "service_tier". A null removes a field.
	Extra map[string]json.RawMessage
}

// Identity names the provider and the model in traces.
func (m Model) Identity() (string, string) { return "openai", m.Name }

// Check implements models.Checker.
func (m Model) Check() error {
	_, err := provider.OpenAI.Endpoint(m.Name, m.BaseURL, m.APIKey)
	return err
}

// Step implements models.Model.
func (m Model) Step(ctx context.Context, request models.Request) (models.Reply, error) {
	endpoint, err := provider.OpenAI.Endpoint(m.Name, m.BaseURL, m.APIKey)
	if err != nil {
		return models.Reply{}, err
	}
	exchange := &provider.Exchange{Key: endpoint.Key, Idle: m.IdleTimeout, Extra: m.Extra}
	service := responses.NewResponseService(append(openaisdk.Options(endpoint, exchange), account()...)...)
	stream := service.NewStreaming(ctx, m.params(request, endpoint.Origin))
	defer stream.Close()

	// An item is whole only in its "done" event.
	var items []responses.ResponseOutputItemUnion
	for stream.Next() {
		switch event := stream.Current(); event.Type {
		case "response.output_text.delta", "response.refusal.delta":
			request.Stream(message.KindText, event.Delta)
		case "response.reasoning_summary_text.delta", "response.reasoning_text.delta":
			request.Stream(message.KindReasoning, event.Delta)
		case "response.reasoning_summary_part.added":
			if event.SummaryIndex > 0 {
				request.Stream(message.KindReasoning, paragraph)
			}
		case "response.output_item.done":
			items = append(items, event.Item)
		case "response.completed", "response.incomplete":
			return reply(event.Response, items, endpoint.Origin), nil
		case "response.failed":
			return models.Reply{}, exchange.Aborted(event.Response.Error.RawJSON())
		case "error":
			return models.Reply{}, exchange.Aborted(event.RawJSON())
		}
	}
	return models.Reply{}, openaisdk.Fail(exchange, cmp.Or(stream.Err(), provider.ErrCut))
}

func account() (options []option.RequestOption) {
	if id := os.Getenv("OPENAI_ORG_ID"); id != "" {
		options = append(options, option.WithOrganization(id))
	}
	if id := os.Getenv("OPENAI_PROJECT_ID"); id != "" {
		options = append(options, option.WithProject(id))
	}
	return options
}
