// Package gemini is the adapter for Google's Gemini API.
package gemini

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"net/http"
	"time"

	"google.golang.org/genai"

	"github.com/onceward/onceward/internal/field"
	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/internal/provider"
	"github.com/onceward/onceward/models"
)

// Model is one of Google's models. It reads the environment at each step.
type Model struct {
	// Name is Google's name for the model, such as gemini-2.5-flash.
	Name string
	// BaseURL has no API version. Empty means GOOGLE_GEMINI_BASE_URL, or else Google's own.
	BaseURL string
	// APIKey is the secret key. Empty means GEMINI_API_KEY, or else GOOGLE_API_KEY.
	APIKey string
	// MaxTokens bounds one reply, with its reasoning. Zero means the model's limit.
	MaxTokens int
	// Reasoning is the thinking level to ask for, such as "high", and turns on its
	// summary. Empty means the model's default.
	Reasoning string
	// ReasoningTokens is a thinking budget instead, for Gemini 2.5. Zero means none is set.
	ReasoningTokens int
	// IdleTimeout is how long Google may be silent. Zero means five minutes.
	IdleTimeout time.Duration
	// Extra is merged into the request's body, as for "generationConfig". A null removes a field.
	Extra map[string]json.RawMessage
}

// Identity names the provider and the model in traces.
func (m Model) Identity() (string, string) { return "gcp.gemini", m.Name }

// Check implements models.Checker.
func (m Model) Check() error {
	_, err := m.endpoint()
	return err
}

func (m Model) endpoint() (provider.Endpoint, error) {
	if m.Reasoning != "" && m.ReasoningTokens != 0 {
		return provider.Endpoint{}, field.Errorf("reasoning_tokens", "cannot be set together with reasoning; remove one")
	}
	return provider.Gemini.Endpoint(m.Name, m.BaseURL, m.APIKey)
}

// Step implements models.Model.
func (m Model) Step(ctx context.Context, request models.Request) (models.Reply, error) {
	endpoint, err := m.endpoint()
	if err != nil {
		return models.Reply{}, err
	}
	exchange := &provider.Exchange{Key: endpoint.Key, Idle: m.IdleTimeout, Extra: m.Extra}
	events := &eventFilter{next: exchange}
	// Without RetryOptions the SDK makes one attempt. Previews and aliases need v1beta.
	client, err := genai.NewClient(ctx, &genai.ClientConfig{
		Backend: genai.BackendGeminiAPI, APIKey: endpoint.Key, HTTPClient: &http.Client{Transport: events},
		HTTPOptions: genai.HTTPOptions{BaseURL: endpoint.URL, APIVersion: "v1beta"},
	})
	if err != nil {
		return models.Reply{}, exchange.Fail(err)
	}

	chunks := accumulator{origin: endpoint.Origin, stream: request.Stream}
	for chunk, err := range client.Models.GenerateContentStream(ctx, m.Name, nil, m.config(request, endpoint.Origin)) {
		if event, ok := errors.AsType[genai.APIError](err); ok {
			return models.Reply{}, exchange.Aborted(string(jsonx.Must(event)))
		}
		if err != nil {
			return models.Reply{}, exchange.Fail(err)
		}
		chunks.add(chunk)
	}
	reply, err := chunks.finish(events.arguments)
	if err != nil {
		return models.Reply{}, exchange.Fail(err)
	}
	return reply, nil
}

func tokens(n int) int32 { return int32(max(min(n, math.MaxInt32), math.MinInt32)) } //nolint:gosec // It is clamped.
