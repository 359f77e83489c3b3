package openaicompat

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/internal/provider"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/models"
)

// The conformance suite cannot stand in for OpenAI's host, so this builds the request
// without sending it.
func TestOnlyOpenAIGetsTheNewerFields(t *testing.T) {
	request := models.Request{
		Messages: []message.Message{{Role: message.User, Parts: []message.Part{message.File(provider.PDF, []byte("pdf"))}}},
		Tools:    []models.Tool{{Name: "find", Input: []byte(`{}`)}}, Answer: []byte(`{}`), CacheKey: "key",
	}
	body := func(baseURL string) string {
		return string(jsonx.Must(Model{BaseURL: baseURL, MaxTokens: 5}.params(request, "")))
	}
	for _, field := range []string{`"max_completion_tokens":5`, `"prompt_cache_key":"key"`, `"response_format"`, `"data:application/pdf;base64,cGRm"`} {
		assert.Contains(t, body(provider.OpenAI.DefaultURL), field)
		assert.NotContains(t, body("http://localhost:11434/v1"), field)
	}
}
