// Package anthropic is the adapter for Anthropic's Messages API.
package anthropic

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"

	"github.com/onceward/onceward/internal/field"
	"github.com/onceward/onceward/internal/provider"
	"github.com/onceward/onceward/models"
)

// Model is one of Anthropic's models. It reads the environment at each step.
type Model struct {
	// Name is Anthropic's name for the model, such as claude-sonnet-4-5.
	Name string
	// BaseURL has no /v1. Empty means ANTHROPIC_BASE_URL, or else Anthropic's own.
	BaseURL string
	// APIKey is the secret key. Empty means ANTHROPIC_API_KEY, or else
	// ANTHROPIC_AUTH_TOKEN. The SDK sends either as a bearer token.
	APIKey string
	// MaxTokens bounds one reply, with its reasoning. Zero means 16,000 more than
	// ReasoningTokens.
	MaxTokens int
	// Reasoning turns on adaptive thinking with this effort, such as "high". Empty
	// means the model's default.
	Reasoning string
	// ReasoningTokens turns on thinking with a fixed budget instead, for the models
	// that have no adaptive thinking. It is zero, or at least 1,024.
	ReasoningTokens int
	// IdleTimeout is how long Anthropic may be silent. Zero means five minutes.
	IdleTimeout time.Duration
	// Extra is merged into the request's body, as for "service_tier". A null removes a field.
	Extra map[string]json.RawMessage
}

const (
	defaultMaxTokens   = 16_000
	minReasoningTokens = 1024
)

// Identity names the provider and the model in traces.
func (m Model) Identity() (string, string) { return "anthropic", m.Name }

// Check implements models.Checker.
func (m Model) Check() error {
	_, err := m.endpoint()
	return err
}

func (m Model) endpoint() (provider.Endpoint, error) {
	if m.ReasoningTokens != 0 && (m.ReasoningTokens < minReasoningTokens || m.ReasoningTokens >= m.maxTokens()) {
		return provider.Endpoint{}, field.Errorf("reasoning_tokens", "must be at least %d, and less than max_tokens", minReasoningTokens)
	}
	return provider.Anthropic.Endpoint(m.Name, m.BaseURL, m.APIKey)
}

func (m Model) maxTokens() int { return cmp.Or(m.MaxTokens, defaultMaxTokens+m.ReasoningTokens) }

// Step implements models.Model.
func (m Model) Step(ctx context.Context, request models.Request) (models.Reply, error) {
	endpoint, err := m.endpoint()
	if err != nil {
		return models.Reply{}, err
	}
	exchange := &provider.Exchange{Key: endpoint.Key, Idle: m.IdleTimeout, Extra: m.Extra}
	// A service, unlike a client, reads no variables and no profile files of its own.
	service := anthropic.NewMessageService(
		option.WithAPIKey(endpoint.Key), option.WithBaseURL(endpoint.URL), option.WithMaxRetries(0), option.WithHTTPClient(exchange.Client()))
	params, prefix := m.params(request, endpoint.Origin)
	stream := service.NewStreaming(ctx, params)
	defer stream.Close()

	events := accumulator{origin: endpoint.Origin, prefix: prefix, stream: request.Stream}
	for stream.Next() {
		event := stream.Current()
		if event.Type == "message_stop" {
			return events.finish()
		}
		if err := events.add(event); err != nil {
			return models.Reply{}, exchange.Fail(err)
		}
	}
	if event, ok := errors.AsType[*anthropic.Error](stream.Err()); ok {
		return models.Reply{}, exchange.Aborted(event.RawJSON())
	}
	return models.Reply{}, exchange.Fail(cmp.Or(stream.Err(), provider.ErrCut))
}
