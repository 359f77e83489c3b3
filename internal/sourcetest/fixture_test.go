package sourcetest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/agentfile"
	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/internal/rig"
	"github.com/onceward/onceward/tools"
)

// source is where a tool comes from.
type source string

const (
	fromGo      source = "go"
	fromHTTP    source = "http"
	fromCommand source = "command"
	fromStdio   source = "mcp-stdio"
	fromMCPHTTP source = "mcp-http"
)

var (
	mcpSources  = []source{fromStdio, fromMCPHTTP}
	fileSources = append([]source{fromHTTP, fromCommand}, mcpSources...)
	allSources  = append([]source{fromGo}, fileSources...)
)

func each(t *testing.T, sources []source, test func(*testing.T, source)) {
	for _, s := range sources {
		t.Run(string(s), func(t *testing.T) {
			t.Parallel()
			test(t, s)
		})
	}
}

// effect is one request that reached the downstream.
type effect struct {
	key, token, body string
	process          int
}

// fixture is a rig with a downstream that echoes each request's body, after
// answering the first requests with the statuses that it is given.
type fixture struct {
	*rig.Rig
	url string
	mcp *mockServer
	// variable is the environment variable that holds the downstream's token.
	variable string
	// worker is the one that was started from a file, if any.
	worker *onceward.Worker

	mu      sync.Mutex
	effects []effect
}

func newFixture(r *rig.Rig, statuses ...int) *fixture {
	f := &fixture{Rig: r, variable: "TOKEN_OF_" + r.Agent.Name}
	downstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		process, _ := strconv.Atoi(r.Header.Get("Process"))
		f.mu.Lock()
		defer f.mu.Unlock()
		f.effects = append(f.effects, effect{r.Header.Get("Idempotency-Key"), r.Header.Get("Authorization"), strings.TrimSpace(string(body)), process})
		if n := len(f.effects); n <= len(statuses) {
			w.WriteHeader(statuses[n-1])
			body = fmt.Appendf(nil, `{"token":%q}`, r.Header.Get("Authorization"))
		}
		_, _ = w.Write(body)
	}))
	r.T.Cleanup(downstream.Close)
	f.url, f.mcp = downstream.URL, &mockServer{downstream: downstream.URL}
	f.setToken("first-canary/" + r.Agent.Name)
	return f
}

func (f *fixture) setToken(token string) { require.NoError(f.T, os.Setenv(f.variable, token)) }

func (f *fixture) seen() []effect {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.effects)
}

// sentToModel is every message of every request, as JSON.
func (f *fixture) sentToModel() (all string) {
	for _, request := range f.Model.Requests() {
		all += string(jsonx.Must(request.Messages))
	}
	return all
}

// startOrder starts a worker whose agent has the tool shop_order.
func (f *fixture) startOrder(from source, effect tools.Effect) {
	head := fmt.Sprintf("tools:\n- name: shop_order\n  effect: %s\n  input: %s\n", effect, orderSchema)
	switch from {
	case fromGo:
		type order struct {
			ID int64 `json:"id"`
		}
		f.Start(tools.New("shop_order", "", effect, func(_ context.Context, call tools.Call, in order) (r tools.Result[order], err error) {
			status, body := relay(f.url, call.Key, "", fmt.Appendf(nil, `{"id":%d}`, in.ID))
			if status != http.StatusOK {
				return r, errors.New(body)
			}
			err = json.Unmarshal([]byte(body), &r.Output)
			return r, err
		}))
	case fromHTTP:
		f.startFile(head + fmt.Sprintf(`  http: {method: POST, url: %q, headers: {Authorization: "${%s}"}}`, f.url, f.variable))
	case fromCommand:
		f.startFile(head + fmt.Sprintf(`  command: {argv: [%q, command, %q], env: {TOKEN: "${%s}"}}`, f.self(), f.url, f.variable))
	default:
		f.startServer(from, fmt.Sprintf("tools: {order: {effect: %s}}", effect))
	}
}

// startServer starts a worker whose agent has the mock MCP server, named shop.
func (f *fixture) startServer(from source, settings string) {
	entry := fmt.Sprintf(`command: %q, args: [mcp, %q], env: {TOKEN: "${%s}"}`, f.self(), f.url, f.variable)
	if from == fromMCPHTTP {
		server := httptest.NewServer(f.mcp)
		f.T.Cleanup(server.Close)
		entry = fmt.Sprintf(`url: %q, headers: {Authorization: "${%s}"}`, server.URL+"/mcp", f.variable)
	}
	f.startFile(fmt.Sprintf("mcpServers:\n  shop: {%s, %s}\n", entry, settings))
}

func (f *fixture) self() string {
	path, err := os.Executable()
	require.NoError(f.T, err)
	return path
}

func (f *fixture) startFile(body string) {
	path := filepath.Join(f.T.TempDir(), "agent.yaml")
	head := "name: test\nmodel: {provider: openai-compatible, name: scripted, base_url: 'http://127.0.0.1'}\n"
	require.NoError(f.T, os.WriteFile(path, []byte(head+body), 0o600))
	f.worker = startPath(f.Rig, path)
}

// stop stops the worker, however it was started.
func (f *fixture) stop() {
	if f.Stop(); f.worker != nil {
		f.worker.Stop()
	}
}

// startPath starts a worker for an agent file, with the rig's name and model.
func startPath(r *rig.Rig, path string) *onceward.Worker {
	file, err := agentfile.Load(path)
	require.NoError(r.T, err)
	file.Agent.Name, file.Agent.Model = r.Agent.Name, r.Agent.Model
	worker, err := file.StartWorker(r.Ctx, r.Client, r.Options)
	require.NoError(r.T, err)
	r.T.Cleanup(worker.Stop)
	return worker
}

func approve(r *rig.Rig, s *onceward.Session) *onceward.Session {
	r.T.Helper()
	return r.Accept(approval.Approve(r.Only(s, approval.KindApproval).ID))
}
