package agentfile_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/agentfile"
)

const (
	head   = "name: a\nmodel: {provider: openai-compatible, name: m, base_url: 'http://127.0.0.1'}\n"
	tool   = head + "tools:\n- name: t\n  input: {type: object, properties: {id: {}}}\n"
	write  = tool + "  effect: irreversible\n"
	posts  = write + "  http: {method: POST, url: 'http://127.0.0.1'}\n"
	server = head + "mcpServers:\n  s:\n"
	stdio  = server + "    command: no-such-program-here\n"
)

func save(t *testing.T, source string) string {
	path := filepath.Join(t.TempDir(), "agent.yaml")
	require.NoError(t, os.WriteFile(path, []byte(source), 0o600))
	return path
}

// Each mistake is on the line that is marked with "#!".
func TestMistakesNameTheFileTheLineAndTheFix(t *testing.T) {
	for _, c := range []struct{ source, fix string }{
		{"#!", "the file is empty"},
		{"- a #!", "must be a mapping"},
		{head + "instructions: a: b #!", "quote text"},
		{head + "tools:\n\t- name: t #!", "indent with spaces"},
		{head + "instructions: caf\xe9 #!", "save it as UTF-8"},
		{"name:\u00a0a #!\nmodel:\n  name: m", "type a plain space"},
		{head + "---\nname: b #!", "keep one to a file"},
		{head + "instructions: *x #!", "unknown anchor 'x'"},
		{head + "name: b #!", "remove one"},
		{head + "max_steps: 1\nmaxSteps: 2 #!", "is set twice"},
		{head + "instruction: x #!", "did you mean instructions?"},
		{head + "colour: red #!", "use one of name, model"},
		{head + "max_steps: 0 #!", "1 or more"},
		{head + "instructions: [a] #!", "must be text"},
		{head + "unsigned_decisions: maybe #!", "true or false"},
		{head + "approvers: [] #!", "name at least one"},
		{head + "tools: {name: t} #!", "a list"},
		{head + "webhook: {url: 'http://127.0.0.1', secret: '{S}'} #!", "write a variable as ${NAME}"},
		{strings.Replace(head, "name: a", "name: a b #!", 1), "is not an agent name"},

		{head + "tools:\n- name: t #!", "add an http or a command section"},
		{head + "tools:\n- name: t #!\n  command: {argv: [ls]}", "say whether t is read_only"},
		{head + "tools:\n- command: {argv: [ls]}\n  name: a.b #!", "is not a tool name"},
		{tool + "  command: {argv: [ls]}\n  effect: safe #!", "use read_only"},
		{posts + "- effect: read_only\n  name: t #!\n  command: {argv: [ls]}", "rename one"},
		{posts + "  command: {argv: [ls]} #!", "remove one"},
		{posts + "  timeout: 30 #!", "with its unit"},
		{posts + "  max_attempts: 3 #!", "has one attempt"},
		{posts + "  inline: always #!", "auto or never"},
		{posts + "  business_key: order #!", "the tool has id"},
		{posts + "  output:\n    type: text #!", "not a valid JSON Schema"},
		{posts + "  approval:\n    when: 'args.id >' #!", "approval.when"},
		{posts + "  approval:\n    expires: soon #!", "with its unit"},
		{posts + "  approval:\n    quorom: 2 #!", "did you mean quorum?"},
		{posts + "  verify: {http: {url: 'http://127.0.0.1'}} #!", "takes a reconciler"},
		{posts + "  preview:\n    http: {url: 'http://127.0.0.1'}\n    show: ${TOKEN} #!", "read by approvers"},
		{posts + "  reconcile: #!\n    http: {url: 'http://127.0.0.1'}\n    not_applied: 'true'", "say which answers mean applied"},
		{posts + "  undo:\n    tool: void #!\n    arguments: {}", "not one of the agent's writes"},
		{posts + "  undo:\n    tool: t\n    arguments: {id: '{ref}'} #!", "use one of {id}"},

		{write + "  http: {url: 'http://127.0.0.1'} #!", "use GET, POST"},
		{write + "  http:\n    method: POST\n    url: shop/refunds #!", "must start with http://"},
		{write + "  http:\n    method: POST\n    url: http://{id}.test/ #!", "move it to the path"},
		{write + "  http:\n    method: POST\n    url: http://127.0.0.1/{order} #!", "use one of {id}"},
		{write + "  http:\n    method: POST\n    url: http://127.0.0.1\n    refusals:\n    - 200 #!", "not a status of failure"},
		{write + "  http:\n    method: POST\n    url: http://127.0.0.1\n    query:\n      id: {id} #!", "put it in quotes"},

		{write + "  command: ls -l #!", "must be a mapping"},
		{write + "  command: {} #!", "list the program"},
		{write + "  command:\n    argv: ls -l #!", "a list"},
		{write + "  command:\n    argv:\n    - '{id}' #!", "write the program out"},
		{write + "  command:\n    argv:\n    - awk\n    - '{print}' #!", "write {{print}}"},
		{write + "  command:\n    argv: [ls]\n    refusals: [0] #!", "use 1 to 255"},
		{write + "  command:\n    argv: [ls]\n    cwd: '{id}' #!", "cannot choose"},

		{head + "mcpServers:\n  s: {} #!", "set one"},
		{stdio + "    url: http://127.0.0.1 #!", "remove one"},
		{stdio + "    headers: {A: b} #!", "in env"},
		{stdio + "    env: {KEY: '${input:key}'} #!", "write one as ${NAME}"},
		{stdio + "    disabledTools: [a] #!", "is not a field"},
		{server + "    url: 127.0.0.1/mcp #!", "starts with http://"},
		{server + "    url: http://127.0.0.1\n    type: sse #!", "use http"},
		{stdio + "    tools:\n      a.b:\n        effect: safe #!", "use read_only"},
		{stdio + "    tools:\n      a:\n        refusals: '.*' #!", "only some errors match"},
		{stdio + "    tools:\n      a:\n        approval: 'args >' #!", "approval"},
	} {
		path := save(t, c.source)
		before, _, _ := strings.Cut(c.source, "#!")
		_, err := agentfile.Load(path)
		if assert.ErrorIs(t, err, onceward.ErrInvalid, c.source) {
			assert.ErrorContains(t, err, fmt.Sprintf("%s:%d:", path, strings.Count(before, "\n")+1))
			assert.ErrorContains(t, err, c.fix)
		}
	}
}

func TestMissingFile(t *testing.T) {
	_, err := agentfile.Load(filepath.Join(t.TempDir(), "agent.yaml"))
	assert.ErrorContains(t, err, `"starter init" writes one`)
}
