package conformance

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/agentfile"
	"github.com/onceward/onceward/internal/provider"
	"github.com/onceward/onceward/models"
)

func load(t *testing.T, model string, args ...any) (*agentfile.File, error) {
	path := filepath.Join(t.TempDir(), "agent.yaml")
	require.NoError(t, os.WriteFile(path, fmt.Appendf(nil, "name: a\nmodel: "+model+"\n", args...), 0o600))
	return agentfile.Load(path)
}

func (s seen) credential() string {
	return s.Header.Get("Authorization") + s.Header.Get("X-Api-Key") + s.Header.Get("X-Goog-Api-Key")
}

func TestTheEnvironmentIsReadAtEachStep(t *testing.T) {
	for _, d := range []dialect{responses, claude, google} {
		for _, variable := range d.Keys {
			t.Run(variable, func(t *testing.T) {
				m := d.serve(t, d.says(hello), d.says(hello))
				t.Setenv(d.URLVariable, m.URL)
				file, err := load(t, "{provider: %s, name: test, max_tokens: 321, reasoning: low}", d.Name)
				require.NoError(t, err)
				model := file.Agent.Model
				assert.ErrorContains(t, file.CheckEnvironment(), d.Keys[0])
				assert.ErrorContains(t, model.(models.Checker).Check(), d.Keys[0])
				assert.Equal(t, models.Permanent, newTalk(t).fail(model).Failure)

				for _, key := range []string{"first", "rotated"} {
					t.Setenv(variable, key+"\n")
					newTalk(t).step(model)
					if d.Name != google.Name {
						key = "Bearer " + key
					}
					assert.Equal(t, key, m.last().credential())
				}
				assert.EqualValues(t, 321, m.last().Body.Get(d.maxTokens).Int())
				assert.True(t, m.last().Body.Get(d.effort).Exists())

				file, err = load(t, "{provider: %s, name: test}", d.Name)
				require.NoError(t, err)
				assert.NoError(t, file.CheckEnvironment())
			})
		}
	}
}

func TestOpenAIsAccountVariables(t *testing.T) {
	t.Setenv("OPENAI_ORG_ID", "org")
	t.Setenv("OPENAI_PROJECT_ID", "project")
	m := responses.serve(t, responses.says(hello))
	newTalk(t).step(m.adapter())
	assert.Equal(t, "org", m.last().Header.Get("OpenAI-Organization"))
	assert.Equal(t, "project", m.last().Header.Get("OpenAI-Project"))
}

func TestOpenAIsKeyGoesOnlyWhereItIsMeantTo(t *testing.T) {
	t.Setenv("OPENAI_API_KEY", canary)
	m := chat.serve(t, chat.says(hello), chat.says(hello))
	file, err := load(t, "{provider: openai-compatible, name: test, base_url: %q}", m.URL)
	require.NoError(t, err)
	newTalk(t).step(file.Agent.Model)
	assert.Empty(t, m.last().credential())

	t.Setenv("OPENAI_BASE_URL", m.URL+"/")
	newTalk(t).step(file.Agent.Model)
	assert.Equal(t, "Bearer "+canary, m.last().credential())

	// Hosts only compares text.
	assert.True(t, provider.OpenAI.Hosts(provider.OpenAI.DefaultURL))
	for _, url := range []string{"", "http://api.openai.com/v1", "https://api.openai.com.example/v1", "https://api.openai.com@example/v1"} {
		assert.False(t, provider.OpenAI.Hosts(url), url)
	}
}

func TestFallbacksInAnAgentFile(t *testing.T) {
	primary, second := chat.serve(t, refuse(503, "")), claude.serve(t, claude.says(hello))
	file, err := load(t, `{provider: openai-compatible, name: test, base_url: %q,
  fallbacks: [{provider: anthropic, name: test, base_url: %q, api_key: "${SPARE_KEY}"}]}`, primary.URL, second.URL)
	require.NoError(t, err)
	assert.ErrorContains(t, file.CheckEnvironment(), "SPARE_KEY")
	assert.ErrorContains(t, file.Agent.Model.(models.Checker).Check(), "fallbacks[0]")

	t.Setenv("SPARE_KEY", canary)
	assert.Equal(t, hello.Text, said(newTalk(t).step(file.Agent.Model)).Text())
	assert.Equal(t, "Bearer "+canary, second.last().credential())
}

func TestMistakesInAnAgentFileAreLocated(t *testing.T) {
	for model, want := range map[string]string{
		"{name: x}":                              "model.provider: is missing",
		"{provider: claude, name: x}":            `model.provider: "claude" is not a provider`,
		"{provider: gemini}":                     "model.name: is missing",
		"{provider: openai-compatible, name: x}": "model.base_url: must be",

		"{provider: openai, name: x, base_url: localhost}":                        "model.base_url: must be",
		"{provider: openai, name: x, api_key: '{KEY}'}":                           "model.api_key: has a placeholder",
		"{provider: openai, name: x, reasoning: lots}":                            `model.reasoning: "lots" is not an effort`,
		"{provider: openai, name: x, reasoning_tokens: 2000}":                     "model.reasoning_tokens: is not a setting of openai",
		"{provider: anthropic, name: x, reasoning_tokens: 10}":                    "model.reasoning_tokens: must be at least 1024",
		"{provider: gemini, name: x, reasoning: low, reasoning_tokens: 10}":       "model.reasoning_tokens: cannot be set together",
		"{provider: openai, name: x,\n  fallbacks: [{provider: gemini}]}":         "model.fallbacks[0].name: is missing",
		"{provider: openai, name: x,\n  fallbacks: [{name: y, max_attempts: 2}]}": "model.fallbacks[0].max_attempts: is not a field",
	} {
		_, err := load(t, "%s", model)
		require.ErrorContains(t, err, want)
		assert.Regexp(t, `agent\.yaml:[23]:\d+: `, err.Error())
	}
}
