package agentfile

import (
	"context"
	"encoding/json"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/field"
	"github.com/onceward/onceward/models"
	"github.com/onceward/onceward/models/openaicompat"
)

type modelEntry struct {
	Provider    keyword                    `json:"provider" jsonschema:"openai-compatible"`
	Name        string                     `json:"name" jsonschema:"The provider's name for the model."`
	BaseURL     string                     `json:"base_url,omitzero"`
	APIKey      string                     `json:"api_key,omitzero" jsonschema:"As ${VARIABLE}. It is read on the worker at each call."`
	MaxTokens   count                      `json:"max_tokens,omitzero" jsonschema:"Tokens in one reply."`
	MaxAttempts count                      `json:"max_attempts,omitzero" jsonschema:"Tries at one model call. Default 8."`
	Timeout     duration                   `json:"timeout,omitzero" jsonschema:"For one try. Default 30m."`
	IdleTimeout duration                   `json:"idle_timeout,omitzero" jsonschema:"How long the server may be silent. Default 5m."`
	Extra       map[string]json.RawMessage `json:"extra,omitzero" jsonschema:"More fields for the request's body, such as temperature."`
}

// model returns a model that reads its variables at each call.
func (f *File) model(entry modelEntry) (models.Model, error) {
	switch {
	case entry.Provider == "":
		return nil, field.Errorf("provider", "is missing; use openai-compatible")
	case entry.Provider != "openai-compatible":
		return nil, field.Errorf("provider", "%q is not a provider; use openai-compatible", entry.Provider)
	case entry.Name == "":
		return nil, field.Errorf("name", "is missing; give the server's name for the model")
	case !strings.HasPrefix(entry.BaseURL, "http://") && !strings.HasPrefix(entry.BaseURL, "https://") && !strings.HasPrefix(entry.BaseURL, "${"):
		return nil, field.Errorf("base_url", "must be the API's URL, such as http://localhost:11434/v1")
	}
	f.uses(entry.Name, entry.BaseURL, entry.APIKey)
	return models.Func(func(ctx context.Context, request models.Request) (models.Reply, error) {
		values, err := expand(entry.Name, entry.BaseURL, entry.APIKey)
		if err != nil {
			return models.Reply{}, err
		}
		return openaicompat.Model{
			Name: values[0], BaseURL: values[1], APIKey: values[2],
			MaxTokens: int(entry.MaxTokens), IdleTimeout: time.Duration(entry.IdleTimeout), Extra: entry.Extra,
		}.Step(ctx, request)
	}), nil
}
