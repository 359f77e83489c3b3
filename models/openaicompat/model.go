// Package openaicompat is the adapter for servers that speak OpenAI's Chat
// Completions API: llama.cpp, Ollama, vLLM, Groq, OpenRouter and many more.
package openaicompat

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	"github.com/openai/openai-go/v3"

	"github.com/onceward/onceward/internal/provider"
	"github.com/onceward/onceward/internal/provider/openaisdk"
	"github.com/onceward/onceward/models"
)

// Model is one model on one server.
type Model struct {
	// Name is the server's name for the model.
	Name string
	// BaseURL is the API's root, such as http://localhost:11434/v1.
	BaseURL string
	// APIKey is sent as a bearer token, unless it is empty. It is never taken from
	// the environment, where OPENAI_API_KEY is not meant for this server.
	APIKey string
	// MaxTokens bounds one reply. Zero means the server's default.
	MaxTokens int
	// Reasoning is the effort to ask for, such as "high". Empty means the server's default.
	Reasoning string
	// IdleTimeout is how long the server may be silent. Zero means five minutes.
	IdleTimeout time.Duration
	// Extra is merged into the request's body, as for "temperature". A null removes a field.
	Extra map[string]json.RawMessage
}

// Identity names the provider and the model in traces.
func (m Model) Identity() (string, string) { return "openai-compatible", m.Name }

// Check implements models.Checker.
func (m Model) Check() error {
	_, err := provider.Compatible.Endpoint(m.Name, m.BaseURL, m.APIKey)
	return err
}

// Step implements models.Model.
func (m Model) Step(ctx context.Context, request models.Request) (models.Reply, error) {
	endpoint, err := provider.Compatible.Endpoint(m.Name, m.BaseURL, m.APIKey)
	if err != nil {
		return models.Reply{}, err
	}
	exchange := &provider.Exchange{Key: endpoint.Key, Idle: m.IdleTimeout, Extra: m.Extra}
	service := openai.NewChatCompletionService(openaisdk.Options(endpoint, exchange)...)
	stream := service.NewStreaming(ctx, m.params(request, endpoint.Origin))
	defer stream.Close()

	chunks := accumulator{origin: endpoint.Origin, stream: request.Stream}
	for stream.Next() {
		chunks.add(stream.Current())
	}
	reply, err := chunks.finish()
	if err = cmp.Or(stream.Err(), err); err != nil {
		return models.Reply{}, openaisdk.Fail(exchange, err)
	}
	return reply, nil
}
