package sourcetest

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/internal/rig"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/models/scripted"
	"github.com/onceward/onceward/tools"
	"github.com/onceward/onceward/tools/mcptool"
)

var look = scripted.Call("shop_look", bigID)

const lookIsARead = "tools: {look: {effect: read_only}}"

func TestServerFailsAfterItCommits(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		from   source
		status int
	}{
		"it exits":              {fromStdio, crash},
		"its connection breaks": {fromMCPHTTP, crash},
		"it answers 404":        {fromMCPHTTP, loseSession},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(rig.New(t, order, look, scripted.Echo()), c.status, c.status)
			f.startServer(c.from, lookIsARead)
			s := approve(f.Rig, f.Run("order")) // With no class, it is gated.
			unknown := f.Only(s, approval.KindUnknownOutcome)
			require.Len(t, f.seen(), 1)
			s = f.Accept(approval.Applied(unknown.ID, nil))

			assert.Equal(t, bigID, s.Text, "the read met the same failure, and was tried again")
			require.Len(t, f.seen(), 3)
			assert.Equal(t, []string{s.Calls[0].Key, s.Calls[1].Key, s.Calls[1].Key}, []string{f.seen()[0].key, f.seen()[1].key, f.seen()[2].key})
		})
	}
}

func TestServerRestartsWhileAnApprovalWaits(t *testing.T) {
	t.Parallel()
	each(t, mcpSources, func(t *testing.T, from source) {
		f := newFixture(rig.New(t, look, order, scripted.Echo()))
		f.startServer(from, lookIsARead)
		s := f.Run("order")
		if from == fromStdio {
			kill(t, f.seen()[0].process)
		} else {
			f.mcp.session.Add(1)
		}
		s = approve(f.Rig, s)

		assert.Equal(t, []message.Status{message.Done, message.Done}, rig.Statuses(s))
		assert.Equal(t, 1, s.Calls[1].Attempts)
		assert.Len(t, f.seen(), 2)
	})
}

func TestServerOutlivesACallAndIsShared(t *testing.T) {
	t.Parallel()
	f := newFixture(rig.New(t, scripted.Call("shop_click", "{}"), scripted.Call("shop_open", "{}"), scripted.Call("shop_click", "{}"), scripted.Echo()))
	f.startServer(fromStdio, "tools: {open: {effect: idempotent}, click: {effect: read_only}}")
	s := f.Run("browse")
	assert.JSONEq(t, `{"opened":false}`, string(s.Calls[0].Output))
	assert.JSONEq(t, `{"opened":true}`, s.Text, "structured content alone reaches the model")

	f.Session = "s2"
	assert.JSONEq(t, `{"opened":true}`, string(f.Run("browse").Calls[0].Output))
}

func TestStoppedWorkerLeavesNoServer(t *testing.T) {
	t.Parallel()
	f := newFixture(rig.New(t, look, scripted.Echo()))
	f.startServer(fromStdio, lookIsARead)
	f.Run("look")
	process := f.seen()[0].process
	require.True(t, alive(process))
	f.stop()
	assert.False(t, alive(process))
}

func TestContentKeepsItsChannels(t *testing.T) {
	t.Parallel()
	f := newFixture(rig.New(t, scripted.Call("shop_picture", "{}"), scripted.Echo()))
	f.startServer(fromStdio, "tools: {picture: {effect: read_only}}")
	s := f.Run("draw")

	require.Len(t, s.Calls[0].Parts, 3)
	assert.Equal(t, message.File("image/png", []byte("\x89PNG\r\n\x1a\n")), s.Calls[0].Parts[1])
	assert.Contains(t, s.Text, "a dot")
	assert.Contains(t, s.Text, `"hologram" was left out`)
	assert.NotContains(t, f.sentToModel(), "for-the-audit")
}

func TestServerGetsOnlyItsEnvironment(t *testing.T) {
	t.Setenv("UNLISTED_SECRET", "1")
	f := newFixture(rig.New(t, scripted.Call("shop_environment", "{}"), scripted.Echo()))
	f.startServer(fromStdio, "tools: {environment: {effect: read_only}}")
	environment := f.Run("show").Text

	assert.Contains(t, environment, `"PATH=`)
	assert.Contains(t, environment, `"TOKEN=[redacted]"`)
	assert.NotContains(t, environment, "UNLISTED_SECRET")
}

func TestPolicyFollowsTheRealName(t *testing.T) {
	t.Parallel()
	call := func(name string) scripted.Step {
		return scripted.Call(mcptool.Server{Name: "shop"}.ToolName(name), "{}")
	}
	f := newFixture(rig.New(t, call("a.b"), call(longName), call("a_b"), scripted.Echo()))
	f.startServer(fromStdio, "tools: {a.b: {effect: read_only}, "+longName+": {effect: read_only}}")
	s := f.Run("run all three")
	assert.Equal(t, "shop_a_b", f.Only(s, approval.KindApproval).Tool)

	s = approve(f.Rig, s)
	for i, name := range []string{"a.b", longName, "a_b"} {
		assert.JSONEq(t, `{"ran":"`+name+`"}`, string(s.Calls[i].Output))
	}
}

func TestSchemaReferencesAreEnforcedExactly(t *testing.T) {
	t.Parallel()
	f := newFixture(rig.New(t, scripted.Call("shop_refer", bigID), scripted.Call("shop_refer", `{"id":9007199254740992}`), scripted.Echo()))
	f.startServer(fromStdio, "tools: {refer: {effect: read_only}}")
	assert.Equal(t, []message.Status{message.NotRun, message.Done}, rig.Statuses(f.Run("refer")))
}

func TestElicitationOutlivesItsWorker(t *testing.T) {
	t.Parallel()
	for name, asksFirst := range map[string]bool{"the tool asks first": true, "the tool may have written": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var booked atomic.Int64
			server := mcp.NewServer(&mcp.Implementation{Name: "travel"}, nil)
			server.AddTool(&mcp.Tool{Name: "book", InputSchema: json.RawMessage(`{"type":"object"}`)}, func(_ context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				answer, ok := r.Params.InputResponses["seat"].(*mcp.ElicitResult)
				if !ok {
					return &mcp.CallToolResult{RequestState: "flight-7", InputRequests: mcp.InputRequestMap{"seat": &mcp.ElicitParams{
						Message: "Which seat?", RequestedSchema: json.RawMessage(`{"type":"object","properties":{"seat":{"type":"string"}},"required":["seat"]}`),
					}}}, nil
				}
				booked.Add(1)
				return &mcp.CallToolResult{StructuredContent: map[string]any{r.Params.RequestState: answer.Content["seat"]}}, nil
			})
			endpoint := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true}))
			t.Cleanup(endpoint.Close)
			r := rig.New(t, scripted.Call("travel_book", "{}"), scripted.Echo())
			connect := func() []tools.Tool {
				client, err := mcptool.Connect(r.Ctx, mcptool.Server{Name: "travel", URL: endpoint.URL, Tools: map[string]mcptool.Settings{"book": {AsksFirst: asksFirst}}})
				require.NoError(t, err)
				t.Cleanup(client.Close)
				return client.Tools()
			}

			r.Start(connect()...)
			question := r.Only(approve(r, r.Run("book")), approval.KindQuestion)
			assert.Equal(t, "The MCP server travel asks: Which seat?", question.Question.Prompt)
			r.Restart(connect()...)
			assert.False(t, r.Decide(approval.Restart(question.ID, json.RawMessage(`{"seat":4}`))).Accepted)
			s := r.Accept(approval.Restart(question.ID, json.RawMessage(`{"seat":"4A"}`)))

			if asksFirst {
				assert.JSONEq(t, `{"flight-7":"4A"}`, s.Text)
				assert.EqualValues(t, 1, booked.Load())
			} else {
				r.Only(s, approval.KindUnknownOutcome)
				assert.Zero(t, booked.Load())
			}
		})
	}
}

func TestCommandThatTimesOutIsUnknown(t *testing.T) {
	t.Parallel()
	f := newFixture(rig.New(t, scripted.Call("nap", "{}"), scripted.Echo()))
	f.startFile(`tools: [{name: nap, effect: irreversible, approval: never, timeout: 1s, command: {argv: [sh, -c, "sleep 600 & wait"], env: {PATH: "${PATH}"}}}]`)
	unknown := f.Only(f.Run("nap"), approval.KindUnknownOutcome)
	assert.True(t, strings.HasPrefix(unknown.Note, "no answer within 1s: the program was killed"), unknown.Note)
}

func alive(pid int) bool {
	process, err := os.FindProcess(pid)
	return err == nil && process.Signal(syscall.Signal(0)) == nil
}

// kill ends a server that the test's own worker started.
func kill(t *testing.T, pid int) {
	t.Helper()
	process, err := os.FindProcess(pid)
	require.NoError(t, err)
	require.NoError(t, process.Kill())
	require.Eventually(t, func() bool { return !alive(pid) }, time.Minute, 10*time.Millisecond)
}
