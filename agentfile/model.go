package agentfile

import (
	"cmp"
	"context"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/field"
	"github.com/onceward/onceward/internal/provider"
	"github.com/onceward/onceward/internal/template"
	"github.com/onceward/onceward/models"
	"github.com/onceward/onceward/models/anthropic"
	"github.com/onceward/onceward/models/gemini"
	"github.com/onceward/onceward/models/openai"
	"github.com/onceward/onceward/models/openaicompat"
)

type modelEntry struct {
	modelSettings
	MaxAttempts count           `json:"max_attempts,omitzero" jsonschema:"Tries at one model call. Default 8."`
	Timeout     duration        `json:"timeout,omitzero" jsonschema:"For one try, with its fallbacks. Default 30m."`
	Fallbacks   []modelSettings `json:"fallbacks,omitzero" jsonschema:"Models to ask, in order, when this one fails."`
}

// modelSettings is what the model and each of its fallbacks can be given.
type modelSettings struct {
	Provider        keyword                    `json:"provider" jsonschema:"openai, anthropic, gemini or openai-compatible."`
	Name            string                     `json:"name" jsonschema:"The provider's name for the model."`
	BaseURL         string                     `json:"base_url,omitzero" jsonschema:"The API's root. Only openai-compatible needs it."`
	APIKey          string                     `json:"api_key,omitzero" jsonschema:"As ${VARIABLE}. It is read on the worker at each call. Default: the provider's usual variable."`
	MaxTokens       count                      `json:"max_tokens,omitzero" jsonschema:"Tokens in one reply."`
	Reasoning       keyword                    `json:"reasoning,omitzero" jsonschema:"The effort: none, minimal, low, medium, high, xhigh or max, as far as the model has it."`
	ReasoningTokens count                      `json:"reasoning_tokens,omitzero" jsonschema:"A budget for reasoning, for the anthropic and gemini models that take no effort."`
	IdleTimeout     duration                   `json:"idle_timeout,omitzero" jsonschema:"How long the server may be silent. Default 5m."`
	Extra           map[string]json.RawMessage `json:"extra,omitzero" jsonschema:"More fields for the request's body, such as temperature."`
}

const providerNames = "openai, anthropic, gemini or openai-compatible"

var (
	services = map[keyword]provider.Service{
		"openai": provider.OpenAI, "anthropic": provider.Anthropic, "gemini": provider.Gemini, "openai-compatible": provider.Compatible,
	}
	efforts = []string{"none", "minimal", "low", "medium", "high", "xhigh", "max"}
)

// model returns a model that reads its variables at each call.
func (f *File) model(entry modelEntry) (models.Model, error) {
	if err := f.admitModel(entry.modelSettings); err != nil {
		return nil, err
	}
	var others []models.Model
	for i, fallback := range entry.Fallbacks {
		if err := f.admitModel(fallback); err != nil {
			return nil, field.In(err, "fallbacks", i)
		}
		others = append(others, fallback)
	}
	return models.Fallback(entry.modelSettings, others...), nil
}

// admitModel checks all that does not depend on the environment, and notes the
// variables that a worker will need.
func (f *File) admitModel(s modelSettings) error {
	service, known := services[s.Provider]
	switch {
	case s.Provider == "":
		return field.Errorf("provider", "is missing; use %s", providerNames)
	case !known:
		return field.Errorf("provider", "%q is not a provider; use %s", s.Provider, providerNames)
	case s.Reasoning != "" && !slices.Contains(efforts, string(s.Reasoning)):
		return field.Errorf("reasoning", "%q is not an effort; use one of %s", s.Reasoning, strings.Join(efforts, ", "))
	case s.ReasoningTokens > 0 && strings.HasPrefix(service.Name, "openai"):
		return field.Errorf("reasoning_tokens", "is not a setting of %s; use reasoning", service.Name)
	}
	for _, setting := range [][2]string{{"name", s.Name}, {"base_url", s.BaseURL}, {"api_key", s.APIKey}} {
		if names, _ := template.Names(setting[1]); len(names) > 0 {
			return field.Errorf(setting[0], "has a placeholder; write a variable as ${NAME}")
		}
	}
	f.uses(s.Name, s.BaseURL, s.APIKey)
	if s.APIKey == "" && len(service.Keys) > 0 {
		f.uses("${" + service.KeyVariable() + "}")
	} else if s.APIKey == "" && provider.OpenAI.Hosts(s.BaseURL) {
		f.uses("${" + provider.OpenAI.KeyVariable() + "}")
	}
	// Stand-ins take the place of what only a worker knows.
	baseURL := cmp.Or(s.BaseURL, service.DefaultURL)
	if _, variables := template.Names(baseURL); len(variables) > 0 {
		baseURL = "http://localhost"
	}
	return s.adapter(s.Name, baseURL, "key").Check()
}

type adapter interface {
	models.Model
	models.Checker
	Identity() (provider, name string)
}

func (s modelSettings) adapter(name, baseURL, key string) adapter {
	limit, effort, budget, idle := int(s.MaxTokens), string(s.Reasoning), int(s.ReasoningTokens), time.Duration(s.IdleTimeout)
	switch s.Provider {
	case "openai":
		return openai.Model{Name: name, BaseURL: baseURL, APIKey: key, MaxTokens: limit, Reasoning: effort, IdleTimeout: idle, Extra: s.Extra}
	case "anthropic":
		return anthropic.Model{Name: name, BaseURL: baseURL, APIKey: key, MaxTokens: limit, Reasoning: effort, ReasoningTokens: budget, IdleTimeout: idle, Extra: s.Extra}
	case "gemini":
		return gemini.Model{Name: name, BaseURL: baseURL, APIKey: key, MaxTokens: limit, Reasoning: effort, ReasoningTokens: budget, IdleTimeout: idle, Extra: s.Extra}
	}
	if key == "" && takesOpenAIKey(baseURL) {
		key = os.Getenv(provider.OpenAI.KeyVariable())
	}
	return openaicompat.Model{Name: name, BaseURL: baseURL, APIKey: key, MaxTokens: limit, Reasoning: effort, IdleTimeout: idle, Extra: s.Extra}
}

// takesOpenAIKey reports whether OPENAI_API_KEY is meant for the server at baseURL.
func takesOpenAIKey(baseURL string) bool {
	return provider.OpenAI.Hosts(baseURL) || strings.TrimRight(baseURL, "/") == strings.TrimRight(os.Getenv(provider.OpenAI.URLVariable), "/")
}

// current returns the adapter for the environment as it is now.
func (s modelSettings) current() (adapter, error) {
	values, err := expand(s.Name, s.BaseURL, s.APIKey)
	if err != nil {
		return nil, err
	}
	return s.adapter(values[0], values[1], values[2]), nil
}

// Identity gives the name as it is written, so that no variable's value enters a trace.
func (s modelSettings) Identity() (string, string) { return s.adapter(s.Name, "", "").Identity() }

// Check implements models.Checker.
func (s modelSettings) Check() error {
	model, err := s.current()
	if err != nil {
		return err
	}
	return model.Check()
}

// Step implements models.Model.
func (s modelSettings) Step(ctx context.Context, request models.Request) (models.Reply, error) {
	model, err := s.current()
	if err != nil {
		return models.Reply{}, err
	}
	return model.Step(ctx, request)
}
