package mcptool_test

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"

	"github.com/onceward/onceward/tools"
	"github.com/onceward/onceward/tools/mcptool"
)

func catalog(t *testing.T, more ...*mcp.Tool) string {
	return serve(t, handler(current, returns(nil, nil), append(more,
		&mcp.Tool{Name: "read", Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}},
		&mcp.Tool{Name: "mkdir", Annotations: &mcp.ToolAnnotations{IdempotentHint: true, DestructiveHint: new(false)}},
		&mcp.Tool{Name: "remove", Annotations: &mcp.ToolAnnotations{IdempotentHint: true}},
		&mcp.Tool{Name: "send"},
	)...)).URL
}

func TestHintsCountOnlyIfTrusted(t *testing.T) {
	classes := func(server mcptool.Server) map[string]string {
		found := map[string]string{}
		for name, spec := range connect(t, server) {
			found[name] = string(spec.Effect) + " " + spec.Approval.WithDefaults(spec.Effect == tools.Irreversible, nil).When.String()
		}
		return found
	}
	const gated = "irreversible always"
	url := catalog(t)
	assert.Equal(t, map[string]string{"s_read": gated, "s_mkdir": gated, "s_remove": gated, "s_send": gated}, classes(mcptool.Server{URL: url}))
	assert.Equal(t, map[string]string{"s_read": "read_only never", "s_mkdir": "idempotent never", "s_remove": "idempotent always", "s_send": gated},
		classes(mcptool.Server{URL: url, TrustHints: true}))
	assert.Equal(t, gated, classes(mcptool.Server{URL: url, TrustHints: true, Tools: map[string]mcptool.Settings{"read": {Effect: tools.Irreversible}}})["s_read"])
}

func TestDenyWinsOverAllow(t *testing.T) {
	specs := connect(t, mcptool.Server{URL: catalog(t), Allow: []string{"re*", "send"}, Deny: []string{"*move"}})
	assert.Equal(t, []string{"s_read", "s_send"}, slices.Sorted(maps.Keys(specs)))
}

func TestToolNamesAreSafeAndDistinct(t *testing.T) {
	seen := map[string]bool{}
	for _, server := range []string{"s", "1password", "файлы", "файлз"} {
		for _, tool := range []string{"a_b", "a.b", "a/b", "a b", strings.Repeat("x", 100), strings.Repeat("x", 101)} {
			name := mcptool.Server{Name: server}.ToolName(tool)
			assert.Regexp(t, `^[a-zA-Z_][a-zA-Z0-9_-]{0,63}$`, name)
			assert.False(t, seen[name], name)
			seen[name] = true
		}
	}
	// Waiting sessions refer to these names, so they must never change.
	assert.Equal(t, "s_a_b_05b86806", mcptool.Server{Name: "s"}.ToolName("a.b"))
}

func TestMistakesAtStartUp(t *testing.T) {
	t.Setenv("TOKEN", "a-long-canary")
	url := catalog(t)
	dangling := &mcp.Tool{Name: "odd", InputSchema: json.RawMessage(`{"type":"object","properties":{"a":{"$ref":"#/$defs/missing"}}}`)}
	refusing := serve(t, http.NotFoundHandler()).URL
	for want, server := range map[string]mcptool.Server{
		`deny[0]: the server has no tool "remov"; it has mkdir, read`: {URL: url, Deny: []string{"remov"}},
		`allow[1]: the server has no tool "red"`:                      {URL: url, Allow: []string{"x*", "red"}},
		`tools.sned: the server has no tool`:                          {URL: url, Tools: map[string]mcptool.Settings{"sned": {}}},
		`tools.send: would be called s_read, as "read" is`:            {URL: url, Tools: map[string]mcptool.Settings{"send": {Name: "s_read"}}},
		`tools.odd: the server's schema for it cannot be used`:        {URL: catalog(t, dangling)},
		`Not Found`:                              {URL: refusing + "/written-canary?token=${TOKEN}"},
		`executable file not found`:              {Command: "no-such-program-here"},
		`it wrote: bad token [redacted]`:         {Command: "sh", Args: []string{"-c", "echo bad token $T >&2"}, Env: map[string]string{"T": "${TOKEN}"}},
		`it did not list its tools within 100ms`: {Command: "sh", Args: []string{"-c", "cat >/dev/null"}, StartTimeout: 100 * time.Millisecond},
	} {
		server.Name = "s"
		_, err := mcptool.Connect(t.Context(), server)
		if assert.ErrorContains(t, err, want, want) {
			assert.NotContains(t, err.Error(), "canary")
		}
	}
}

func TestListingHasADeadline(t *testing.T) {
	server, release := handler(current, returns(nil, nil)), make(chan struct{})
	defer close(release)
	hanging := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Mcp-Method") == "tools/list" {
			<-release
		}
		server.ServeHTTP(w, r)
	}))
	_, err := mcptool.Connect(t.Context(), mcptool.Server{Name: "s", URL: hanging.URL, StartTimeout: 500 * time.Millisecond})
	assert.ErrorContains(t, err, "did not list its tools within 500ms")
}
