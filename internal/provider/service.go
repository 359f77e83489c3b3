// Package provider holds what all model adapters share: where a request goes, how
// its failure is classified, and what of a transcript a model may be sent.
package provider

import (
	"cmp"
	"net/url"
	"os"
	"strings"

	"github.com/onceward/onceward/internal/field"
	"github.com/onceward/onceward/internal/jsonx"
)

// Service is a kind of API, and the environment variables that its maker's SDK reads.
type Service struct {
	Name string
	// Keys lists the variables that may hold the key, in order of precedence.
	// A service with none needs no key.
	Keys                    []string
	URLVariable, DefaultURL string
}

// The services that have an adapter.
var (
	OpenAI     = Service{"openai", []string{"OPENAI_API_KEY"}, "OPENAI_BASE_URL", "https://api.openai.com/v1"}
	Anthropic  = Service{"anthropic", []string{"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"}, "ANTHROPIC_BASE_URL", "https://api.anthropic.com"}
	Gemini     = Service{"gemini", []string{"GEMINI_API_KEY", "GOOGLE_API_KEY"}, "GOOGLE_GEMINI_BASE_URL", "https://generativelanguage.googleapis.com"}
	Compatible = Service{Name: "openai-compatible"}
)

// KeyVariable names the first of Keys that is set, or else the one to ask for.
func (s Service) KeyVariable() string {
	for _, name := range s.Keys {
		if os.Getenv(name) != "" {
			return name
		}
	}
	return cmp.Or(s.Keys...)
}

// Hosts reports whether baseURL is on the maker's own host, over TLS.
func (s Service) Hosts(baseURL string) bool {
	given, err := url.Parse(baseURL)
	return err == nil && strings.HasPrefix(s.DefaultURL+"/", given.Scheme+"://"+given.Host+"/")
}

// Endpoint is one model on one server.
type Endpoint struct {
	URL, Key string
	// Origin marks the parts whose opaque state only this endpoint may get back.
	Origin string
}

// Endpoint checks a model's settings, and fills the empty ones from the environment
// as it is now. Its errors never quote a URL, which may hold a password.
func (s Service) Endpoint(model, baseURL, key string) (Endpoint, error) {
	e := Endpoint{
		URL: cmp.Or(baseURL, os.Getenv(s.URLVariable), s.DefaultURL),
		Key: strings.TrimSpace(cmp.Or(key, os.Getenv(s.KeyVariable()))),
	}
	server, err := url.Parse(e.URL)
	valid := err == nil && server.Host != "" && (server.Scheme == "http" || server.Scheme == "https")
	switch {
	case model == "":
		return e, field.Errorf("name", "is missing; give the provider's name for the model")
	case !valid && baseURL == "" && s.URLVariable != "":
		return e, field.Errorf("base_url", "%s must be a URL, such as %s", s.URLVariable, s.DefaultURL)
	case !valid:
		return e, field.Errorf("base_url", "must be the API's URL, such as %s", cmp.Or(s.DefaultURL, "http://localhost:11434/v1"))
	case e.Key == "" && len(s.Keys) > 0:
		return e, field.Errorf("api_key", "is missing; set %s in the worker's environment", s.KeyVariable())
	}
	e.Origin = s.Name + "/" + model + "@" + jsonx.Hash([]byte(server.Host))[:8]
	return e, nil
}
