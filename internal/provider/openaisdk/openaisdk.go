// Package openaisdk holds what the two adapters on OpenAI's SDK share. It is apart
// from package provider so that the other adapters do not link that SDK.
package openaisdk

import (
	"errors"

	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/packages/ssestream"

	"github.com/onceward/onceward/internal/provider"
)

// Options makes a service send one request to the endpoint, through the exchange.
func Options(endpoint provider.Endpoint, exchange *provider.Exchange) []option.RequestOption {
	options := []option.RequestOption{
		option.WithBaseURL(endpoint.URL), option.WithMaxRetries(0), option.WithHTTPClient(exchange.Client()),
	}
	if endpoint.Key != "" {
		options = append(options, option.WithAPIKey(endpoint.Key))
	}
	return options
}

// Fail classifies the error that ended a step.
func Fail(exchange *provider.Exchange, err error) error {
	if event, ok := errors.AsType[*ssestream.StreamError](err); ok {
		return exchange.Aborted(string(event.Event.Data))
	}
	return exchange.Fail(err)
}
