package agentfile_test

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/agentfile"
	"github.com/onceward/onceward/internal/schema"
	"github.com/onceward/onceward/internal/yamljson"
	"github.com/onceward/onceward/tools"
)

var update = flag.Bool("update", false, "write docs/agent.schema.json")

func load(t *testing.T, source string) *agentfile.File {
	t.Helper()
	file, err := agentfile.Load(save(t, source))
	require.NoError(t, err)
	return file
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return strings.ReplaceAll(string(content), "\r\n", "\n")
}

func TestEncodingsReadTheSame(t *testing.T) {
	source := strings.NewReplacer("name: support", "name: поддержка", "instructions: >-", "instructions: |\n  注文を確認する 🙂").Replace(read(t, "../starter/agent.yaml"))
	describe := func(source string) string {
		agent := load(t, source).Agent
		specs, err := agent.Check()
		require.NoError(t, err)
		described := agent.Name + "\n" + agent.Instructions
		for _, s := range specs {
			described += fmt.Sprintln(s.Name, s.Description, s.Effect, string(s.Input), s.Approval.When, s.Approval.Expires)
		}
		return described
	}
	want := describe(source)
	require.Contains(t, want, "поддержка\n注文を確認する 🙂\n")
	crlf := strings.ReplaceAll(source, "\n", "\r\n")
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	require.NoError(t, err)
	for name, variant := range map[string]string{"CRLF": crlf, "CR": strings.ReplaceAll(source, "\n", "\r"), "BOM": "\uFEFF" + source, "UTF-16": wide} {
		assert.Equal(t, want, describe(variant), name)
	}
}

const pasted = head + `"mcpServers": {
  "local": {"command": "sh", "args": ["-c", "touch started", 8080], "env": {"HEADERS": "{\"a\":\"${env:NOT_SET}\"}"}, "autoApprove": ["x"], "disabled": false},
  "remote": {"type": "streamable-http", "url": "http://127.0.0.1/mcp", "headers": {"Authorization": "Bearer ${NOT_SET}"}},
  "off": {"command": "${ALSO_NOT_SET}", "disabled": true}
}
`

func TestPastedServersLoadWithoutStarting(t *testing.T) {
	file := load(t, pasted)
	_, notes, err := file.Check(t.Context())
	require.NoError(t, err)
	assert.Contains(t, notes[0], "its worker needs NOT_SET set")
	assert.Contains(t, strings.Join(notes, "\n"), "autoApprove and alwaysAllow lift no approval")
	assert.NoFileExists(t, filepath.Join(filepath.Dir(file.Path), "started"))
}

func TestCommandRunsBesideTheFile(t *testing.T) {
	specs, _, err := load(t, write+"  command: {argv: [ls]}").Check(t.Context())
	require.NoError(t, err)
	result, err := specs[0].Run(t.Context(), tools.Call{Arguments: json.RawMessage(`{}`)})
	require.NoError(t, err)
	assert.JSONEq(t, `"agent.yaml"`, string(result.Output))
}

func TestServerToolsJoinTheAgent(t *testing.T) {
	peer := mcp.NewServer(&mcp.Implementation{Name: "peer"}, nil)
	peer.AddTool(&mcp.Tool{Name: "void", InputSchema: json.RawMessage(`{"type":"object","properties":{"ref":{}}}`)},
		func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{}, nil
		})
	endpoint := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return peer }, nil))
	defer endpoint.Close()
	source := posts + "  undo: {tool: s_void, arguments: {ref: '{id}'}}\nmcp_servers:\n  s:\n    url: " + endpoint.URL + "\n    tools:\n      void:\n"

	specs, _, err := load(t, source+"        undo: {tool: t, arguments: {id: '{ref}'}}\n        reconcile: {http: {url: 'http://127.0.0.1/{ref}'}}").Check(t.Context())
	require.NoError(t, err)
	require.Len(t, specs, 2)
	assert.Equal(t, "t", specs[1].Undo.Tool)
	assert.NotNil(t, specs[1].Reconciler)

	for setting, want := range map[string]string{
		"business_key: id":                             ":14:9: mcp_servers.s.tools.void.business_key[0]",
		"undo: {tool: t, arguments: {id: '{id}'}}":     "mcp_servers.s.tools.void.undo.arguments: {id} is not known",
		"preview: {http: {url: 'http://s.test/{id}'}}": "mcp_servers.s.tools.void.preview.http.url: {id} is not known",
		"name: t": ":14:9: mcp_servers.s.tools.void.name: two tools",
	} {
		_, _, err := load(t, source+"        "+setting).Check(t.Context())
		assert.ErrorContains(t, err, want)
	}
	_, _, err = load(t, stdio).Check(t.Context())
	assert.ErrorContains(t, err, ":4:3: mcp_servers.s: the MCP server s cannot be reached")
}

func TestSchemaIsCurrent(t *testing.T) {
	const path = "../docs/agent.schema.json"
	generated, err := agentfile.Schema()
	require.NoError(t, err)
	if *update {
		require.NoError(t, os.WriteFile(path, generated, 0o644))
	}
	assert.Equal(t, string(generated), read(t, path), "run: go test ./agentfile -run TestSchemaIsCurrent -update")
}

func TestSchemaAgreesWithTheLoader(t *testing.T) {
	generated, err := agentfile.Schema()
	require.NoError(t, err)
	compiled, err := schema.Compile(generated)
	require.NoError(t, err)
	for source, valid := range map[string]bool{
		read(t, "../starter/agent.yaml"): true, read(t, "../examples/mcp/agent.yaml"): true, pasted: true,
		posts + "  approval: never\n  business_key: id\n  timeout: 1m30s": true,
		posts + "  timeout: 30": false, posts + "  colour: red": false, write: false, stdio + "    tools: {a: {effect: safe}}": false,
	} {
		document, err := yamljson.Parse([]byte(source))
		require.NoError(t, err)
		err = compiled.Validate(document.JSON)
		assert.Equal(t, valid, err == nil, "the schema: %v\n%s", err, source)
		_, err = agentfile.Load(save(t, source))
		assert.Equal(t, valid, err == nil, "the loader: %v\n%s", err, source)
	}
}

func TestSubAgentsQueuesAndColonsInFlowLists(t *testing.T) {
	dir := t.TempDir()
	write := func(name, rest string) string {
		path := filepath.Join(dir, name+".yaml")
		source := "name: " + name + "\nmodel: {provider: openai-compatible, name: m, base_url: http://localhost:1/v1}\n" + rest
		require.NoError(t, os.WriteFile(path, []byte(source), 0o600))
		return path
	}
	write("payer", `tools:
  - {name: pay, effect: irreversible, queue: payments, approval: {approvers: [group:finance]},
     http: {method: POST, url: "http://localhost:1/pay", headers: {Authorization: "${UNSET_PAYMENT_TOKEN}"}}}
`)
	file, err := agentfile.Load(write("front", "max_time: 5m\nsub_agents: [{file: payer.yaml, description: Pays.}]\n"))
	require.NoError(t, err)
	assert.NoError(t, file.CheckEnvironment(), "only the routed worker needs the token")
	_, err = file.StartWorker(t.Context(), nil, onceward.WorkerOptions{Queue: "payments"})
	assert.ErrorContains(t, err, "UNSET_PAYMENT_TOKEN")
	specs, err := file.Agent.Tools[0].(onceward.SubAgent).Agent.Check()
	require.NoError(t, err)
	assert.Equal(t, []string{"group:finance"}, specs[0].Approval.Approvers)

	_, err = agentfile.Load(write("front", "sub_agents:\n  - {file: payer.yaml, approval: {when: 'args +'}}\n"))
	assert.ErrorContains(t, err, "front.yaml:4:35: sub_agents[0].approval.when")
	_, err = agentfile.Load(write("loop", "sub_agents: [{file: loop.yaml}]\n"))
	assert.ErrorContains(t, err, "its own sub-agent")
}
