package mcptool_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/tools"
	"github.com/onceward/onceward/tools/mcptool"
)

func certainty(t *testing.T, spec tools.Spec) tools.Certainty {
	t.Helper()
	_, err := spec.Run(t.Context(), call)
	require.Error(t, err)
	return tools.Classify(err).Certainty
}

func TestErrorsThatAServerReports(t *testing.T) {
	for i, c := range []struct {
		run         mcp.ToolHandler
		write, read tools.Certainty
	}{
		{returns(&mcp.CallToolResult{IsError: true, Content: says("it broke")}, nil), tools.Ambiguous, tools.Refused},
		{returns(&mcp.CallToolResult{IsError: true, Content: says("Access denied: no")}, nil), tools.Refused, tools.Refused},
		{returns(nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: "bad output"}), tools.Ambiguous, tools.Refused},
		{returns(nil, &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: "oops"}), tools.Ambiguous, tools.Ambiguous},
	} {
		for _, version := range []bool{current, older} {
			server := serve(t, handler(version, c.run))
			for effect, want := range map[tools.Effect]tools.Certainty{tools.Irreversible: c.write, tools.ReadOnly: c.read} {
				spec := only(t, server, mcptool.Settings{Effect: effect, Refusals: []string{"^Access denied"}})
				assert.Equal(t, want, certainty(t, spec), "case %d, %s, current version: %t", i, effect, version)
			}
		}
	}
}

func TestAWriteIsSentOnceWhateverHTTPSays(t *testing.T) {
	const brokenStream = 200
	for status, want := range map[int]tools.Certainty{
		brokenStream: tools.Ambiguous, 307: tools.Ambiguous, 404: tools.Ambiguous, 409: tools.Ambiguous, 502: tools.Ambiguous,
		400: tools.Refused, 401: tools.Refused, 429: tools.Throttled,
	} {
		var sent atomic.Int64
		server := handler(current, returns(nil, nil))
		proxy := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Mcp-Method") != "tools/call" {
				server.ServeHTTP(w, r)
				return
			}
			sent.Add(1)
			assert.Equal(t, "k1", r.Header.Get("Idempotency-Key"))
			w.Header().Set("Location", "/again")
			w.Header().Set("Content-Type", "text/event-stream")
			w.WriteHeader(status)
		}))
		assert.Equal(t, want, certainty(t, only(t, proxy, mcptool.Settings{})), status)
		assert.EqualValues(t, 1, sent.Load(), status)
	}
}

func TestAServerThatIsDownWasNeverSentTheCall(t *testing.T) {
	for _, version := range []bool{current, older} {
		server := serve(t, handler(version, returns(nil, nil)))
		spec := only(t, server, mcptool.Settings{})
		server.Close()
		assert.Equal(t, tools.Unsent, certainty(t, spec))
	}
}

func TestChannels(t *testing.T) {
	const big = `{"id":9007199254740993}`
	result, err := only(t, serve(t, handler(current, returns(&mcp.CallToolResult{
		Meta: mcp.Meta{"trace": "t1"}, StructuredContent: json.RawMessage(big),
		Content: append(says(big),
			&mcp.AudioContent{MIMEType: "audio/wav", Data: []byte("wav")},
			&mcp.ResourceLink{URI: "file:///a", Name: "a"},
			&mcp.EmbeddedResource{Resource: &mcp.ResourceContents{URI: "file:///b", Text: "b"}},
			&mcp.EmbeddedResource{Resource: &mcp.ResourceContents{URI: "file:///c", MIMEType: "application/pdf", Blob: []byte("pdf")}},
		),
	}, nil))), mcptool.Settings{}).Run(t.Context(), call)
	require.NoError(t, err)
	assert.Equal(t, big, string(result.Output))
	assert.Equal(t, []message.Part{
		message.File("audio/wav", []byte("wav")), message.Text("A link to the resource file:///a a"),
		message.Text("The resource file:///b:\nb"), message.File("application/pdf", []byte("pdf")),
	}, result.Parts)
	assert.Contains(t, fmt.Sprintf("%s", result.Metadata), `"trace":"t1"`)
}

func form(question string) *mcp.ElicitParams {
	return &mcp.ElicitParams{Message: question, RequestedSchema: json.RawMessage(`{"type":"object","properties":{"n":{"type":"integer"}}}`)}
}

// converse answers a tool's questions in turn, each on a new connection.
func converse(t *testing.T, h http.Handler, answers ...string) (prompts []string, last string) {
	server, next := serve(t, h), call
	for _, answer := range answers {
		result, err := only(t, server, mcptool.Settings{}).Run(t.Context(), next)
		require.NoError(t, err)
		require.NotNil(t, result.Question)
		assert.False(t, result.Question.Untouched, "nobody has promised that")
		prompts = append(prompts, result.Question.Prompt)
		next.Memo, next.Answers = result.Question.Memo, append(next.Answers, json.RawMessage(answer))
	}
	result, err := only(t, server, mcptool.Settings{}).Run(t.Context(), next)
	require.NoError(t, err)
	require.Len(t, result.Parts, 1)
	return prompts, result.Parts[0].Text
}

func TestSeveralQuestionsAtOnce(t *testing.T) {
	prompts, last := converse(t, handler(current, func(_ context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		if r.Params.RequestState == "" {
			return &mcp.CallToolResult{RequestState: "s", InputRequests: mcp.InputRequestMap{
				"a": form("How many?"), "b": form("Why?"), "c": &mcp.ElicitParams{Mode: "url", Message: "Sign in.", URL: "https://login.test"},
			}}, nil
		}
		raw, err := json.Marshal(r.Params.InputResponses)
		return &mcp.CallToolResult{Content: says(string(raw))}, err
	}), `{"a":{"n":2},"b":"decline","c":"accept"}`)
	assert.Contains(t, prompts[0], "The MCP server s asks:\na: How many?\nb: Why?\nc: Sign in. (If you trust it, open https://login.test")
	assert.JSONEq(t, `{"a":{"action":"accept","content":{"n":2}},"b":{"action":"decline"},"c":{"action":"accept"}}`, last)
}

func TestOlderServerAsksInMidCall(t *testing.T) {
	prompts, last := converse(t, handler(older, func(ctx context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		var got []any
		for _, question := range []string{"First?", "Second?"} {
			answer, err := r.Session.Elicit(ctx, form(question))
			if err != nil {
				return nil, err
			}
			got = append(got, answer.Content["n"])
		}
		return &mcp.CallToolResult{Content: says(fmt.Sprint(got))}, nil
	}), `{"n":1}`, `{"n":2}`)
	assert.Equal(t, []string{"The MCP server s asks: First?", "The MCP server s asks: Second?"}, prompts)
	assert.Equal(t, "[1 2]", last)
}

func TestOlderServerThatGoesOnUnansweredIsDone(t *testing.T) {
	_, last := converse(t, handler(older, func(ctx context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		_, _ = r.Session.Elicit(ctx, form("Sure?"))
		return &mcp.CallToolResult{Content: says("sent anyway")}, nil
	}))
	assert.Equal(t, "sent anyway", last)
}

func TestCallThatIsPutOffIsRepeatedOnlyIfThatIsSafe(t *testing.T) {
	server := serve(t, handler(current, func(_ context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		if r.Params.RequestState == "" {
			return &mcp.CallToolResult{RequestState: "later", InputRequests: mcp.InputRequestMap{}}, nil
		}
		return &mcp.CallToolResult{Content: says("now")}, nil
	}))
	assert.Equal(t, tools.Ambiguous, certainty(t, only(t, server, mcptool.Settings{})))
	result, err := only(t, server, mcptool.Settings{AsksFirst: true}).Run(t.Context(), call)
	require.NoError(t, err)
	assert.Equal(t, []message.Part{message.Text("now")}, result.Parts)
}
