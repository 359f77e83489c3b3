// Package openaicompat is the adapter for servers that speak OpenAI's Chat
// Completions API: llama.cpp, Ollama, vLLM, Groq, OpenRouter and many more.
package openaicompat

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/packages/ssestream"

	"github.com/onceward/onceward/internal/provider"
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
	// IdleTimeout is how long the server may be silent. Zero means five minutes.
	IdleTimeout time.Duration
	// Extra adds fields to the request's body, such as "temperature".
	Extra map[string]json.RawMessage
}

// Step implements models.Model.
func (m Model) Step(ctx context.Context, request models.Request) (models.Reply, error) {
	options := []option.RequestOption{
		option.WithBaseURL(m.BaseURL), option.WithMaxRetries(0), option.WithHTTPClient(provider.Client(m.IdleTimeout)),
	}
	if m.APIKey != "" {
		options = append(options, option.WithAPIKey(m.APIKey))
	}
	for name, value := range m.Extra {
		options = append(options, option.WithJSONSet(name, value))
	}
	service := openai.NewChatCompletionService(options...)
	stream := service.NewStreaming(ctx, m.params(request))
	defer stream.Close()

	reply := accumulator{origin: m.origin(), stream: request.Stream}
	for stream.Next() {
		reply.add(stream.Current())
	}
	if err := stream.Err(); err != nil {
		return models.Reply{}, m.classify(err)
	}
	return reply.finish()
}

// origin marks the parts whose opaque state only this model may get back.
func (m Model) origin() string { return "openai-compatible/" + m.Name }

func (m Model) classify(err error) error {
	if refusal, ok := errors.AsType[*openai.Error](err); ok {
		detail := refusal.RawJSON()
		if refusal.Message == "" {
			body, _ := io.ReadAll(io.LimitReader(refusal.Response.Body, 4<<10))
			detail = string(body)
		}
		return provider.Refusal(refusal.StatusCode, refusal.Response.Header, detail, m.APIKey)
	}
	if midStream, ok := errors.AsType[*ssestream.StreamError](err); ok {
		failure := provider.Refusal(http.StatusInternalServerError, nil, string(midStream.Event.Data), m.APIKey)
		failure.Err = fmt.Errorf("the stream ended in an error, taken as %w", failure.Err)
		return failure
	}
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = fmt.Errorf("cannot reach the model server: %w", withURL.Err)
	}
	return provider.Broken(err)
}
