package mcptool_test

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/tools"
	"github.com/onceward/onceward/tools/mcptool"
)

// The SDK's server speaks 2026-07-28 when it is stateless, and an older version when not.
const (
	current = true
	older   = false
)

// handler serves the tools, two to a page, each with the same function.
func handler(stateless bool, run mcp.ToolHandler, list ...*mcp.Tool) http.Handler {
	server := mcp.NewServer(&mcp.Implementation{Name: "test"}, &mcp.ServerOptions{PageSize: 2})
	if len(list) == 0 {
		list = []*mcp.Tool{{Name: "t"}}
	}
	for _, tool := range list {
		if tool.InputSchema == nil {
			tool.InputSchema = json.RawMessage(`{"type":"object"}`)
		}
		server.AddTool(tool, run)
	}
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: stateless})
}

func serve(t *testing.T, h http.Handler) *httptest.Server {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server
}

func returns(result *mcp.CallToolResult, err error) mcp.ToolHandler {
	return func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) { return result, err }
}

func says(text string) []mcp.Content { return []mcp.Content{&mcp.TextContent{Text: text}} }

func connect(t *testing.T, server mcptool.Server) map[string]tools.Spec {
	t.Helper()
	server.Name = "s"
	client, err := mcptool.Connect(t.Context(), server)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	specs := map[string]tools.Spec{}
	for _, tool := range client.Tools() {
		spec, err := tool.Spec()
		require.NoError(t, err)
		specs[spec.Name] = spec
	}
	return specs
}

// only returns the server's tool t, with these settings.
func only(t *testing.T, server *httptest.Server, settings mcptool.Settings) tools.Spec {
	t.Helper()
	return connect(t, mcptool.Server{URL: server.URL, Tools: map[string]mcptool.Settings{"t": settings}})["s_t"]
}

var call = tools.Call{Key: "k1", Arguments: json.RawMessage(`{}`)}
