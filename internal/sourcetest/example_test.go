package sourcetest

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/internal/rig"
	"github.com/onceward/onceward/internal/text"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/models/scripted"
)

// TestMCPExample runs examples/mcp against the reference servers.
func TestMCPExample(t *testing.T) {
	installed := os.Getenv("ONCEWARD_TEST_MCP_BIN")
	if installed == "" {
		t.Skip("the reference MCP servers are not installed: set ONCEWARD_TEST_MCP_BIN as examples/mcp/README.md says")
	}
	dir, wrappers := t.TempDir(), t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("../../examples/mcp")))
	// The wrapper notes each start of the real server, so that the test can kill it.
	pids := filepath.Join(wrappers, "pids")
	wrapper := fmt.Sprintf("#!/bin/sh\necho $$ >>%s\nexec %s \"$@\"\n", text.Shell(pids), text.Shell(filepath.Join(installed, "mcp-server-filesystem")))
	require.NoError(t, os.WriteFile(filepath.Join(wrappers, "mcp-server-filesystem"), []byte(wrapper), 0o700))
	t.Setenv("PATH", strings.Join([]string{wrappers, installed, os.Getenv("PATH")}, string(os.PathListSeparator)))
	read := func(path string) string {
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		return string(content)
	}
	todo := filepath.Join(dir, "notes", "todo.txt")
	before := read(todo)

	r := rig.New(t,
		scripted.Call("files_read_text_file", `{"path":"todo.txt"}`),
		scripted.Call("files_write_file", `{"path":"todo.txt","content":"Nothing to do."}`),
		scripted.Call("files_write_file", `{"path":"../beside-the-notes.txt","content":""}`),
		scripted.Call("everything_get-structured-content", `{"location":"Chicago"}`),
		scripted.Call("everything_get-tiny-image", `{}`),
		scripted.Call("ask_about_user", `{}`),
		scripted.Echo(),
	)
	worker := startPath(r, filepath.Join(dir, "agent.yaml"))
	s := r.Run("Clear my list.")
	require.Equal(t, []message.Status{message.Done, message.Pending}, rig.Statuses(s), "%+v", s.Calls)
	assert.Contains(t, string(s.Calls[0].Output), "Water the plants.")
	assert.Equal(t, before, read(todo))

	pid, err := strconv.Atoi(strings.TrimSpace(read(pids)))
	require.NoError(t, err)
	kill(t, pid)
	s = approve(r, s)
	assert.Equal(t, "Nothing to do.", read(todo))
	assert.Equal(t, 1, s.Calls[1].Attempts)
	assert.Len(t, strings.Fields(read(pids)), 2)

	s = approve(r, s)
	question := r.Only(s, approval.KindQuestion)
	assert.Contains(t, question.Question.Prompt, "The MCP server everything asks")
	worker.Stop()
	startPath(r, filepath.Join(dir, "agent.yaml"))
	s = r.Accept(approval.Restart(question.ID, json.RawMessage(`{"name":"a tester"}`)))

	require.Equal(t, []message.Status{message.Done, message.Done, message.Failed, message.Done, message.Done, message.Done}, rig.Statuses(s))
	assert.Contains(t, string(s.Calls[3].Output), "temperature")
	assert.Equal(t, "image/png", s.Calls[4].Parts[1].Media.Type)
	assert.Contains(t, s.Text, "a tester")
}
